//! Writes the versioned rows of assets, and reads how they differ between versions.
//!
//! An asset has one row in `assets`, its identity. Each of its rows in `states` is valid in the
//! versions from `since` up to, but not including, `until`.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use jiff::Timestamp;

use super::sql::{Arg, Row, args, bind, id_list, json, json_unless_default, words};
use super::{CHUNK, Project, ReadTx, Result, WriteTx};
use crate::model::{
    AssetKey, AssetStatus, AssetType, Attributes, Flags, Origin, Places, ProjectId, RunId,
    VersionId,
};

/// The `until` of a row that is still valid in the current version.
pub(super) const OPEN: i64 = 2_147_483_647;
const STATE_COLUMNS: &str = "status, attributes, gone, seed, resolves, rotating, second_hand";

/// An asset's status and attributes in one version.
#[derive(Clone, Debug, PartialEq)]
pub struct AssetState {
    pub status: AssetStatus,
    pub attributes: Attributes,
}

/// The data of an asset that is not versioned.
#[derive(Clone, Debug)]
pub struct AssetIdentity {
    pub id: i64,
    pub key: AssetKey,
    pub host: String,
    pub sources: BTreeSet<String>,
    pub origin: Option<Origin>,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// The last run that saw the asset, or that recorded missing it.
    pub last_run: String,
    /// The last few vantages from which the asset was seen.
    pub vantages: Vec<String>,
    /// The number of consecutive runs that did not see the asset.
    pub missed: i64,
    /// Whether someone has annotated ("judged") the asset with a criticality, a tag or a note.
    pub judged: bool,
    /// The resolvers or servers that showed the asset and have not denied it since. It is empty if
    /// they are not known.
    pub places: Places,
}

/// A known asset, with its state if the current version contains it.
#[derive(Clone, Debug)]
pub struct StoredAsset {
    pub identity: AssetIdentity,
    pub state: Option<AssetState>,
}

/// An asset's state in two versions. `None` means that the version does not contain it.
#[derive(Clone, Debug)]
pub struct Transition {
    pub id: i64,
    pub key: AssetKey,
    pub host: String,
    pub before: Option<AssetState>,
    pub after: Option<AssetState>,
}

impl AssetState {
    pub(crate) fn flags(&self) -> Flags {
        Flags::of(&self.attributes)
    }

    /// Returns the values of [`STATE_COLUMNS`].
    pub(super) fn columns(&self) -> Vec<Arg> {
        let Flags {
            gone,
            seed,
            resolves,
            rotating,
            second_hand,
        } = self.flags();
        args![
            self.status.as_str(),
            json(&self.attributes),
            gone,
            seed,
            resolves.map(i64::from),
            rotating,
            second_hand
        ]
    }
}

impl StoredAsset {
    /// Returns the asset's flags. No flag is set if the current version does not contain it.
    pub(crate) fn flags(&self) -> Flags {
        self.state
            .as_ref()
            .map(AssetState::flags)
            .unwrap_or_default()
    }

    /// Returns the transition from the asset's current state to `after`.
    pub fn becoming(&self, after: Option<AssetState>) -> Transition {
        let AssetIdentity { id, key, host, .. } = &self.identity;
        Transition {
            id: *id,
            key: key.clone(),
            host: host.clone(),
            before: self.state.clone(),
            after,
        }
    }

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            identity: AssetIdentity::read(row)?,
            state: state(row, "status", "attributes")?,
        })
    }
}

impl AssetIdentity {
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.int("id")?,
            key: row.key()?,
            host: row.text("host")?,
            sources: row.words("sources")?,
            origin: row.json("origin")?,
            first_seen: row.time("first_seen")?,
            last_seen: row.time("last_seen")?,
            last_run: row.text("last_run")?,
            vantages: row.words("vantages")?,
            missed: row.int("missed")?,
            judged: row.maybe_text("notes")?.is_some(),
            places: row.maybe_json("places")?.unwrap_or_default(),
        })
    }
}

impl ReadTx {
    /// Returns those of `ids` that any version has contained.
    pub async fn stored_assets(&mut self, ids: &[i64]) -> Result<Vec<StoredAsset>> {
        let sql = format!(
            "{} WHERE a.id IN {}",
            select_stored_assets("LEFT JOIN"),
            id_list(ids)
        );
        self.fetch_all(sql, Vec::new(), StoredAsset::read).await
    }

