//! The accounts of the people who may sign in.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::{args, json};
use super::{ReadTx, Result, WriteTx};
use crate::model::random_word;

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    /// An id is never reused, so that a new user of the same name inherits no token.
    pub id: String,
    pub name: String,
    pub admin: bool,
    /// An Argon2id hash as a PHC string, or `None` for a user who only uses OAuth or a token.
    pub password_hash: Option<String>,
    /// The user's subject identifier at the OAuth issuer.
    pub subject: Option<String>,
    /// Every sign-in token carries this random value, so changing it ends all of the user's
    /// sessions.
    pub stamp: String,
    pub created_at: Timestamp,
}

impl User {
    pub fn new(name: &str) -> Self {
        Self {
            id: format!("usr_{}", random_word()),
            name: name.to_owned(),
            admin: false,
            password_hash: None,
            subject: None,
            stamp: random_word(),
            created_at: crate::model::now(),
        }
    }
}

impl std::fmt::Debug for User {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("User")
            .field("id", &self.id)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

impl ReadTx {
    pub async fn user(&mut self, id: &str) -> Result<Option<User>> {
        self.fetch_first("SELECT detail FROM users WHERE id = $1", args![id], |row| {
            row.json("detail")
        })
        .await
    }

    pub async fn user_named(&mut self, name: &str) -> Result<Option<User>> {
        self.fetch_first(
            "SELECT detail FROM users WHERE name = $1",
            args![name],
            |row| row.json("detail"),
        )
        .await
    }

    pub async fn user_with_subject(&mut self, subject: &str) -> Result<Option<User>> {
        let sql = "SELECT detail FROM users WHERE subject = $1 AND subject <> ''";
        self.fetch_first(sql, args![subject], |row| row.json("detail"))
            .await
    }

    pub async fn users(&mut self) -> Result<Vec<User>> {
        self.fetch_all(
            "SELECT detail FROM users ORDER BY name",
            Vec::new(),
            |row| row.json("detail"),
        )
        .await
    }
}

impl WriteTx {
    /// Creates a user. Returns `false` if the name or the subject is taken.
    pub async fn create_user(&mut self, user: &User) -> Result<bool> {
        let sql = "INSERT INTO users (id, name, subject, detail) VALUES ($1, $2, $3, $4) \
            ON CONFLICT DO NOTHING";
        Ok(self
            .execute(
                sql,
                args![
                    &user.id,
                    &user.name,
                    user.subject.as_deref().unwrap_or_default(),
                    json(user)
                ],
            )
            .await?
            == 1)
    }

    /// Locks a user's row, so that two concurrent changes do not undo each other.
    pub async fn lock_user(&mut self, name: &str) -> Result<()> {
        self.execute(
            "UPDATE users SET detail = detail WHERE name = $1",
            args![name],
        )
        .await?;
        Ok(())
    }

    pub async fn save_user(&mut self, user: &User) -> Result<()> {
        let sql = "UPDATE users SET subject = $2, detail = $3 WHERE id = $1";
        self.execute(
            sql,
            args![
                &user.id,
                user.subject.as_deref().unwrap_or_default(),
                json(user)
            ],
        )
        .await?;
        Ok(())
    }

    pub async fn remove_user(&mut self, id: &str) -> Result<()> {
        self.execute("DELETE FROM members WHERE user_id = $1", args![id])
            .await?;
        self.execute("DELETE FROM users WHERE id = $1", args![id])
            .await?;
        Ok(())
    }
}
