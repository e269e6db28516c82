use super::prelude::*;
use crate::graph::{self, Condition, Operator, Selection};
use crate::model::{AssetKey, AssetStatus, AssetType};
use crate::service::listed::{Listed, Shown};
use crate::store::{Node, NodeFilter, View};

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

async fn run(call: Call, input: Input) -> Result<Advised<Listed>> {
    if input.kind == Some(AssetType::Finding) {
        return Err(Error::invalid("type: findings have a tool of their own; call list_findings"));
    }
    let mut conditions = input.conditions;
    conditions.iter_mut().try_for_each(|condition| condition.prepare(input.kind)).map_err(Error::invalid)?;
    input.shown.check(input.kind)?;
    conditions.extend(input.search.map(|text| Condition::new("value", Operator::Contains, text.trim())));
    conditions.extend(input.status.map(|status| Condition::new("status", Operator::Eq, status)));
    let since = view::since(input.since.as_deref())?;
    let selection =
        Selection { filter: NodeFilter { kind: input.kind, host: view::host(input.host.as_ref())? }, conditions };

    let (mut tx, project) = call.read().await?;
    let cursor = input.paging.cursor::<AssetKey>()?;
    let lens = input.at.lens(&mut tx, &project, cursor.as_ref().and_then(|cursor| cursor.view.clone())).await?;
    let next = view::caveat(&mut tx, &lens, selection.filter.host.as_deref(), &selection.conditions).await?;
    if let Some((host, kind)) = selection.filter.host.as_ref().and_then(|host| host.parse().ok()).zip(input.kind)
        && let Some(mut nodes) = graph::behind(&mut tx, &lens, &host, kind).await?
    {
        nodes.retain(|node| since.is_none_or(|since| node.asset.first_seen >= since));
        nodes.retain(|node| selection.conditions.iter().all(|condition| condition.holds(node)));
        let total = nodes.len() as i64;
        nodes.retain(|node| cursor.as_ref().is_none_or(|cursor| node.asset.key > cursor.after));
        let items = nodes.into_iter().map(|node| (input.shown.list(node.clone()), node.asset.key)).collect();
        return Ok(Advised { page: input.paging.page(items, total, Some(lens.view), ROOM), next });
    }
    let is_filtered = !selection.conditions.is_empty() || selection.filter.host.is_some() || since.is_some();
    let known_total = match (&cursor, &lens.view) {
        (Some(cursor), _) => Some(cursor.total),
        (None, View::Version(number)) if !is_filtered => {
            let counts = view::version(&mut tx, &project, *number).await?.counts;
            Some(
                counts
                    .iter()
                    .filter(|(kind, _)| input.kind.is_none_or(|wanted| wanted == **kind))
                    .map(|(_, count)| count)
                    .sum(),
            )
        }
        _ => None,
    };
    let (mut items, mut matches, limit) = (Vec::new(), 0, input.paging.limit());
    let gather = |node: Node| {
        if since.is_none_or(|since| node.asset.first_seen >= since) {
            matches += 1;
            items.extend((items.len() <= limit).then(|| (input.shown.list(node.clone()), node.asset.key)));
        }
        known_total.is_some() && items.len() > limit
    };
    selection.each(&mut tx, &lens, cursor.map(|cursor| cursor.after), gather).await?;
    Ok(Advised { page: input.paging.page(items, known_total.unwrap_or(matches), Some(lens.view), ROOM), next })
}
