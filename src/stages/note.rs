//! What one task tells the others of its run, by way of the board.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use url::Url;

use super::Task;
use super::task::Edge;
use super::via::Via;
use crate::inspect::crawl_summary::OriginServer;
use crate::inspect::shape;
use crate::model::Site;
use crate::net::{Gate, Target};
use crate::scope::WEB_PORTS;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Note {
    Crawled { target: Target, site: Site },
    Paths(Named),
    Edge(Edge),
    Origin { server: OriginServer, likely: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Named {
    pub(super) site: Site,
    via: Via,
    pub(super) paths: Vec<String>,
}

impl Note {
    /// The in-scope URLs, by site. They wait in the store, so values are dropped, and so is a path with an id or a secret.
    pub(super) fn paths(gate: &Gate, via: Via, urls: &[Url]) -> Vec<Self> {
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
                Self::Paths(Named {
                    site,
                    via,
                    paths: Vec::from_iter(paths),
                })
            })
            .collect()
    }
}

impl Named {
    /// A site that has moved from HTTP to HTTPS since an archive saw it is still that site.
    pub(super) fn task(&self, target: &Target, site: &Site) -> Option<Task> {
        let fits = self.site.port == site.port
            || [&self.site, site]
                .iter()
                .all(|site| WEB_PORTS.contains(&site.port));
        fits.then(|| Task::Paths {
            target: target.clone(),
            site: site.clone(),
            via: self.via,
            paths: self.paths.clone(),
        })
    }
}
