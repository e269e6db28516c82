//! Access tokens. Only the SHA-256 of each token is stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::{args, json};
use super::{ReadTx, Result, WriteTx};
use crate::model::{OrgId, Permission};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    /// The token's first characters, by which it is listed and revoked.
    pub id: String,
    pub org_id: String,
    /// The id of the user whose permissions limit the token, or `None` for an operator's token.
    #[serde(default)]
    pub owner: Option<String>,
    pub label: String,
    pub scopes: BTreeSet<Permission>,
    /// The ids of the projects that the token may see. An empty list means all projects.
    pub projects: Vec<String>,
    /// Whether the token's user may approve scope when the client prompts for it.
    pub admin: bool,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

impl Token {
    pub fn org_id(&self) -> &OrgId {
        OrgId::from_field(&self.org_id)
    }

    /// Returns whether the token is neither revoked nor expired.
    pub fn is_live(&self) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|end| end > Timestamp::now())
    }
}

impl ReadTx {
    pub async fn token(&mut self, digest: &str) -> Result<Option<Token>> {
        self.fetch_first(
            "SELECT detail FROM tokens WHERE digest = $1",
            args![digest],
            |row| row.json("detail"),
        )
        .await
    }

    pub async fn tokens(&mut self, org_id: &OrgId) -> Result<Vec<Token>> {
        self.fetch_all(
            "SELECT detail FROM tokens WHERE org_id = $1 ORDER BY id",
            args![org_id],
            |row| row.json("detail"),
        )
        .await
    }
}

impl WriteTx {
    pub async fn create_token(&mut self, digest: &str, token: &Token) -> Result<()> {
        let sql = "INSERT INTO tokens (digest, org_id, id, detail) VALUES ($1, $2, $3, $4)";
        self.execute(sql, args![digest, &token.org_id, &token.id, json(token)])
            .await?;
        Ok(())
    }

    pub async fn save_token(&mut self, token: &Token) -> Result<()> {
        self.execute(
            "UPDATE tokens SET detail = $2 WHERE id = $1",
            args![&token.id, json(token)],
        )
        .await?;
        Ok(())
    }
}
