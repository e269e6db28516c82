//! Maintains the ledger of findings: their status, risk and mutes. Each change also adds an event
//! to the timeline.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

#[allow(deprecated)]
pub use super::deprecated::{sweep, weigh};
use super::{Edit, versions};
use crate::checks;
use crate::model::{
    AssetKey, Attribute, AttributeMap, Attributes, Finding, FindingStatus, Host, Site,
};
use crate::scope::AddressClass;
use crate::store::{
    CHUNK, Change, Document, Event, FindingFilter, FindingRecord, Node, Owner, Project, ReadTx,
    Result, VersionView,
};
use crate::triage::mute::{Decision, Facts, MuteEvaluator, MuteRules, MuteState, MuteTrigger};
use crate::triage::{Criticality, Risk, RiskFactors, lifecycle};

impl Document for MuteRules {
    const KIND: &'static str = "mute_rules";
}

/// Who changed a finding, and why.
#[derive(Clone, Copy, Debug)]
pub struct ChangeReason<'a> {
    pub by: &'a str,
    pub why: &'a str,
}

pub async fn mute_rules(tx: &mut ReadTx, project: &Project) -> Result<MuteRules> {
    Ok(tx
        .document(&Owner::from(project), "")
        .await?
        .unwrap_or_default())
}

/// Works out the ledger entry that each of these finding nodes would have if it were reported now.
/// Returns each with its existing entry, if any, and writes nothing.
pub async fn assess(
    tx: &mut ReadTx,
    view: &VersionView,
    routable: &[IpNet],
    nodes: Vec<Node>,
) -> Result<Vec<(Option<FindingRecord>, FindingRecord)>> {
    let known = tx
        .findings_by_id(
            &view.project,
            &nodes.iter().map(|node| node.id).collect::<Vec<_>>(),
        )
        .await?;
    let mut known: HashMap<i64, FindingRecord> = known
        .into_iter()
        .map(|tracked| (tracked.record.asset_id, tracked.record))
        .collect();
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for node in nodes {
        let finding = node.finding()?;
        let Node { id, asset, .. } = node;
        let earlier = known.remove(&id);
        let record = match earlier.clone() {
            Some(record) => FindingRecord {
                status: lifecycle::when_seen_again(record.status),
                finding,
                last_seen: asset.last_seen,
                ..record
            },
            None => FindingRecord {
                asset_id: id,
                id: asset.key.value,
                status: FindingStatus::New,
                judged: false,
                mute: MuteState::NotMuted,
                risk: risk(&finding, true, Criticality::Normal, 0.0),
                finding,
                addresses: Vec::new(),
                criticality: Criticality::Normal,
                tags: Vec::new(),
                first_seen: asset.first_seen,
                last_seen: asset.last_seen,
            },
        };
        before.push(earlier);
        after.push(record);
    }
    rescore(tx, view, routable, &mut after).await?;
    let evaluator = MuteEvaluator::new(
        &mute_rules(tx, &view.project).await?,
        MuteTrigger::Scan,
        crate::model::now(),
    );
    for record in &mut after {
        apply_rules(&evaluator, record);
    }
    Ok(before.into_iter().zip(after).collect())
}

/// Recomputes the risk of findings from the current addresses, criticality and tags of their
/// assets.
pub async fn rescore(
    tx: &mut ReadTx,
    view: &VersionView,
    routable: &[IpNet],
    records: &mut [FindingRecord],
) -> Result<()> {
    let ids = |finding: &Finding| {
        [&finding.asset, &AssetKey::host(&finding.host)].map(|key| view.project.asset_id(key))
    };
    let nodes = tx
        .nodes_by_id(
            view,
            &records
                .iter()
                .flat_map(|record| ids(&record.finding))
                .collect::<Vec<_>>(),
        )
        .await?;
    let nodes: HashMap<i64, Node> = nodes.into_iter().map(|node| (node.id, node)).collect();
    for record in records {
        let [subject, host] = ids(&record.finding).map(|id| nodes.get(&id));
        record.addresses = match &record.finding.host {
            Host::Address(address) => vec![*address],
            Host::Name(_) => host.map(addresses).unwrap_or_default(),
        };
        record.criticality = subject
            .iter()
            .chain(&host)
            .find_map(|node| node.notes.criticality)
            .unwrap_or_default();
        record.tags = subject
            .iter()
            .chain(&host)
            .flat_map(|node| node.notes.tags.clone())
            .collect();
        let is_public =
            |address: &IpAddr| AddressClass::of(*address, routable) == AddressClass::Public;
        let is_internet_facing =
            record.addresses.is_empty() || record.addresses.iter().any(is_public);
        record.risk = risk(
            &record.finding,
            is_internet_facing,
            record.criticality,
            record.risk.adjustment,
        );
    }
    Ok(())
}

