//! A run's draft: what the run has found so far.
//!
//! The draft is stored beside the current version, and changes nothing in it until it is published.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::sql::{Arg, Row, args, id_list, json, json_unless_default, words};
use super::states::OPEN;
use super::{CHUNK, Project, ReadTx, Result, WriteTx};
use crate::model::{
    AssetKey, AssetType, Attribute, AttributeMap, Attributes, Evidence, Finding, Flags,
    Observation, Observations, ProjectId, Proof, RunId,
};

/// Everything that a run has reported about one asset, merged into one observation.
#[derive(Clone, Debug)]
pub struct DraftAsset {
    pub id: i64,
    pub key: AssetKey,
    /// The name or address that the asset is or is hosted on, or that a finding concerns. It is
    /// empty if there is none.
    pub host: String,
    pub observation: Observation,
    pub seen_at: Timestamp,
}

impl DraftAsset {
    fn read(row: &Row) -> Result<Self> {
        let (id, key, host, seen_at) = (
            row.int("id")?,
            row.key()?,
            row.text("host")?,
            row.time("seen_at")?,
        );
        Ok(Self {
            id,
            key,
            host,
            observation: observation(row)?,
            seen_at,
        })
    }
}

impl ReadTx {
    /// Returns the next page of a draft's assets after `after`, ordered by type and value.
    pub async fn draft_assets(
        &mut self,
        run_id: &RunId,
        after: Option<&AssetKey>,
    ) -> Result<Vec<DraftAsset>> {
        let (kind, value) = after.map_or(("", ""), |key| (key.kind.as_str(), &key.value));
        let sql = format!(
            "SELECT id, kind, value, host, seen_at, {OBSERVATION_COLUMNS} FROM draft_assets \
             WHERE run_id = $1 AND kind <> '' AND (kind, value) > ($2, $3) ORDER BY kind, value \
             LIMIT {CHUNK}"
        );
        self.fetch_all(sql, args![run_id, kind, value], DraftAsset::read)
            .await
    }

    /// Returns those of `ids` that the draft reports as gone.
    pub async fn gone_in_draft(&mut self, run_id: &RunId, ids: &[i64]) -> Result<Vec<i64>> {
        let sql = format!(
            "SELECT id FROM draft_assets WHERE run_id = $1 AND presence = 'gone' AND id IN {}",
            id_list(ids)
        );
        self.fetch_all(sql, args![run_id], |row| row.int("id"))
            .await
    }

    /// Returns the addresses that the draft reports as members of a rotating DNS pool.
    pub async fn rotating_in_draft(&mut self, run_id: &RunId) -> Result<Vec<String>> {
        let sql = "SELECT value FROM draft_assets WHERE run_id = $1 AND kind <> '' \
            AND kind = 'ip' AND rotating = 1";
        self.fetch_all(sql, args![run_id], |row| row.text("value"))
            .await
    }

    /// Returns whether the draft has seen at least one asset.
    pub async fn draft_has_seen(&mut self, run_id: &RunId) -> Result<bool> {
        let sql = "SELECT id FROM draft_assets WHERE run_id = $1 AND presence = 'seen' LIMIT 1";
        Ok(self
            .fetch_first(sql, args![run_id], |row| row.int("id"))
            .await?
            .is_some())
    }

    /// Returns the number of names and services in the current version, and how many of them the
    /// draft reports as gone. With `with_stale`, a stale asset counts if it is reported as gone.
    pub async fn count_gone_hosts(
        &mut self,
        project_id: &ProjectId,
        run_id: &RunId,
        with_stale: bool,
    ) -> Result<(i64, i64)> {
        let sql = format!(
            "SELECT count(*) AS known, count(d.id) AS gone FROM assets a
             JOIN states s ON s.asset_id = a.id AND s.until = {OPEN}
             LEFT JOIN draft_assets d ON d.run_id = $2 AND d.id = a.id AND d.presence = 'gone'
             WHERE a.project_id = $1 AND a.kind IN ('domain', 'subdomain', 'service')
             AND (s.status <> 'stale' OR (d.id IS NOT NULL AND $3 > 0))
             AND a.vantages <> '' AND s.gone = 0"
        );
        let counts = self
            .fetch_first(sql, args![project_id, run_id, with_stale], |row| {
                Ok((row.int("known")?, row.int("gone")?))
            })
            .await?;
        Ok(counts.unwrap_or_default())
    }

