//! Reports caches that accept PURGE or BAN from anyone.

use http::Method;

use crate::checks::audit::SiteAudit;
use crate::checks::pages::root_path;
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::model::{Severity, random_word};
use crate::net::http::{Request, Response};

pub(super) const CHECK: Check = Check {
    id: "cache_purge_exposed",
    title: "The cache can be purged without authentication",
    severity: Severity::High,
    cwe: 306,
    tests: "A PURGE or BAN request for a random path gets a 2xx response that GET does not get, \
        while an unknown method is refused.",
    impact: "An attacker can keep the cache empty, which sends all traffic to the origin and can \
        overload it.",
    traffic: "One PURGE and one BAN request go to a random path. After a 2xx, one GET request and \
        one with an unknown method follow.",
    remedy: "Allow PURGE and BAN only from your own addresses, or with a token.",
    reference: "https://cwe.mitre.org/data/definitions/306.html",
    intrusive: true,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut audit = SiteAudit::for_paths(subject);
    let path = format!("{}{}", root_path(subject), random_word());
    for method in ["PURGE", "BAN"] {
        // Some servers accept these methods and pass them to an application that treats them as
        // GET.
        if let Some(response) = send(&mut audit, method, &path)
            .await
            .filter(Response::is_success)
            && let Some(response) = audit.unless_catch_all(response).await
            && send(&mut audit, "VEDETTE", &path)
                .await
                .is_some_and(|control| control.status >= 400)
        {
            audit.report(Violation::from_evidence("method", method).and("status", response.status));
            break;
        }
    }
    audit.verdict().await
}

async fn send(audit: &mut SiteAudit<'_>, method: &str, path: &str) -> Option<Response> {
    audit
        .fetch(Request::intrusive(
            Method::from_bytes(method.as_bytes()).ok()?,
            path,
            "",
        ))
        .await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    fn cache(request: &RecordedRequest) -> StubResponse {
        if request.method == "PURGE" {
            plain("Purged")
        } else {
            StubResponse::not_found()
        }
    }

    #[tokio::test]
    async fn a_purge_that_is_obeyed_fails() {
        assert_eq!(
            only_violation(over_http(&CHECK, cache).await).evidence["method"],
            "PURGE"
        );
    }

    #[tokio::test]
    async fn a_server_that_treats_it_as_a_get_passes() {
        let known = |request: &RecordedRequest| {
            if request.method == "VEDETTE" {
                StubResponse::new(400, "text/plain", "")
            } else {
                StubResponse::html("Shop")
            }
        };
        assert_eq!(over_http(&CHECK, known).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn nothing_is_sent_without_the_operators_switch() {
        let site = TestSite::start(false, cache).await;
        site.bench
            .change(|policy| policy.settings.intrusive_checks = false);
        assert!(is_inconclusive(&site.verdict(&CHECK).await));
        assert_eq!(site.server.requests().len(), 1);
    }
}
