use super::prelude::*;
use crate::graph::{self, Condition, Operator, Selection};
use crate::model::VersionId;
use crate::model::{AssetKey, AssetStatus, AssetType};
use crate::service::NextStep;
use crate::service::listed::{Listed, Shown};
use crate::store::{LARGE_GRAPH, Node, NodeFilter, ViewSource};

pub(super) fn tool() -> Tool {
    let about = About {
        name: "list_assets",
        title: "List assets",
        description: "Call to list names, addresses, open ports (type service), sites (type url), paths or certificates, with filters. Give `fields`: whole assets are large.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(about, run).quoting("value, attributes, note")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[serde(rename = "type")]
    kind: Option<AssetType>,
    /// Text that the value contains.
    #[schemars(length(max = 300))]
    search: Option<String>,
    /// Only what is on this name or address. With a type, also its addresses, services or certificates.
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
    shown: Shown,
    #[serde(flatten)]
    at: At,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    #[serde(flatten)]
    page: Advised<Listed>,
    /// There may be more than `total`: among very many assets, the matches are counted only as far as they are listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    total_is_lower_bound: bool,
}

/// Where the list goes on.
#[derive(Clone, Serialize, Deserialize)]
struct Place {
    #[serde(flatten)]
    key: AssetKey,
    /// The matches up to here, if the list has not been counted to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    counted: Option<i64>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    if input.kind == Some(AssetType::Finding) {
        return Err(Error::invalid("type: findings have a tool of their own")
            .then(NextStep::USE_LIST_FINDINGS));
    }
    let mut conditions = input.conditions;
    conditions
        .iter_mut()
        .try_for_each(|condition| condition.prepare(input.kind))
        .map_err(Error::invalid)?;
    input.shown.check(input.kind)?;
    conditions.extend(
        input
            .search
            .map(|text| Condition::new("value", Operator::Contains, text.trim())),
    );
    conditions.extend(
        input
            .status
            .map(|status| Condition::new("status", Operator::Eq, status)),
    );
    let since = view::since(input.since.as_deref())?;
    // Its day lets the store pass over what is older.
    conditions.extend(
        since.map(|since| Condition::new("first_seen", Operator::Gte, since.strftime("%F"))),
    );
    let selection = Selection {
        filter: NodeFilter {
            kind: input.kind,
            host: view::host(input.host.as_ref())?,
        },
        conditions,
    };

    let (mut tx, project) = call.read().await?;
    let cursor = input.paging.cursor::<Place>()?;
    let lens = input
        .at
        .lens(
            &mut tx,
            &project,
            cursor.as_ref().and_then(|cursor| cursor.view.clone()),
        )
        .await?;
    let next = view::caveat(
        &mut tx,
        &lens,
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
        && let Some(mut nodes) = graph::behind(&mut tx, &lens, &host, kind).await?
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
            .map(|node| (input.shown.list(node.clone()), node.asset.key))
            .collect();
        let page = input.paging.page(items, total, Some(lens.view), ROOM);
        return Ok(Output {
            page: Advised { page, next },
            total_is_lower_bound: false,
        });
    }
    let on_host = selection.filter.host.is_some();
    let (known_total, counted) = match (&cursor, &lens.view) {
        (Some(cursor), _) => (
            cursor.after.counted.is_none().then_some(cursor.total),
            cursor.after.counted,
        ),
        (None, ViewSource::Version(number)) if !on_host => {
            match view::version(&mut tx, &project, VersionId(*number))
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
    let gather = |node: Node| {
        if since.is_none_or(|since| node.asset.first_seen >= since) {
            matches = matches.saturating_add(1);
            if items.len() <= limit {
                let place = Place {
                    key: node.asset.key.clone(),
                    counted: counted.and(Some(matches)),
                };
                items.push((input.shown.list(node), place));
            }
        }
        known_total.or(counted).is_some() && items.len() > limit
    };
    selection
        .each(
            &mut tx,
            &lens,
            cursor.map(|cursor| cursor.after.key),
            gather,
        )
        .await?;
    let total_is_lower_bound = counted.is_some() && items.len() > limit;
    let advice = Vec::from_iter(
        next.into_iter()
            .chain(total_is_lower_bound.then(|| LOWER_BOUND.to_owned())),
    );
    let page = input
        .paging
        .page(items, known_total.unwrap_or(matches), Some(lens.view), ROOM);
    let next = (!advice.is_empty()).then(|| advice.join(" "));
    Ok(Output {
        page: Advised { page, next },
        total_is_lower_bound,
    })
}

const LOWER_BOUND: &str =
    "`total` is only a lower bound. query_graph with `count` gives the exact number.";