    /// Returns the findings whose check reached a verdict in this run without reporting them.
    pub async fn passed_findings(&mut self, run_id: &RunId) -> Result<Vec<i64>> {
        let sql = "SELECT id FROM draft_assets WHERE run_id = $1 AND kind <> '' \
            AND kind = 'finding' AND presence = 'gone'";
        self.fetch_all(sql, args![run_id], |row| row.int("id"))
            .await
    }

    /// Returns the draft's observation of each of `ids` that it contains.
    pub(crate) async fn draft_observations(
        &mut self,
        run_id: &RunId,
        ids: &[i64],
    ) -> Result<HashMap<i64, Observation>> {
        let sql = format!(
            "SELECT id, {OBSERVATION_COLUMNS} FROM draft_assets WHERE run_id = $1 AND id IN {}",
            id_list(ids)
        );
        Ok(self
            .fetch_all(sql, args![run_id], |row| {
                Ok((row.int("id")?, observation(row)?))
            })
            .await?
            .into_iter()
            .collect())
    }

    /// Implements the deprecated `check_concluded`: it records as absent each known finding whose
    /// check concluded without reporting it.
    async fn record_concluded_checks(
        &mut self,
        project: &Project,
        batch: &mut Observations,
    ) -> Result<()> {
        for (subject, checks) in std::mem::take(&mut batch.checked) {
            let sql = "SELECT a.value, f.check_id FROM findings f JOIN assets a ON a.id = \
                f.asset_id WHERE f.subject_id = $1";
            let read = |row: &Row| Ok((row.text("value")?, row.text("check_id")?));
            for (id, check) in self
                .fetch_all(sql, args![project.asset_id(&subject)], read)
                .await?
            {
                let key = AssetKey::new(AssetType::Finding, id);
                if checks.contains(&check) && !batch.assets.contains_key(&key) {
                    batch.record(&key, Evidence::Absent(Proof::asserted()));
                }
            }
        }
        Ok(())
    }
}

impl WriteTx {
    /// Merges a batch of observations into a run's draft.
    pub async fn add_to_draft(
        &mut self,
        project: &Project,
        run_id: &RunId,
        mut batch: Observations,
    ) -> Result<()> {
        self.record_concluded_checks(project, &mut batch).await?;
        let shared = [project.tenant(), args![run_id]].concat();
        let assets = batch
            .assets
            .into_iter()
            .filter(|(key, _)| key.value.len() <= MAX_VALUE_BYTES);
        let mut reports = assets
            .map(|(key, observation)| (project.asset_id(&key), key, observation))
            .peekable();
        while reports.peek().is_some() {
            self.merge_into_draft(&shared, run_id, reports.by_ref().take(CHUNK).collect())
                .await?;
        }

        let id = |key| project.asset_id(key);
        let edges = batch
            .edges
            .iter()
            .map(|edge| args![id(&edge.from), edge.relation.as_str(), id(&edge.to)])
            .collect();
        let into = "draft_edges (org_id, project_id, run_id, from_id, relation, to_id)";
        self.insert(into, shared.clone(), edges, "ON CONFLICT DO NOTHING")
            .await?;

        // A row of `draft_settled` says that the draft lists all edges of one kind for an asset.
        // That can only remove edges, so it is stored only where there is an edge to remove.
        let mut replacements = Vec::new();
        let mut by_edge_kind = BTreeMap::<_, Vec<i64>>::new();
        if project.version > 0 {
            for complete in &batch.settled {
                by_edge_kind
                    .entry((complete.direction, complete.relation))
                    .or_default()
                    .push(id(&complete.asset));
            }
        }
        for ((direction, relation), ids) in by_edge_kind {
            let lacking = self
                .with_unreported_edges(run_id, &ids, direction, relation)
                .await?;
            replacements.extend(
                lacking
                    .into_iter()
                    .map(|id| args![direction.as_str(), id, relation.as_str()]),
            );
        }
        let into = "draft_settled (org_id, project_id, run_id, aspect, asset_id, name)";
        self.insert(into, shared, replacements, "ON CONFLICT DO NOTHING")
            .await
    }

