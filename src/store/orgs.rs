//! Organisations and their members. An organisation's name is its id.

use super::sql::args;
use super::{DEFAULT_ORG, ReadTx, Result, User, WriteTx};
use crate::model::{OrgId, Role};

impl ReadTx {
    pub async fn has_org(&mut self, id: &OrgId) -> Result<bool> {
        Ok(self
            .fetch_int("SELECT count(*) AS n FROM orgs WHERE id = $1", args![id])
            .await?
            > 0)
    }

    pub async fn orgs(&mut self) -> Result<Vec<OrgId>> {
        self.fetch_all("SELECT id FROM orgs ORDER BY id", Vec::new(), |row| {
            row.text("id").map(OrgId::new)
        })
        .await
    }

    /// Returns each organisation in which a user has a role: the default one first, then the others
    /// by name.
    pub async fn roles(&mut self, user: &User) -> Result<Vec<(OrgId, Role)>> {
        let mut roles = if user.admin {
            self.orgs()
                .await?
                .into_iter()
                .map(|org| (org, Role::Admin))
                .collect()
        } else {
            let sql = "SELECT org_id, role FROM members WHERE user_id = $1 ORDER BY org_id";
            self.fetch_all(sql, args![&user.id], |row| {
                Ok((OrgId::new(row.text("org_id")?), row.parsed("role")?))
            })
            .await?
        };
        roles.sort_by_key(|(org, _)| org.as_str() != DEFAULT_ORG);
        Ok(roles)
    }

    pub async fn role(&mut self, user: &User, org_id: &OrgId) -> Result<Option<Role>> {
        Ok(self
            .roles(user)
            .await?
            .into_iter()
            .find(|(org, _)| org == org_id)
            .map(|(_, role)| role))
    }

    /// Returns each member's name and role.
    pub async fn members(&mut self, org_id: &OrgId) -> Result<Vec<(String, Role)>> {
        let sql = "SELECT u.name, m.role FROM members m JOIN users u ON u.id = m.user_id \
            WHERE m.org_id = $1 ORDER BY u.name";
        self.fetch_all(sql, args![org_id], |row| {
            Ok((row.text("name")?, row.parsed("role")?))
        })
        .await
    }
}

impl WriteTx {
    /// Creates an organisation. Returns `false` if the name is taken.
    pub async fn create_org(&mut self, name: &str) -> Result<bool> {
        Ok(self
            .execute(
                "INSERT INTO orgs (id, name) VALUES ($1, $1) ON CONFLICT DO NOTHING",
                args![name],
            )
            .await?
            == 1)
    }

    pub async fn put_member(&mut self, org_id: &OrgId, user_id: &str, role: Role) -> Result<()> {
        let sql = "INSERT INTO members (org_id, user_id, role) VALUES ($1, $2, $3)
            ON CONFLICT (user_id, org_id) DO UPDATE SET role = excluded.role";
        self.execute(sql, args![org_id, user_id, role.as_str()])
            .await?;
        Ok(())
    }

    /// Removes a member. Returns `false` if the user was not one.
    pub async fn remove_member(&mut self, org_id: &OrgId, user_id: &str) -> Result<bool> {
        Ok(self
            .execute(
                "DELETE FROM members WHERE org_id = $1 AND user_id = $2",
                args![org_id, user_id],
            )
            .await?
            > 0)
    }
}
