//! Collects the findings and assets that a run newly exposed, from the run's timeline events.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Subscription;
use crate::model::{AssetKey, AssetType, FindingStatus, Severity};
use crate::store::ReadTx;
use crate::store::{CHUNK, Change, EventFilter, FindingRecord, Project, Result, Run};

/// The content of an alert. The counts are complete, but the lists are cut at [`MAX_LISTED`].
#[derive(Default, Serialize)]
pub(super) struct Exposure {
    pub(super) finding_counts: BTreeMap<Severity, i64>,
    /// The most severe finding comes first.
    pub(super) findings: Vec<NewFinding>,
    pub(super) asset_counts: BTreeMap<AssetType, i64>,
    pub(super) assets: Vec<AssetKey>,
}

/// A finding as an alert shows it. The evidence is left out, because a channel is less well
/// protected than the store.
#[derive(Clone, Serialize)]
pub(super) struct NewFinding {
    pub(super) id: String,
    pub(super) check: String,
    pub(super) title: String,
    pub(super) severity: Severity,
    pub(super) risk: f64,
    pub(super) status: FindingStatus,
    pub(super) host: String,
    pub(super) asset: String,
}

impl Exposure {
    /// Reads what `run` added or reopened.
    pub(super) async fn of(tx: &mut ReadTx, project: &Project, run: &Run) -> Result<Self> {
        let of_kind = |kind| EventFilter {
            run: Some(run.id.clone()),
            kind: Some(kind),
            ..EventFilter::default()
        };
        let (mut exposure, mut below) = (Self::default(), i64::MAX);
        loop {
            // The filter leaves out what is muted.
            let mut events = tx
                .events(project.id(), &of_kind(AssetType::Finding), below, CHUNK)
                .await?;
            let Some(last) = events.last() else { break };
            below = last.serial;
            events.retain(|event| match event.change {
                Change::Status => event
                    .detail
                    .get("to")
                    .is_some_and(|to| to == FindingStatus::Reopened.as_str()),
                change => change == Change::Added,
            });
            let ids: Vec<i64> = events
                .iter()
                .map(|event| project.asset_id(&event.key))
                .collect();
            exposure.add(
                tx.findings_by_id(project, &ids)
                    .await?
                    .into_iter()
                    .map(|tracked| tracked.record),
            );
        }
        for kind in [
            AssetType::Domain,
            AssetType::Subdomain,
            AssetType::Service,
            AssetType::Url,
        ] {
            let added = EventFilter {
                change: Some(Change::Added),
                ..of_kind(kind)
            };
            if let Some((.., count)) = tx.count_events(project.id(), &added).await?.pop() {
                exposure.asset_counts.insert(kind, count);
                let events = tx
                    .events(
                        project.id(),
                        &added,
                        i64::MAX,
                        MAX_LISTED - exposure.assets.len(),
                    )
                    .await?;
                exposure
                    .assets
                    .extend(events.into_iter().map(|event| event.key));
            }
        }
        exposure.assets.sort();
        Ok(exposure)
    }

    /// Returns the part that a channel subscribes to, or `None` if that part is empty.
    pub(super) fn for_channel(&self, wanted: &Subscription) -> Option<Self> {
        let part = Self {
            finding_counts: self.finding_counts.clone().split_off(&wanted.severity),
            findings: self
                .findings
                .iter()
                .filter(|finding| finding.severity >= wanted.severity)
                .cloned()
                .collect(),
            asset_counts: if wanted.assets {
                self.asset_counts.clone()
            } else {
                BTreeMap::new()
            },
            assets: if wanted.assets {
                self.assets.clone()
            } else {
                Vec::new()
            },
        };
        (!part.findings.is_empty() || !part.assets.is_empty()).then_some(part)
    }

    fn add(&mut self, records: impl Iterator<Item = FindingRecord>) {
        for FindingRecord {
            id,
            finding,
            risk,
            status,
            ..
        } in records.filter(|it| FindingStatus::OPEN.contains(&it.status))
        {
            *self.finding_counts.entry(finding.severity).or_default() += 1;
            self.findings.push(NewFinding {
                id,
                check: finding.check,
                title: finding.title,
                severity: finding.severity,
                risk: risk.score,
                status,
                host: finding.host.to_string(),
                asset: finding.asset.value,
            });
        }
        // Sorting by severity first keeps the truncated list right for any severity threshold.
        self.findings.sort_by(|a, b| {
            b.severity
                .cmp(&a.severity)
                .then(b.risk.total_cmp(&a.risk))
                .then(a.asset.cmp(&b.asset))
        });
        self.findings.truncate(MAX_LISTED);
    }
}

const MAX_LISTED: usize = 100;
