//! Cookies and headers for signed-in scans, encrypted at rest. Only the gate gets them back.

use std::fs::OpenOptions;
use std::io::{self, Write};

use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};
use serde::{Deserialize, Serialize};

use super::PolicyError;
use crate::model::text::quoted;
use crate::net::http::Session;
use crate::scope::Entry;
use crate::settings::{Config, SettingsError};
use crate::store::{Document, Project, Tx};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedSession {
    pub header: String,
    pub hosts: Vec<Entry>,
    /// In hexadecimal: the nonce, the tag and the value under AES-256-GCM.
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
        let failed = |error: &dyn std::fmt::Display| SettingsError(format!("the session cannot be sealed: {error}"));
        let key = secret_key(config).map_err(|error| failed(&error))?;
        let mut session = Self { header: header.to_owned(), hosts, sealed: String::new() };
        let (nonce, mut tag) = (rand::random::<[u8; 12]>(), [0; 16]);
        let sealed = encrypt_aead(
            Cipher::aes_256_gcm(),
            &key,
            Some(&nonce),
            &session.binding(project),
            value.as_bytes(),
            &mut tag,
        );
        session.sealed = hex::encode([&nonce[..], &tag, &sealed.map_err(|error| failed(&error))?].concat());
        Ok(session)
    }

    fn unseal(&self, config: &Config, project: &Project) -> Option<Session> {
        let bytes = hex::decode(&self.sealed).ok()?;
        let (nonce, rest) = bytes.split_at_checked(12)?;
        let (tag, sealed) = rest.split_at_checked(16)?;
        let value =
            decrypt_aead(Cipher::aes_256_gcm(), &key(config)?, Some(nonce), &self.binding(project), sealed, tag)
                .ok()?;
        Session::header(&self.header, str::from_utf8(&value).ok()?, &self.hosts).ok()
    }

    /// What the seal covers beside the value, so that a write to the database cannot send it elsewhere.
    fn binding(&self, project: &Project) -> Vec<u8> {
        serde_json::to_vec(&(&project.id, &self.header, &self.hosts)).unwrap_or_default()
    }
}

pub(super) async fn open(tx: &mut Tx, config: &Config, project: &Project) -> Result<Vec<Session>, PolicyError> {
    let sealed = tx.documents::<SealedSession>(&project.into()).await?;
    let unseal = |(name, session): &(String, SealedSession)| {
        let why = "cannot be decrypted with this home's key; have the operator add it again, or remove it";
        session
            .unseal(config, project)
            .ok_or_else(|| SettingsError(format!("the session {} {why}", quoted(name))).into())
    };
    sealed.iter().map(unseal).collect()
}

/// The key of this installation, which is made when it is first needed.
pub fn secret_key(config: &Config) -> io::Result<[u8; 32]> {
    if config.secret_key.is_none() {
        make_key(config)?;
    }
    key(config).ok_or_else(|| io::Error::other("the key is not 64 hexadecimal digits"))
}

fn key(config: &Config) -> Option<[u8; 32]> {
    let text = config.secret_key.clone().or_else(|| std::fs::read_to_string(config.home.join(KEY_FILE)).ok())?;
    hex::decode(text.trim()).ok()?.try_into().ok()
}

fn make_key(config: &Config) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(config.home.join(KEY_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        file => file?.write_all(hex::encode(rand::random::<[u8; 32]>()).as_bytes()),
    }
}

const KEY_FILE: &str = "secret.key";
