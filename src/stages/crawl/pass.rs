//! One pass over a site: compare it with its previous appearance, crawl it, run the checks, and
//! confirm that the real site responded throughout.

use std::collections::BTreeSet;

use super::crawler::Crawler;
use super::finish::CrawlResult;
use super::{apis, pages};
use crate::checks::{self as catalogue, CatchAllBaseline, SiteSubject, Visit};
use crate::inspect::appearance::PageDigest;
use crate::inspect::banner::Identity;
use crate::inspect::{blocks, shape};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{
    AssetKey, AssetType, Evidence, Finding, GapKind, Observation, Presence, Relation, Site, Stage,
};
use crate::net::Target;
use crate::net::http::Client;
use crate::stages::connection_cache::{CachedConnection, CachedFrontPage};
use crate::stages::recognition::{
    self, FRONT_PAGE_BYTES, Interruption, PreviousAppearance, Recognition,
};
use crate::stages::shared_fact::SharedFact;
use crate::stages::url_source::UrlSource;
use crate::stages::{TaskOutput, WebContext, checks, model_hooks, origins};

pub(super) struct Crawl<'a> {
    pub(super) cx: &'a WebContext,
    pub(super) target: &'a Target,
    pub(super) site: &'a Site,
    /// The identity that the port scan found.
    pub(super) server: Identity,
}

