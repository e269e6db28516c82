//! One pass over a site: recognise it, walk it, check it, and see that it is still itself.

use std::collections::BTreeSet;

use super::walk::{Seen, Walk};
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
use crate::stages::note::Note;
use crate::stages::recognition::{self, FRONT_BYTES, Interruption, Recognition, Remembered};
use crate::stages::via::Via;
use crate::stages::warm::{Front, WarmSite};
use crate::stages::{TaskOutput, WebContext, advised, checks, origins};

pub(super) struct Crawl<'a> {
    pub(super) cx: &'a WebContext,
    pub(super) target: &'a Target,
    pub(super) site: &'a Site,
    /// What the port said of itself.
    pub(super) server: Identity,
}

#[derive(Clone, Copy)]
pub(super) enum Depth<'a> {
    /// The front page, and the pages that are wanted.
    Pages(&'a Wanted),
    /// All that the site links to or was known to have, without the word lists.
    Links(&'a Wanted),
    Whole,
}

/// What a narrow pass is to decide.
#[derive(Default)]
pub(super) struct Wanted {
    pub(super) findings: Vec<Finding>,
    pub(super) paths: Vec<AssetKey>,
    /// Whether something is in question that only the site's pages and scripts as a whole can show.
    pub(super) needs_links: bool,
}

impl Wanted {
    fn paths_on(&self, site: &Site) -> impl Iterator<Item = String> {
        let site = site.to_string();
        self.paths
            .iter()
            .filter_map(move |path| path.value.strip_prefix(&site).map(str::to_owned))
    }
}

impl Crawl<'_> {
    pub(super) async fn pass(&self, depth: Depth<'_>) -> TaskOutput {
        let (cx, target, site, mut out) = (self.cx, self.target, self.site, TaskOutput::default());
        let fresh = || WarmSite {
            client: Client::new(&cx.gate, target, site),
            front: None,
        };
        let WarmSite { client, front } = cx.warm.take(target, site).unwrap_or_else(fresh);
        let (client, key) = (&client, AssetKey::site(site));
        let entries = cx.gate.policy().rules.entry_paths(site);
        let Some(entry) = entries.first() else {
            return out;
        };
        let (mut front, technologies) = match front {
            Some(Front { hops, technologies }) => (hops, Some(technologies)),
            None => match client.follow_up_to(entry, FRONT_BYTES).await {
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
        Box::pin(advised::order_links(cx, site, &mut front)).await;
        let control = CatchAllBaseline::new(client);
        let (Some(landing), Some(before)) = (
            front.last(),
            recognition::appearance(&control, &front).await,
        ) else {
            return out;
        };
        let remembered = Remembered::of(cx, client).await;
        let recognised = match &remembered {
            Some(remembered) => Box::pin(remembered.recognise(cx, &control, client, &front)).await,
            None => Recognition::Same,
        };

        let mut walk = Walk::new(cx, client, &control);
        walk.technologies = technologies
            .unwrap_or_else(|| cx.fingerprints.recognise(&landing.response, &landing.page));
        let mut notes = Box::pin(self.walk(&mut walk, &front, &entries, depth, &mut out)).await;
        let mut seen = walk.finish(&mut out).await;
        seen.survey.server = self.server.clone();
        seen.survey.origins = origins::remembered(cx, site).await;
        let subject = SiteSubject {
            gate: &cx.gate,
            client,
            front: &front,
            pages: &seen.pages,
            crawled_whole: seen.whole,
            control: &control,
            technologies: &seen.technologies,
            survey: &seen.survey,
            feeds: &cx.feeds,
            earlier: &[],
        };
        let is_chosen = |id: &str| match depth {
            Depth::Pages(wanted) | Depth::Links(wanted) => {
                wanted.findings.iter().any(|finding| finding.check == id)
            }
            Depth::Whole => true,
        };
        let passed = checks::site(cx, &subject, &is_chosen, &mut out).await;
        Box::pin(advised::review_findings(cx, &subject, &mut out)).await;

        let at_stake = !passed.is_empty() || !seen.missing.is_empty() || seen.has_lost_declared;
        let after = Box::pin(recognition::confirm(cx, client, &before, at_stake)).await;
        let mass_loss = seen
            .mass_loss
            .filter(|_| recognised != Recognition::Protected);
        let proof = match (&after, recognised.doubt()) {
            (Err(interruption), _) => Err(interruption.reason),
            (Ok(_), Some(doubt)) if recognised == Recognition::Failing => Err(doubt),
            (Ok(proof), doubt) => Ok(proof.clone().doubted(doubt.or(mass_loss))),
        };
        for path in &seen.missing {
            out.found.record(
                path,
                proof
                    .clone()
                    .map_or_else(Evidence::unknown, Evidence::Absent),
            );
        }
        if let Some(proof) = proof.as_ref().ok().filter(|_| seen.has_all_declared) {
            out.found
                .replace_edges(&key, Relation::DiscoveredUrl, proof);
        }
        passed.conclude(proof, &mut out);
        if let Err(Interruption { reason, page }) = &after {
            page.iter()
                .for_each(|page| forget_what_resembles(page, &seen, &mut out));
            if at_stake || page.is_some() {
                out.gap(Stage::Crawl, GapKind::CouldNotTell, site, reason);
            }
        }
        if let Some(doubt) = recognised.doubt().filter(|_| recognised.is_obscured()) {
            keep_only_own_findings(&mut out);
            out.found.record(&key, Evidence::unknown(doubt));
            out.gap(Stage::Crawl, GapKind::CouldNotTell, site, doubt);
            notes.clear();
        } else if matches!(depth, Depth::Whole) {
            notes.extend(origins::edge(cx, client, landing, &seen.technologies).await);
        }
        out.leave_notes(&notes);

        // The new appearance is adopted only if the old one guards nothing. Or a block page would be the site next time.
        let is_new_address = remembered
            .as_ref()
            .is_some_and(|remembered| remembered.is_new_address);
        let is_adopted = match recognised {
            Recognition::Same | Recognition::Protected => true,
            Recognition::Changed => {
                is_new_address || (seen.missing.is_empty() && self.shows_every_finding(&out).await)
            }
            Recognition::Replaced | Recognition::Failing => false,
        };
        if is_adopted && after.is_ok() {
            recognition::remember(site, client.socket(), &before, &mut out);
        } else {
            remembered
                .iter()
                .for_each(|remembered| remembered.preserve(client, &mut out));
            let cause = recognised
                .doubt()
                .filter(|_| recognised != Recognition::Failing);
            out.found.lead(&key).answers.unrecognised = cause.map(str::to_owned);
        }
        out
    }

    async fn walk(
        &self,
        walk: &mut Walk<'_>,
        front: &[Visit],
        entries: &[String],
        depth: Depth<'_>,
        out: &mut TaskOutput,
    ) -> Vec<Note> {
        let (cx, site) = (self.cx, self.site);
        match (
            front
                .last()
                .and_then(|landing| blocks::reason(&landing.response)),
            depth,
        ) {
            _ if !cx.settings.runs(Stage::Crawl) => {}
            (Some(reason), _) => out.gap(Stage::Crawl, GapKind::CouldNotTell, site, reason),
            (None, Depth::Pages(wanted)) => {
                let mut paths: BTreeSet<String> = wanted
                    .findings
                    .iter()
                    .flat_map(|it| catalogue::evidence_paths(&it.evidence))
                    .collect();
                paths.extend(wanted.paths_on(site));
                walk.revisit(front, &paths).await;
            }
            (None, Depth::Links(wanted)) => {
                explore(walk, front, entries, false).await;
                let paths = Vec::from_iter(
                    wanted
                        .paths_on(site)
                        .filter(|path| !shape::is_template(path)),
                );
                walk.guess(Via::Memory, &paths).await;
            }
            (None, Depth::Whole) => {
                let is_own_site = explore(walk, front, entries, true).await;
                let crawled = is_own_site.then(|| Note::Crawled {
                    target: self.target.clone(),
                    site: site.clone(),
                });
                let named = walk
                    .elsewhere
                    .iter()
                    .flat_map(|(via, urls)| Note::paths(&cx.gate, *via, urls));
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
                .is_some_and(|it| it.presence == Presence::Seen)
        };
        let earlier = self.cx.memory.findings(&AssetKey::site(self.site)).await;
        // No check of ours decides an imported finding.
        earlier.is_some_and(|all| {
            all.iter()
                .all(|(key, finding)| is_seen(key) || catalogue::named(&finding.check).is_none())
        })
    }
}

/// What the site offers comes first and guesses come last, in case they meet a rate limit.
/// False if the site does nothing but redirect to another.
async fn explore(walk: &mut Walk<'_>, front: &[Visit], entries: &[String], guesses: bool) -> bool {
    walk.begin(front).await;
    let is_own_site = !walk.only_redirects(front).await;
    let site = walk.client.site();
    entries
        .iter()
        .filter_map(|path| site.url(path))
        .for_each(|url| walk.offer(url, Via::Link, 0));
    if is_own_site {
        walk.drain().await;
        walk.shared_scripts().await;
        walk.guess(Via::SitemapFile, pages::SITE_FILES).await;
        walk.guess(Via::Description, apis::DESCRIPTIONS).await;
    }
    walk.ai_surfaces(is_own_site).await;
    walk.look_again().await;
    if is_own_site && guesses {
        let cx = walk.cx;
        walk.guess(Via::Guess, &cx.path_words).await;
        if let Some(landing) = front.last() {
            let paths = Box::pin(advised::further_paths(cx, landing, walk.record.folders())).await;
            walk.guess(Via::Guess, &paths).await;
        }
    }
    walk.graphql(if is_own_site { apis::GRAPHQL } else { &[] })
        .await;
    if guesses {
        walk.hidden_parameters().await;
    }
    is_own_site
}

/// Of a site that something stands in front of, only a fault that could not be that page's is believed.
fn keep_only_own_findings(out: &mut TaskOutput) {
    out.tasks.clear();
    forget(out, |key, report| match key.kind {
        AssetType::Finding => {
            report.presence == Presence::Seen
                && report
                    .finding
                    .as_ref()
                    .is_some_and(|finding| catalogue::judges_any_page(&finding.check))
        }
        _ => report.answers.denials.is_empty(),
    });
}

/// Takes back what was read from the page that came to stand in the site's place during the pass.
fn forget_what_resembles(page: &PageDigest, seen: &Seen, out: &mut TaskOutput) {
    let is_like = |visit: &&Visit| {
        PageDigest::of(&visit.response, visit.page.title.as_deref()).resembles(page)
    };
    let false_paths: BTreeSet<AssetKey> = seen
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
    forget(out, |key, report| match key.kind {
        _ if report.presence != Presence::Seen => false,
        // Its forms and links cannot be told from those of the pages that were read before it.
        AssetType::ExternalDomain | AssetType::Parameter => !false_paths.is_empty(),
        AssetType::Path => {
            is_on_false_path(key)
                || (!false_paths.is_empty()
                    && report.attributes.value(Attribute::Requested) == Some(&false.into()))
        }
        AssetType::Finding => report.finding.as_ref().is_some_and(|finding| {
            catalogue::judges_any_page(&finding.check)
                && catalogue::evidence_paths(&finding.evidence)
                    .iter()
                    .any(|path| path != "/")
        }),
        _ => false,
    });
}

pub(super) fn forget(out: &mut TaskOutput, is_false: impl Fn(&AssetKey, &Observation) -> bool) {
    let found = &mut out.found;
    let forgotten: BTreeSet<AssetKey> = found
        .assets
        .extract_if(.., |key, report| is_false(key, report))
        .map(|(key, _)| key)
        .collect();
    found
        .edges
        .retain(|edge| !forgotten.contains(&edge.to) && !forgotten.contains(&edge.from));
}
