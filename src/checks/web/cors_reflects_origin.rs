//! Reports CORS policies that trust an arbitrary origin or the `null` origin.

use crate::checks::audit::SiteAudit;
use crate::checks::pages::{evidence_url, landing_page, unblocked_visits, with_cache_buster};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation, previous};
use crate::model::{Severity, random_word};
use crate::net::http::{Request, Response};

pub(super) const CHECK: Check = Check {
    id: "cors_reflects_origin",
    title: "CORS allows any origin, with credentials",
    severity: Severity::High,
    cwe: 942,
    tests: "The site reflects a random `Origin` in `Access-Control-Allow-Origin`, or allows the \
        origin `null` with credentials. The severity is low if credentials are not allowed. A \
        plain `*` is not reported.",
    impact: "A malicious site can make a logged-in visitor's browser fetch their private data, and \
        read the response.",
    traffic: "Two GET requests with an `Origin` header go to the front page, to each of up to \
        three API paths from the crawl, and to the path of a previous finding.",
    remedy: "Compare the whole origin with an allowlist, and never allow `null`.",
    reference: "https://portswigger.net/web-security/cors",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut audit = SiteAudit::for_crawled_pages(subject);
    // The origin begins with the site's own name, so the same request also catches a server that
    // compares only a prefix.
    let own = subject
        .client
        .site()
        .host
        .name()
        .map_or("www", |name| name.as_str());
    let foreign = format!("https://{own}.{}.example", random_word());
    let mut without_credentials = None;
    let known = previous::finding_paths(subject);
    let sampled = paths(subject)
        .into_iter()
        .filter(|path| known.iter().all(|known| known != path));
    for path in known
        .iter()
        .map(String::as_str)
        .chain(sampled)
        .collect::<Vec<_>>()
    {
        for (origin, kind) in [(foreign.as_str(), "made-up"), ("null", "null")] {
            let Some(response) = audit
                .fetch(Request::get(with_cache_buster(path)).header("origin", origin))
                .await
            else {
                continue;
            };
            if !response
                .headers_named("access-control-allow-origin")
                .eq([origin])
            {
                if response.status >= 500 && known.iter().any(|known| known == path) {
                    audit.mark_incomplete(
                        "the server returned an error for the path of a previous finding",
                    );
                }
                continue;
            }
            let credentials = response
                .header("access-control-allow-credentials")
                .is_some_and(|value| value == "true");
            let violation = Violation::from_evidence("url", evidence_url(&response.url))
                .and("origin", kind)
                .and("credentials", credentials);
            if credentials && origin == "null" {
                return Verdict::Fail(vec![
                    violation.with_title("CORS allows the null origin, with credentials"),
                ]);
            }
            if credentials {
                return Verdict::Fail(vec![violation]);
            }
            if origin == foreign {
                let violation = violation.with_title("CORS allows any origin, without credentials");
                without_credentials.get_or_insert(violation.with_severity(Severity::Low));
            }
        }
    }
    if let Some(violation) = without_credentials {
        audit.report(violation);
    }
    audit.verdict().await
}

/// Returns the paths to test: the front page, and those most likely to have their own CORS policy.
fn paths<'a>(subject: &SiteSubject<'a>) -> Vec<&'a str> {
    let front = landing_page(subject).map(|visit| visit.response.url.path());
    let responses = unblocked_visits(subject)
        .into_iter()
        .map(|visit| &visit.response);
    let mut paths: Vec<&str> = responses
        .filter(|response| is_api(response))
        .map(|response| response.url.path())
        .collect();
    paths.retain(|path| Some(*path) != front);
    paths.sort_unstable_by_key(|path| (path.len(), *path));
    paths.dedup();
    front
        .into_iter()
        .chain(paths.into_iter().take(MAX_API_PATHS))
        .collect()
}

fn is_api(response: &Response) -> bool {
    let varies = response
        .headers_named("vary")
        .any(|value| value.to_lowercase().contains("origin"));
    response.status != 404
        && (varies
            || response.media_type().contains("json")
            || response
                .header("access-control-allow-credentials")
                .is_some())
}

const MAX_API_PATHS: usize = 3;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    fn allowing(origin: &str, credentials: &str) -> StubResponse {
        StubResponse::new(200, "application/json", "{}")
            .header("access-control-allow-origin", origin)
            .header("access-control-allow-credentials", credentials)
    }

    #[tokio::test]
    async fn an_api_that_reflects_with_credentials_fails() {
        let handler = |request: &RecordedRequest| match request.path.as_str() {
            "/me" => allowing(request.header("origin").unwrap_or_default(), "true"),
            _ => StubResponse::html("<a href=/me>Me</a>"),
        };
        assert_eq!(
            only_violation(over_http(&CHECK, handler).await).severity,
            None
        );
        assert_eq!(
            only_violation(over_http(&CHECK, |_| allowing("null", "true")).await).evidence["origin"],
            "null"
        );
    }

    #[tokio::test]
    async fn without_credentials_it_is_low() {
        let handler = |request: &RecordedRequest| {
            allowing(request.header("origin").unwrap_or_default(), "false")
        };
        assert_eq!(
            only_violation(over_http(&CHECK, handler).await).severity,
            Some(Severity::Low)
        );
    }

    #[tokio::test]
    async fn a_star_or_a_fixed_origin_passes() {
        assert_eq!(
            over_http(&CHECK, |_| allowing("*", "true")).await,
            Verdict::Pass
        );
        assert_eq!(
            over_http(&CHECK, |_| allowing("https://app.acme.test", "true")).await,
            Verdict::Pass
        );
    }
}