    /// Returns the next page of current assets that a run has not accounted for, ordered by type
    /// and value.
    pub async fn unobserved_assets(
        &mut self,
        project_id: &ProjectId,
        run_id: &RunId,
        after: Option<&AssetKey>,
    ) -> Result<Vec<StoredAsset>> {
        let (kind, value) = after.map_or(("", ""), |key| (key.kind.as_str(), &key.value));
        let sql = format!(
            "{} WHERE a.project_id = $1 AND (a.kind, a.value) > ($3, $4) AND a.last_run <> $2 \
             ORDER BY a.kind, a.value LIMIT {CHUNK}",
            select_stored_assets("JOIN")
        );
        self.fetch_all(
            sql,
            args![project_id, run_id, kind, value],
            StoredAsset::read,
        )
        .await
    }

    /// Returns the ids of the sites, paths and parameters that have ever been on a host.
    pub async fn web_assets_on(&mut self, project_id: &ProjectId, host: &str) -> Result<Vec<i64>> {
        let sql = "SELECT id FROM assets WHERE host = $2 AND project_id = $1 \
            AND kind || '' IN ('url', 'path', 'parameter')";
        self.fetch_all(sql, args![project_id, host], |row| row.int("id"))
            .await
    }

    /// Returns the ids of the current assets that stand for an entry of the scope.
    pub async fn seed_assets(&mut self, project_id: &ProjectId) -> Result<Vec<i64>> {
        let sql = format!(
            "SELECT asset_id FROM states WHERE project_id = $1 AND seed = 1 AND until = {OPEN}"
        );
        self.fetch_all(sql, args![project_id], |row| row.int("asset_id"))
            .await
    }

    /// Visits each asset whose state differs between two versions, ordered by type and value.
    pub async fn each_transition(
        &mut self,
        project_id: &ProjectId,
        (from, to): (VersionId, VersionId),
        with_muted: bool,
        after: Option<&AssetKey>,
        mut visit: impl FnMut(Transition) -> ControlFlow<()> + Send,
    ) -> Result<()> {
        let (kind, value) = after.map_or(("", ""), |key| (key.kind.as_str(), &key.value));
        let vetted = self.only_vetted_assets("a");
        let sql = format!(
            "SELECT a.id, a.kind, a.value, a.host, o.status AS old_status, o.attributes AS \
             old_attributes, s.status, s.attributes FROM (SELECT asset_id FROM states \
             WHERE project_id = $1 AND since > $4 AND since <= $5 UNION SELECT asset_id \
             FROM states WHERE project_id = $1 AND until < {OPEN} AND until > $4 \
             AND until <= $5) c JOIN assets a ON a.id = c.asset_id \
             LEFT JOIN states o ON o.asset_id = a.id AND o.since <= $2 AND o.until > $2 \
             LEFT JOIN states s ON s.asset_id = a.id AND s.since <= $3 AND s.until > $3 \
             WHERE a.muted <= $6{vetted} AND (a.kind, a.value) > ($7, $8) ORDER BY a.kind, a.value"
        );
        self.for_each_row(
            sql,
            args![
                project_id,
                from,
                to,
                from.min(to),
                from.max(to),
                with_muted,
                kind,
                value
            ],
            |row| {
                let key = row.key()?;
                let (before, after) = (
                    state(row, "old_status", "old_attributes")?,
                    state(row, "status", "attributes")?,
                );
                let transition = Transition {
                    id: row.int("id")?,
                    key,
                    host: row.text("host")?,
                    before,
                    after,
                };
                Ok(if transition.before == transition.after {
                    ControlFlow::Continue(())
                } else {
                    visit(transition)
                })
            },
        )
        .await
    }
}

impl WriteTx {
    /// Inserts the identities of assets that no version has contained.
    pub async fn add_identities(
        &mut self,
        project: &Project,
        identities: &[AssetIdentity],
    ) -> Result<()> {
        self.insert_identities(project, identities, "").await
    }

    /// Inserts identities, or updates those that exist.
    pub async fn put_identities(
        &mut self,
        project: &Project,
        identities: &[AssetIdentity],
    ) -> Result<()> {
        let replace = "ON CONFLICT (id) DO UPDATE SET sources = excluded.sources, origin = \
            excluded.origin, last_seen = excluded.last_seen, last_run = excluded.last_run, \
            vantages = excluded.vantages, missed = excluded.missed, places = excluded.places";
        self.insert_identities(project, identities, replace).await
    }

