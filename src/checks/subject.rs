//! What checks are given to look at.

use std::sync::Arc;

use super::Control;
use crate::feeds::Feeds;
use crate::inspect::banner::Identity;
use crate::inspect::html::Page;
use crate::inspect::survey::Survey;
use crate::inspect::technologies::Technology;
use crate::model::{DomainName, Finding, Host};
use crate::net::dns::{Answer, Resolution, Transfer};
use crate::net::http::{Client, Response};
use crate::net::tls::Handshake;
use crate::net::{Gate, NetError, Target};

/// A name that was looked up. For an alias, or a name that does not exist, the three answers are empty.
pub struct NameSubject<'a> {
    pub gate: &'a Arc<Gate>,
    pub name: &'a DomainName,
    pub resolution: &'a Resolution,
    pub mx: &'a Answer,
    pub ns: &'a Answer,
    pub txt: &'a Answer,
}

/// A zone, with what each of its in-scope name servers said when asked for a transfer.
pub struct ZoneSubject<'a> {
    pub zone: &'a DomainName,
    pub attempts: &'a [(DomainName, Result<Option<Transfer>, NetError>)],
    /// All that its NS records name, asked or not.
    pub servers: &'a [DomainName],
    /// What the check that runs found here in the version before.
    pub earlier: &'a [Finding],
}

/// An open port.
pub struct ServiceSubject<'a> {
    pub gate: &'a Arc<Gate>,
    pub target: &'a Target,
    pub port: u16,
    pub identity: &'a Identity,
    /// Whether the protocol is spoken inside TLS.
    pub tls: bool,
    pub feeds: &'a Feeds,
    /// What the check that runs found here in the version before.
    pub earlier: &'a [Finding],
}

/// A handshake for one name, or for a bare address, on any port.
pub struct TlsSubject<'a> {
    pub gate: &'a Arc<Gate>,
    pub target: &'a Target,
    pub port: u16,
    pub host: &'a Host,
    pub handshake: &'a Handshake,
    /// What the check that runs found here in the version before.
    pub earlier: &'a [Finding],
}

/// A site that was crawled.
pub struct SiteSubject<'a> {
    pub gate: &'a Arc<Gate>,
    pub client: &'a Client,
    /// The front page, after each redirect on the way to it that stayed on the site.
    pub front: &'a [Visit],
    /// The other answers that the crawl got from this site, each with at most the head of its body.
    pub pages: &'a [Visit],
    /// False if the crawl lost pages to errors or blocks, so that what is not among them may still be there.
    pub crawled_whole: bool,
    pub control: &'a Control<'a>,
    /// What the front page and the site's scripts are made with, by name.
    pub technologies: &'a [Technology],
    /// What the crawl saw in scripts, APIs and cookies.
    pub survey: &'a Survey,
    pub feeds: &'a Feeds,
    /// What the check that runs found here in the version before.
    pub earlier: &'a [Finding],
}

/// An answer, and the page in it.
#[derive(Clone, Debug)]
pub struct Visit {
    pub response: Response,
    pub page: Page,
}

impl From<Response> for Visit {
    fn from(response: Response) -> Self {
        Self { page: Page::read(&response), response }
    }
}
