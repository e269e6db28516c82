//! The loop of a crawl: request a URL, judge the answer, and hand it to what can read it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::time::Instant;
use url::Url;

use super::frontier::{Frontier, Step};
use super::record::Record;
use crate::checks::{CatchAllBaseline, PathPresence, Visit};
use crate::inspect::crawl_summary::{Completeness, CrawlSummary};
use crate::inspect::html::Page;
use crate::inspect::source_map::SourceMap;
use crate::inspect::technologies::{SeenIn, Technology};
use crate::inspect::{graphql, openapi, scripts, shape};
use crate::model::Attribute;
use crate::model::{AssetKey, GapKind, Relation, Site, Stage, is_mass_loss, random_word};
use crate::net::NetError;
use crate::net::http::{Client, MAX_CONCURRENT_REQUESTS, Request, Response};
use crate::scope::changes_state;
use crate::stages::leads::Leads;
use crate::stages::via::Via;
use crate::stages::{TaskOutput, WebContext};

pub(super) struct Walk<'a> {
    pub(super) cx: &'a WebContext,
    pub(super) client: &'a Client,
    pub(super) control: &'a CatchAllBaseline<'a>,
    pub(super) frontier: Frontier<'a>,
    pub(super) record: Record<'a>,
    pub(super) survey: CrawlSummary,
    pub(super) technologies: Vec<Technology>,
    pub(super) pages: Vec<Visit>,
    /// By source.
    pub(super) leads: BTreeMap<&'static str, Leads>,
    /// What this site names on others.
    pub(super) elsewhere: BTreeMap<Via, Vec<Url>>,
    /// Paths that may be GraphQL endpoints.
    pub(super) queryable: BTreeSet<String>,
    /// The paths that answered in the version before, in their stored form.
    pub(super) known: BTreeSet<String>,
    pub(super) follows_links: bool,
    /// Why a page or a script that is there, or was, could not be read.
    pub(super) lost_page: Option<String>,
    pub(super) lost_script: Option<String>,
    /// Known paths that gave no answer of their own.
    missing: BTreeSet<String>,
    /// Whether the crawl began at the front page, and so saw all that the site links to.
    from_front: bool,
    /// Whether the front page is served or asks for a password. Any other refusal may be a ban.
    front_is_open: bool,
    made_up: Option<Visit>,
    pub(super) deadline: Option<Instant>,
    pub(super) unsure_in_a_row: u32,
    /// What was sent before its turn.
    pub(super) ahead: Vec<(Request, Result<Response, NetError>)>,
}

