//! Cookies and headers for authenticated scans, encrypted at rest. Only the gate receives the
//! decrypted values.

use serde::{Deserialize, Serialize};

use super::encryption::{decrypt, encrypt};
use crate::model::text::quoted;
use crate::net::Session;
use crate::scope::Entry;
use crate::settings::{Config, SettingsError};
use crate::store::{Document, Project};

/// A request header with an encrypted value, and the hosts that it may be sent to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EncryptedSession {
    pub header: String,
    pub hosts: Vec<Entry>,
    #[serde(rename = "sealed")]
    ciphertext: String,
}

impl Document for EncryptedSession {
    const KIND: &'static str = "session";
}

impl EncryptedSession {
    /// Validates the header and encrypts its value.
    pub fn encrypt(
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
            ciphertext: String::new(),
        };
        session.ciphertext = encrypt(config, &session.binding(project), value)
            .map_err(|error| SettingsError(format!("the session cannot be encrypted: {error}")))?;
        Ok(session)
    }

    fn decrypt(&self, config: &Config, project: &Project) -> Option<Session> {
        Session::header(
            &self.header,
            &decrypt(config, &self.binding(project), &self.ciphertext)?,
            &self.hosts,
        )
        .ok()
    }

    /// Returns the data that the encryption authenticates along with the value, so that a write to
    /// the database cannot redirect the session to other hosts.
    fn binding(&self, project: &Project) -> Vec<u8> {
        serde_json::to_vec(&(&project.id, &self.header, &self.hosts)).unwrap_or_default()
    }
}

/// Decrypts a project's stored sessions, given with their names. It fails if any cannot be read.
pub(crate) fn decrypt_sessions(
    config: &Config,
    project: &Project,
    stored: &[(String, EncryptedSession)],
) -> Result<Vec<Session>, SettingsError> {
    let mut sessions = Vec::new();
    for (name, encrypted) in stored {
        let Some(session) = encrypted.decrypt(config, project) else {
            return Err(SettingsError(format!(
                "the session {} cannot be decrypted with this home's key; \
                 have the operator add it again, or remove it",
                quoted(name)
            )));
        };
        sessions.push(session);
    }
    Ok(sessions)
}
