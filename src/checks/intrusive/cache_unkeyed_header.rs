use super::cache::{get, is_hit};
use crate::checks::pages::{busted, head, landing, root};
use crate::checks::review::Review;
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::inspect::headers;
use crate::model::{Severity, random_word};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "cache_unkeyed_header",
    title: "A request header can poison the cache",
    severity: Severity::High,
    cwe: 349,
    tests: "A made-up host name that is sent in a forwarding header comes back in the answer to a later request without that header.",
    traffic: "Up to five GETs under unique query strings. The headers go to the front page only if the cache has shown that it keys on the query, and otherwise to a made-up path.",
    remedy: "Strip forwarding headers at the edge, or make them part of the cache key.",
    intrusive: true,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut review = Review::of_front(subject);
    let Some(front) = landing(subject).map(|visit| visit.response.url.path()) else { return review.verdict().await };
    let keyed = keys_on_query(&mut review, front).await;
    let path = busted(&if keyed { front.to_owned() } else { format!("{}{}", root(subject), random_word()) });
    let marks = HEADERS.map(|header| (header, format!("{}.invalid", random_word())));
    let marked = marks.iter().fold(get(&path), |request, (header, mark)| request.header(header, mark));
    if review.ask(marked).await.is_some_and(|answer| !echoed(&answer, &marks).is_empty())
        && let Some(later) = review.ask(get(&path)).await
        && let unkeyed @ [_, ..] = echoed(&later, &marks).as_slice()
    {
        review
            .fail(Failure::shown_by("headers", unkeyed).and("page", if keyed { "front page" } else { "made-up path" }));
    }
    if !keyed && subject.front.iter().any(|visit| is_hit(&visit.response)) {
        review.doubt("the front page could not be tried without touching what visitors get");
    }
    review.verdict().await
}

/// Whether a query string gets an entry of its own, so that what is stored under it reaches no visitor.
async fn keys_on_query(review: &mut Review<'_>, page: &str) -> bool {
    let first = busted(page);
    review.ask(get(&first)).await.is_some_and(|answer| !is_hit(&answer))
        && review.ask(get(&first)).await.is_some_and(|answer| is_hit(&answer))
        && review.ask(get(&busted(page))).await.is_some_and(|answer| !is_hit(&answer))
}

fn echoed(answer: &Response, marks: &[(&'static str, String)]) -> Vec<&'static str> {
    let text = format!("{}\n{}", headers::all_values(answer), head(answer));
    marks.iter().filter(|(_, mark)| text.contains(mark)).map(|(header, _)| *header).collect()
}

const HEADERS: [&str; 4] = ["x-forwarded-host", "x-host", "x-forwarded-server", "x-original-host"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    /// A front page that builds a link from `X-Forwarded-Host`, behind a cache with this key.
    async fn site(key: fn(&Asked) -> String) -> TestSite {
        let store = parking_lot::Mutex::new(std::collections::HashMap::new());
        TestSite::start(false, move |asked| {
            let host = asked.header("x-forwarded-host").filter(|_| asked.path == "/").unwrap_or("www.acme.test");
            let mut store = store.lock();
            let status = if store.contains_key(&key(asked)) { "HIT" } else { "MISS" };
            let page: &String =
                store.entry(key(asked)).or_insert_with(|| format!("<script src=//{host}/a.js></script>"));
            Reply::html(page.clone()).header("x-cache", status)
        })
        .await
    }

    #[tokio::test]
    async fn a_header_outside_the_key_fails() {
        let verdict = site(|asked| format!("{}?{}", asked.path, asked.query)).await.verdict(&CHECK).await;
        assert_eq!(only_failure(verdict).evidence["headers"], serde_json::json!(["x-forwarded-host"]));
    }

    #[tokio::test]
    async fn a_header_inside_the_key_passes() {
        let site = site(|asked| format!("{}{:?}", asked.query, asked.header("x-forwarded-host"))).await;
        assert_eq!(site.verdict(&CHECK).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_cache_that_ignores_the_query_gets_no_header_for_a_real_page() {
        let site = site(|asked| asked.path.clone()).await;
        assert!(site.verdict(&CHECK).await.failures().is_empty());
        assert!(
            site.server.asked().iter().all(|asked| asked.path != "/" || asked.header("x-forwarded-host").is_none())
        );
    }
}