/// Saves the findings that have changed, and adds the changes to the timeline.
pub async fn save(
    edit: &mut Edit<'_>,
    changes: Vec<(Option<FindingRecord>, FindingRecord)>,
    reason: ChangeReason<'_>,
) -> Result<()> {
    save_with_details(edit, changes, reason, &HashMap::new()).await
}

/// Works like [`save`], and adds `details`, by asset id, to the timeline's events.
async fn save_with_details(
    edit: &mut Edit<'_>,
    changes: Vec<(Option<FindingRecord>, FindingRecord)>,
    reason: ChangeReason<'_>,
    details: &HashMap<i64, Attributes>,
) -> Result<()> {
    let mut events = Vec::new();
    for (before, after) in &changes {
        let mut add_event = |change, detail: Value| {
            let mut detail = detail.as_object().cloned().unwrap_or_else(Map::new);
            detail.extend([
                ("by".to_owned(), reason.by.into()),
                ("reason".to_owned(), reason.why.into()),
            ]);
            detail.extend(details.get(&after.asset_id).cloned().unwrap_or_default());
            events.push(Event {
                asset_id: after.asset_id,
                change,
                detail,
            });
        };
        match before {
            None => add_event(Change::Added, json!({ "severity": after.finding.severity })),
            Some(before) if before.status != after.status => add_event(
                Change::Status,
                json!({ "from": before.status, "to": after.status }),
            ),
            Some(_) => {}
        }
        if let Some(before) = before
            .as_ref()
            .filter(|before| before.risk.adjustment != after.risk.adjustment)
        {
            add_event(
                Change::Risk,
                json!({ "from": before.risk.score, "to": after.risk.score }),
            );
        }
        match (
            before.as_ref().is_some_and(FindingRecord::is_muted),
            &after.mute,
        ) {
            (false, MuteState::ByRule(rule)) => add_event(Change::Muted, json!({ "rule": rule })),
            (false, MuteState::ByHand) => add_event(Change::Muted, Value::Null),
            (true, MuteState::NotMuted | MuteState::UnmutedByHand) => {
                add_event(Change::Unmuted, Value::Null)
            }
            _ => {}
        }
    }
    // A version's counts of changes leave out muted findings and false positives.
    let exclusions = |record: &FindingRecord| {
        (
            record.is_muted(),
            record.status == FindingStatus::FalsePositive,
        )
    };
    let counts_change = changes.iter().any(|(before, after)| {
        before
            .as_ref()
            .is_some_and(|before| exclusions(before) != exclusions(after))
    });
    let changed = changes
        .into_iter()
        .filter(|(before, after)| before.as_ref() != Some(after));
    edit.tx
        .put_findings(
            edit.project,
            &changed.map(|(_, after)| after).collect::<Vec<_>>(),
        )
        .await?;
    edit.log(&events).await?;
    if counts_change {
        versions::recount_changes(edit.tx, edit.project).await?;
    }
    Ok(())
}

/// Returns the changes that `rules` would make to the findings of the current version. It writes
/// nothing.
pub async fn preview_mute_rules(
    tx: &mut ReadTx,
    project: &Project,
    rules: &MuteRules,
) -> Result<Vec<(Option<FindingRecord>, FindingRecord)>> {
    let evaluator = MuteEvaluator::new(rules, MuteTrigger::Request, crate::model::now());
    let filter = FindingFilter {
        version: project.version,
        held_only: true,
        with_muted: true,
        ..FindingFilter::default()
    };
    let (mut changes, mut after) = (Vec::new(), None);
    loop {
        let page = tx.findings(project.id(), &filter, after, CHUNK).await?;
        let Some(last) = page.last() else {
            return Ok(changes);
        };
        after = Some(last.record.ranking());
        for before in page.into_iter().map(|tracked| tracked.record) {
            let mut record = before.clone();
            apply_rules(&evaluator, &mut record);
            if record != before {
                changes.push((Some(before), record));
            }
        }
    }
}

