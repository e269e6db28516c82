//! Cookies and headers for signed-in scans, encrypted at rest. Only the gate gets them back.

use serde::{Deserialize, Serialize};

use super::encryption::{decrypt, encrypt};
use crate::model::text::quoted;
use crate::net::Session;
use crate::scope::Entry;
use crate::settings::{Config, SettingsError};
use crate::store::{Document, Project};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedSession {
    pub header: String,
    pub hosts: Vec<Entry>,
    sealed: String,
}

impl Document for SealedSession {
    const KIND: &'static str = "session";
}

impl SealedSession {
    pub fn seal(
        config: &Config,
        project: &Project,
        header: &str,
        value: &str,
        hosts: Vec<Entry>,
    ) -> Result<Self, SettingsError> {
        Session::header(header, value, &hosts).map_err(|error| SettingsError(error.to_string()))?;
        let mut session = Self {
            header: header.to_owned(),
            hosts,
            sealed: String::new(),
        };
        session.sealed = encrypt(config, &session.binding(project), value)
            .map_err(|error| SettingsError(format!("the session cannot be sealed: {error}")))?;
        Ok(session)
    }

    fn unseal(&self, config: &Config, project: &Project) -> Option<Session> {
        Session::header(
            &self.header,
            &decrypt(config, &self.binding(project), &self.sealed)?,
            &self.hosts,
        )
        .ok()
    }

    /// What the seal covers beside the value, so that a write to the database cannot send it elsewhere.
    fn binding(&self, project: &Project) -> Vec<u8> {
        serde_json::to_vec(&(&project.id, &self.header, &self.hosts)).unwrap_or_default()
    }
}

/// Decrypts a project's stored sessions, given with their names. It fails if any cannot be read.
pub(crate) fn decrypt_sessions(
    config: &Config,
    project: &Project,
    sealed: &[(String, SealedSession)],
) -> Result<Vec<Session>, SettingsError> {
    let unseal = |(name, session): &(String, SealedSession)| {
        let why = "cannot be decrypted with this home's key; have the operator add it again, or remove it";
        session
            .unseal(config, project)
            .ok_or_else(|| SettingsError(format!("the session {} {why}", quoted(name))))
    };
    sealed.iter().map(unseal).collect()
}
