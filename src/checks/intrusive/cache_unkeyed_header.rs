//! Reports forwarding headers that change a cached response without being part of the cache key.

use super::cache::{get, is_hit};
use crate::checks::audit::SiteAudit;
use crate::checks::pages::{body_prefix, landing_page, root_path, with_cache_buster};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::inspect::headers;
use crate::model::{Severity, random_word};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "cache_unkeyed_header",
    title: "Web cache poisoning is possible through an unkeyed header",
    severity: Severity::High,
    cwe: 349,
    tests: "A random host name that is sent in a forwarding header appears in the response to a \
        later request without that header.",
    impact: "One request from an attacker can make the cache serve the attacker's links or scripts \
        to other visitors.",
    traffic: "Up to five GET requests are sent, with unique query strings. The headers go to the \
        front page only if the cache has shown that the query is part of its key, and otherwise to \
        a random path.",
    remedy: "Strip forwarding headers at the edge, or make them part of the cache key.",
    reference: "https://portswigger.net/web-security/web-cache-poisoning",
    intrusive: true,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut audit = SiteAudit::for_front_page(subject);
    let Some(front) = landing_page(subject).map(|visit| visit.response.url.path()) else {
        return audit.verdict().await;
    };
    let keyed = keys_on_query(&mut audit, front).await;
    let path = with_cache_buster(&if keyed {
        front.to_owned()
    } else {
        format!("{}{}", root_path(subject), random_word())
    });
    let markers = HEADERS.map(|header| (header, format!("{}.invalid", random_word())));
    let marked = markers
        .iter()
        .fold(get(&path), |request, (header, marker)| {
            request.header(header, marker)
        });
    if audit
        .fetch(marked)
        .await
        .is_some_and(|response| !echoed(&response, &markers).is_empty())
        && let Some(later) = audit.fetch(get(&path)).await
        && let unkeyed @ [_, ..] = echoed(&later, &markers).as_slice()
    {
        audit.report(
            Violation::from_evidence("headers", unkeyed)
                .and("page", if keyed { "front page" } else { "made-up path" }),
        );
    }
    if !keyed && subject.front.iter().any(|visit| is_hit(&visit.response)) {
        audit.mark_incomplete("the front page could not be tested without affecting real visitors");
    }
    audit.verdict().await
}

/// Returns whether the query string is part of the cache key. If it is, a response that is cached
/// under a unique query reaches no real visitor.
async fn keys_on_query(audit: &mut SiteAudit<'_>, page: &str) -> bool {
    let first = with_cache_buster(page);
    audit
        .fetch(get(&first))
        .await
        .is_some_and(|response| !is_hit(&response))
        && audit
            .fetch(get(&first))
            .await
            .is_some_and(|response| is_hit(&response))
        && audit
            .fetch(get(&with_cache_buster(page)))
            .await
            .is_some_and(|response| !is_hit(&response))
}

/// Returns the headers whose marker values appear in the response.
fn echoed(response: &Response, markers: &[(&'static str, String)]) -> Vec<&'static str> {
    let text = format!(
        "{}\n{}",
        headers::all_values(response),
        body_prefix(response)
    );
    markers
        .iter()
        .filter(|(_, marker)| text.contains(marker))
        .map(|(header, _)| *header)
        .collect()
}

const HEADERS: [&str; 4] = [
    "x-forwarded-host",
    "x-host",
    "x-forwarded-server",
    "x-original-host",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    /// Starts a site whose front page builds a link from `X-Forwarded-Host`, behind a cache that
    /// uses `key` as its cache key.
    async fn site(key: fn(&RecordedRequest) -> String) -> TestSite {
        let store = parking_lot::Mutex::new(std::collections::HashMap::new());
        TestSite::start(false, move |request| {
            let host = request
                .header("x-forwarded-host")
                .filter(|_| request.path == "/")
                .unwrap_or("www.acme.test");
            let mut store = store.lock();
            let status = if store.contains_key(&key(request)) {
                "HIT"
            } else {
                "MISS"
            };
            let page: &String = store
                .entry(key(request))
                .or_insert_with(|| format!("<script src=//{host}/a.js></script>"));
            StubResponse::html(page.clone()).header("x-cache", status)
        })
        .await
    }

    #[tokio::test]
    async fn a_header_outside_the_key_fails() {
        let verdict = site(|request| format!("{}?{}", request.path, request.query))
            .await
            .verdict(&CHECK)
            .await;
        assert_eq!(
            only_violation(verdict).evidence["headers"],
            serde_json::json!(["x-forwarded-host"])
        );
    }

    #[tokio::test]
    async fn a_header_inside_the_key_passes() {
        let site =
            site(|request| format!("{}{:?}", request.query, request.header("x-forwarded-host")))
                .await;
        assert_eq!(site.verdict(&CHECK).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_cache_that_ignores_the_query_gets_no_header_for_a_real_page() {
        let site = site(|request| request.path.clone()).await;
        assert!(site.verdict(&CHECK).await.violations().is_empty());
        assert!(
            site.server
                .requests()
                .iter()
                .all(|request| request.path != "/" || request.header("x-forwarded-host").is_none())
        );
    }
}