/// Enters findings that have just been reported into the ledger.
pub(super) async fn report(
    edit: &mut Edit<'_>,
    ids: &[i64],
    reason: ChangeReason<'_>,
) -> Result<()> {
    let view = VersionView {
        with_muted: true,
        ..VersionView::current(edit.project)
    };
    let nodes = edit.tx.nodes_by_id(&view, ids).await?;
    let changes = assess(edit.tx, &view, edit.routable, nodes).await?;
    save(edit, changes, reason).await
}

/// Marks findings as fixed. `details` holds the proof for each finding that has its own.
pub(super) async fn close(
    edit: &mut Edit<'_>,
    ids: &[i64],
    reason: ChangeReason<'_>,
    details: &HashMap<i64, Attributes>,
) -> Result<()> {
    move_status(edit, ids, lifecycle::when_check_passes, reason, details).await
}

pub(super) async fn move_status(
    edit: &mut Edit<'_>,
    ids: &[i64],
    next: fn(FindingStatus) -> FindingStatus,
    reason: ChangeReason<'_>,
    details: &HashMap<i64, Attributes>,
) -> Result<()> {
    let records = edit
        .tx
        .findings_by_id(edit.project, ids)
        .await?
        .into_iter()
        .map(|tracked| tracked.record);
    let changes = records.map(|record| {
        (
            Some(record.clone()),
            FindingRecord {
                status: next(record.status),
                ..record
            },
        )
    });
    save_with_details(edit, changes.collect(), reason, details).await
}

/// Returns a finding's CWE ids: those of its advisory, or else that of its check.
pub fn cwes(finding: &Finding) -> Vec<u32> {
    let listed = finding
        .advisory
        .as_ref()
        .map(|advisory| advisory.cwes.clone())
        .filter(|cwes| !cwes.is_empty());
    listed.unwrap_or_else(|| {
        checks::named(&finding.check)
            .map(|check| check.cwe)
            .into_iter()
            .collect()
    })
}

fn apply_rules(evaluator: &MuteEvaluator, record: &mut FindingRecord) {
    let finding = &record.finding;
    let advisory = finding.advisory.clone().unwrap_or_default();
    let site_port = || {
        finding
            .asset
            .value
            .parse::<Site>()
            .ok()
            .map(|site| site.port)
    };
    let facts = Facts {
        id: record.id.clone(),
        check: finding.check.clone(),
        title: finding.title.clone(),
        severity: finding.severity,
        host: finding.host.clone(),
        asset: finding.asset.clone(),
        port: finding
            .asset
            .socket()
            .map(|socket| socket.port())
            .or_else(site_port),
        addresses: record.addresses.clone(),
        criticality: record.criticality,
        tags: record.tags.clone(),
        risk: record.risk.score,
        cvss: advisory.cvss,
        epss: advisory.epss,
        kev: advisory.kev,
        cwes: cwes(finding),
        cves: advisory.cves,
        unproven: advisory.unproven,
        // Vedette exploits nothing.
        proven: false,
        first_seen: record.first_seen,
        last_seen: record.last_seen,
        status: record.status,
        judged: record.judged,
        mute: record.mute.clone(),
    };
    match evaluator.decide(&facts) {
        Decision::Mute { rule } => record.mute = MuteState::ByRule(rule),
        Decision::Release => record.mute = MuteState::NotMuted,
        Decision::Leave => {}
    }
}

fn risk(
    finding: &Finding,
    internet_facing: bool,
    criticality: Criticality,
    adjustment: f64,
) -> Risk {
    let cvss = finding.advisory.as_ref().and_then(|advisory| advisory.cvss);
    Risk::of(RiskFactors {
        severity: finding.severity,
        cvss,
        internet_facing,
        criticality,
        adjustment,
    })
}

fn addresses(name: &Node) -> Vec<IpAddr> {
    let records = [Attribute::A, Attribute::Aaaa]
        .into_iter()
        .filter_map(|kind| name.asset.attributes.value(kind)?.as_array());
    records
        .flatten()
        .filter_map(|address| address.as_str()?.parse().ok())
        .collect()
}

#[deprecated(note = "renamed to `ChangeReason`")]
pub type Reason<'a> = ChangeReason<'a>;
