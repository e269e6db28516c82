//! Helpers for a check's findings from the previous version.
//!
//! Such a finding must be retested or left open. Not coming across it again is no proof that it is
//! fixed.

use serde_json::Value;
use url::Url;

use super::pages::unblocked_visits;
use super::{SiteSubject, Verdict, catch_all};
use crate::inspect::shape;
use crate::model::{Attributes, Finding};
use crate::net::http::Response;

/// Returns the URL paths that a finding's evidence names.
pub(crate) fn evidence_paths(evidence: &Attributes) -> Vec<String> {
    let single = ["url", "path"]
        .into_iter()
        .filter_map(|name| evidence.get(name));
    let folders = evidence
        .get("folders")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let path =
        |text: &str| Url::parse(text).map_or_else(|_| text.to_owned(), |url| url.path().to_owned());
    single
        .chain(folders)
        .filter_map(Value::as_str)
        .map(path)
        .map(|path| path.replace("%7Bid%7D", "{id}"))
        .collect()
}

/// Returns the paths of the check's previous findings on a site.
pub(super) fn finding_paths(subject: &SiteSubject<'_>) -> Vec<String> {
    subject
        .earlier
        .iter()
        .flat_map(|finding| evidence_paths(&finding.evidence))
        .collect()
}

/// Returns one string from a finding's evidence, or an empty string if it is missing.
pub(super) fn evidence_text<'a>(finding: &'a Finding, name: &str) -> &'a str {
    finding
        .evidence
        .get(name)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// Adjusts a site check's verdict for authenticated scans.
///
/// A violation that was seen with a session is marked as such in its evidence. A previous finding
/// with that mark stays open if the session is now missing or rejected, because the scan can no
/// longer see the page.
pub fn account_for_session(subject: &SiteSubject<'_>, mut verdict: Verdict) -> Verdict {
    let is_signed_in = |path: &String| subject.client.is_signed_in(path);
    let was_crawled = |path: &String| {
        unblocked_visits(subject)
            .iter()
            .any(|visit| is_at(&visit.response, path))
    };
    for violation in verdict.violations_mut() {
        if evidence_paths(&violation.evidence)
            .iter()
            .any(|path| is_signed_in(path) && was_crawled(path))
        {
            violation.evidence.insert(SIGNED_IN.to_owned(), true.into());
        }
    }
    let session_works = |path: &String| {
        let mut responses = unblocked_visits(subject)
            .into_iter()
            .map(|visit| &visit.response);
        is_signed_in(path)
            && !responses.any(|response| is_at(response, path) && denies_access(response))
    };
    verdict.leaving_open(subject.earlier.iter().filter(|finding| {
        finding.evidence.contains_key(SIGNED_IN)
            && !evidence_paths(&finding.evidence).iter().any(session_works)
    }))
}

fn is_at(response: &Response, path: &str) -> bool {
    response.url.path() == path || shape::stored(response.url.path()) == path
}

/// Returns whether the response denies access or redirects to a login page.
fn denies_access(response: &Response) -> bool {
    matches!(response.status, 401 | 403)
        || response
            .location()
            .is_some_and(|to| catch_all::is_login(&to))
}

/// The evidence key that marks a finding as seen with a session.
const SIGNED_IN: &str = "signed_in";

#[cfg(test)]
mod tests {
    use crate::checks::test_site::*;
    use crate::checks::{Verdict, named};
    use crate::net::Session;

    fn sign_in(site: &TestSite, session: crate::net::Session) {
        site.bench.change(|policy| {
            policy.sessions = vec![session];
            policy.settings.dangerous_send_sessions_unverified = true;
        });
    }

