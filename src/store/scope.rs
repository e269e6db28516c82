//! The requests to change a scope, and the decision on each.

use std::fmt;
use std::str::FromStr;

use super::sql::{Row, args};
use super::{Owner, ReadTx, Result, WriteTx};
use crate::model::vocabulary;
use crate::scope::{Entry, EntryError};

/// A request to change a scope. It is written as `*.acme.com`, `exclude:pay.acme.com`,
/// `lift:pay.acme.com` or `max_rate:200`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ScopeRequest {
    Include(Entry),
    Exclude(Entry),
    /// Ends an exclusion.
    Lift(Entry),
    /// Raises the ceiling on the request rate.
    MaxRate(u32),
}

vocabulary! {
    pub enum EntryState { Pending, Approved, Rejected }
}

#[derive(Clone, Debug)]
pub struct ScopeRow {
    pub request: ScopeRequest,
    pub state: EntryState,
    pub requested_by: String,
    /// This is empty while the request is pending.
    pub decided_by: String,
}

impl ScopeRow {
    /// The value of `decided_by` for an entry that a TXT proof approved.
    pub const BY_PROOF: &str = "txt_proof";

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            request: row.parsed("request")?,
            state: row.parsed("state")?,
            requested_by: row.text("requested_by")?,
            decided_by: row.text("decided_by")?,
        })
    }
}

impl ReadTx {
    pub async fn scope_rows(&mut self, owner: &Owner) -> Result<Vec<ScopeRow>> {
        let sql =
            "SELECT * FROM scope_entries WHERE org_id = $1 AND project_id = $2 ORDER BY request";
        self.fetch_all(sql, owner.args(), ScopeRow::read).await
    }
}

impl WriteTx {
    /// Adds or replaces the rows in `put`, and deletes the requests in `remove`. Each request may
    /// appear only once.
    pub async fn change_scope(
        &mut self,
        owner: &Owner,
        put: &[ScopeRow],
        remove: &[ScopeRequest],
    ) -> Result<()> {
        for request in remove {
            let sql =
                "DELETE FROM scope_entries WHERE org_id = $1 AND project_id = $2 AND request = $3";
            self.execute(sql, [owner.args(), args![request.to_string()]].concat())
                .await?;
        }
        let rows = put.iter().map(|row| {
            args![
                row.request.to_string(),
                row.state.as_str(),
                &row.requested_by,
                &row.decided_by
            ]
        });
        self.insert(
            "scope_entries (org_id, project_id, changed_at, request, state, requested_by, \
             decided_by)",
            [owner.args(), args![crate::model::now()]].concat(),
            rows.collect(),
            "ON CONFLICT (org_id, project_id, request) DO UPDATE \
             SET state = excluded.state, decided_by = excluded.decided_by, changed_at = \
             excluded.changed_at",
        )
        .await?;
        self.bump_policy_revision(owner.org_id(), owner.project_id())
            .await
    }
}

impl FromStr for ScopeRequest {
    type Err = EntryError;

    fn from_str(text: &str) -> std::result::Result<Self, EntryError> {
        match text.trim().split_once(':') {
            Some(("exclude", entry)) => entry.parse().map(Self::Exclude),
            Some(("lift", entry)) => entry.parse().map(Self::Lift),
            Some(("max_rate", rate)) => rate
                .parse()
                .map(Self::MaxRate)
                .map_err(|_| EntryError::Invalid("write a ceiling as `max_rate:200`".into())),
            _ => text.parse().map(Self::Include),
        }
    }
}

impl fmt::Display for ScopeRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Include(entry) => entry.fmt(f),
            Self::Exclude(entry) => write!(f, "exclude:{entry}"),
            Self::Lift(entry) => write!(f, "lift:{entry}"),
            Self::MaxRate(rate) => write!(f, "max_rate:{rate}"),
        }
    }
}
