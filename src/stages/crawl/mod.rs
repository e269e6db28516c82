//! Sees the whole of one site over one connection, and then runs the site checks on what it saw.

mod apis;
mod asking;
mod frontier;
mod pages;
mod parameters;
mod record;
mod scripts;
#[cfg(test)]
mod tests;
mod walk;

use self::walk::Walk;
use super::advised;
use super::board::Note;
use super::via::Via;
use super::warm::{Front, WarmSite};
use super::{Context, Output, checks, origins};
use crate::checks::{Control, SiteSubject, Visit};
use crate::inspect::banner::Identity;
use crate::inspect::blocks;
use crate::inspect::survey::Extent;
use crate::model::{GapKind, Site, Stage};
use crate::net::Target;
use crate::net::http::Client;

pub(super) async fn run(cx: &Context, target: &Target, site: &Site, server: Identity, out: &mut Output) {
    let fresh = || WarmSite { client: Client::new(&cx.gate, target, site), front: None };
    let WarmSite { client, front } = cx.warm.take(target, site).unwrap_or_else(fresh);
    let client = &client;
    let entries = cx.gate.policy().rules.entry_paths(site);
    let Some(entry) = entries.first() else { return };
    let (mut front, technologies) = match front {
        Some(Front { hops, technologies }) => (hops, Some(technologies)),
        None => match client.follow_up_to(entry, FRONT_BYTES).await {
            Ok(hops) => (hops.into_iter().map(Visit::from).collect(), None),
            Err(error) => return out.gap(Stage::Crawl, GapKind::HostUnreachable, site, error),
        },
    };
    Box::pin(advised::order_links(cx, site, &mut front)).await;
    let Some(landing) = front.last() else { return };
    let control = Control::new(client);
    let mut walk = Walk::new(cx, client, &control);
    walk.technologies = technologies.unwrap_or_else(|| cx.fingerprints.recognise(&landing.response, &landing.page));
    let mut notes = Vec::new();
    match blocks::reason(&landing.response) {
        _ if !cx.settings.runs(Stage::Crawl) => {}
        Some(reason) => out.gap(Stage::Crawl, GapKind::CouldNotTell, site, reason),
        None => {
            if Box::pin(explore(&mut walk, &front, &entries)).await {
                notes.push(Note::Crawled { target: target.clone(), site: site.clone() });
            }
            notes.extend(walk.elsewhere.iter().flat_map(|(via, urls)| Note::paths(&cx.gate, *via, urls)));
        }
    }
    let mut seen = walk.finish(out).await;
    seen.survey.server = server;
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
    checks::site(cx, &subject, out).await;
    Box::pin(advised::review_findings(cx, &subject, out)).await;
    notes.extend(origins::edge(cx, client, landing, &seen.technologies).await);
    cx.post(notes, out).await;
}

/// Asks a site for paths that were named elsewhere. It adds to what the site's own crawl found, and removes nothing.
pub(super) async fn paths(cx: &Context, target: &Target, site: &Site, via: Via, paths: &[String], out: &mut Output) {
    let client = Client::new(&cx.gate, target, site);
    let control = Control::new(&client);
    let mut walk = Walk::new(cx, &client, &control);
    // Their links are left to the crawl, which has mostly followed them already.
    walk.follows_links = false;
    paths.iter().filter_map(|path| site.url(path)).for_each(|url| walk.offer(url, via, 0));
    walk.drain().await;
    walk.graphql(&[]).await;
    let mut seen = walk.finish(out).await;
    seen.survey.graphql.extent = Extent::Part;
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
    checks::site_if(
        cx,
        &subject,
        |id| matches!(id, "secret_in_script" | "source_map_exposed" | "graphql_introspection"),
        out,
    )
    .await;
}

/// What the site offers comes first and guesses come last, in case they meet a rate limit.
/// False if the site does nothing but redirect to another.
async fn explore(walk: &mut Walk<'_>, front: &[Visit], entries: &[String]) -> bool {
    walk.begin(front).await;
    let is_own_site = !walk.only_redirects(front).await;
    let site = walk.client.site();
    entries.iter().filter_map(|path| site.url(path)).for_each(|url| walk.offer(url, Via::Link, 0));
    if is_own_site {
        walk.drain().await;
        walk.shared_scripts().await;
        walk.guess(Via::SitemapFile, pages::SITE_FILES).await;
        walk.guess(Via::Description, apis::DESCRIPTIONS).await;
    }
    walk.ai_surfaces(is_own_site).await;
    walk.look_again().await;
    if is_own_site {
        let cx = walk.cx;
        walk.guess(Via::Guess, &cx.path_words).await;
        if let Some(landing) = front.last() {
            let paths = Box::pin(advised::further_paths(cx, landing, walk.record.folders())).await;
            walk.guess(Via::Guess, &paths).await;
        }
    }
    walk.graphql(if is_own_site { apis::GRAPHQL } else { &[] }).await;
    walk.hidden_parameters().await;
    is_own_site
}

/// How much of a front page is read.
pub(super) const FRONT_BYTES: usize = 512 * 1024;
