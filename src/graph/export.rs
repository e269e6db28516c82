//! Exports a version, or a run's changes, as JSON Lines. It reads one page at a time.
//!
//! A version's lines omit the time at which an asset was last seen, so two runs that find the same
//! things write the same bytes.

use std::collections::HashMap;
use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

#[allow(deprecated)]
pub use super::deprecated::{changes, findings, has_changes};
use crate::model::{
    Asset, AssetKey, AssetStatus, AssetType, Attributes, Direction, ProjectId, Relation, RunId,
    VersionId,
};
use crate::store::{
    ArtefactError, CHUNK, EventFilter, FindingFilter, FindingRecord, LoggedEvent, Node, NodeFilter,
    ReadTx, VersionView,
};

/// Writes each asset with its relations to other assets. The output reveals nothing about findings.
pub async fn assets(
    tx: &mut ReadTx,
    view: &VersionView,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    each_asset(tx, view, None, |node, links| {
        write_json_line(out, &asset_line(&node, &links, Value::Null))
    })
    .await
}

/// Writes the findings that are not muted, highest risk first.
pub async fn write_findings(
    tx: &mut ReadTx,
    project_id: &ProjectId,
    version: VersionId,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    each_finding(tx, project_id, version, |record| {
        write_json_line(out, &finding_json(record))
    })
    .await
}

/// Visits each node without loading its edges, because one domain can have as many edges as the
/// graph has names.
pub(super) async fn each_node(
    tx: &mut ReadTx,
    view: &VersionView,
    kind: Option<AssetType>,
    mut visit: impl FnMut(Node) -> io::Result<()> + Send,
) -> Result<(), ArtefactError> {
    let mut after = None;
    while let Some(nodes) = next_page(tx, view, kind, &mut after).await? {
        nodes.into_iter().try_for_each(&mut visit)?;
    }
    Ok(())
}

/// Visits each node together with its outgoing edges, in sorted order.
pub(super) async fn each_asset(
    tx: &mut ReadTx,
    view: &VersionView,
    kind: Option<AssetType>,
    mut visit: impl FnMut(Node, Vec<(Relation, AssetKey)>) -> io::Result<()> + Send,
) -> Result<(), ArtefactError> {
    let mut after = None;
    while let Some(nodes) = next_page(tx, view, kind, &mut after).await? {
        let ids: Vec<i64> = nodes.iter().map(|node| node.id).collect();
        let mut outgoing = HashMap::<i64, Vec<(Relation, AssetKey)>>::new();
        for (near, relation, far) in tx
            .neighbours(view, &ids, Direction::Out, i32::MAX as usize)
            .await?
        {
            outgoing.entry(near).or_default().push((relation, far));
        }
        for node in nodes {
            let mut links = outgoing.remove(&node.id).unwrap_or_default();
            links.sort();
            visit(node, links)?;
        }
    }
    Ok(())
}

/// Reads the nodes that follow `after`, and moves `after` to the last of them. Returns `None` at
/// the end.
async fn next_page(
    tx: &mut ReadTx,
    view: &VersionView,
    kind: Option<AssetType>,
    after: &mut Option<AssetKey>,
) -> Result<Option<Vec<Node>>, ArtefactError> {
    let nodes = tx
        .nodes(
            view,
            &NodeFilter { kind, host: None },
            after.as_ref(),
            CHUNK,
        )
        .await?;
    let Some(last) = nodes.last() else {
        return Ok(None);
    };
    *after = Some(last.asset.key.clone());
    Ok(Some(nodes))
}

pub(super) async fn each_finding(
    tx: &mut ReadTx,
    project_id: &ProjectId,
    version: VersionId,
    mut visit: impl FnMut(FindingRecord) -> io::Result<()> + Send,
) -> Result<(), ArtefactError> {
    let filter = FindingFilter {
        version: version.0,
        held_only: true,
        ..FindingFilter::default()
    };
    let mut after = None;
    loop {
        let page = tx.findings(project_id, &filter, after, CHUNK).await?;
        let Some(last) = page.last() else {
            return Ok(());
        };
        after = Some(last.record.ranking());
        page.into_iter()
            .try_for_each(|tracked| visit(tracked.record))?;
    }
}

/// Returns an asset's line, with `extra_fields` at its end. It borrows its data, because a domain
/// can contain very many names.
pub(super) fn asset_line<'a>(
    node: &'a Node,
    links: &'a [(Relation, AssetKey)],
    extra_fields: Value,
) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct AssetLine<'a> {
        #[serde(flatten)]
        key: &'a AssetKey,
        status: AssetStatus,
        first_seen: Timestamp,
        attributes: &'a Attributes,
        relations: Vec<Link<'a>>,
        #[serde(flatten)]
        extra_fields: Value,
    }
    #[derive(Serialize)]
    struct Link<'a> {
        relation: Relation,
        to: &'a AssetKey,
    }
    let Asset {
        ref key,
        ref attributes,
        status,
        first_seen,
        ..
    } = node.asset;
    let relations = links
        .iter()
        .map(|(relation, to)| Link {
            relation: *relation,
            to,
        })
        .collect();
    AssetLine {
        key,
        status,
        first_seen,
        attributes,
        relations,
        extra_fields,
    }
}

pub(super) fn finding_json(record: FindingRecord) -> Value {
    let finding = record.finding;
    json!({
        "id": record.id, "check": finding.check, "host": finding.host, "asset": finding.asset,
        "title": finding.title, "severity": finding.severity, "risk": record.risk.score,
        "status": record.status, "first_seen": record.first_seen, "evidence": finding.evidence,
        "advisory": finding.advisory,
    })
}

pub async fn run_changed_anything(
    tx: &mut ReadTx,
    project_id: &ProjectId,
    run_id: &RunId,
) -> Result<bool, ArtefactError> {
    let filter = EventFilter {
        run: Some(run_id.to_string()),
        ..EventFilter::default()
    };
    Ok(!tx
        .events(project_id, &filter, i64::MAX, 1)
        .await?
        .is_empty())
}

/// Writes a run's events from the timeline, newest first.
pub async fn write_changes(
    tx: &mut ReadTx,
    project_id: &ProjectId,
    run_id: &RunId,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    let filter = EventFilter {
        run: Some(run_id.to_string()),
        ..EventFilter::default()
    };
    let mut below = i64::MAX;
    loop {
        let events = tx.events(project_id, &filter, below, CHUNK).await?;
        let Some(last) = events.last() else {
            return Ok(());
        };
        below = last.serial;
        for LoggedEvent {
            at,
            change,
            key,
            check,
            host,
            detail,
            ..
        } in events
        {
            let event = json!({
                "at": at, "change": change, "type": key.kind, "value": key.value,
                "check": check, "host": host, "detail": detail,
            });
            write_json_line(out, &event)?;
        }
    }
}

pub(super) fn write_json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    out.write_all(&bytes)
}
