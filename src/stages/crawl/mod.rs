//! Crawls one site over one connection, and then runs the site checks on what was found.
//!
//! [`run`] makes one full `pass` over the site. Narrower passes then confirm what seems new
//! (`additions`) and what seems gone. Each pass drives a `crawler`, whose methods are spread over
//! these modules:
//!
//! - `frontier` orders the URLs that wait, and enforces the budgets.
//! - `visit` handles one URL, and `requests` sends its request.
//! - `pages`, `scripts` and `apis` read each kind of content, and queue the URLs in it.
//! - `parameters` searches for hidden query parameters.
//! - `recorder` collects the paths and parameters, and `finish` reports them.

mod additions;
mod apis;
mod crawler;
mod finish;
mod frontier;
mod pages;
mod parameters;
mod pass;
mod recorder;
mod requests;
mod scripts;
#[cfg(test)]
mod tests;
mod visit;

use self::crawler::Crawler;
use self::pass::{Crawl, PassDepth, PassTargets};
use super::url_source::UrlSource;
use super::{TaskOutput, WebContext, checks};
use crate::checks::{CatchAllBaseline, SiteSubject};
use crate::inspect::banner::Identity;
use crate::inspect::crawl_summary::Completeness;
use crate::model::{AssetKey, AssetType, Finding, Presence, Relation, Site};
use crate::net::Target;
use crate::net::http::Client;

/// Crawls and checks a site. A ban may begin and end between two requests for the front page, so
/// anything that seems gone is looked for a second time.
pub(super) async fn run(
    cx: &WebContext,
    target: &Target,
    site: &Site,
    server: Identity,
    out: &mut TaskOutput,
) {
    let crawl = Crawl {
        cx,
        target,
        site,
        server,
    };
    let key = AssetKey::site(site);
    let retested: Vec<Finding> = cx
        .previous
        .retested()
        .iter()
        .filter(|finding| finding.asset == key)
        .cloned()
        .collect();
    if cx.previous.retested().is_empty() {
        *out = Box::pin(crawl.pass(PassDepth::Whole)).await;
        Box::pin(additions::confirm(&crawl, out)).await;
    } else {
        let targets = PassTargets {
            findings: retested,
            ..PassTargets::default()
        };
        *out = targeted_pass(&crawl, &targets).await;
    }
    let denied: Vec<AssetKey> = out.found.denied().cloned().collect();
    let mut declared = if out.found.settled.is_empty() {
        Vec::new()
    } else {
        cx.previous.linked(&key, Relation::DiscoveredUrl).await
    };
    declared.retain(|path| !out.found.assets.contains_key(path));
    if denied.is_empty() && declared.is_empty() {
        return;
    }
    let earlier = cx.previous.findings(&key).await.into_iter().flatten();
    let targets = PassTargets {
        findings: earlier
            .filter(|(key, _)| denied.contains(key))
            .map(|(_, finding)| finding)
            .collect(),
        paths: denied
            .iter()
            .filter(|key| key.kind == AssetType::Path)
            .cloned()
            .collect(),
        needs_links: !declared.is_empty(),
    };
    let second = targeted_pass(&crawl, &targets).await.found;
    let confirmed: Vec<&AssetKey> = second.denied().collect();
    let is_seen = |key: &AssetKey| {
        second
            .assets
            .get(key)
            .is_some_and(|observation| observation.presence == Presence::Seen)
    };
    for key in denied.iter().filter(|key| !confirmed.contains(key)) {
        out.found
            .withdraw_denial(key, "a second pass did not confirm that it is gone");
        if let Some(observation) = second.assets.get(key)
            && observation.presence == Presence::Seen
        {
            out.found.assets.insert(key.clone(), observation.clone());
            let incoming = second.edges.iter().filter(|edge| edge.to == *key);
            out.found.edges.extend(incoming.cloned());
        }
    }
    if targets.needs_links && (second.settled.is_empty() || declared.iter().any(is_seen)) {
        out.found.settled.clear();
    }
}

/// Sends only the requests that are needed to decide the targets: first for the pages concerned,
/// and if that is not enough, for everything that the site links to.
async fn targeted_pass(crawl: &Crawl<'_>, targets: &PassTargets) -> TaskOutput {
    if !targets.needs_links {
        let out = Box::pin(crawl.pass(PassDepth::Pages(targets))).await;
        let is_decided = |key: &AssetKey| {
            out.found
                .assets
                .get(key)
                .is_some_and(|observation| observation.presence != Presence::Lead)
        };
        let is_unreachable = out
            .found
            .assets
            .get(&AssetKey::site(crawl.site))
            .is_some_and(|observation| observation.answers.unknown.is_some());
        if is_unreachable
            || targets
                .findings
                .iter()
                .map(Finding::key)
                .chain(targets.paths.clone())
                .all(|key| is_decided(&key))
        {
            return out;
        }
    }
    Box::pin(crawl.pass(PassDepth::Links(targets))).await
}

/// Requests paths that were reported elsewhere. This adds to what the site's own crawl found, and
/// never removes anything.
pub(super) async fn paths(
    cx: &WebContext,
    target: &Target,
    site: &Site,
    url_source: UrlSource,
    paths: &[String],
    out: &mut TaskOutput,
) {
    let client = Client::new(&cx.gate, target, site);
    let baseline = CatchAllBaseline::new(&client);
    let mut crawler = Crawler::new(cx, &client, &baseline);
    // Their links are left to the main crawl, which has usually followed them already.
    crawler.follows_links = false;
    for url in paths.iter().filter_map(|path| site.url(path)) {
        crawler.enqueue(url, url_source, 0);
    }
    crawler.drain().await;
    crawler.graphql(&[]).await;
    let mut crawled = crawler.finish(out).await;
    crawled.summary.graphql.extent = Completeness::Part;
    let subject = SiteSubject {
        gate: &cx.gate,
        client: &client,
        front: &[],
        pages: &crawled.pages,
        crawled_whole: false,
        control: &baseline,
        technologies: &crawled.technologies,
        survey: &crawled.summary,
        feeds: &cx.feeds,
        earlier: &[],
    };
    let is_chosen = |id: &str| {
        matches!(
            id,
            "secret_in_script" | "source_map_exposed" | "graphql_introspection"
        )
    };
    // A partial crawl cannot prove a fix, so the findings that passed are ignored.
    let _ = checks::site(cx, &subject, &is_chosen, out).await;
}
