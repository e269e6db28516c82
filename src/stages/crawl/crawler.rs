//! The crawler's state and its main loop, which queues URLs and visits them until none is left.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;
use url::Url;

use super::frontier::{Frontier, QueuedUrl};
use super::recorder::PathRecorder;
use crate::checks::{CatchAllBaseline, Visit};
use crate::inspect::crawl_summary::CrawlSummary;
use crate::inspect::technologies::Technology;
use crate::inspect::{graphql, shape};
use crate::model::{AssetKey, Relation, Site, Stage};
use crate::net::NetError;
use crate::net::http::{Client, MAX_CONCURRENT_REQUESTS, Request, Response};
use crate::scope::changes_state;
use crate::stages::WebContext;
use crate::stages::leads::Leads;
use crate::stages::url_source::UrlSource;

/// The state of one pass over one site.
pub(super) struct Crawler<'a> {
    pub(super) cx: &'a WebContext,
    pub(super) client: &'a Client,
    pub(super) baseline: &'a CatchAllBaseline<'a>,
    pub(super) frontier: Frontier<'a>,
    pub(super) recorder: PathRecorder<'a>,
    pub(super) summary: CrawlSummary,
    pub(super) technologies: Vec<Technology>,
    pub(super) pages: Vec<Visit>,
    /// The names that the site mentions, by the source that is recorded for them.
    pub(super) leads: BTreeMap<&'static str, Leads>,
    /// The URLs that this site mentions on other in-scope sites.
    pub(super) other_site_urls: BTreeMap<UrlSource, Vec<Url>>,
    /// Paths that may be GraphQL endpoints.
    pub(super) graphql_candidates: BTreeSet<String>,
    /// The paths that responded in the previous version, in their stored form.
    pub(super) known_paths: BTreeSet<String>,
    pub(super) follows_links: bool,
    /// Why a page that exists, or used to, could not be read. `script_error` is the same for
    /// scripts.
    pub(super) page_error: Option<String>,
    pub(super) script_error: Option<String>,
    /// The known paths that gave no response of their own.
    pub(super) missing: BTreeSet<String>,
    /// Whether the crawl began at the front page, and so saw all that the site links to.
    pub(super) started_at_front_page: bool,
    /// Whether the front page is served or asks for a password. Any other refusal may be a ban.
    pub(super) front_is_open: bool,
    /// The response to a random path, once one has been requested.
    pub(super) random_page: Option<Visit>,
    pub(super) deadline: Option<Instant>,
    pub(super) consecutive_failures: u32,
    /// The responses to requests that were sent ahead of their turn.
    pub(super) prefetched: Vec<(Request, Result<Response, NetError>)>,
}

impl<'a> Crawler<'a> {
    pub(super) fn new(
        cx: &'a WebContext,
        client: &'a Client,
        baseline: &'a CatchAllBaseline<'a>,
    ) -> Self {
        // Under a rate limit a crawl spends most of its time waiting, so it has no deadline.
        let has_no_rate_limit = cx.gate.policy().settings.max_rate.is_none();
        Self {
            cx,
            client,
            baseline,
            frontier: Frontier::new(&cx.settings),
            recorder: PathRecorder::new(client.site()),
            summary: CrawlSummary::default(),
            technologies: Vec::new(),
            pages: Vec::new(),
            leads: BTreeMap::new(),
            other_site_urls: BTreeMap::new(),
            graphql_candidates: BTreeSet::new(),
            known_paths: BTreeSet::new(),
            follows_links: true,
            page_error: None,
            script_error: None,
            missing: BTreeSet::new(),
            started_at_front_page: false,
            front_is_open: false,
            random_page: None,
            deadline: has_no_rate_limit
                .then(|| Instant::now() + Duration::from_secs(cx.settings.crawl_timeout.into())),
            consecutive_failures: 0,
            prefetched: Vec::new(),
        }
    }

    /// Requests those of `paths` that the previous version held, and follows no links.
    pub(super) async fn revisit(&mut self, front: &[Visit], paths: &BTreeSet<String>) {
        self.follows_links = false;
        self.begin(front).await;
        self.started_at_front_page = false;
        self.known_paths.retain(|path| paths.contains(path));
        self.request_known().await;
    }

    /// Loads the known paths, and reads the front page and the redirects that led to it.
    pub(super) async fn begin(&mut self, front: &[Visit]) {
        let site = AssetKey::site(self.client.site());
        let linked = self.cx.previous.linked(&site, Relation::HasPath).await;
        self.known_paths = linked
            .iter()
            .filter_map(|path| path.value.strip_prefix(&site.value))
            .map(str::to_owned)
            .collect();
        self.known_paths.retain(|path| !shape::is_template(path));
        for path in &self.known_paths {
            self.frontier.reserve(path);
        }
        self.started_at_front_page = true;
        self.front_is_open = front
            .last()
            .is_some_and(|landing| matches!(landing.response.status, 0..=399 | 401));
        if front
            .last()
            .is_some_and(|landing| landing.response.status >= 500)
        {
            self.record_read_error("/", "the front page failed");
        }
        for visit in front {
            self.frontier.claim(&visit.response.url);
        }
        for visit in front {
            if !matches!(visit.response.status, 404 | 410) {
                self.recorder
                    .record_response(&visit.response, UrlSource::Link.source_id());
            } else if visit.response.url.query().is_none() {
                self.missing
                    .extend(self.known_paths.get(visit.response.url.path()).cloned());
            }
            self.read(visit, UrlSource::Link, 0);
        }
    }

    /// Returns whether both the front page and a random path redirect to another site, as the HTTP
    /// port of an HTTPS site does.
    pub(super) async fn only_redirects(&mut self, front: &[Visit]) -> bool {
        let site = self.client.site();
        let leaves = |visit: &Visit| visit.response.location().is_some_and(|to| !site.holds(&to));
        front.first().is_some_and(leaves) && self.random_page().await.is_some_and(leaves)
    }

