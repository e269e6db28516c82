//! The permissions (OAuth scopes) that a token or a session may hold.

use std::str::FromStr;

use strum::VariantArray;

use super::text::quoted;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, VariantArray,
)]
pub enum Permission {
    #[strum(to_string = "recon:read")]
    Read,
    #[strum(to_string = "project:create")]
    CreateProject,
    #[strum(to_string = "project:rescope")]
    Rescope,
    #[strum(to_string = "recon:scan")]
    Scan,
    #[strum(to_string = "recon:partial")]
    Partial,
    #[strum(to_string = "recon:schedule")]
    Schedule,
    #[strum(to_string = "recon:overwrite")]
    Overwrite,
    #[strum(to_string = "recon:settings")]
    Settings,
    #[strum(to_string = "recon:import")]
    Import,
    #[strum(to_string = "triage:write")]
    Triage,
    #[strum(to_string = "triage:mute")]
    Mute,
    #[strum(to_string = "graph:cypher")]
    Cypher,
}

impl Permission {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Whether a session on stdio holds it unless told otherwise.
    pub fn is_default(self) -> bool {
        !matches!(self, Self::Overwrite | Self::Cypher)
    }
}

impl FromStr for Permission {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL
            .iter()
            .copied()
            .find(|known| known.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| {
                let known: Vec<String> = Self::ALL.iter().map(Self::to_string).collect();
                format!(
                    "{} is not a scope; the scopes are {}",
                    quoted(text),
                    known.join(", ")
                )
            })
    }
}

super::stored_as_text!(Permission);
