//! Checks whether a newer release is available. It downloads and installs nothing.

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Code, Error, Result, Service};
use crate::model::text::clean;
use crate::outbound;

#[derive(Debug, Serialize, JsonSchema)]
pub struct ReleaseCheck {
    /// False until the operator sets a release address. The fields after `current` are then null.
    pub enabled: bool,
    pub current: &'static str,
    pub latest: Option<String>,
    pub update_available: Option<bool>,
    /// The release's page.
    pub url: Option<String>,
}

#[derive(Deserialize)]
struct Release {
    tag_name: String,
    html_url: Option<String>,
}

impl Service {
    pub async fn check_release(&self) -> Result<ReleaseCheck> {
        let current = env!("CARGO_PKG_VERSION");
        let Some(address) = &self.config().server.release_url else {
            return Ok(ReleaseCheck {
                enabled: false,
                current,
                latest: None,
                update_available: None,
                url: None,
            });
        };
        let failed = |why: String| {
            let why = clean(&why, 200);
            Error::new(
                Code::Unavailable,
                format!("the release address gave no version ({why}); try again later"),
            )
        };
        let release: Release = outbound::get_json(address).await.map_err(failed)?;
        let latest = Version::parse(release.tag_name.trim_start_matches('v'))
            .map_err(|error| failed(error.to_string()))?;
        Ok(ReleaseCheck {
            enabled: true,
            current,
            update_available: Some(latest > Version::parse(current).map_err(Error::internal)?),
            latest: Some(clean(&latest.to_string(), 80)),
            url: release
                .html_url
                .filter(|url| url.starts_with("https://"))
                .map(|url| clean(&url, 300)),
        })
    }
}