    type Pages<const N: usize> = [(&'static str, StubResponse); N];

    /// Runs the check on the pages `before`, and returns its verdict on a rescan of the pages
    /// `now`.
    async fn after<const N: usize, const M: usize>(
        check: &str,
        before: Pages<N>,
        now: Pages<M>,
    ) -> Verdict {
        let check = named(check).unwrap();
        let mut site = TestSite::start(false, serving(now)).await;
        site.remember(check, over_http(check, serving(before)).await);
        site.verdict(check).await
    }

    fn linking(path: &str) -> (&'static str, StubResponse) {
        (
            "/",
            StubResponse::html(format!("<a href='{path}'>More</a>")),
        )
    }

    #[tokio::test]
    async fn a_product_path_is_retested_without_its_hint() {
        let copy = || {
            (
                "/wp-config.php~",
                plain("<?php define('DB_PASSWORD', 'x');"),
            )
        };
        let before = || {
            [
                ("/", StubResponse::html("<img src=/wp-content/a.png>")),
                copy(),
            ]
        };
        assert_eq!(
            after("exposed_backup", before(), [copy()])
                .await
                .violations()
                .len(),
            1
        );
        assert_eq!(after("exposed_backup", before(), []).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn an_installer_is_not_finished_by_a_new_front_page() {
        let installer = || {
            (
                "/setup",
                StubResponse::html("<form id=\"install-select-language-form\">"),
            )
        };
        let before = || [("/", StubResponse::redirect("/setup")), installer()];
        assert_eq!(
            after("unfinished_installer", before(), [installer()])
                .await
                .violations()
                .len(),
            1
        );
        assert_eq!(
            after("unfinished_installer", before(), []).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn a_database_is_retested_behind_another_front_page() {
        let list = || ("/_all_dbs", plain("[]"));
        let before = || [("/", plain(r#"{"couchdb":"Welcome"}"#)), list()];
        assert_eq!(
            after("couchdb_no_auth", before(), [list()])
                .await
                .violations()
                .len(),
            1
        );
        assert_eq!(after("couchdb_no_auth", before(), []).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_path_that_nothing_links_to_now_is_tried_again() {
        let api = || {
            let open = StubResponse::new(200, "application/json", "{}")
                .header("access-control-allow-origin", "null");
            (
                "/api/me",
                open.header("access-control-allow-credentials", "true"),
            )
        };
        let cors = "cors_reflects_origin";
        assert_eq!(
            after(cors, [linking("/api/me"), api()], [api()])
                .await
                .violations()
                .len(),
            1
        );
        assert_eq!(
            after(
                cors,
                [linking("/api/me"), api()],
                [("/api/me", plain("{}"))]
            )
            .await,
            Verdict::Pass
        );
        let files = || {
            (
                "/files/",
                StubResponse::html("<title>Index of /files/</title>"),
            )
        };
        assert_eq!(
            after(
                "directory_listing",
                [linking("/files/"), files()],
                [files()]
            )
            .await
            .violations()
            .len(),
            1
        );
    }

    #[tokio::test]
    async fn a_page_that_was_not_read_keeps_its_finding_until_it_is_fixed_or_gone() {
        let cart = |flags: &str| {
            (
                "/cart",
                StubResponse::html("Cart").header("set-cookie", &format!("sid=1{flags}")),
            )
        };
        let (check, before) = ("cookie_without_secure", || [linking("/cart"), cart("")]);
        assert_eq!(
            left_open(&after(check, before(), [cart("")]).await),
            ["sid"]
        );
        let failing = ("/cart", StubResponse::new(500, "text/html", "Sorry"));
        assert_eq!(
            left_open(&after(check, before(), [linking("/cart"), failing]).await),
            ["sid"]
        );
        let other_query = after(
            check,
            [linking("/cart?step=pay"), cart("")],
            [linking("/cart"), cart("; Secure")],
        );
        assert_eq!(left_open(&other_query.await), ["sid"]);
        assert_eq!(
            after(check, before(), [linking("/cart"), cart("; Secure")]).await,
            Verdict::Pass
        );
        assert_eq!(after(check, before(), []).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn switching_off_a_header_rule_does_not_fix_it() {
        let check = named("missing_security_headers").unwrap();
        let mut site = TestSite::start(false, serving([("/", plain("Shop"))])).await;
        let before = site.verdict(check).await;
        site.bench
            .change(|policy| policy.settings.checks_off = vec!["missing_nosniff".to_owned()]);
        assert_eq!(site.verdict(check).await, Verdict::Pass);
        site.remember(check, before);
        assert_eq!(left_open(&site.verdict(check).await), [""]);
    }

    #[tokio::test]
    async fn a_page_behind_a_session_is_no_exposure_and_its_findings_outlast_the_session() {
        let mut site = TestSite::start(true, |request| {
            match (request.header("cookie"), request.path.as_str()) {
                (None, _) => StubResponse::new(401, "text/html", "Sign in"),
                (_, "/") => StubResponse::html(
                    "<div id=\"pma_navigation\">phpMyAdmin<a href=/files/>Files</a>",
                )
                .header("set-cookie", "sid=1"),
                (_, "/files/") => StubResponse::html("<title>Index of /files/</title>"),
                (_, "/.env") => plain("DB_PASSWORD=x"),
                _ => StubResponse::not_found(),
            }
        })
        .await;
        let session =
            Session::cookie("key=walnut-tree", &["www.acme.test".parse().unwrap()]).unwrap();
        sign_in(&site, session);
        for check in ["open_console", "directory_listing", "exposed_env"] {
            assert_eq!(
                site.verdict(named(check).unwrap()).await,
                Verdict::Pass,
                "{check}"
            );
        }
        let cookie = named("cookie_without_secure").unwrap();
        let signed_in = site.verdict(cookie).await;
        site.remember(cookie, signed_in);
        site.bench.change(|policy| policy.sessions.clear());
        assert_eq!(left_open(&site.verdict(cookie).await), ["sid"]);
    }

    #[tokio::test]
    async fn an_expired_session_fixes_nothing() {
        let signed_in = async |front: StubResponse| {
            let site = TestSite::start(
                true,
                serving([("/", front), ("/login", StubResponse::html("Sign in"))]),
            )
            .await;
            let session =
                Session::cookie("key=walnut-tree", &["www.acme.test".parse().unwrap()]).unwrap();
            sign_in(&site, session);
            site
        };
        let check = named("cookie_without_secure").unwrap();
        let before = signed_in(StubResponse::html("Shop").header("set-cookie", "sid=1"))
            .await
            .verdict(check)
            .await;
        let (mut refused, mut fixed) = (
            signed_in(StubResponse::redirect("/login")).await,
            signed_in(StubResponse::html("Shop")).await,
        );
        refused.remember(check, before.clone());
        assert_eq!(left_open(&refused.verdict(check).await), ["sid"]);
        fixed.remember(check, before);
        assert_eq!(fixed.verdict(check).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn an_anonymous_response_is_compared_with_the_anonymous_catch_all() {
        let site = TestSite::start(true, |request| {
            match (request.header("cookie"), request.path.as_str()) {
                (None, _) => plain("DB_PASSWORD=x"),
                (_, "/") => StubResponse::html("Shop"),
                _ => StubResponse::not_found(),
            }
        })
        .await;
        let session =
            Session::cookie("key=walnut-tree", &["www.acme.test".parse().unwrap()]).unwrap();
        sign_in(&site, session);
        assert_eq!(
            site.verdict(named("exposed_env").unwrap()).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn a_server_error_does_not_fix_an_exposed_api_server() {
        let (check, api) = ("kubernetes_api_exposed", || {
            [("/api", plain(r#"{"kind":"APIVersions"}"#))]
        });
        assert!(is_inconclusive(
            &after(
                check,
                api(),
                [("/api", StubResponse::new(500, "text/plain", "Sorry"))]
            )
            .await
        ));
        assert_eq!(after(check, api(), []).await, Verdict::Pass);
    }
}
