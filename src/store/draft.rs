//! What a run has found so far. It lies beside the current version until it is published.

use std::collections::HashMap;

use jiff::Timestamp;

use super::sql::{Row, args, json, list, words};
use super::states::OPEN;
use super::{CHUNK, Project, Result, Tx};
use crate::model::{AssetKey, Observation, Observations};

#[derive(Clone, Debug)]
pub struct Drafted {
    pub id: i64,
    pub key: AssetKey,
    pub observation: Observation,
    pub seen_at: Timestamp,
}

impl Drafted {
    /// The name or address that the asset is, lives on, or as a finding concerns. Empty if there is none.
    pub fn host(&self) -> String {
        let of_finding = || self.observation.attributes.get("host")?.as_str().map(str::to_owned);
        self.key.on_host().map(|host| host.to_string()).or_else(of_finding).unwrap_or_default()
    }

    fn read(row: &Row) -> Result<Self> {
        let observation = Observation {
            presence: row.parsed("presence")?,
            kept: row.int("kept")? != 0,
            attributes: row.json("attributes")?,
            sources: row.words("sources")?,
            origin: row.json("origin")?,
        };
        let key = AssetKey { kind: row.parsed("kind")?, value: row.text("value")? };
        Ok(Self { id: row.int("id")?, key, observation, seen_at: row.time("seen_at")? })
    }
}

impl Tx {
    /// Merges a batch of reports into a run's draft.
    pub async fn add_to_draft(&mut self, project: &Project, run_id: &str, batch: Observations) -> Result<()> {
        let shared = [project.tenant(), args![run_id]].concat();
        let seen_at = crate::model::now();
        let assets = batch.assets.into_iter().filter(|(key, _)| key.value.len() <= MAX_VALUE_BYTES);
        let mut reports =
            assets.map(|(key, observation)| Drafted { id: project.asset_id(&key), key, observation, seen_at });
        while let chunk @ [_, ..] = reports.by_ref().take(CHUNK).collect::<Vec<_>>().as_mut_slice() {
            let ids = list(&chunk.iter().map(|report| report.id).collect::<Vec<_>>());
            let sql = format!("SELECT * FROM draft_assets WHERE run_id = $1 AND id IN {ids}");
            let earlier = self.all(sql, args![run_id], Drafted::read).await?;
            let mut earlier: HashMap<i64, Observation> =
                earlier.into_iter().map(|row| (row.id, row.observation)).collect();
            let mut rows = Vec::new();
            for report in chunk {
                if let Some(known) = earlier.remove(&report.id) {
                    let later = std::mem::replace(&mut report.observation, known.clone());
                    report.observation.merge(later);
                    if report.observation == known {
                        continue;
                    }
                }
                let Drafted { id, key, observation: found, .. } = &*report;
                let identity = args![*id, key.kind.as_str(), &key.value, report.host(), seen_at];
                let facts = args![
                    found.presence.as_str(),
                    found.kept,
                    json(&found.attributes),
                    words(&found.sources),
                    json(&found.origin)
                ];
                rows.push([identity, facts].concat());
            }
            self.insert(
                "draft_assets (org_id, project_id, run_id, id, kind, value, host, seen_at, presence, kept, attributes, sources, origin)",
                shared.clone(),
                rows,
                "ON CONFLICT (run_id, id) DO UPDATE SET seen_at = excluded.seen_at, presence = excluded.presence, kept = excluded.kept,
                 attributes = excluded.attributes, sources = excluded.sources, origin = excluded.origin",
            )
            .await?;
        }

        let id = |key| project.asset_id(key);
        let edges =
            batch.edges.iter().map(|edge| args![id(&edge.from), edge.relation.as_str(), id(&edge.to)]).collect();
        let into = "draft_edges (org_id, project_id, run_id, from_id, relation, to_id)";
        self.insert(into, shared.clone(), edges, "ON CONFLICT DO NOTHING").await?;

        // What is settled can only remove, and a first run has nothing to remove.
        let mut settled: Vec<_> = batch
            .settled
            .iter()
            .filter(|_| project.version > 0)
            .map(|it| args![it.direction.as_str(), id(&it.asset), it.relation.as_str()])
            .collect();
        let checked: HashMap<i64, _> = batch.checked.iter().map(|(key, checks)| (id(key), checks)).collect();
        for subjects in checked.keys().copied().collect::<Vec<_>>().chunks(CHUNK) {
            let sql =
                format!("SELECT DISTINCT subject_id, check_id FROM findings WHERE subject_id IN {}", list(subjects));
            let known = self.all(sql, Vec::new(), |row| Ok((row.int("subject_id")?, row.text("check_id")?))).await?;
            let concluded = known
                .into_iter()
                .filter(|(subject, check)| checked.get(subject).is_some_and(|checks| checks.contains(check)));
            settled.extend(concluded.map(|(subject, check)| args!["check", subject, check]));
        }
        let into = "draft_settled (org_id, project_id, run_id, aspect, asset_id, name)";
        self.insert(into, shared, settled, "ON CONFLICT DO NOTHING").await
    }