/// How much of the site a pass requests.
#[derive(Clone, Copy)]
pub(super) enum PassDepth<'a> {
    /// The front page, and the pages of the targets.
    Pages(&'a PassTargets),
    /// Everything that the site links to or was known to have, without the word lists.
    Links(&'a PassTargets),
    Whole,
}

/// The findings and paths whose presence a narrow pass must decide.
#[derive(Default)]
pub(super) struct PassTargets {
    pub(super) findings: Vec<Finding>,
    pub(super) paths: Vec<AssetKey>,
    /// Whether the decision needs all of the site's pages and scripts.
    pub(super) needs_links: bool,
}

impl PassTargets {
    fn paths_on(&self, site: &Site) -> impl Iterator<Item = String> {
        let site = site.to_string();
        self.paths
            .iter()
            .filter_map(move |path| path.value.strip_prefix(&site).map(str::to_owned))
    }
}

impl Crawl<'_> {
    pub(super) async fn pass(&self, depth: PassDepth<'_>) -> TaskOutput {
        let (cx, target, site, mut out) = (self.cx, self.target, self.site, TaskOutput::default());
        let fresh = || CachedConnection {
            client: Client::new(&cx.gate, target, site),
            front: None,
        };
        let CachedConnection { client, front } =
            cx.connections.take(target, site).unwrap_or_else(fresh);
        let (client, key) = (&client, AssetKey::site(site));
        let entries = cx.gate.policy().rules.entry_paths(site);
        let Some(entry) = entries.first() else {
            return out;
        };
        let (mut front, technologies) = match front {
            Some(CachedFrontPage { hops, technologies }) => (hops, Some(technologies)),
            None => match client.follow_up_to(entry, FRONT_PAGE_BYTES).await {
                Ok(hops) => (hops.into_iter().map(Visit::from).collect(), None),
                Err(error) => {
                    out.gap(Stage::Crawl, GapKind::HostUnreachable, site, &error);
                    out.found.record(&key, error.into());
                    return out;
                }
            },
        };
        if let Some(reason) = client.withheld_session(entry) {
            out.gap(Stage::Crawl, GapKind::CouldNotTell, site, reason);
        }
        Box::pin(model_hooks::order_links(cx, site, &mut front)).await;
        let baseline = CatchAllBaseline::new(client);
        let (Some(landing), Some(before)) = (
            front.last(),
            recognition::appearance(&baseline, &front).await,
        ) else {
            return out;
        };
        let previous_appearance = PreviousAppearance::of(cx, client).await;
        let recognition = match &previous_appearance {
            Some(previous_appearance) => {
                Box::pin(previous_appearance.recognise(cx, &baseline, client, &front)).await
            }
            None => Recognition::Same,
        };

        let mut crawler = Crawler::new(cx, client, &baseline);
        crawler.technologies = technologies
            .unwrap_or_else(|| cx.fingerprints.recognise(&landing.response, &landing.page));
        let mut facts =
            Box::pin(self.crawl_to_depth(&mut crawler, &front, &entries, depth, &mut out)).await;
        let mut crawled = crawler.finish(&mut out).await;
        crawled.summary.server = self.server.clone();
        crawled.summary.origins = origins::previous_origins(cx, site).await;
        let subject = SiteSubject {
            gate: &cx.gate,
            client,
            front: &front,
            pages: &crawled.pages,
            crawled_whole: crawled.whole,
            control: &baseline,
            technologies: &crawled.technologies,
            survey: &crawled.summary,
            feeds: &cx.feeds,
            earlier: &[],
        };
        let is_chosen = |id: &str| match depth {
            PassDepth::Pages(targets) | PassDepth::Links(targets) => {
                targets.findings.iter().any(|finding| finding.check == id)
            }
            PassDepth::Whole => true,
        };
        let passed = checks::site(cx, &subject, &is_chosen, &mut out).await;
        Box::pin(model_hooks::review_findings(cx, &subject, &mut out)).await;

        let at_stake =
            !passed.is_empty() || !crawled.missing.is_empty() || crawled.has_lost_declared;
        let after = Box::pin(recognition::confirm(cx, client, &before, at_stake)).await;
        let mass_loss = crawled
            .mass_loss
            .filter(|_| recognition != Recognition::Protected);
        let proof = match (&after, recognition.doubt()) {
            (Err(interruption), _) => Err(interruption.reason),
            (Ok(_), Some(doubt)) if recognition == Recognition::Failing => Err(doubt),
            (Ok(proof), doubt) => Ok(proof.clone().doubted(doubt.or(mass_loss))),
        };
        for path in &crawled.missing {
            out.found.record(
                path,
                proof
                    .clone()
                    .map_or_else(Evidence::unknown, Evidence::Absent),
            );
        }
        if let Some(proof) = proof.as_ref().ok().filter(|_| crawled.has_all_declared) {
            out.found
                .replace_edges(&key, Relation::DiscoveredUrl, proof);
        }
        passed.conclude(proof, &mut out);
        if let Err(Interruption { reason, page }) = &after {
            if let Some(page) = page {
                discard_pages_like(page, &crawled, &mut out);
            }
            if at_stake || page.is_some() {
                out.gap(Stage::Crawl, GapKind::CouldNotTell, site, reason);
            }
        }
        if let Some(doubt) = recognition.doubt().filter(|_| recognition.is_obscured()) {
            keep_only_own_findings(&mut out);
            out.found.record(&key, Evidence::unknown(doubt));
            out.gap(Stage::Crawl, GapKind::CouldNotTell, site, doubt);
            facts.clear();
        } else if matches!(depth, PassDepth::Whole) {
            facts.extend(origins::protected_site(cx, client, landing, &crawled.technologies).await);
        }
        out.set_facts(&facts);

        // The new appearance is adopted only if no missing path or finding depends on the old one.
        // Otherwise the next run would take a block page for the site.
        let is_new_address = previous_appearance
            .as_ref()
            .is_some_and(|previous_appearance| previous_appearance.is_new_address);
        let is_adopted = match recognition {
            Recognition::Same | Recognition::Protected => true,
            Recognition::Changed => {
                is_new_address
                    || (crawled.missing.is_empty() && self.shows_every_finding(&out).await)
            }
            Recognition::Replaced | Recognition::Failing => false,
        };
        if is_adopted && after.is_ok() {
            recognition::store_appearance(site, client.socket(), &before, &mut out);
        } else {
            if let Some(previous_appearance) = &previous_appearance {
                previous_appearance.preserve(client, &mut out);
            }
            let cause = recognition
                .doubt()
                .filter(|_| recognition != Recognition::Failing);
            out.found.lead(&key).answers.unrecognised = cause.map(str::to_owned);
        }
        out
    }

    async fn crawl_to_depth(
        &self,
        crawler: &mut Crawler<'_>,
        front: &[Visit],
        entries: &[String],
        depth: PassDepth<'_>,
        out: &mut TaskOutput,
    ) -> Vec<SharedFact> {
        let (cx, site) = (self.cx, self.site);
        let block_reason = front
            .last()
            .and_then(|landing| blocks::reason(&landing.response));
        match (block_reason, depth) {
            _ if !cx.settings.runs(Stage::Crawl) => {}
            (Some(reason), _) => out.gap(Stage::Crawl, GapKind::CouldNotTell, site, reason),
            (None, PassDepth::Pages(targets)) => {
                let mut paths: BTreeSet<String> = targets
                    .findings
                    .iter()
                    .flat_map(|finding| catalogue::evidence_paths(&finding.evidence))
                    .collect();
                paths.extend(targets.paths_on(site));
                crawler.revisit(front, &paths).await;
            }
            (None, PassDepth::Links(targets)) => {
                explore(crawler, front, entries, false).await;
                let paths = Vec::from_iter(
                    targets
                        .paths_on(site)
                        .filter(|path| !shape::is_template(path)),
                );
                crawler.guess(UrlSource::PreviousVersion, &paths).await;
            }
            (None, PassDepth::Whole) => {
                let is_own_site = explore(crawler, front, entries, true).await;
                let crawled = is_own_site.then(|| SharedFact::Crawled {
                    target: self.target.clone(),
                    site: site.clone(),
                });
                let named = crawler
                    .other_site_urls
                    .iter()
                    .flat_map(|(url_source, urls)| SharedFact::paths(&cx.gate, *url_source, urls));
                return crawled.into_iter().chain(named).collect();
            }
        }
        Vec::new()
    }

    async fn shows_every_finding(&self, out: &TaskOutput) -> bool {
        let is_seen = |key: &AssetKey| {
            out.found
                .assets
                .get(key)
                .is_some_and(|observation| observation.presence == Presence::Seen)
        };
        let earlier = self.cx.previous.findings(&AssetKey::site(self.site)).await;
        // An imported finding has no built-in check that could report it again.
        earlier.is_some_and(|all| {
            all.iter()
                .all(|(key, finding)| is_seen(key) || catalogue::named(&finding.check).is_none())
        })
    }
}

