//! The `list_findings` tool, and the queries for findings that other tools share.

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
    let metadata = ToolMetadata {
        name: "list_findings",
        title: "List findings",
        description: "Call to see what is wrong: open findings, the highest risk first. \
             get_finding gives the evidence and the remedy.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).quoting("host, asset")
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
    selector: VersionSelector,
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
    page: PageWithAdvice<FindingItem>,
    /// For a name, the highest risks on the addresses that it resolves to. Other names may share
    /// them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    on_addresses: Vec<FindingItem>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let (mut tx, project) = call.read().await?;
    let cursor = input.paging.cursor::<(i64, i64)>()?;
    let mut version_view = input
        .selector
        .resolve(
            &mut tx,
            &project,
            cursor.as_ref().and_then(|cursor| cursor.view.clone()),
        )
        .await?;
    version_view.with_muted = input.include_muted;
    let mut filter = FindingFilter::open(0);
    filter.least_severity = input.severity;
    filter.host = lookup::host(input.host.as_ref())?;
    filter.check = input.check.map(|check| check.trim().to_lowercase());
    if !input.status.is_empty() {
        filter.statuses = input.status;
        filter.held_only = false;
    }
    let on_addresses = on_addresses(&call, &mut tx, &version_view, &filter).await?;
    let mut next = lookup::caveat(&mut tx, &version_view, filter.host.as_deref(), &[]).await?;
    if next.is_none()
        && let Some(host) = filter.host.as_ref().and_then(|host| host.parse().ok())
    {
        next = unchecked_on(&mut tx, &version_view, &host).await?;
    }
    let (found, counts) = select(
        &call,
        &mut tx,
        &version_view,
        filter.clone(),
        cursor.map(|cursor| cursor.after),
        input.paging.limit() + 1,
    )
    .await?;
    // A mistyped check is an error, because an empty list would read as "none found".
    if let Some(check) = filter.check
        && counts.is_empty()
        && checks::named(&check).is_none()
        && !crate::formats::ReportedFinding::TOOLS.contains(&check.as_str())
    {
        let known: Vec<&str> = checks::all().iter().map(|check| check.id).collect();
        return Err(Error::invalid(format!(
            "check: {} is unknown; the checks are {}",
            quoted(&check),
            known.join(", ")
        )));
    }
    let items = found
        .iter()
        .map(|tracked| (tracked.into(), tracked.record.ranking()))
        .collect();
    let page = input.paging.page(
        items,
        counts.values().sum(),
        Some(version_view.view),
        PAGE_BUDGET - json_size(&(&on_addresses, &next)),
    );
    Ok(Output {
        page: PageWithAdvice { page, next },
        on_addresses,
    })
}

/// Returns the top findings on the addresses that a name resolves to. A finding on a port belongs
/// to its address, so a query for the name alone would miss it.
pub(super) async fn on_addresses(
    call: &Call,
    tx: &mut ReadTx,
    version_view: &VersionView,
    filter: &FindingFilter,
) -> Result<Vec<FindingItem>> {
    let Some(host) = filter.host.as_ref().and_then(|host| host.parse().ok()) else {
        return Ok(Vec::new());
    };
    let mut found = Vec::new();
    for address in graph::behind(tx, version_view, &host, AssetType::Ip)
        .await?
        .into_iter()
        .flatten()
    {
        let filter = FindingFilter {
            host: Some(address.host),
            ..filter.clone()
        };
        found.extend(select(call, tx, version_view, filter, None, 10).await?.0);
    }
    found.sort_by_key(|tracked| tracked.record.ranking());
    Ok(take_within(found.iter().map(FindingItem::from), 2000))
}

/// Warns about the services of a host, or of its addresses, that no check examines.
pub(super) async fn unchecked_on(
    tx: &mut ReadTx,
    version_view: &VersionView,
    host: &Host,
) -> Result<Option<String>> {
    let services = match graph::behind(tx, version_view, host, AssetType::Service).await? {
        Some(services) => services,
        None => {
            let filter = NodeFilter {
                kind: Some(AssetType::Service),
                host: Some(host.to_string()),
            };
            tx.nodes(version_view, &filter, None, CHUNK).await?
        }
    };
    Ok(unchecked(&services))
}

/// Warns about those of `services` that no check examines, since an empty list of findings would
/// otherwise read as "all clear". The warning holds only socket addresses, never text from a
/// target.
pub(super) fn unchecked<'a>(services: impl IntoIterator<Item = &'a Node>) -> Option<String> {
    let services = services
        .into_iter()
        .filter(|node| node.asset.attributes.has(Attribute::Unchecked));
    let sockets: Vec<String> = services
        .filter_map(|node| node.asset.key.socket())
        .map(|socket| socket.to_string())
        .collect();
    let more = if sockets.len() > MAX_NAMED_SERVICES {
        format!(" and {} more", sockets.len() - MAX_NAMED_SERVICES)
    } else {
        String::new()
    };
    let named = sockets.chunks(MAX_NAMED_SERVICES).next()?.join(", ");
    Some(format!(
        "No check knows the protocol of {named}{more}, so the lack of a finding there does not \
         clear it."
    ))
}

/// Returns up to `limit` findings that rank after `after`, and the total count for each severity.
pub(super) async fn select(
    call: &Call,
    tx: &mut ReadTx,
    version_view: &VersionView,
    mut filter: FindingFilter,
    after: Option<(i64, i64)>,
    limit: usize,
) -> Result<(Vec<TrackedFinding>, BTreeMap<Severity, i64>)> {
    let project = &version_view.project;
    filter.with_muted = version_view.with_muted;
    if let ViewSource::Version(number) = version_view.view {
        filter.version = number;
        // A finding in an older version was open at that time, even if it has been fixed since.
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
    // A draft's findings are not in the ledger yet, so they are scored and filtered here.
    let mut nodes = Vec::new();
    let all = Selection {
        filter: NodeFilter {
            kind: Some(AssetType::Finding),
            host: filter.host.clone(),
        },
        ..Selection::default()
    };
    let collect_node = |node| {
        nodes.push(node);
        false
    };
    all.each(tx, version_view, None, collect_node).await?;
    let assessed = ledger::assess(
        tx,
        version_view,
        &call.service.config().routable_nets,
        nodes,
    )
    .await?;
    let mut records: Vec<_> = assessed
        .into_iter()
        .map(|(_, record)| record)
        .filter(|record| filter.admits(project, record))
        .collect();
    records.sort_by_cached_key(|record| record.ranking());
    let mut counts = BTreeMap::new();
    for record in &records {
        *counts.entry(record.finding.severity).or_default() += 1;
    }
    let remaining = records
        .into_iter()
        .filter(|record| after.is_none_or(|after| record.ranking() > after));
    Ok((
        remaining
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

/// The most services that one warning names.
const MAX_NAMED_SERVICES: usize = 5;