    /// Queues a URL of this site. A URL of another site becomes a lead, and is passed on to that
    /// site's crawl.
    pub(super) fn enqueue(&mut self, mut url: Url, url_source: UrlSource, depth: u32) {
        if !self.client.site().holds(&url) {
            let in_scope = Site::of(&url)
                .is_some_and(|site| self.cx.gate.policy().rules.check_host(&site.host).is_ok());
            // Scripts are full of URLs that are only text, so their out-of-scope ones are ignored.
            if in_scope || url_source != UrlSource::Endpoint {
                self.leads
                    .entry(url_source.source_id())
                    .or_default()
                    .add_url(self.cx, &url);
            }
            if in_scope
                && matches!(
                    url_source,
                    UrlSource::Script | UrlSource::Endpoint | UrlSource::Description
                )
                && self.runs(url_source.stage())
            {
                let named = self.other_site_urls.entry(url_source).or_default();
                if named.len() < MAX_OTHER_SITE_URLS
                    && !named.contains(&url)
                    && !changes_state(&url)
                {
                    named.push(url);
                }
            }
            return;
        }
        url = self
            .client
            .site()
            .url(&url[url::Position::BeforePath..])
            .unwrap_or(url);
        if self.runs(url_source.stage())
            && !shape::is_static_asset(url.path())
            && self.may_request(&url)
        {
            self.add_graphql_candidate(url.path());
            self.frontier.enqueue(url, url_source, depth);
        }
    }

    /// Visits queued URLs until the frontier is empty.
    pub(super) async fn drain(&mut self) {
        while let Some(queued) = self.frontier.next() {
            self.visit(queued).await;
        }
    }

    /// Requests guessed paths, which do not count towards the budgets, and continues the crawl from
    /// those that exist.
    pub(super) async fn guess(&mut self, url_source: UrlSource, paths: &[impl AsRef<str> + Sync]) {
        let paths = if self.runs(url_source.stage()) {
            paths
        } else {
            &[]
        };
        for paths in paths.chunks(MAX_CONCURRENT_REQUESTS) {
            let mut urls: Vec<Url> = paths
                .iter()
                .filter_map(|path| self.client.site().url(path.as_ref()))
                .collect();
            urls.retain(|url| self.may_request(url) && self.frontier.claim(url));
            self.prefetch(urls.iter().map(request_for).collect()).await;
            for url in urls {
                self.visit(QueuedUrl {
                    url,
                    url_source,
                    depth: 0,
                })
                .await;
            }
        }
        self.drain().await;
    }

    /// Requests the paths of the previous version that this crawl has not reached.
    pub(super) async fn revisit_known_paths(&mut self) {
        self.request_known().await;
        self.drain().await;
    }

    async fn request_known(&mut self) {
        let settings = &self.cx.settings;
        let mut remaining = 3
            * (settings.max_pages + settings.max_endpoints + settings.max_scripts)
            + settings.max_path_words;
        for path in self.known_paths.clone() {
            self.add_graphql_candidate(&path);
            if self.recorder.has_responded(&path) || is_code(&path) && !self.runs(Stage::Scripts) {
                continue;
            }
            match self
                .client
                .site()
                .url(&path)
                .filter(|url| remaining > 0 && self.may_request(url))
            {
                Some(url) if self.frontier.claim(&url) => {
                    remaining -= 1;
                    self.visit(QueuedUrl {
                        url,
                        url_source: UrlSource::PreviousVersion,
                        depth: 1,
                    })
                    .await;
                }
                Some(_) => {}
                None => self.record_read_error(
                    &path,
                    "a previously seen path is now out of scope, or beyond the crawl limits",
                ),
            }
        }
    }

    pub(super) fn runs(&self, stage: Stage) -> bool {
        self.cx.settings.runs(stage)
    }

    /// Returns whether the URL is in scope and safe to request. The gate would refuse the others
    /// anyway, but testing first keeps them from using up the budgets.
    pub(super) fn may_request(&self, url: &Url) -> bool {
        let rules = &self.cx.gate.policy().rules;
        !changes_state(url)
            && rules
                .check_request(self.client.target().route(), self.client.site(), url.path())
                .is_ok()
    }

    pub(super) fn add_graphql_candidate(&mut self, path: &str) {
        if graphql::is_graphql_path(path)
            && self.graphql_candidates.len() < MAX_GRAPHQL_CANDIDATES
            && shape::stored(path) == path
        {
            self.graphql_candidates.insert(path.to_owned());
        }
    }

    pub(super) fn record_read_error(&mut self, path: &str, reason: &str) {
        let lost = if is_code(path) {
            &mut self.script_error
        } else {
            &mut self.page_error
        };
        lost.get_or_insert_with(|| reason.to_owned());
    }
}

pub(super) fn is_code(path: &str) -> bool {
    shape::is_script(path) || shape::extension(path) == "map"
}

pub(super) fn request_for(url: &Url) -> Request {
    Request::at(url).up_to(if shape::is_download(url.path()) {
        DOWNLOAD_BYTES
    } else {
        PAGE_BYTES
    })
}

pub(super) const MAX_SERIALIZED: usize = 20;
const MAX_OTHER_SITE_URLS: usize = 50;
pub(super) const MAX_GRAPHQL_CANDIDATES: usize = 5;
const DOWNLOAD_BYTES: usize = 4096;
/// The number of bytes that are read from a page. Longer scripts, source maps, API descriptions and
/// sitemaps are requested again in full.
pub(super) const PAGE_BYTES: usize = 256 * 1024;
