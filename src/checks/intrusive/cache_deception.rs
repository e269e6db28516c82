use super::cache::{get, is_hit};
use crate::checks::pages::{shown, visits};
use crate::checks::review::{PROBE_BYTES, Review};
use crate::checks::web::bare::is_alike;
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict, earlier};
use crate::model::{Severity, random_word};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "cache_deception",
    title: "A cache stores private pages that are asked for as style sheets",
    severity: Severity::High,
    cwe: 524,
    tests: "A page that is marked private or sets a cookie is also served with a made-up `.css` name after its path, and a cache then gives that answer from its store.",
    traffic: "For up to three such pages, up to four GETs of a made-up name below the page.",
    remedy: "Have the cache obey the application's `Cache-Control`, and answer 404 for paths that the application does not know.",
    intrusive: true,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut review = Review::of_crawl(subject);
    for page in private_pages(subject) {
        for joint in ['/', ';'] {
            let path = format!("{}{joint}{}.css", page.url.path().trim_end_matches('/'), random_word());
            // The catch-all control keeps out an application shell, which is the same for everyone under any path.
            if review.ask(get(&path)).await.is_some_and(|first| is_alike(&first, &page))
                && review.ask(get(&path)).await.is_some_and(|second| is_hit(&second) && is_alike(&second, &page))
                && review.made_up("page.css").await.is_some_and(|control| !is_alike(&start_of(&control), &page))
            {
                return Verdict::Fail(vec![
                    Failure::shown_by("url", shown(&page.url)).and("suffix", format!("{joint}….css")),
                ]);
            }
        }
    }
    review.verdict().await
}

fn private_pages(subject: &SiteSubject<'_>) -> Vec<Response> {
    let answers = visits(subject).into_iter().map(|visit| &visit.response);
    let mut pages: Vec<&Response> = answers.filter(|answer| answer.url.path() != "/" && is_private(answer)).collect();
    let known = earlier::paths(subject);
    pages
        .sort_by_key(|page| (known.iter().all(|path| path != page.url.path()), page.url.path().len(), page.url.path()));
    pages.dedup_by_key(|page| page.url.path().to_owned());
    pages.into_iter().take(MAX_PAGES).map(start_of).collect()
}

fn is_private(answer: &Response) -> bool {
    let control = answer.header("cache-control").unwrap_or_default().to_lowercase();
    let marked = control.contains("private") || control.contains("no-store") || answer.header("set-cookie").is_some();
    let media = answer.media_type();
    marked && answer.is_success() && !is_hit(answer) && (media.contains("html") || media.contains("json"))
}

/// As much of an answer as a probe reads, so that the two can be compared.
fn start_of(answer: &Response) -> Response {
    let mut start = answer.clone();
    start.body.truncate(PROBE_BYTES);
    start
}

const MAX_PAGES: usize = 3;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    /// An account page under every path that begins with `below`, behind a cache that may keep style sheets.
    async fn site(below: &'static str, caches: bool) -> Verdict {
        let seen = parking_lot::Mutex::new(std::collections::HashSet::new());
        over_http(&CHECK, move |asked| {
            let hit = caches && asked.path.ends_with(".css") && !seen.lock().insert(asked.path.clone());
            match asked.path.as_str() {
                "/" => Reply::html("<a href=/account>Account</a>"),
                path if !path.starts_with(below) => Reply::not_found(),
                _ => Reply::html("Your orders")
                    .header("cache-control", "private")
                    .header("x-cache", if hit { "HIT" } else { "MISS" }),
            }
        })
        .await
    }

    #[tokio::test]
    async fn a_private_page_from_the_cache_fails() {
        assert_eq!(only_failure(site("/account", true).await).evidence["suffix"], "/….css");
    }

    #[tokio::test]
    async fn an_obedient_cache_and_a_catch_all_pass() {
        assert_eq!(site("/account", false).await, Verdict::Pass);
        assert_eq!(site("/", true).await, Verdict::Pass);
    }
}
