//! What a crawl saw of the application behind a site, for the checks to judge.

use super::ai::Access;
use super::banner::Identity;
use super::secrets::Secret;
use super::technologies::Technology;
use crate::model::{Host, Scheme, Site};
use crate::net::Target;

/// Every path and URL in it is in its stored form, without secrets.
#[derive(Debug, Default)]
pub struct Survey {
    /// Each with the URL of the script that holds it.
    pub secrets: Sightings<(Secret, String)>,
    pub source_maps: Sightings<ExposedMap>,
    pub serialized: Sightings<Serialized>,
    /// The paths of GraphQL endpoints.
    pub graphql: Sightings<String>,
    pub ai: Sightings<AiSurface>,
    /// Machines that have served this site's page when asked directly.
    pub origins: Sightings<OriginServer>,
    /// Each version of a technology that its best evidence shows. A site may serve several of one library.
    pub versions: Vec<Technology>,
    /// What the site's port said of itself.
    pub server: Identity,
    /// Whether a budget kept the crawl from something that the site names.
    pub capped: bool,
}

#[derive(Debug)]
pub struct Sightings<T> {
    pub items: Vec<T>,
    pub extent: Extent,
}

/// How much was looked at, and so whether what was not seen is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    /// Not all was meant to be: the stage is off, or only a few paths were asked for.
    #[default]
    Part,
    /// Errors, blocks or limits hid something.
    Lost,
    Whole,
}

#[derive(Clone, Debug)]
pub struct ExposedMap {
    pub path: String,
    pub own_files: usize,
    pub first_files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Serialized {
    /// `cookie` or `parameter`.
    pub carrier: &'static str,
    pub name: String,
    pub format: &'static str,
    /// The page that handed it out.
    pub path: String,
}

#[derive(Clone, Debug)]
pub struct AiSurface {
    pub path: &'static str,
    pub kind: &'static str,
    pub product: &'static str,
    pub access: Access,
}

/// A web port of one of the estate's own machines.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct OriginServer {
    pub target: Target,
    pub scheme: Scheme,
    pub port: u16,
}

impl<T> Default for Sightings<T> {
    fn default() -> Self {
        Self { items: Vec::new(), extent: Extent::default() }
    }
}

impl OriginServer {
    /// What it is asked for when it is asked for this host.
    pub fn site(&self, host: Host) -> Site {
        Site { scheme: self.scheme, host, port: self.port }
    }
}

impl Extent {
    pub fn unless_lost(lost: bool) -> Self {
        if lost { Self::Lost } else { Self::Whole }
    }
}