    /// Applies transitions to the project's current version. The edges of a removed asset are ended
    /// with it.
    pub async fn put_states(
        &mut self,
        project: &Project,
        transitions: &[Transition],
    ) -> Result<()> {
        let ids = |wanted: fn(&Transition) -> bool| {
            transitions
                .iter()
                .filter(|transition| wanted(transition))
                .map(|transition| transition.id)
                .collect::<Vec<_>>()
        };
        let findings = ids(|transition| {
            transition.key.kind == AssetType::Finding
                && transition.before.is_some() != transition.after.is_some()
        });
        self.adjust_finding_counts(&findings, -1).await?;
        for ended in ids(|transition| transition.before.is_some()).chunks(CHUNK) {
            self.end_rows(
                "states",
                &format!("asset_id IN {}", id_list(ended)),
                Vec::new(),
                project.version(),
            )
            .await?;
        }
        for removed in ids(|transition| transition.after.is_none()).chunks(CHUNK) {
            for end in ["from_id", "to_id"] {
                self.end_rows(
                    "edges",
                    &format!("{end} IN {}", id_list(removed)),
                    Vec::new(),
                    project.version(),
                )
                .await?;
            }
        }
        let new_states = transitions
            .iter()
            .filter_map(|transition| Some((transition.id, transition.after.as_ref()?)));
        let rows = new_states.map(|(id, state)| [args![id], state.columns()].concat());
        let shared = [project.tenant(), args![project.version, OPEN]].concat();
        let into = format!("states (org_id, project_id, since, until, asset_id, {STATE_COLUMNS})");
        self.insert(&into, shared, rows.collect(), "").await?;
        self.adjust_finding_counts(&findings, 1).await?;
        self.add_to_bloom_index(project, transitions).await
    }

    /// Ends, as of `version`, the open rows of `states` or `edges` that meet a condition. A row
    /// that began in that same version was never valid in another, so it is deleted.
    pub(super) async fn end_rows(
        &mut self,
        table: &str,
        condition: &str,
        mut args: Vec<Arg>,
        version: VersionId,
    ) -> Result<()> {
        let version = bind(&mut args, version);
        self.execute(
            format!(
                "DELETE FROM {table} WHERE since = {version} AND until = {OPEN} AND {condition}"
            ),
            args.clone(),
        )
        .await?;
        self.execute(
            format!("UPDATE {table} SET until = {version} WHERE until = {OPEN} AND {condition}"),
            args,
        )
        .await?;
        Ok(())
    }

    async fn insert_identities(
        &mut self,
        project: &Project,
        identities: &[AssetIdentity],
        tail: &str,
    ) -> Result<()> {
        let rows = identities.iter().map(|identity| {
            let (kind, sources, origin, vantages) = (
                identity.key.kind.as_str(),
                words(&identity.sources),
                json(&identity.origin),
                words(&identity.vantages),
            );
            args![
                identity.id,
                kind,
                &identity.key.value,
                &identity.host,
                identity.first_seen,
                sources,
                origin,
                identity.last_seen,
                &identity.last_run,
                vantages,
                identity.missed,
                json_unless_default(&identity.places)
            ]
        });
        let into = "assets (org_id, project_id, id, kind, value, host, first_seen, sources, \
            origin, last_seen, last_run, vantages, missed, places)";
        self.insert(into, project.tenant(), rows.collect(), tail)
            .await
    }
}

fn select_stored_assets(join: &str) -> String {
    format!(
        "SELECT a.id, a.kind, a.value, a.host, a.sources, a.origin, a.first_seen, a.last_seen, \
         a.last_run, a.vantages, a.missed, a.notes, a.places, s.status, s.attributes \
         FROM assets a {join} states s ON s.asset_id = a.id AND s.until = {OPEN}"
    )
}

/// Reads a state from the two named columns. Returns `None` if the join found no state.
pub(super) fn state(row: &Row, status: &str, attributes: &str) -> Result<Option<AssetState>> {
    let Some(attributes) = row.maybe_json(attributes)? else {
        return Ok(None);
    };
    Ok(Some(AssetState {
        status: row.parsed(status)?,
        attributes,
    }))
}