/// Crawls the site. Its own links come first and guesses last, in case they trigger a rate limit.
/// Returns `false` if the site only redirects to another.
async fn explore(
    crawler: &mut Crawler<'_>,
    front: &[Visit],
    entries: &[String],
    guesses: bool,
) -> bool {
    crawler.begin(front).await;
    let is_own_site = !crawler.only_redirects(front).await;
    let site = crawler.client.site();
    for url in entries.iter().filter_map(|path| site.url(path)) {
        crawler.enqueue(url, UrlSource::Link, 0);
    }
    if is_own_site {
        crawler.drain().await;
        crawler.shared_scripts().await;
        crawler
            .guess(UrlSource::SitemapFile, pages::SITE_FILES)
            .await;
        crawler
            .guess(UrlSource::Description, apis::OPENAPI_PATHS)
            .await;
    }
    crawler.ai_surfaces(is_own_site).await;
    crawler.revisit_known_paths().await;
    if is_own_site && guesses {
        let cx = crawler.cx;
        crawler.guess(UrlSource::Guess, &cx.path_words).await;
        if let Some(landing) = front.last() {
            let paths = Box::pin(model_hooks::extra_paths(
                cx,
                landing,
                crawler.recorder.folders(),
            ))
            .await;
            crawler.guess(UrlSource::Guess, &paths).await;
        }
    }
    crawler
        .graphql(if is_own_site {
            apis::GRAPHQL_PATHS
        } else {
            &[]
        })
        .await;
    if guesses {
        crawler.hidden_parameters().await;
    }
    is_own_site
}

/// Discards what was seen on an obscured site, except for denials and for findings that the page in
/// its place could not have caused.
fn keep_only_own_findings(out: &mut TaskOutput) {
    out.tasks.clear();
    discard(out, |key, observation| match key.kind {
        AssetType::Finding => {
            observation.presence == Presence::Seen
                && observation
                    .finding
                    .as_ref()
                    .is_some_and(|finding| catalogue::judges_any_page(&finding.check))
        }
        _ => observation.answers.denials.is_empty(),
    });
}

/// Discards what was read from a page that began to replace the site's responses during the pass.
fn discard_pages_like(page: &PageDigest, crawled: &CrawlResult, out: &mut TaskOutput) {
    let is_like = |visit: &&Visit| {
        PageDigest::of(&visit.response, visit.page.title.as_deref()).resembles(page)
    };
    let false_paths: BTreeSet<AssetKey> = crawled
        .pages
        .iter()
        .filter(is_like)
        .filter_map(|visit| AssetKey::path(&visit.response.url))
        .collect();
    let is_on_false_path = |key: &AssetKey| {
        let path = key
            .value
            .split_once('?')
            .map_or(key.value.as_str(), |(path, _)| path);
        false_paths.contains(&AssetKey::new(AssetType::Path, path))
    };
    discard(out, |key, observation| match key.kind {
        _ if observation.presence != Presence::Seen => false,
        // That page's forms and links cannot be distinguished from those of the pages that were
        // read before it.
        AssetType::ExternalDomain | AssetType::Parameter => !false_paths.is_empty(),
        AssetType::Path => {
            is_on_false_path(key)
                || (!false_paths.is_empty()
                    && observation.attributes.value(Attribute::Requested) == Some(&false.into()))
        }
        AssetType::Finding => observation.finding.as_ref().is_some_and(|finding| {
            catalogue::judges_any_page(&finding.check)
                && catalogue::evidence_paths(&finding.evidence)
                    .iter()
                    .any(|path| path != "/")
        }),
        _ => false,
    });
}

/// Removes the observations that `is_false` selects, together with their edges.
pub(super) fn discard(out: &mut TaskOutput, is_false: impl Fn(&AssetKey, &Observation) -> bool) {
    let found = &mut out.found;
    let forgotten: BTreeSet<AssetKey> = found
        .assets
        .extract_if(.., |key, observation| is_false(key, observation))
        .map(|(key, _)| key)
        .collect();
    found
        .edges
        .retain(|edge| !forgotten.contains(&edge.to) && !forgotten.contains(&edge.from));
}
