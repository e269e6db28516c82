//! Reads a site's robots.txt, its sitemaps and its front page's scripts, for the names in them.

use std::collections::{HashSet, VecDeque};

use url::{Position, Url};

use super::leads::Leads;
use super::{Context, Output, checks};
use crate::checks::{Control, SiteSubject, Visit};
use crate::inspect::robots;
use crate::model::{AssetKey, GapKind, Relation, Site, Stage};
use crate::net::Target;
use crate::net::http::{Client, Request, Response};

pub(super) async fn run(cx: &Context, target: &Target, site: &Site, out: &mut Output) {
    let Some(path) = cx.gate.policy().rules.entry_paths(site).into_iter().next() else { return };
    let client = Client::new(&cx.gate, target, site);
    let front: Vec<Visit> = match client.follow(&path).await {
        Ok(hops) => hops.into_iter().map(Visit::from).collect(),
        Err(error) => return out.gap(Stage::Crawl, GapKind::HostUnreachable, site, error),
    };
    if cx.settings.runs(Stage::Crawl) {
        let key = AssetKey::site(site);
        sitemaps(cx, &client).await.offer(cx, Stage::Crawl, "sitemap", &key, Relation::RelatedTo, out);
        let mut leads = Leads::default();
        for script in front.iter().flat_map(|visit| &visit.page.scripts).take(MAX_SCRIPTS) {
            if let Some(response) = get(cx, &client, script).await {
                leads.text(cx, &response.text());
            }
        }
        leads.offer(cx, Stage::Crawl, "script", &key, Relation::RelatedTo, out);
    }
    let control = Control::new(&client);
    let subject = SiteSubject {
        gate: &cx.gate,
        client: &client,
        front: &front,
        pages: &[],
        crawled_whole: false,
        control: &control,
    };
    checks::site(cx, &subject, out).await;
}

async fn sitemaps(cx: &Context, client: &Client) -> Leads {
    let mut leads = Leads::default();
    let mut waiting: VecDeque<Url> =
        ["/robots.txt", "/sitemap.xml"].iter().filter_map(|path| client.site().url(path)).collect();
    let mut read = HashSet::new();
    while let Some(url) = waiting.pop_front().filter(|_| read.len() < MAX_SITEMAPS) {
        if !read.insert(url.clone()) {
            continue;
        }
        let Some(response) = get(cx, client, &url).await else { continue };
        let text = response.text();
        leads.text(cx, &text);
        waiting.extend(robots::field(&text, "sitemap", &url));
        let listed = robots::locations(&text);
        listed.iter().for_each(|url| leads.url(cx, url));
        if text.contains("sitemapindex") {
            waiting.extend(listed);
        }
    }
    leads
}

/// A file of this site, or of another that is in scope.
async fn get(cx: &Context, client: &Client, url: &Url) -> Option<Response> {
    let request = Request::get(&url[Position::BeforePath..Position::AfterQuery]);
    let outcome = if client.site().holds(url) {
        client.fetch(request).await
    } else {
        Client::locate(&cx.gate, &Site::of(url)?).await.ok()?.fetch(request).await
    };
    outcome.ok().filter(Response::is_success)
}

const MAX_SCRIPTS: usize = 30;
const MAX_SITEMAPS: usize = 10;
