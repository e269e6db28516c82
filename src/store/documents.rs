//! Small named documents that belong to a project or to its organisation.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Arg, args, json};
use super::{Project, ReadTx, Result, WriteTx};
use crate::model::{OrgId, ProjectId};

/// A type that is stored as JSON in the `documents` table, under its own `KIND`.
pub trait Document: Serialize + DeserializeOwned + Send + Sync {
    const KIND: &'static str;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub org_id: String,
    /// This is `None` if the organisation itself is the owner.
    pub project_id: Option<String>,
}

impl Owner {
    /// Names the organisation itself as the owner.
    pub fn of_org(org_id: &OrgId) -> Self {
        Self {
            org_id: org_id.to_string(),
            project_id: None,
        }
    }

    pub fn org_id(&self) -> &OrgId {
        OrgId::from_field(&self.org_id)
    }

    pub fn project_id(&self) -> Option<&ProjectId> {
        self.project_id.as_ref().map(ProjectId::from_field)
    }

    pub(super) fn args(&self) -> Vec<Arg> {
        args![&self.org_id, self.project_id.as_deref().unwrap_or_default()]
    }
}

impl From<&Project> for Owner {
    fn from(project: &Project) -> Self {
        Self {
            org_id: project.org_id.clone(),
            project_id: Some(project.id.clone()),
        }
    }
}

impl ReadTx {
    /// Returns an owner's documents of one kind, with their names.
    pub async fn documents<D: Document>(&mut self, owner: &Owner) -> Result<Vec<(String, D)>> {
        let sql = "SELECT name, detail FROM documents WHERE org_id = $1 AND project_id = $2 \
            AND kind = $3 ORDER BY name";
        self.fetch_all(sql, [owner.args(), args![D::KIND]].concat(), |row| {
            Ok((row.text("name")?, row.json("detail")?))
        })
        .await
    }

    pub async fn document<D: Document>(&mut self, owner: &Owner, name: &str) -> Result<Option<D>> {
        let sql = "SELECT detail FROM documents WHERE org_id = $1 AND project_id = $2 \
            AND kind = $3 AND name = $4";
        self.fetch_first(sql, [owner.args(), args![D::KIND, name]].concat(), |row| {
            row.json("detail")
        })
        .await
    }

    /// Returns every project's documents of one kind, each with its project's id.
    pub async fn all_documents<D: Document>(&mut self) -> Result<Vec<(ProjectId, D)>> {
        let sql = "SELECT project_id, detail FROM documents WHERE kind = $1";
        self.fetch_all(sql, args![D::KIND], |row| {
            Ok((ProjectId::new(row.text("project_id")?), row.json("detail")?))
        })
        .await
    }
}

impl WriteTx {
    pub async fn put_document<D: Document>(
        &mut self,
        owner: &Owner,
        name: &str,
        document: &D,
    ) -> Result<()> {
        let replace =
            "ON CONFLICT (kind, org_id, project_id, name) DO UPDATE SET detail = excluded.detail";
        let row = args![D::KIND, name, json(document)];
        self.insert(
            "documents (org_id, project_id, kind, name, detail)",
            owner.args(),
            vec![row],
            replace,
        )
        .await
    }

    /// Removes a document. Returns `false` if it did not exist.
    pub async fn remove_document<D: Document>(
        &mut self,
        owner: &Owner,
        name: &str,
    ) -> Result<bool> {
        let sql = "DELETE FROM documents WHERE org_id = $1 AND project_id = $2 AND kind = $3 \
            AND name = $4";
        Ok(self
            .execute(sql, [owner.args(), args![D::KIND, name]].concat())
            .await?
            > 0)
    }
}
