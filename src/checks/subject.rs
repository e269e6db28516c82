//! The inputs of checks: one subject type for each kind of asset.

use std::sync::Arc;

use super::CatchAllBaseline;
use crate::feeds::Feeds;
use crate::inspect::banner::Identity;
use crate::inspect::crawl_summary::CrawlSummary;
use crate::inspect::html::Page;
use crate::inspect::technologies::Technology;
use crate::model::{DomainName, Finding, Host};
use crate::net::dns::{DnsAnswer, Resolution, Transfer};
use crate::net::http::{Client, Response};
use crate::net::tls::Handshake;
use crate::net::{Gate, NetError, Target};

/// A domain name with its DNS records. If the name is a CNAME or does not exist, `mx`, `ns` and
/// `txt` are empty.
pub struct NameSubject<'a> {
    pub gate: &'a Arc<Gate>,
    pub name: &'a DomainName,
    pub resolution: &'a Resolution,
    pub mx: &'a DnsAnswer,
    pub ns: &'a DnsAnswer,
    pub txt: &'a DnsAnswer,
}

/// A DNS zone, with the result of a transfer request to each of its in-scope name servers.
pub struct ZoneSubject<'a> {
    pub zone: &'a DomainName,
    pub attempts: &'a [(DomainName, Result<Option<Transfer>, NetError>)],
    /// Every server that the zone's NS records name, whether or not it was queried.
    pub servers: &'a [DomainName],
    /// The running check's findings on this asset in the previous version.
    pub earlier: &'a [Finding],
}

/// An open port, with the service that was identified on it.
pub struct ServiceSubject<'a> {
    pub gate: &'a Arc<Gate>,
    pub target: &'a Target,
    pub port: u16,
    pub identity: &'a Identity,
    /// Whether the service runs over TLS.
    pub tls: bool,
    pub feeds: &'a Feeds,
    /// The running check's findings on this asset in the previous version.
    pub earlier: &'a [Finding],
}

/// A TLS handshake with one host name or IP address, on any port.
pub struct TlsSubject<'a> {
    pub gate: &'a Arc<Gate>,
    pub target: &'a Target,
    pub port: u16,
    pub host: &'a Host,
    pub handshake: &'a Handshake,
    /// The running check's findings on this asset in the previous version.
    pub earlier: &'a [Finding],
}

/// A crawled site, with a client for further requests.
pub struct SiteSubject<'a> {
    pub gate: &'a Arc<Gate>,
    pub client: &'a Client,
    /// The response for the front page, followed by those of its redirects within the site.
    pub front: &'a [Visit],
    /// The crawl's other responses from this site. Each has at most the start of its body.
    pub pages: &'a [Visit],
    /// False if the crawl lost pages to errors or blocks, so that a page missing from `pages` may
    /// still exist.
    pub crawled_whole: bool,
    /// The site's catch-all detection, which all of its checks share.
    pub control: &'a CatchAllBaseline<'a>,
    /// The technologies of the front page and the site's scripts, sorted by name.
    pub technologies: &'a [Technology],
    /// What the crawl found in scripts, APIs and cookies.
    pub survey: &'a CrawlSummary,
    pub feeds: &'a Feeds,
    /// The running check's findings on this asset in the previous version.
    pub earlier: &'a [Finding],
}

/// An HTTP response, with its body parsed as HTML.
#[derive(Clone, Debug)]
pub struct Visit {
    pub response: Response,
    pub page: Page,
}

impl From<Response> for Visit {
    fn from(response: Response) -> Self {
        Self {
            page: Page::read(&response),
            response,
        }
    }
}
