//! The `list_assets` tool: lists and filters the assets of a version.

use super::prelude::*;
use crate::graph::{self, Condition, Operator, Selection};
use crate::model::VersionId;
use crate::model::{AssetKey, AssetStatus, AssetType};
use crate::service::NextStep;
use crate::service::field_selection::{FieldSelection, ListedAsset};
use crate::service::time;
use crate::store::{LARGE_GRAPH, Node, NodeFilter, ViewSource};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "list_assets",
        title: "List assets",
        description: "Call to list names, addresses, open ports (type service), sites (type \
             url), paths or certificates, with filters. Give `fields`: whole assets are large.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).quoting("value, attributes, note")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[serde(rename = "type")]
    kind: Option<AssetType>,
    /// Text that the value contains.
    #[schemars(length(max = 300))]
    search: Option<String>,
    /// Only what is on this name or address. With a type, also its addresses, services or
    /// certificates.
    #[schemars(length(max = 300))]
    host: Option<String>,
    status: Option<AssetStatus>,
    /// First seen since a date, a time, 7d or monday.
    #[schemars(length(max = 64))]
    since: Option<String>,
    #[serde(default, rename = "where")]
    #[schemars(length(max = 8))]
    conditions: Vec<Condition>,
    #[serde(flatten)]
    field_selection: FieldSelection,
    #[serde(flatten)]
    selector: VersionSelector,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    #[serde(flatten)]
    page: PageWithAdvice<ListedAsset>,
    /// There may be more than `total`: among very many assets, the matches are counted only as far
    /// as they are listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    total_is_lower_bound: bool,
}

/// The position at which the list continues.
#[derive(Clone, Serialize, Deserialize)]
struct ListPosition {
    #[serde(flatten)]
    key: AssetKey,
    /// The number of matches so far, if the list has not been counted to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    counted: Option<i64>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    if input.kind == Some(AssetType::Finding) {
        return Err(
            Error::invalid("type: findings are listed separately from assets")
                .then(NextStep::USE_LIST_FINDINGS),
        );
    }
    let mut conditions = input.conditions;
    for condition in &mut conditions {
        condition.prepare(input.kind).map_err(Error::invalid)?;
    }
    input.field_selection.check(input.kind)?;
    if let Some(text) = input.search {
        conditions.push(Condition::new("value", Operator::Contains, text.trim()));
    }
    if let Some(status) = input.status {
        conditions.push(Condition::new("status", Operator::Eq, status));
    }
    let since = time::since(input.since.as_deref())?;
    // A condition on the date lets the store skip older assets. The exact time is compared below.
    if let Some(since) = since {
        conditions.push(Condition::new(
            "first_seen",
            Operator::Gte,
            since.strftime("%F"),
        ));
    }
    let selection = Selection {
        filter: NodeFilter {
            kind: input.kind,
            host: lookup::host(input.host.as_ref())?,
        },
        conditions,
    };

    let (mut tx, project) = call.read().await?;
    let cursor = input.paging.cursor::<ListPosition>()?;
    let version_view = input
        .selector
        .resolve(
            &mut tx,
            &project,
            cursor.as_ref().and_then(|cursor| cursor.view.clone()),
        )
        .await?;
    let next = lookup::caveat(
        &mut tx,
        &version_view,
        selection.filter.host.as_deref(),
        &selection.conditions,
    )
    .await?;
    if let Some((host, kind)) = selection
        .filter
        .host
        .as_ref()
        .and_then(|host| host.parse().ok())
        .zip(input.kind)
        && let Some(mut nodes) = graph::behind(&mut tx, &version_view, &host, kind).await?
    {
        nodes.retain(|node| since.is_none_or(|since| node.asset.first_seen >= since));
        nodes.retain(|node| {
            selection
                .conditions
                .iter()
                .all(|condition| condition.holds(node))
        });
        let total = nodes.len() as i64;
        nodes.retain(|node| {
            cursor
                .as_ref()
                .is_none_or(|cursor| node.asset.key > cursor.after.key)
        });
        let items = nodes
            .into_iter()
            .map(|node| (input.field_selection.apply(node.clone()), node.asset.key))
            .collect();
        let page = input
            .paging
            .page(items, total, Some(version_view.view), PAGE_BUDGET);
        return Ok(Output {
            page: PageWithAdvice { page, next },
            total_is_lower_bound: false,
        });
    }
    // The total comes from the cursor or the version's counts where it can. On a large graph,
    // filtered matches are counted only as far as they are listed. Otherwise all are counted.
    let on_host = selection.filter.host.is_some();
    let (known_total, counted) = match (&cursor, &version_view.view) {
        (Some(cursor), _) => (
            cursor.after.counted.is_none().then_some(cursor.total),
            cursor.after.counted,
        ),
        (None, ViewSource::Version(number)) if !on_host => {
            match lookup::version(&mut tx, &project, VersionId(*number))
                .await?
                .total(input.kind)
            {
                all if selection.conditions.is_empty() => (Some(all), None),
                all => (None, (all >= LARGE_GRAPH).then_some(0)),
            }
        }
        _ => (None, None),
    };
    let (mut items, mut matches, limit) = (Vec::new(), counted.unwrap_or(0), input.paging.limit());
    // The closure returns `true` to stop the search.
    let collect_match = |node: Node| {
        if since.is_none_or(|since| node.asset.first_seen >= since) {
            matches = matches.saturating_add(1);
            if items.len() <= limit {
                let position = ListPosition {
                    key: node.asset.key.clone(),
                    counted: counted.and(Some(matches)),
                };
                items.push((input.field_selection.apply(node), position));
            }
        }
        known_total.or(counted).is_some() && items.len() > limit
    };
    selection
        .each(
            &mut tx,
            &version_view,
            cursor.map(|cursor| cursor.after.key),
            collect_match,
        )
        .await?;
    let total_is_lower_bound = counted.is_some() && items.len() > limit;
    let mut advice = Vec::from_iter(next);
    if total_is_lower_bound {
        advice.push(LOWER_BOUND.to_owned());
    }
    let page = input.paging.page(
        items,
        known_total.unwrap_or(matches),
        Some(version_view.view),
        PAGE_BUDGET,
    );
    let next = (!advice.is_empty()).then(|| advice.join(" "));
    Ok(Output {
        page: PageWithAdvice { page, next },
        total_is_lower_bound,
    })
}

const LOWER_BOUND: &str =
    "`total` is only a lower bound. query_graph with `count` gives the exact number.";
