//! Reports caches that store a private page when its URL ends like a static file.

use super::cache::{get, is_hit};
use crate::checks::audit::{PROBE_BYTES, SiteAudit};
use crate::checks::pages::{evidence_url, unblocked_visits};
use crate::checks::web::direct_ip::is_similar;
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation, previous};
use crate::model::{Severity, random_word};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "cache_deception",
    title: "Web cache deception exposes private pages",
    severity: Severity::High,
    cwe: 524,
    tests: "A page that is marked private or sets a cookie is also served with a random `.css` \
        name after its path, and a cache then stores that response.",
    impact: "An attacker who gets a logged-in user to open a crafted link can then read that \
        user's page from the cache.",
    traffic: "Each of up to three such pages gets up to four GET requests for a random name below \
        it.",
    remedy: "Make the cache obey the application's `Cache-Control`, and respond with 404 to paths \
        that the application does not know.",
    reference: "https://portswigger.net/web-security/web-cache-deception",
    intrusive: true,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut audit = SiteAudit::for_crawled_pages(subject);
    for page in private_pages(subject) {
        for separator in ['/', ';'] {
            let path = format!(
                "{}{separator}{}.css",
                page.url.path().trim_end_matches('/'),
                random_word()
            );
            // The comparison with a random path rules out a single-page application's shell, which
            // is the same for every user and every path.
            if audit
                .fetch(get(&path))
                .await
                .is_some_and(|first| is_similar(&first, &page))
                && audit
                    .fetch(get(&path))
                    .await
                    .is_some_and(|second| is_hit(&second) && is_similar(&second, &page))
                && audit
                    .fetch_random_path("page.css")
                    .await
                    .is_some_and(|control| !is_similar(&truncated(&control), &page))
            {
                return Verdict::Fail(vec![
                    Violation::from_evidence("url", evidence_url(&page.url))
                        .and("suffix", format!("{separator}….css")),
                ]);
            }
        }
    }
    audit.verdict().await
}

/// Returns the private pages to test: those with a previous finding first, then the shortest paths.
fn private_pages(subject: &SiteSubject<'_>) -> Vec<Response> {
    let responses = unblocked_visits(subject)
        .into_iter()
        .map(|visit| &visit.response);
    let mut pages: Vec<&Response> = responses
        .filter(|response| response.url.path() != "/" && is_private(response))
        .collect();
    let known = previous::finding_paths(subject);
    pages.sort_by_key(|page| {
        (
            known.iter().all(|path| path != page.url.path()),
            page.url.path().len(),
            page.url.path(),
        )
    });
    pages.dedup_by_key(|page| page.url.path().to_owned());
    pages.into_iter().take(MAX_PAGES).map(truncated).collect()
}

fn is_private(response: &Response) -> bool {
    let control = response
        .header("cache-control")
        .unwrap_or_default()
        .to_lowercase();
    let marked = control.contains("private")
        || control.contains("no-store")
        || response.header("set-cookie").is_some();
    let media = response.media_type();
    marked
        && response.is_success()
        && !is_hit(response)
        && (media.contains("html") || media.contains("json"))
}

/// Cuts a crawled response to the length that a check's request reads, so that the two can be
/// compared.
fn truncated(response: &Response) -> Response {
    let mut start = response.clone();
    start.body.truncate(PROBE_BYTES);
    start
}

const MAX_PAGES: usize = 3;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    /// Runs the check on a site that serves an account page for every path that begins with
    /// `below`. If `caches` is set, its cache stores style sheets.
    async fn site(below: &'static str, caches: bool) -> Verdict {
        let seen = parking_lot::Mutex::new(std::collections::HashSet::new());
        over_http(&CHECK, move |request| {
            let hit = caches
                && request.path.ends_with(".css")
                && !seen.lock().insert(request.path.clone());
            match request.path.as_str() {
                "/" => StubResponse::html("<a href=/account>Account</a>"),
                path if !path.starts_with(below) => StubResponse::not_found(),
                _ => StubResponse::html("Your orders")
                    .header("cache-control", "private")
                    .header("x-cache", if hit { "HIT" } else { "MISS" }),
            }
        })
        .await
    }

    #[tokio::test]
    async fn a_private_page_from_the_cache_fails() {
        assert_eq!(
            only_violation(site("/account", true).await).evidence["suffix"],
            "/….css"
        );
    }

    #[tokio::test]
    async fn an_obedient_cache_and_a_catch_all_pass() {
        assert_eq!(site("/account", false).await, Verdict::Pass);
        assert_eq!(site("/", true).await, Verdict::Pass);
    }
}
