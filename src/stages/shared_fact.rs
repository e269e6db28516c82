//! The facts that one task shares with the other tasks of its run, through the shared state. They
//! are stored as JSON, so their serialised names must not change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use url::Url;

use super::Task;
use super::task::ProtectedSite;
use super::url_source::UrlSource;
use crate::inspect::crawl_summary::OriginServer;
use crate::inspect::shape;
use crate::model::Site;
use crate::net::{Gate, Target};
use crate::scope::WEB_PORTS;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SharedFact {
    /// The site was crawled at this target.
    Crawled { target: Target, site: Site },
    /// An archive, a scanner or another site mentioned these paths.
    Paths(ReportedPaths),
    /// The site may be behind a CDN or WAF.
    #[serde(rename = "edge")]
    ProtectedSite(ProtectedSite),
    /// The server may be the origin of a protected site. `likely` is true if it was reached by its
    /// address, or by a name such as `origin` or `backend`.
    Origin { server: OriginServer, likely: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ReportedPaths {
    pub(super) site: Site,
    #[serde(rename = "via")]
    url_source: UrlSource,
    pub(super) paths: Vec<String>,
}

impl SharedFact {
    /// Groups the in-scope URLs by site. The facts are stored, so query values are removed, and so
    /// is any path that contains an id or a secret.
    pub(super) fn paths(gate: &Gate, url_source: UrlSource, urls: &[Url]) -> Vec<Self> {
        let policy = gate.policy();
        let mut by_site: BTreeMap<Site, BTreeSet<String>> = BTreeMap::new();
        for url in urls
            .iter()
            .filter(|url| url.path() != "/" && shape::stored(url.path()) == url.path())
        {
            let Some(site) =
                Site::of(url).filter(|site| policy.rules.check_host(&site.host).is_ok())
            else {
                continue;
            };
            let names = url
                .query_pairs()
                .filter(|(name, _)| shape::is_parameter_name(name))
                .map(|(name, _)| format!("{name}="));
            let query = names.collect::<Vec<_>>().join("&");
            by_site.entry(site).or_default().insert(
                format!("{}?{query}", url.path())
                    .trim_end_matches('?')
                    .to_owned(),
            );
        }
        by_site
            .into_iter()
            .map(|(site, paths)| {
                Self::Paths(ReportedPaths {
                    site,
                    url_source,
                    paths: Vec::from_iter(paths),
                })
            })
            .collect()
    }
}

impl ReportedPaths {
    /// Returns the task that requests these paths from `site`, if they belong to it. Ports 80 and
    /// 443 count as one site, because a site may have moved to HTTPS since it was archived.
    pub(super) fn task(&self, target: &Target, site: &Site) -> Option<Task> {
        let is_same_site = self.site.port == site.port
            || [&self.site, site]
                .iter()
                .all(|site| WEB_PORTS.contains(&site.port));
        is_same_site.then(|| Task::Paths {
            target: target.clone(),
            site: site.clone(),
            via: self.url_source,
            paths: self.paths.clone(),
        })
    }
}
