//! What becomes of findings: their status, risk and mutes, each change with its line in the timeline.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::{Edit, versions};
use crate::checks;
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, Attributes, Finding, FindingStatus, Host, Site};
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

/// The findings among these nodes, as the ledger would hold them if they were reported now, each with its entry so far.
pub async fn assess(
    tx: &mut ReadTx,
    lens: &VersionView,
    routable: &[IpNet],
    nodes: Vec<Node>,
) -> Result<Vec<(Option<FindingRecord>, FindingRecord)>> {
    let known = tx
        .findings_by_id(
            &lens.project,
            &nodes.iter().map(|node| node.id).collect::<Vec<_>>(),
        )
        .await?;
    let mut known: HashMap<i64, FindingRecord> = known
        .into_iter()
        .map(|it| (it.record.asset_id, it.record))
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
    weigh(tx, lens, routable, &mut after).await?;
    let sweep = MuteEvaluator::new(
        &mute_rules(tx, &lens.project).await?,
        MuteTrigger::Scan,
        crate::model::now(),
    );
    after
        .iter_mut()
        .for_each(|record| apply_rules(&sweep, record));
    Ok(before.into_iter().zip(after).collect())
}

/// Works out again the risk of findings, from their assets as they now are.
pub async fn weigh(
    tx: &mut ReadTx,
    lens: &VersionView,
    routable: &[IpNet],
    records: &mut [FindingRecord],
) -> Result<()> {
    let ids = |finding: &Finding| {
        [&finding.asset, &AssetKey::host(&finding.host)].map(|key| lens.project.asset_id(key))
    };
    let nodes = tx
        .nodes_by_id(
            lens,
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
        let public =
            |address: &IpAddr| AddressClass::of(*address, routable) == AddressClass::Public;
        let facing = record.addresses.is_empty() || record.addresses.iter().any(public);
        record.risk = risk(
            &record.finding,
            facing,
            record.criticality,
            record.risk.adjustment,
        );
    }
    Ok(())
}

/// Saves findings that have changed, and writes what changed to the timeline.
pub async fn save(
    edit: &mut Edit<'_>,
    changes: Vec<(Option<FindingRecord>, FindingRecord)>,
    reason: ChangeReason<'_>,
) -> Result<()> {
    save_noting(edit, changes, reason, &HashMap::new()).await
}

/// As [`save`], with more to say in the timeline of some of the findings.
async fn save_noting(
    edit: &mut Edit<'_>,
    changes: Vec<(Option<FindingRecord>, FindingRecord)>,
    reason: ChangeReason<'_>,
    notes: &HashMap<i64, Attributes>,
) -> Result<()> {
    let mut events = Vec::new();
    for (before, after) in &changes {
        let mut note = |change, detail: Value| {
            let mut detail = detail.as_object().cloned().unwrap_or_else(Map::new);
            detail.extend([
                ("by".to_owned(), reason.by.into()),
                ("reason".to_owned(), reason.why.into()),
            ]);
            detail.extend(notes.get(&after.asset_id).cloned().unwrap_or_default());
            events.push(Event {
                asset_id: after.asset_id,
                change,
                detail,
            });
        };
        match before {
            None => note(Change::Added, json!({ "severity": after.finding.severity })),
            Some(before) if before.status != after.status => note(
                Change::Status,
                json!({ "from": before.status, "to": after.status }),
            ),
            Some(_) => {}
        }
        if let Some(before) = before
            .as_ref()
            .filter(|before| before.risk.adjustment != after.risk.adjustment)
        {
            note(
                Change::Risk,
                json!({ "from": before.risk.score, "to": after.risk.score }),
            );
        }
        match (
            before.as_ref().is_some_and(FindingRecord::is_muted),
            &after.mute,
        ) {
            (false, MuteState::ByRule(rule)) => note(Change::Muted, json!({ "rule": rule })),
            (false, MuteState::ByHand) => note(Change::Muted, Value::Null),
            (true, MuteState::NotMuted | MuteState::UnmutedByHand) => {
                note(Change::Unmuted, Value::Null)
            }
            _ => {}
        }
    }
    let is_uncounted = |record: &FindingRecord| {
        (
            record.is_muted(),
            record.status == FindingStatus::FalsePositive,
        )
    };
    let counts_change = changes.iter().any(|(before, after)| {
        before
            .as_ref()
            .is_some_and(|it| is_uncounted(it) != is_uncounted(after))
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

/// What rules would change among all the findings of the current version.
pub async fn sweep(
    tx: &mut ReadTx,
    project: &Project,
    rules: &MuteRules,
) -> Result<Vec<(Option<FindingRecord>, FindingRecord)>> {
    let sweep = MuteEvaluator::new(rules, MuteTrigger::Request, crate::model::now());
    let filter = FindingFilter {
        version: project.version,
        held_only: true,
        with_muted: true,
        ..FindingFilter::default()
    };
    let (mut changes, mut after) = (Vec::new(), None);
    loop {
        let standings = tx.findings(project.id(), &filter, after, CHUNK).await?;
        let Some(last) = standings.last() else {
            return Ok(changes);
        };
        after = Some(last.record.ranking());
        for before in standings.into_iter().map(|standing| standing.record) {
            let mut record = before.clone();
            apply_rules(&sweep, &mut record);
            changes.extend((record != before).then_some((Some(before), record)));
        }
    }
}

/// Enters findings that have just been reported.
pub(super) async fn report(
    edit: &mut Edit<'_>,
    ids: &[i64],
    reason: ChangeReason<'_>,
) -> Result<()> {
    let lens = VersionView {
        with_muted: true,
        ..VersionView::current(edit.project)
    };
    let nodes = edit.tx.nodes_by_id(&lens, ids).await?;
    let changes = assess(edit.tx, &lens, edit.routable, nodes).await?;
    save(edit, changes, reason).await
}

/// Marks findings as fixed. `notes` holds the proof for each that has one of its own.
pub(super) async fn close(
    edit: &mut Edit<'_>,
    ids: &[i64],
    reason: ChangeReason<'_>,
    notes: &HashMap<i64, Attributes>,
) -> Result<()> {
    move_status(edit, ids, lifecycle::when_check_passes, reason, notes).await
}

pub(super) async fn move_status(
    edit: &mut Edit<'_>,
    ids: &[i64],
    next: fn(FindingStatus) -> FindingStatus,
    reason: ChangeReason<'_>,
    notes: &HashMap<i64, Attributes>,
) -> Result<()> {
    let records = edit
        .tx
        .findings_by_id(edit.project, ids)
        .await?
        .into_iter()
        .map(|standing| standing.record);
    let changes = records.map(|record| {
        (
            Some(record.clone()),
            FindingRecord {
                status: next(record.status),
                ..record
            },
        )
    });
    save_noting(edit, changes.collect(), reason, notes).await
}

/// The weaknesses that a finding is an instance of.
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

fn apply_rules(sweep: &MuteEvaluator, record: &mut FindingRecord) {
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
    match sweep.decide(&facts) {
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
