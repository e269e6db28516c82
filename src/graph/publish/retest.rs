//! Gives each finding of a retest its verdict, and fixes those that are proved gone. It removes no
//! other asset.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::Publisher;
use super::decision::RemovalDecision;
use super::losses::{Denied, Losses};
use super::prune::{ASSET_GONE, CHECK_PASSED};
use crate::graph::ledger::{self, ChangeReason};
use crate::model::{AssetKey, AssetType, Attributes, Observation, Presence};
use crate::store::{
    Change, Event, FindingRecord, HeldRemoval, Loss, Result, Retest, RetestVerdict,
};

impl Publisher<'_, '_> {
    pub(super) async fn conclude_retest(
        &mut self,
        findings: &[String],
        denied: &[Denied],
    ) -> Result<Vec<Retest>> {
        let project = self.edit.project.clone();
        let ids: Vec<i64> = findings
            .iter()
            .map(|id| project.asset_id(&AssetKey::new(AssetType::Finding, id)))
            .collect();
        let records = self
            .edit
            .tx
            .findings_by_id(&project, &ids)
            .await?
            .into_iter()
            .map(|tracked| tracked.record);
        let mut records: Vec<FindingRecord> = records.collect();
        records.sort_by_key(|record| ids.iter().position(|id| *id == record.asset_id));
        // The chain is the finding, its asset and its host. The first of them with a result
        // decides.
        let chain = |record: &FindingRecord| {
            let host = AssetKey::host(&record.finding.host);
            [
                record.asset_id,
                project.asset_id(&record.finding.asset),
                project.asset_id(&host),
            ]
        };
        let retested: HashSet<i64> = records.iter().flat_map(chain).collect();
        let losses = self.decide_losses(denied, Some(&retested)).await?;
        let reports = self
            .edit
            .tx
            .draft_observations(self.draft, &Vec::from_iter(retested))
            .await?;
        let (mut retests, mut events) = (Vec::new(), Vec::new());
        for record in records {
            let [id, asset, _] = chain(&record);
            let is_unresolved = denied
                .iter()
                .any(|denial| denial.report.id == asset && denial.loss == Loss::Unresolved);
            let subject = Some(asset).filter(|_| !is_unresolved);
            let (verdict, reason) = match (
                losses.proof(id),
                subject.and_then(|asset| losses.proof(asset)),
            ) {
                _ if reports
                    .get(&id)
                    .is_some_and(|report| report.presence == Presence::Seen) =>
                {
                    (RetestVerdict::StillThere, "its check failed".to_owned())
                }
                (Some(proof), _) | (None, Some(proof)) => {
                    let reason = ChangeReason {
                        by: "scan",
                        why: if losses.proof(id).is_some() {
                            CHECK_PASSED
                        } else {
                            ASSET_GONE
                        },
                    };
                    let notes = HashMap::from([(id, self.removal_details(reason, Some(proof)))]);
                    let stored = self.edit.tx.stored_assets(&[id]).await?;
                    self.edit
                        .apply(stored.iter().map(|stored| stored.becoming(None)).collect())
                        .await?;
                    ledger::close(self.edit, &[id], reason, &notes).await?;
                    (RetestVerdict::Fixed, format!("{}: {proof}", reason.why))
                }
                (None, None) => self.inconclusive_verdict(chain(&record), &reports, &losses),
            };
            let detail = [
                ("verdict", json!(verdict)),
                ("reason", json!(reason)),
                ("by", json!("scan")),
            ];
            let detail =
                Attributes::from_iter(detail.map(|(name, value)| (name.to_owned(), value)));
            events.push(Event {
                asset_id: id,
                change: Change::Retested,
                detail,
            });
            retests.push(Retest {
                finding: record.id,
                verdict,
                reason,
            });
        }
        self.edit.log(&events).await?;
        Ok(retests)
    }

    /// Explains why a finding is neither seen nor fixed. If its fix is held back, this records
    /// that, so that a person can accept it.
    fn inconclusive_verdict(
        &mut self,
        chain: [i64; 3],
        reports: &HashMap<i64, Observation>,
        losses: &Losses,
    ) -> (RetestVerdict, String) {
        let [finding, ..] = chain;
        let answers = |id: &i64| reports.get(id).map(|report| &report.answers);
        if let Some(reason) = answers(&finding).and_then(|answers| answers.untestable.clone()) {
            return (RetestVerdict::CannotBeRetested, reason);
        }
        let reason = chain.iter().find_map(|id| match losses.decisions.get(id) {
            Some(RemovalDecision::Hold(cause)) => {
                self.holds.push(HeldRemoval {
                    asset_id: finding,
                    loss: Loss::Gone,
                    cause: cause.clone(),
                });
                Some(cause.clone())
            }
            Some(RemovalDecision::Unconfirmed(reason)) => Some(reason.clone()),
            _ => answers(id)?.unknown.clone(),
        });
        (
            RetestVerdict::CouldNotTell,
            reason.unwrap_or_else(|| "nothing answered where it was seen".to_owned()),
        )
    }
}