    /// Removes a run's draft and its tasks.
    pub async fn clear_draft(&mut self, run_id: &RunId) -> Result<()> {
        for table in [
            "worker_jobs",
            "handouts",
            "draft_assets",
            "draft_edges",
            "draft_settled",
            "tasks",
        ] {
            let others = format!(
                "SELECT count(*) AS n FROM (SELECT 1 FROM {table} WHERE run_id < $1
                 UNION ALL SELECT 1 FROM {table} WHERE run_id > $1 LIMIT 1)"
            );
            // SQLite truncates a table without visiting its rows. That is safe when no other run
            // has rows in it, because SQLite has no concurrent writer.
            if self.is_sqlite() && self.fetch_int(others, args![run_id]).await? == 0 {
                self.execute(format!("DELETE FROM {table}"), Vec::new())
                    .await?;
            } else {
                self.execute(
                    format!("DELETE FROM {table} WHERE run_id = $1"),
                    args![run_id],
                )
                .await?;
            }
        }
        Ok(())
    }

    async fn merge_into_draft(
        &mut self,
        shared: &[Arg],
        run_id: &RunId,
        reports: Vec<(i64, AssetKey, Observation)>,
    ) -> Result<()> {
        let mut earlier = self
            .draft_observations(
                run_id,
                &reports.iter().map(|(id, ..)| *id).collect::<Vec<_>>(),
            )
            .await?;
        let (mut new, mut changed) = (Vec::new(), Vec::new());
        for (id, key, mut found) in reports {
            let known = earlier.remove(&id);
            if let Some(known) = &known {
                let later = std::mem::replace(&mut found, known.clone());
                found.merge(later);
                if found == *known {
                    continue;
                }
            }
            let of_finding = || {
                found
                    .finding
                    .as_ref()
                    .map(|finding| finding.host.to_string())
            };
            let host = key
                .on_host()
                .map(|host| host.to_string())
                .or_else(of_finding)
                .unwrap_or_default();
            let (attributes, sources, origin) = (
                attributes_column(&found),
                words(&found.sources),
                json(&found.origin),
            );
            let row = args![
                id,
                key.kind.as_str(),
                key.value,
                host,
                found.presence.as_str(),
                found.kept,
                attributes,
                sources,
                origin,
                json_unless_default(&found.answers),
                Flags::of(&found.attributes).rotating
            ];
            if known.is_some() {
                changed.push(row)
            } else {
                new.push(row)
            }
        }
        let into = format!(
            "draft_assets (org_id, project_id, run_id, seen_at, id, kind, value, host, \
             {OBSERVATION_COLUMNS}, rotating)"
        );
        let shared = [shared, &[crate::model::now().into()]].concat();
        self.insert(&into, shared.clone(), new, "").await?;
        let replace = "ON CONFLICT (run_id, id) DO UPDATE \
            SET seen_at = excluded.seen_at, host = excluded.host, presence = excluded.presence, \
            kept = excluded.kept, attributes = excluded.attributes, sources = excluded.sources, \
            origin = excluded.origin, answers = excluded.answers, rotating = excluded.rotating";
        self.insert(&into, shared, changed, replace).await
    }
}

/// Returns the value of the `attributes` column. A finding has no columns of its own in a draft, so
/// its fields are stored among the attributes.
fn attributes_column(observation: &Observation) -> Arg {
    let Some(finding) = &observation.finding else {
        return json(&observation.attributes);
    };
    let mut attributes = observation.attributes.clone();
    attributes.extend(finding.to_attributes());
    json(&attributes)
}

fn observation(row: &Row) -> Result<Observation> {
    let mut attributes: Attributes = row.json("attributes")?;
    let mut finding = None;
    if attributes.has(Attribute::Check) {
        let stored = Finding::from_attributes(&attributes)?;
        let fields = stored.to_attributes();
        attributes.retain(|name, _| !fields.contains_key(name));
        finding = Some(Box::new(stored));
    }
    Ok(Observation {
        presence: row.parsed("presence")?,
        kept: row.int("kept")? != 0,
        attributes,
        finding,
        sources: row.words("sources")?,
        origin: row.json("origin")?,
        answers: row.maybe_json("answers")?.unwrap_or_default(),
    })
}

const OBSERVATION_COLUMNS: &str = "presence, kept, attributes, sources, origin, answers";
/// An asset with a longer value, such as a long path, is not recorded, because PostgreSQL could not
/// index it.
const MAX_VALUE_BYTES: usize = 2500;
