use http::Method;

use crate::checks::pages::root;
use crate::checks::review::Review;
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::model::{Severity, random_word};
use crate::net::http::{Request, Response};

pub(super) const CHECK: Check = Check {
    id: "cache_purge_exposed",
    title: "Anyone may purge the cache",
    severity: Severity::High,
    cwe: 306,
    tests: "PURGE or BAN of a made-up path gets a 2xx that GET does not get, while a made-up method is refused.",
    traffic: "One PURGE and one BAN of a made-up path; after a 2xx, one GET and one request with a made-up method.",
    remedy: "Allow PURGE and BAN only from your own addresses, or with a token.",
    intrusive: true,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut review = Review::of_paths(subject);
    let path = format!("{}{}", root(subject), random_word());
    for method in ["PURGE", "BAN"] {
        // Some servers know these methods, and hand them to an application that treats them as GET.
        if let Some(answer) = send(&mut review, method, &path).await.filter(Response::is_success)
            && let Some(answer) = review.unless_catch_all(answer).await
            && send(&mut review, "VEDETTE", &path).await.is_some_and(|control| control.status >= 400)
        {
            review.fail(Failure::shown_by("method", method).and("status", answer.status));
            break;
        }
    }
    review.verdict().await
}

async fn send(review: &mut Review<'_>, method: &str, path: &str) -> Option<Response> {
    review.ask(Request::intrusive(Method::from_bytes(method.as_bytes()).ok()?, path, "")).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    fn cache(asked: &Asked) -> Reply {
        if asked.method == "PURGE" { plain("Purged") } else { Reply::not_found() }
    }

    #[tokio::test]
    async fn a_purge_that_is_obeyed_fails() {
        assert_eq!(only_failure(over_http(&CHECK, cache).await).evidence["method"], "PURGE");
    }

    #[tokio::test]
    async fn a_server_that_treats_it_as_a_get_passes() {
        let known = |asked: &Asked| {
            if asked.method == "VEDETTE" { Reply::new(400, "text/plain", "") } else { Reply::html("Shop") }
        };
        assert_eq!(over_http(&CHECK, known).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn nothing_is_sent_without_the_operators_switch() {
        let site = TestSite::start(false, cache).await;
        site.bench.change(|policy| policy.settings.intrusive_checks = false);
        assert!(could_not_tell(&site.verdict(&CHECK).await));
        assert_eq!(site.server.asked().len(), 1);
    }
}