/// What the checks are given, and what seems gone.
pub(super) struct Seen {
    pub(super) pages: Vec<Visit>,
    pub(super) whole: bool,
    pub(super) technologies: Vec<Technology>,
    pub(super) survey: CrawlSummary,
    /// The known paths that gave no answer of their own.
    pub(super) missing: Vec<AssetKey>,
    /// Whether every form, script and API description was read, so that a path which none declares is gone.
    pub(super) has_all_declared: bool,
    pub(super) has_lost_declared: bool,
    /// Says so if most of the site's known pages gave no answer of their own.
    pub(super) mass_loss: Option<&'static str>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        cx: &'a WebContext,
        client: &'a Client,
        control: &'a CatchAllBaseline<'a>,
    ) -> Self {
        // Under a ceiling most of a crawl's time is spent waiting for its turn.
        let is_unpaced = cx.gate.policy().settings.max_rate.is_none();
        Self {
            cx,
            client,
            control,
            frontier: Frontier::new(&cx.settings),
            record: Record::new(client.site()),
            survey: CrawlSummary::default(),
            technologies: Vec::new(),
            pages: Vec::new(),
            leads: BTreeMap::new(),
            elsewhere: BTreeMap::new(),
            queryable: BTreeSet::new(),
            known: BTreeSet::new(),
            follows_links: true,
            lost_page: None,
            lost_script: None,
            missing: BTreeSet::new(),
            from_front: false,
            front_is_open: false,
            made_up: None,
            deadline: is_unpaced
                .then(|| Instant::now() + Duration::from_secs(cx.settings.crawl_timeout.into())),
            unsure_in_a_row: 0,
            ahead: Vec::new(),
        }
    }

    /// Requests these paths, as far as they are known ones, and follows nothing.
    pub(super) async fn revisit(&mut self, front: &[Visit], paths: &BTreeSet<String>) {
        self.follows_links = false;
        self.begin(front).await;
        self.from_front = false;
        self.known.retain(|path| paths.contains(path));
        self.request_known().await;
    }

    pub(super) async fn begin(&mut self, front: &[Visit]) {
        let site = AssetKey::site(self.client.site());
        let linked = self.cx.memory.linked(&site, Relation::HasPath).await;
        self.known = linked
            .iter()
            .filter_map(|path| path.value.strip_prefix(&site.value))
            .map(str::to_owned)
            .collect();
        self.known.retain(|path| !shape::is_template(path));
        self.known
            .iter()
            .for_each(|path| self.frontier.reserve(path));
        self.from_front = true;
        self.front_is_open = front
            .last()
            .is_some_and(|landing| matches!(landing.response.status, 0..=399 | 401));
        if front
            .last()
            .is_some_and(|landing| landing.response.status >= 500)
        {
            self.lose("/", "the front page failed");
        }
        for visit in front {
            self.frontier.claim(&visit.response.url);
        }
        for visit in front {
            if !matches!(visit.response.status, 404 | 410) {
                self.record.answer(&visit.response, Via::Link.source());
            } else if visit.response.url.query().is_none() {
                self.missing
                    .extend(self.known.get(visit.response.url.path()).cloned());
            }
            self.read(visit, Via::Link, 0);
        }
    }

    /// Whether the front page and a made-up path both lead to another site, as on the HTTP twin of an HTTPS site.
    pub(super) async fn only_redirects(&mut self, front: &[Visit]) -> bool {
        let site = self.client.site();
        let leaves = |visit: &Visit| visit.response.location().is_some_and(|to| !site.holds(&to));
        front.first().is_some_and(leaves) && self.made_up().await.is_some_and(leaves)
    }

    /// Queues a URL of this site. One of another site is a lead, and is passed on to that site's crawl.
    pub(super) fn offer(&mut self, mut url: Url, via: Via, depth: u32) {
        if !self.client.site().holds(&url) {
            let in_scope = Site::of(&url)
                .is_some_and(|site| self.cx.gate.policy().rules.check_host(&site.host).is_ok());
            // A script is full of addresses that are only text.
            if in_scope || via != Via::Endpoint {
                self.leads
                    .entry(via.source())
                    .or_default()
                    .url(self.cx, &url);
            }
            if in_scope
                && matches!(via, Via::Script | Via::Endpoint | Via::Description)
                && self.runs(via.stage())
            {
                let named = self.elsewhere.entry(via).or_default();
                if named.len() < MAX_ELSEWHERE && !named.contains(&url) && !changes_state(&url) {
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
        if self.runs(via.stage()) && !shape::is_static_asset(url.path()) && self.may_request(&url) {
            self.note_queryable(url.path());
            self.frontier.offer(url, via, depth);
        }
    }

    pub(super) async fn drain(&mut self) {
        while let Some(step) = self.frontier.next() {
            self.visit(step).await;
        }
    }

    /// Requests paths that nothing has named, outside the budgets, and crawls on from those that are there.
    pub(super) async fn guess(&mut self, via: Via, paths: &[impl AsRef<str> + Sync]) {
        let paths = if self.runs(via.stage()) { paths } else { &[] };
        for paths in paths.chunks(MAX_CONCURRENT_REQUESTS) {
            let mut urls: Vec<Url> = paths
                .iter()
                .filter_map(|path| self.client.site().url(path.as_ref()))
                .collect();
            urls.retain(|url| self.may_request(url) && self.frontier.claim(url));
            self.ask_ahead(urls.iter().map(request_for).collect()).await;
            for url in urls {
                self.visit(Step { url, via, depth: 0 }).await;
            }
        }
        self.drain().await;
    }

    /// Requests the paths of the version before that nothing has led to this time.
    pub(super) async fn look_again(&mut self) {
        self.request_known().await;
        self.drain().await;
    }

    async fn request_known(&mut self) {
        let settings = &self.cx.settings;
        let mut room = 3 * (settings.max_pages + settings.max_endpoints + settings.max_scripts)
            + settings.max_path_words;
        for path in self.known.clone() {
            self.note_queryable(&path);
            if self.record.has_answered(&path) || is_code(&path) && !self.runs(Stage::Scripts) {
                continue;
            }
            match self
                .client
                .site()
                .url(&path)
                .filter(|url| room > 0 && self.may_request(url))
            {
                Some(url) if self.frontier.claim(&url) => {
                    room -= 1;
                    self.visit(Step {
                        url,
                        via: Via::Memory,
                        depth: 1,
                    })
                    .await;
                }
                Some(_) => {}
                None => self.lose(
                    &path,
                    "a path of the version before is out of scope now, or beyond the budgets",
                ),
            }
        }
    }

    pub(super) async fn finish(mut self, out: &mut TaskOutput) -> Seen {
        let (cx, site) = (self.cx, AssetKey::site(self.client.site()));
        let whole = self.from_front && self.lost_page.is_none();
        let (mut missing, mut has_all_declared) = (Vec::new(), false);
        for path in std::mem::take(&mut self.missing) {
            // A GET without its parameters, or of an endpoint that takes only POST, says little.
            let may_need_more = graphql::is_graphql_path(&path)
                && self.survey.graphql.extent != Completeness::Whole
                || !whole
                    && !cx
                        .memory
                        .linked(&self.record.key(&path), Relation::HasParameter)
                        .await
                        .is_empty();
            if !may_need_more && !self.record.has_answered(&path) {
                missing.push(self.record.key(&path));
            }
        }
        let mass_loss = self.mass_loss();
        if self.from_front {
            let is_full = self.survey.serialized.items.len() >= MAX_SERIALIZED;
            self.survey.serialized.extent = Completeness::unless_lost(!whole || is_full);
        }
        let technologies = cx.fingerprints.combine(self.technologies.clone());
        let is_best = |found: &Technology| {
            technologies
                .iter()
                .any(|best| best.name == found.name && best.seen_in == found.seen_in)
        };
        self.technologies
            .retain(|found| found.version.is_some() && is_best(found));
        self.survey.versions = std::mem::take(&mut self.technologies);
        self.survey.capped = self.frontier.cut_by.is_some();
        if self.from_front && self.runs(Stage::Scripts) {
            let extent = Completeness::unless_lost(!whole || self.lost_script.is_some());
            (self.survey.secrets.extent, self.survey.source_maps.extent) = (extent, extent);
            if extent == Completeness::Whole {
                let served = technologies
                    .iter()
                    .filter(|found| found.npm.is_some() || found.seen_in == SeenIn::Script);
                let libraries: BTreeSet<String> = served
                    .map(|found| {
                        format!(
                            "{} {}",
                            found.name,
                            found.version.as_deref().unwrap_or_default()
                        )
                    })
                    .collect();
                out.found
                    .lead(&site)
                    .set_attribute(Attribute::Libraries, libraries)
                    .at(self.client.socket());
            }
            has_all_declared = extent == Completeness::Whole
                && self.frontier.cut_by.is_none()
                && self.runs(Stage::Openapi);
        }
        if let Some(reason) = self.lost_page.or(self.lost_script) {
            out.gap(Stage::Crawl, GapKind::CouldNotTell, &site.value, reason);
        }
        if let Some(setting) = self.frontier.cut_by {
            out.gap(
                Stage::Crawl,
                GapKind::CapHit,
                &site.value,
                format!("it has more than {setting} allows"),
            );
        }
        for (source, leads) in self.leads {
            leads.offer(cx, Stage::Crawl, source, &site, Relation::RelatedTo, out);
        }
        out.found.merge(self.record.finish(self.client.socket()));
        let declared = if has_all_declared {
            cx.memory.linked(&site, Relation::DiscoveredUrl).await
        } else {
            Vec::new()
        };
        let has_lost_declared = declared
            .iter()
            .any(|path| !out.found.assets.contains_key(path));
        let (pages, survey) = (self.pages, self.survey);
        Seen {
            pages,
            whole,
            technologies,
            survey,
            missing,
            has_all_declared,
            has_lost_declared,
            mass_loss,
        }
    }

    /// Scripts are left out, since each new build gives them all new names.
    fn mass_loss(&self) -> Option<&'static str> {
        let is_page = |path: &&String| {
            !is_code(path)
                && self
                    .client
                    .site()
                    .url(path)
                    .is_some_and(|url| self.may_request(&url))
        };
        let pages: Vec<&String> = self.known.iter().filter(is_page).collect();
        let missing = pages
            .iter()
            .filter(|path| !self.record.has_answered(path))
            .count();
        let is_lost = self.from_front && is_mass_loss(missing, pages.len(), FEWEST_LOST_PAGES);
        is_lost.then_some("most pages of its site went unseen at once")
    }

    pub(super) fn runs(&self, stage: Stage) -> bool {
        self.cx.settings.runs(stage)
    }

    /// The gate would refuse these too. Asking first keeps them out of the budgets.
    pub(super) fn may_request(&self, url: &Url) -> bool {
        let rules = &self.cx.gate.policy().rules;
        !changes_state(url)
            && rules
                .check_request(self.client.target().route(), self.client.site(), url.path())
                .is_ok()
    }

    pub(super) fn note_queryable(&mut self, path: &str) {
        if graphql::is_graphql_path(path)
            && self.queryable.len() < MAX_QUERYABLE
            && shape::stored(path) == path
        {
            self.queryable.insert(path.to_owned());
        }
    }

    async fn visit(&mut self, step: Step) {
        let path = shape::stored(step.url.path());
        let was_known = self.known.contains(&path);
        match self.fetch(&step).await {
            Ok((Ok(response), _permit)) => {
                if step.via == Via::Script && response.status >= 400
                    || was_known && response.status >= 500
                {
                    self.lost_script.get_or_insert_with(|| {
                        "a script, or a page that may hold one, failed".to_owned()
                    });
                }
                self.record.answer(&response, step.via.source());
                let visit = Visit::from(*response);
                self.read(&visit, step.via, step.depth);
                self.keep(visit);
            }
            Ok((Err(status), _)) if was_known && step.url.query().is_none() => {
                // Where everything is refused, or a session may have run out, a refusal hides what is there.
                let is_shut_out = !self.front_is_open || self.client.is_signed_in(&path);
                if status >= 500 || is_shut_out && matches!(status, 300..=399 | 401 | 403) {
                    self.lose(
                        &path,
                        "the site refused a path of the version before, as it does any other",
                    );
                } else {
                    self.missing.insert(path);
                }
            }
            Err(reason)
                if was_known || matches!(step.via, Via::Link | Via::Script | Via::Archive) =>
            {
                self.lose(&path, &reason)
            }
            _ => {}
        }
    }

    /// The path's own answer, or the status with which it is absent. A large body comes with its permit.
    async fn fetch(
        &mut self,
        step: &Step,
    ) -> Result<(Result<Box<Response>, u16>, Option<SemaphorePermit<'a>>), String> {
        let mut response = self.ask(request_for(&step.url)).await?;
        let status = response.status;
        let is_linked = matches!(step.via, Via::Link | Via::Script | Via::Sitemap)
            && !matches!(status, 404 | 410);
        if !is_linked || !self.stands_out(&response).await {
            let was_known = self.known.contains(&shape::stored(step.url.path()));
            response = match self.control.classify(response.clone()).await {
                PathPresence::Found(response)
                    if is_linked || was_known || self.is_still_special(&response).await =>
                {
                    *response
                }
                PathPresence::Found(_) => {
                    return Err("the site began to answer made-up paths differently".to_owned());
                }
                PathPresence::Absent
                    if was_known && self.control.is_directory_catch_all(&response).await =>
                {
                    response
                }
                PathPresence::Absent => return Ok((Err(status), None)),
                PathPresence::CouldNotTell(reason) => return Err(reason),
            };
        }
        let mut permit = None;
        if response.is_success() && response.body.len() >= PAGE_BYTES && is_read_whole(&response) {
            drop(response);
            permit = self.cx.large_bodies.acquire().await.ok();
            response = self.ask(Request::at(&step.url)).await?;
        }
        Ok((Ok(Box::new(response)), permit))
    }

    /// Holds a guess against a fresh control, since a ban may have begun after the one that is kept was asked for.
    async fn is_still_special(&self, response: &Response) -> bool {
        matches!(
            CatchAllBaseline::new(self.client)
                .classify(response.clone())
                .await,
            PathPresence::Found(_)
        )
    }

    /// Whether a linked page needs no control of its own: the site admits what it lacks, or the page has a form that
    /// the catch-all does not, however alike the rest of them is.
    async fn stands_out(&mut self, response: &Response) -> bool {
        let Some(made_up) = self.made_up().await else {
            return false;
        };
        matches!(made_up.response.status, 404 | 410)
            || Page::read(response).forms.iter().any(|form| {
                made_up
                    .page
                    .forms
                    .iter()
                    .all(|other| other.fields != form.fields)
            })
    }

    async fn made_up(&mut self) -> Option<&Visit> {
        if self.made_up.is_none() {
            let response = self
                .ask(Request::get(random_word()).up_to(PAGE_BYTES))
                .await
                .ok()?;
            let page = Page {
                forms: Page::read(&response).forms,
                ..Page::default()
            };
            self.made_up = Some(Visit {
                response: response.head(0),
                page,
            });
        }
        self.made_up.as_ref()
    }

    fn read(&mut self, visit: &Visit, via: Via, depth: u32) {
        let response = &visit.response;
        self.read_headers(response, via, depth);
        if shape::is_download(response.url.path()) {
            return;
        }
        if response.media_type().contains("json")
            && response.body.len() < 4096
            && graphql::is_graphql_response(response)
        {
            let path = shape::stored(response.url.path());
            self.queryable.extend(
                (self.queryable.len() < MAX_QUERYABLE && !shape::is_template(&path))
                    .then_some(path),
            );
        }
        let text = response.text();
        let is_file = response.is_success()
            && (self.read_source_map(response, &text, depth)
                || self.read_script(response, &text, depth)
                || self.read_description(response, &text, depth)
                || self.read_site_file(response, &text, depth));
        if !is_file {
            self.read_page(visit, &text, depth);
        }
    }

    fn lose(&mut self, path: &str, reason: &str) {
        let lost = if is_code(path) {
            &mut self.lost_script
        } else {
            &mut self.lost_page
        };
        lost.get_or_insert_with(|| reason.to_owned());
    }
}

fn request_for(url: &Url) -> Request {
    Request::at(url).up_to(if shape::is_download(url.path()) {
        DOWNLOAD_BYTES
    } else {
        PAGE_BYTES
    })
}

fn is_code(path: &str) -> bool {
    shape::is_script(path) || shape::extension(path) == "map"
}

fn is_read_whole(response: &Response) -> bool {
    let head = String::from_utf8_lossy(response.body.get(..4096).unwrap_or_default());
    scripts::is_script(response)
        || SourceMap::has_signature(&response.body)
        || openapi::is_declared(&head)
        || head.contains("<urlset")
}

/// How much of a page is read. Scripts, maps, descriptions and sitemaps that are longer are asked for again, whole.
pub(super) const PAGE_BYTES: usize = 256 * 1024;
const DOWNLOAD_BYTES: usize = 4096;

pub(super) const MAX_SERIALIZED: usize = 20;
const MAX_ELSEWHERE: usize = 50;
const MAX_QUERYABLE: usize = 5;
const FEWEST_LOST_PAGES: usize = 4;
