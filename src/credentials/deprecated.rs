//! Names of earlier releases, kept so that programs written against them compile.

use super::EncryptedSession;
use crate::scope::Entry;
use crate::settings::{Config, SettingsError};
use crate::store::Project;

impl EncryptedSession {
    #[deprecated(note = "renamed to `encrypt`")]
    pub fn seal(
        config: &Config,
        project: &Project,
        header: &str,
        value: &str,
        hosts: Vec<Entry>,
    ) -> Result<Self, SettingsError> {
        Self::encrypt(config, project, header, value, hosts)
    }
}