    /// The next assets of a draft, by id.
    pub async fn drafted(&mut self, run_id: &str, after: i64) -> Result<Vec<Drafted>> {
        let sql = format!("SELECT * FROM draft_assets WHERE run_id = $1 AND id > $2 ORDER BY id LIMIT {CHUNK}");
        self.all(sql, args![run_id, after], Drafted::read).await
    }

    /// Those of these assets that a draft holds to be gone.
    pub async fn gone_in_draft(&mut self, run_id: &str, ids: &[i64]) -> Result<Vec<i64>> {
        let sql =
            format!("SELECT id FROM draft_assets WHERE run_id = $1 AND presence = 'gone' AND id IN {}", list(ids));
        self.all(sql, args![run_id], |row| row.int("id")).await
    }

    /// The addresses that a draft holds to be one of a pool that names rotate through.
    pub async fn rotating_in_draft(&mut self, run_id: &str) -> Result<Vec<String>> {
        let sql = "SELECT value FROM draft_assets WHERE run_id = $1 AND kind = 'ip' AND attributes LIKE '%\"rotating\":true%'";
        self.all(sql, args![run_id], |row| row.text("value")).await
    }

    pub async fn draft_has_seen(&mut self, run_id: &str) -> Result<bool> {
        let sql = "SELECT id FROM draft_assets WHERE run_id = $1 AND presence = 'seen' LIMIT 1";
        Ok(self.first(sql, args![run_id], |row| row.int("id")).await?.is_some())
    }

    /// How many names and services the current version holds, and how many of those the draft holds to be gone.
    /// With `with_stale`, a stale one counts if it seems gone.
    pub async fn vanished(&mut self, project_id: &str, run_id: &str, with_stale: bool) -> Result<(i64, i64)> {
        let sql = format!(
            "SELECT count(*) AS known, count(d.id) AS gone FROM assets a
             JOIN states s ON s.asset_id = a.id AND s.until = {OPEN}
             LEFT JOIN draft_assets d ON d.run_id = $2 AND d.id = a.id AND d.presence = 'gone'
             WHERE a.project_id = $1 AND a.kind IN ('domain', 'subdomain', 'service')
             AND (s.status <> 'stale' OR (d.id IS NOT NULL AND $3 > 0))
             AND a.vantages <> '' AND s.attributes NOT LIKE '%\"gone\":true%'"
        );
        let counts = self
            .first(sql, args![project_id, run_id, with_stale], |row| Ok((row.int("known")?, row.int("gone")?)))
            .await?;
        Ok(counts.unwrap_or_default())
    }

    /// The findings whose check reached a verdict in a run that did not report them.
    pub async fn passed_findings(&mut self, run_id: &str) -> Result<Vec<i64>> {
        let sql = "SELECT f.asset_id FROM draft_settled c CROSS JOIN findings f
            WHERE c.run_id = $1 AND c.aspect = 'check' AND f.subject_id = c.asset_id AND f.check_id = c.name
            AND NOT EXISTS (SELECT 1 FROM draft_assets d WHERE d.run_id = $1 AND d.id = f.asset_id)";
        self.all(sql, args![run_id], |row| row.int("asset_id")).await
    }

    /// Removes a run's draft and its tasks.
    pub async fn clear_draft(&mut self, run_id: &str) -> Result<()> {
        for table in ["worker_jobs", "handouts", "draft_assets", "draft_edges", "draft_settled", "tasks"] {
            self.run(format!("DELETE FROM {table} WHERE run_id = $1"), args![run_id]).await?;
        }
        Ok(())
    }
}

/// A longer path is not recorded, since PostgreSQL could not index it.
const MAX_VALUE_BYTES: usize = 2500;
