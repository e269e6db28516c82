//! Projects, and their organisation's ceiling on the request rate.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::{Arg, Row, args, json};
use super::{ReadTx, Result, StoreError, WriteTx};
use crate::model::{AssetKey, DomainName, OrgId, ProjectId, VersionId, random_word};
use crate::settings::OperatorSettings;
use crate::settings::Tuning;
use crate::settings::{Overrides, presets};

pub const DEFAULT_ORG: &str = "default";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Project {
    pub id: String,
    pub org_id: String,
    pub name: String,
    /// This increases with each change to the policy that the gate enforces.
    #[serde(skip)]
    pub revision: i64,
    /// The current version. Version 0, before any run, contains only the seeds.
    #[serde(skip)]
    pub version: i64,
    pub settings: Overrides,
    /// The preset that was last applied.
    pub preset: String,
    pub proof_token: String,
    /// When each domain's TXT proof was last seen.
    pub proofs: BTreeMap<DomainName, Timestamp>,
    pub last_start: Option<Timestamp>,
    pub created_at: Timestamp,
}

impl Project {
    pub fn new(org_id: &str, name: &str) -> Self {
        Self {
            id: format!("prj_{}", random_word()),
            org_id: org_id.to_owned(),
            name: name.to_owned(),
            revision: 0,
            version: 0,
            settings: Overrides::new(),
            preset: presets::STANDARD.to_owned(),
            proof_token: format!("{}{}{}", random_word(), random_word(), random_word()),
            proofs: BTreeMap::new(),
            last_start: None,
            created_at: crate::model::now(),
        }
    }

    pub fn id(&self) -> &ProjectId {
        ProjectId::from_field(&self.id)
    }

    pub fn org_id(&self) -> &OrgId {
        OrgId::from_field(&self.org_id)
    }

    pub fn tuning(&self) -> Tuning {
        Tuning::from_overrides(&self.settings)
    }

    pub fn operator_settings(&self) -> OperatorSettings {
        OperatorSettings::from_overrides(&self.settings)
    }

    /// Returns the current version.
    pub fn version(&self) -> VersionId {
        VersionId(self.version)
    }

    /// Returns an asset's id. The id is a hash, so an edge can be written without looking up its
    /// ends. The hash includes the project's id, so no two projects share an asset id and a target
    /// cannot craft a collision.
    pub fn asset_id(&self, key: &AssetKey) -> i64 {
        digest(&[&self.id, key.kind.as_str(), &key.value])
    }

    /// Returns the organisation's and the project's id, which are the first columns of every row.
    pub(super) fn tenant(&self) -> Vec<Arg> {
        args![&self.org_id, &self.id]
    }

    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            revision: row.int("revision")?,
            version: row.int("version")?,
            ..row.json("detail")?
        })
    }
}

impl ReadTx {
    pub async fn project(&mut self, id: &ProjectId) -> Result<Project> {
        let found = self
            .fetch_first(
                "SELECT * FROM projects WHERE id = $1",
                args![id],
                Project::read,
            )
            .await?;
        found.ok_or_else(|| StoreError::Unreadable(format!("project {id} is missing")))
    }

    /// Finds a project by its id, or by its name in any letter case.
    pub async fn find_project(&mut self, org_id: &OrgId, text: &str) -> Result<Option<Project>> {
        let sql = "SELECT * FROM projects WHERE org_id = $1 AND (id = $2 OR lower(name) = $3)";
        self.fetch_first(
            sql,
            args![org_id, text, text.to_ascii_lowercase()],
            Project::read,
        )
        .await
    }

    pub async fn projects(&mut self, org_id: &OrgId) -> Result<Vec<Project>> {
        self.fetch_all(
            "SELECT * FROM projects WHERE org_id = $1 ORDER BY lower(name)",
            args![org_id],
            Project::read,
        )
        .await
    }

    pub async fn org_ceiling(&mut self, org_id: &OrgId) -> Result<Option<u32>> {
        let rate = self
            .fetch_int(
                "SELECT max_rate AS n FROM orgs WHERE id = $1",
                args![org_id],
            )
            .await?;
        Ok(u32::try_from(rate).ok().filter(|rate| *rate > 0))
    }
}

impl WriteTx {
    /// Creates a project. Returns `false` if the name is taken.
    pub async fn create_project(&mut self, project: &Project) -> Result<bool> {
        let sql = "INSERT INTO projects (id, org_id, name, revision, version, detail) \
            VALUES ($1, $2, $3, 0, 0, $4) ON CONFLICT DO NOTHING";
        Ok(self
            .execute(
                sql,
                args![&project.id, &project.org_id, &project.name, json(project)],
            )
            .await?
            == 1)
    }

    pub async fn save_project(&mut self, project: &Project) -> Result<()> {
        let sql = "UPDATE projects SET version = $2, detail = $3 WHERE id = $1";
        self.execute(sql, args![&project.id, project.version, json(project)])
            .await?;
        Ok(())
    }

    /// Makes the gates of a project reload their policy. With `None`, it applies to all of the
    /// organisation's projects.
    pub async fn bump_policy_revision(
        &mut self,
        org_id: &OrgId,
        project_id: Option<&ProjectId>,
    ) -> Result<()> {
        let sql =
            "UPDATE projects SET revision = revision + 1 WHERE org_id = $1 AND $2 IN (id, '')";
        self.execute(sql, args![org_id, project_id]).await?;
        Ok(())
    }

    pub async fn set_org_ceiling(&mut self, org_id: &OrgId, rate: Option<u32>) -> Result<()> {
        self.execute(
            "UPDATE orgs SET max_rate = $2 WHERE id = $1",
            args![org_id, rate.map(i64::from)],
        )
        .await?;
        self.bump_policy_revision(org_id, None).await
    }
}

/// Returns the first eight bytes of the SHA-256 of `parts`, as a number.
pub(super) fn digest(parts: &[&str]) -> i64 {
    let mut hasher = openssl::sha::Sha256::new();
    for part in parts {
        hasher.update(part.as_bytes());
        hasher.update(b"\n");
    }
    // The number is halved so that it is never `i64::MIN`, and every id can be written as an SQL
    // literal.
    hasher
        .finish()
        .first_chunk()
        .map_or(0, |bytes| i64::from_be_bytes(*bytes) >> 1)
}
