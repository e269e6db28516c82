use crate::checks::pages::{busted, landing, shown, visits};
use crate::checks::review::Review;
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict, earlier};
use crate::model::{Severity, random_word};
use crate::net::http::{Request, Response};

pub(super) const CHECK: Check = Check {
    id: "cors_reflects_origin",
    title: "Any other site may read the answers",
    severity: Severity::High,
    cwe: 942,
    tests: "The site repeats a made-up `Origin` in `Access-Control-Allow-Origin`, or allows the origin `null` with credentials. Low if credentials are not allowed. A plain `*` does not count.",
    traffic: "Two GETs with an `Origin` header, for the front page, for each of up to three API answers of the crawl, and for the path of an earlier finding.",
    remedy: "Compare the whole origin with a list of your own, and never allow `null`.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut review = Review::of_crawl(subject);
    // It begins with the site's own name, so a server that compares only the start is caught by the same request.
    let own = subject.client.site().host.name().map_or("www", |name| name.as_str());
    let foreign = format!("https://{own}.{}.example", random_word());
    let mut without_credentials = None;
    let known = earlier::paths(subject);
    let sampled = paths(subject).into_iter().filter(|path| known.iter().all(|known| known != path));
    for path in known.iter().map(String::as_str).chain(sampled).collect::<Vec<_>>() {
        for (origin, kind) in [(foreign.as_str(), "made-up"), ("null", "null")] {
            let Some(answer) = review.ask(Request::get(busted(path)).header("origin", origin)).await else { continue };
            if !answer.headers_named("access-control-allow-origin").eq([origin]) {
                if answer.status >= 500 && known.iter().any(|known| known == path) {
                    review.doubt("the server failed on the path of an earlier finding");
                }
                continue;
            }
            let credentials = answer.header("access-control-allow-credentials").is_some_and(|value| value == "true");
            let failure =
                Failure::shown_by("url", shown(&answer.url)).and("origin", kind).and("credentials", credentials);
            if credentials {
                return Verdict::Fail(vec![failure]);
            }
            if origin == foreign {
                without_credentials.get_or_insert(failure.rated(Severity::Low));
            }
        }
    }
    if let Some(failure) = without_credentials {
        review.fail(failure);
    }
    review.verdict().await
}

/// The front page, and the answers that are likeliest to have a policy of their own.
fn paths<'a>(subject: &SiteSubject<'a>) -> Vec<&'a str> {
    let front = landing(subject).map(|visit| visit.response.url.path());
    let answers = visits(subject).into_iter().map(|visit| &visit.response);
    let mut paths: Vec<&str> = answers.filter(|answer| is_api(answer)).map(|answer| answer.url.path()).collect();
    paths.retain(|path| Some(*path) != front);
    paths.sort_unstable_by_key(|path| (path.len(), *path));
    paths.dedup();
    front.into_iter().chain(paths.into_iter().take(MAX_API_PATHS)).collect()
}

fn is_api(answer: &Response) -> bool {
    let varies = answer.headers_named("vary").any(|value| value.to_lowercase().contains("origin"));
    answer.status != 404
        && (varies
            || answer.media_type().contains("json")
            || answer.header("access-control-allow-credentials").is_some())
}

const MAX_API_PATHS: usize = 3;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    fn allowing(origin: &str, credentials: &str) -> Reply {
        Reply::new(200, "application/json", "{}")
            .header("access-control-allow-origin", origin)
            .header("access-control-allow-credentials", credentials)
    }

    #[tokio::test]
    async fn an_api_that_reflects_with_credentials_fails() {
        let answer = |asked: &Asked| match asked.path.as_str() {
            "/me" => allowing(asked.header("origin").unwrap_or_default(), "true"),
            _ => Reply::html("<a href=/me>Me</a>"),
        };
        assert_eq!(only_failure(over_http(&CHECK, answer).await).severity, None);
        assert_eq!(only_failure(over_http(&CHECK, |_| allowing("null", "true")).await).evidence["origin"], "null");
    }

    #[tokio::test]
    async fn without_credentials_it_is_low() {
        let answer = |asked: &Asked| allowing(asked.header("origin").unwrap_or_default(), "false");
        assert_eq!(only_failure(over_http(&CHECK, answer).await).severity, Some(Severity::Low));
    }

    #[tokio::test]
    async fn a_star_or_a_fixed_origin_passes() {
        assert_eq!(over_http(&CHECK, |_| allowing("*", "true")).await, Verdict::Pass);
        assert_eq!(over_http(&CHECK, |_| allowing("https://app.acme.test", "true")).await, Verdict::Pass);
    }
}
