//! Sees the whole of one site over one connection, and then runs the site checks on what it saw.

mod additions;
mod apis;
mod asking;
mod frontier;
mod pages;
mod parameters;
mod pass;
mod record;
mod scripts;
#[cfg(test)]
mod tests;
mod walk;

use self::pass::{Crawl, Depth, Wanted};
use self::walk::Walk;
use super::via::Via;
use super::{TaskOutput, WebContext, checks};
use crate::checks::{CatchAllBaseline, SiteSubject};
use crate::inspect::banner::Identity;
use crate::inspect::crawl_summary::Completeness;
use crate::model::{AssetKey, AssetType, Finding, Presence, Relation, Site};
use crate::net::Target;
use crate::net::http::Client;

/// A ban may come and go between two looks at the front page, so whatever seems gone is looked for a second time.
pub(super) async fn run(
    cx: &WebContext,
    target: &Target,
    site: &Site,
    server: Identity,
    out: &mut TaskOutput,
) {
    let (crawl, key) = (
        Crawl {
            cx,
            target,
            site,
            server,
        },
        AssetKey::site(site),
    );
    let retested: Vec<Finding> = cx
        .memory
        .retested()
        .iter()
        .filter(|finding| finding.asset == key)
        .cloned()
        .collect();
    *out = match cx.memory.retested() {
        [] => Box::pin(crawl.pass(Depth::Whole)).await,
        _ => {
            look_for(
                &crawl,
                &Wanted {
                    findings: retested,
                    ..Wanted::default()
                },
            )
            .await
        }
    };
    if cx.memory.retested().is_empty() {
        Box::pin(additions::confirm(&crawl, out)).await;
    }
    let denied: Vec<AssetKey> = out.found.denied().cloned().collect();
    let mut declared = match out.found.settled.is_empty() {
        true => Vec::new(),
        false => cx.memory.linked(&key, Relation::DiscoveredUrl).await,
    };
    declared.retain(|path| !out.found.assets.contains_key(path));
    if denied.is_empty() && declared.is_empty() {
        return;
    }
    let earlier = cx.memory.findings(&key).await.into_iter().flatten();
    let wanted = Wanted {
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
    let second = look_for(&crawl, &wanted).await.found;
    let confirmed: Vec<&AssetKey> = second.denied().collect();
    let is_seen = |key: &AssetKey| {
        second
            .assets
            .get(key)
            .is_some_and(|it| it.presence == Presence::Seen)
    };
    for key in denied.iter().filter(|key| !confirmed.contains(key)) {
        out.found
            .withdraw_denial(key, "a second look did not confirm that it is gone");
        out.found.assets.extend(
            second
                .assets
                .get(key)
                .filter(|_| is_seen(key))
                .map(|it| (key.clone(), it.clone())),
        );
        out.found.edges.extend(
            second
                .edges
                .iter()
                .filter(|edge| edge.to == *key && is_seen(key))
                .cloned(),
        );
    }
    if wanted.needs_links && (second.settled.is_empty() || declared.iter().any(is_seen)) {
        out.found.settled.clear();
    }
}

/// Asks for no more than it takes to decide: first the pages that are concerned, and then all that the site links to.
async fn look_for(crawl: &Crawl<'_>, wanted: &Wanted) -> TaskOutput {
    if !wanted.needs_links {
        let out = Box::pin(crawl.pass(Depth::Pages(wanted))).await;
        let is_decided = |key: &AssetKey| {
            out.found
                .assets
                .get(key)
                .is_some_and(|it| it.presence != Presence::Lead)
        };
        let is_unreachable = out
            .found
            .assets
            .get(&AssetKey::site(crawl.site))
            .is_some_and(|it| it.answers.unknown.is_some());
        if is_unreachable
            || wanted
                .findings
                .iter()
                .map(Finding::key)
                .chain(wanted.paths.clone())
                .all(|key| is_decided(&key))
        {
            return out;
        }
    }
    Box::pin(crawl.pass(Depth::Links(wanted))).await
}

/// Asks a site for paths that were named elsewhere. It adds to what the site's own crawl found, and removes nothing.
pub(super) async fn paths(
    cx: &WebContext,
    target: &Target,
    site: &Site,
    via: Via,
    paths: &[String],
    out: &mut TaskOutput,
) {
    let client = Client::new(&cx.gate, target, site);
    let control = CatchAllBaseline::new(&client);
    let mut walk = Walk::new(cx, &client, &control);
    // Their links are left to the crawl, which has mostly followed them already.
    walk.follows_links = false;
    paths
        .iter()
        .filter_map(|path| site.url(path))
        .for_each(|url| walk.offer(url, via, 0));
    walk.drain().await;
    walk.graphql(&[]).await;
    let mut seen = walk.finish(out).await;
    seen.survey.graphql.extent = Completeness::Part;
    let subject = SiteSubject {
        gate: &cx.gate,
        client: &client,
        front: &[],
        pages: &seen.pages,
        crawled_whole: false,
        control: &control,
        technologies: &seen.technologies,
        survey: &seen.survey,
        feeds: &cx.feeds,
        earlier: &[],
    };
    let is_chosen = |id: &str| {
        matches!(
            id,
            "secret_in_script" | "source_map_exposed" | "graphql_introspection"
        )
    };
    drop(checks::site(cx, &subject, &is_chosen, out).await);
}
