use std::collections::BTreeMap;

use super::prelude::*;
use crate::checks;
use crate::graph::{self, Selection, ledger};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::text::quoted;
use crate::model::{AssetStatus, AssetType, FindingStatus, Host, Severity};
use crate::store::{
    CHUNK, FindingFilter, Node, NodeFilter, ReadTx, TrackedFinding, VersionView, ViewSource,
};

pub(super) fn tool() -> Tool {
    let about = About {
        name: "list_findings",
        title: "List findings",
        description: "Call to see what is wrong: open findings, the highest risk first. get_finding gives the evidence and the remedy.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(about, run).quoting("host, asset")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// In place of the open ones.
    #[serde(default)]
    #[schemars(length(max = 7))]
    status: Vec<FindingStatus>,
    /// This or worse.
    severity: Option<Severity>,
    /// Its id, as exposed_git.
    #[schemars(length(max = 128))]
    check: Option<String>,
    #[schemars(length(max = 300))]
    host: Option<String>,
    #[serde(default)]
    include_muted: bool,
    #[serde(flatten)]
    at: At,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FindingItem {
    id: String,
    check: String,
    host: String,
    title: String,
    severity: Severity,
    /// From 0 to 10.
    risk: f64,
    status: FindingStatus,
    /// What the check looked at.
    asset: String,
    /// Given if the last run could not check it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    seen: Option<AssetStatus>,
    /// It rests on a version number alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unproven: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    muted: bool,
    /// A model has looked at its evidence, and doubts it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    doubted: bool,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    #[serde(flatten)]
    page: Advised<FindingItem>,
    /// For a name, the highest risks on the addresses that it resolves to. Other names may share them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    on_addresses: Vec<FindingItem>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let (mut tx, project) = call.read().await?;
    let cursor = input.paging.cursor::<(i64, i64)>()?;
    let mut lens = input
        .at
        .lens(
            &mut tx,
            &project,
            cursor.as_ref().and_then(|cursor| cursor.view.clone()),
        )
        .await?;
    lens.with_muted = input.include_muted;
    let mut filter = FindingFilter::open(0);
    (filter.least_severity, filter.host) = (input.severity, view::host(input.host.as_ref())?);
    filter.check = input.check.map(|check| check.trim().to_lowercase());
    if !input.status.is_empty() {
        (filter.statuses, filter.held_only) = (input.status, false);
    }
    let on_addresses = on_addresses(&call, &mut tx, &lens, &filter).await?;
    let mut next = view::caveat(&mut tx, &lens, filter.host.as_deref(), &[]).await?;
    if let Some(host) = filter
        .host
        .as_ref()
        .and_then(|host| host.parse().ok())
        .filter(|_| next.is_none())
    {
        next = unchecked_on(&mut tx, &lens, &host).await?;
    }
    let (found, counts) = select(
        &call,
        &mut tx,
        &lens,
        filter.clone(),
        cursor.map(|cursor| cursor.after),
        input.paging.limit() + 1,
    )
    .await?;
    // An empty list for a mistyped check would read as "none found".
    if let Some(check) = filter.check.filter(|check| {
        counts.is_empty()
            && checks::named(check).is_none()
            && !crate::formats::ReportedFinding::TOOLS.contains(&check.as_str())
    }) {
        let known: Vec<&str> = checks::all().iter().map(|check| check.id).collect();
        return Err(Error::invalid(format!(
            "check: {} is unknown; the checks are {}",
            quoted(&check),
            known.join(", ")
        )));
    }
    let items = found
        .iter()
        .map(|standing| (standing.into(), standing.record.ranking()))
        .collect();
    let page = input.paging.page(
        items,
        counts.values().sum(),
        Some(lens.view),
        ROOM - size(&(&on_addresses, &next)),
    );
    Ok(Output {
        page: Advised { page, next },
        on_addresses,
    })
}

/// A finding on a port is filed under its address, and would be missed by whoever asks about the name.
pub(super) async fn on_addresses(
    call: &Call,
    tx: &mut ReadTx,
    lens: &VersionView,
    filter: &FindingFilter,
) -> Result<Vec<FindingItem>> {
    let Some(host) = filter.host.as_ref().and_then(|host| host.parse().ok()) else {
        return Ok(Vec::new());
    };
    let mut found = Vec::new();
    for address in graph::behind(tx, lens, &host, AssetType::Ip)
        .await?
        .into_iter()
        .flatten()
    {
        let filter = FindingFilter {
            host: Some(address.host),
            ..filter.clone()
        };
        found.extend(select(call, tx, lens, filter, None, 10).await?.0);
    }
    found.sort_by_key(|standing| standing.record.ranking());
    Ok(fit(found.iter().map(FindingItem::from), 2000))
}

/// Names the services of a host, or of the addresses behind it, that no check examines.
pub(super) async fn unchecked_on(
    tx: &mut ReadTx,
    lens: &VersionView,
    host: &Host,
) -> Result<Option<String>> {
    let services = match graph::behind(tx, lens, host, AssetType::Service).await? {
        Some(services) => services,
        None => {
            let filter = NodeFilter {
                kind: Some(AssetType::Service),
                host: Some(host.to_string()),
            };
            tx.nodes(lens, &filter, None, CHUNK).await?
        }
    };
    Ok(unchecked(&services))
}

/// An empty list of findings would read as "all clear". A service's value is a socket, and holds no text from a target.
pub(super) fn unchecked<'a>(services: impl IntoIterator<Item = &'a Node>) -> Option<String> {
    let services = services
        .into_iter()
        .filter(|node| node.asset.attributes.has(Attribute::Unchecked));
    let sockets: Vec<String> = services
        .filter_map(|node| node.asset.key.socket())
        .map(|it| it.to_string())
        .collect();
    let more = if sockets.len() > NAMED {
        format!(" and {} more", sockets.len() - NAMED)
    } else {
        String::new()
    };
    let named = sockets.chunks(NAMED).next()?.join(", ");
    Some(format!(
        "No check knows the protocol of {named}{more}, so the lack of a finding there does not clear it."
    ))
}

/// The findings of a view from behind a ranking, and how many there are of each severity in all.
pub(super) async fn select(
    call: &Call,
    tx: &mut ReadTx,
    lens: &VersionView,
    mut filter: FindingFilter,
    after: Option<(i64, i64)>,
    limit: usize,
) -> Result<(Vec<TrackedFinding>, BTreeMap<Severity, i64>)> {
    let project = &lens.project;
    filter.with_muted = lens.with_muted;
    if let ViewSource::Version(number) = lens.view {
        filter.version = number;
        // What an older version holds was open then, whatever has been fixed since.
        if number != project.version && filter.held_only {
            filter.statuses.push(FindingStatus::Fixed);
        }
        let counts = tx
            .count_findings(project.id(), &filter)
            .await?
            .into_iter()
            .collect();
        return Ok((
            tx.findings(project.id(), &filter, after, limit).await?,
            counts,
        ));
    }
    let mut nodes = Vec::new();
    let all = Selection {
        filter: NodeFilter {
            kind: Some(AssetType::Finding),
            host: filter.host.clone(),
        },
        ..Selection::default()
    };
    let gather = |node| {
        nodes.push(node);
        false
    };
    all.each(tx, lens, None, gather).await?;
    let assessed = ledger::assess(tx, lens, &call.service.config().routable_nets, nodes).await?;
    let mut records: Vec<_> = assessed
        .into_iter()
        .map(|(_, record)| record)
        .filter(|record| filter.admits(project, record))
        .collect();
    records.sort_by_cached_key(|record| record.ranking());
    let mut counts = BTreeMap::new();
    records
        .iter()
        .for_each(|record| *counts.entry(record.finding.severity).or_default() += 1);
    let behind = records
        .into_iter()
        .filter(|record| after.is_none_or(|after| record.ranking() > after));
    Ok((
        behind
            .take(limit)
            .map(|record| TrackedFinding {
                record,
                seen: Some(AssetStatus::Confirmed),
            })
            .collect(),
        counts,
    ))
}

impl From<&TrackedFinding> for FindingItem {
    fn from(TrackedFinding { record, seen }: &TrackedFinding) -> Self {
        let finding = &record.finding;
        Self {
            id: record.id.clone(),
            check: finding.check.clone(),
            host: finding.host.to_string(),
            title: finding.title.clone(),
            severity: finding.severity,
            risk: record.risk.score,
            status: record.status,
            asset: finding.asset.value.clone(),
            seen: seen.filter(|seen| *seen != AssetStatus::Confirmed),
            unproven: finding
                .advisory
                .as_ref()
                .is_some_and(|advisory| advisory.unproven),
            muted: record.is_muted(),
            doubted: finding
                .evidence
                .contains_key(crate::model::Finding::DOUBTED),
        }
    }
}

const NAMED: usize = 5;
