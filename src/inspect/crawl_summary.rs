//! What a crawl found out about the application behind a site. The crawl fills it in, and the
//! checks read it.

use super::ai::Access;
use super::banner::Identity;
use super::secrets::Secret;
use super::technologies::Technology;
use crate::model::{Host, Scheme, Site};
use crate::net::Target;

/// The results of one site's crawl. Every path and URL in it is in its stored form, without
/// secrets.
#[derive(Debug, Default)]
pub struct CrawlSummary {
    /// The secrets in scripts, each with the URL of the script that contains it.
    pub secrets: Collected<(Secret, String)>,
    pub source_maps: Collected<ExposedSourceMap>,
    pub serialized: Collected<SerializedObject>,
    /// The paths of GraphQL endpoints.
    pub graphql: Collected<String>,
    pub ai: Collected<AiEndpoint>,
    /// The servers that returned this site's page when it was requested from them directly.
    pub origins: Collected<OriginServer>,
    /// Each version of a technology that its strongest evidence shows. A site may serve several
    /// versions of one library.
    pub versions: Vec<Technology>,
    /// The product and version that the site's port announced.
    pub server: Identity,
    /// Whether a crawl limit kept the crawl from fetching something that the site refers to.
    pub capped: bool,
}

/// The items of one kind that a crawl found, and how complete its search for them was.
#[derive(Debug)]
pub struct Collected<T> {
    pub items: Vec<T>,
    pub extent: Completeness,
}

/// How complete a search was, which decides whether something that was not found is really absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Completeness {
    /// The search was partial by design: its stage is off, or only a few paths were requested.
    #[default]
    Part,
    /// Errors, blocks or limits hid a part of the site.
    Lost,
    /// Everything was searched.
    Whole,
}

/// A source map that the site serves.
#[derive(Clone, Debug)]
pub struct ExposedSourceMap {
    pub path: String,
    /// The number of the site's own source files in the map.
    pub own_files: usize,
    /// The names of the first few of those files.
    pub first_files: Vec<String>,
}

/// A serialized object that the site gave to the client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SerializedObject {
    /// Where the object was found: `cookie` or `parameter`.
    pub carrier: &'static str,
    pub name: String,
    pub format: &'static str,
    /// The path of the page that contained it.
    pub path: String,
}

/// A model API, MCP server or vector store that a probe recognised.
#[derive(Clone, Debug)]
pub struct AiEndpoint {
    pub path: &'static str,
    pub kind: &'static str,
    pub product: &'static str,
    pub access: Access,
}

/// A web port on one of the project's own servers, which may be the origin behind a CDN or WAF.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct OriginServer {
    pub target: Target,
    pub scheme: Scheme,
    pub port: u16,
}

impl<T> Default for Collected<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            extent: Completeness::default(),
        }
    }
}

impl OriginServer {
    /// Returns the site to request from this server for `host`.
    pub fn site(&self, host: Host) -> Site {
        Site {
            scheme: self.scheme,
            host,
            port: self.port,
        }
    }
}

impl Completeness {
    /// Returns `Lost` if `lost` is true, and otherwise `Whole`.
    pub fn unless_lost(lost: bool) -> Self {
        if lost { Self::Lost } else { Self::Whole }
    }
}
