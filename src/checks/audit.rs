//! The working state of one check on one site.
//!
//! A site check sends its requests and reports its violations through a [`SiteAudit`]. The audit
//! notices blocks, errors and unread pages, so that its verdict fixes a previous finding only if
//! that finding was really retested.

use url::Url;

use super::pages::{
    evidence_url, is_truncated, landing_page, only_redirects_off_site, root_path, unblocked_visits,
};
use super::{PathPresence, SiteSubject, Verdict, Violation, previous};
use crate::inspect::{blocks, shape};
use crate::model::{Finding, sha256};
use crate::net::NetError;
use crate::net::http::{Request, Response};
use crate::scope::Refusal;

/// Collects one check's violations on a site, and tracks whether the check saw enough to pass.
pub(crate) struct SiteAudit<'a> {
    subject: &'a SiteSubject<'a>,
    violations: Vec<Violation>,
    /// The first reason why the check could not examine everything.
    incomplete: Option<String>,
    /// Whether a request got a 403, which could also mean that the scanner is banned.
    forbidden: bool,
    /// Whether the site has stopped responding normally. If so, no more requests are sent.
    halted: bool,
    /// Whether the check's findings are on crawled pages. Each run may crawl different pages, so a
    /// previous finding is fixed only if its own page was retested.
    uses_crawled_pages: bool,
    /// Whether a 5xx page counts as a retest, because the check examines error pages.
    reads_errors: bool,
    /// The URL and status of each response to the check's own requests.
    responses: Vec<(Url, u16)>,
}

impl<'a> SiteAudit<'a> {
    /// Starts an audit for a check that requests its own paths.
    pub(crate) fn for_paths(subject: &'a SiteSubject<'a>) -> Self {
        let front = subject.front.last().map(|visit| &visit.response);
        let mut incomplete = front
            .map_or(Some(NO_FRONT_PAGE), blocks::reason)
            .map(str::to_owned);
        // A site that sends its bodies very slowly would cost a timeout for each request.
        let halted = front.is_some_and(is_truncated);
        if halted && incomplete.is_none() {
            incomplete = Some(TRUNCATED.to_owned());
        }
        Self {
            subject,
            violations: Vec::new(),
            incomplete,
            forbidden: false,
            halted,
            uses_crawled_pages: false,
            reads_errors: false,
            responses: Vec::new(),
        }
    }

    /// Starts an audit for a check that reads the front page.
    pub(crate) fn for_front_page(subject: &'a SiteSubject<'a>) -> Self {
        let mut audit = Self::for_paths(subject);
        if subject
            .front
            .last()
            .is_some_and(|last| matches!(last.response.status, 403 | 500..))
        {
            audit.mark_incomplete(NO_FRONT_PAGE);
        }
        audit
    }

    /// Starts an audit for a check that reads every crawled page.
    pub(crate) fn for_crawled_pages(subject: &'a SiteSubject<'a>) -> Self {
        let mut audit = Self {
            uses_crawled_pages: true,
            ..Self::for_front_page(subject)
        };
        if let Some(reason) = subject
            .pages
            .iter()
            .find_map(|visit| blocks::reason(&visit.response))
        {
            audit.mark_incomplete(reason);
        }
        if !subject.crawled_whole {
            audit.mark_incomplete("not every page was read");
        }
        audit
    }

    /// Starts an audit for a check that reads every error page.
    pub(crate) fn for_error_pages(subject: &'a SiteSubject<'a>) -> Self {
        Self {
            reads_errors: true,
            ..Self::for_crawled_pages(subject)
        }
    }

    /// Records a violation. Only the first one of each instance is kept.
    pub(crate) fn report(&mut self, violation: Violation) {
        if self.violations.len() >= MAX_VIOLATIONS {
            self.mark_incomplete("there are too many findings to list");
        } else if !self.has_reported(&violation.instance) {
            self.violations.push(violation);
        }
    }

    pub(crate) fn has_reported(&self, instance: &str) -> bool {
        self.violations
            .iter()
            .any(|violation| violation.instance == instance)
    }

    /// Records that the check could not examine everything, so that its verdict fixes nothing. The
    /// first reason is kept.
    pub(crate) fn mark_incomplete(&mut self, reason: impl ToString) {
        self.incomplete.get_or_insert_with(|| reason.to_string());
    }

    /// Sends a request and returns the response.
    ///
    /// Returns `None` after an error or a block page, which also marks the audit as incomplete.
    /// Nothing is sent to a site that only redirects to another.
    pub(crate) async fn fetch(&mut self, request: Request) -> Option<Response> {
        if self.halted || only_redirects_off_site(self.subject).await {
            return None;
        }
        match self.subject.client.fetch(request.up_to(PROBE_BYTES)).await {
            Ok(response) => {
                let Some(reason) = blocks::reason(&response) else {
                    self.forbidden |= response.status == 403;
                    self.responses.push((response.url.clone(), response.status));
                    return Some(response);
                };
                // A WAF may block only this path, so a block alone does not halt the audit.
                self.halted = response.status == 429 || landing_page(self.subject).is_none();
                self.mark_incomplete(reason);
            }
            // The gate never allows a path that changes state, so skipping one leaves no gap.
            Err(NetError::OutOfScope(Refusal::ChangesState)) => {}
            Err(error) => {
                self.halted = !matches!(error, NetError::OutOfScope(_));
                self.mark_incomplete(error);
            }
        }
        None
    }

    /// Requests a path without the session. Returns the response if it is a 2xx that satisfies
    /// `is_match` and is not the site's catch-all page.
    pub(crate) async fn probe(
        &mut self,
        path: &str,
        is_match: &(dyn Fn(&Response) -> bool + Sync),
    ) -> Option<Response> {
        let response = self.fetch(Request::get(path).anonymous()).await?;
        let was_found_here = previous::finding_paths(self.subject)
            .iter()
            .any(|known| known == response.url.path());
        if response.is_success() && is_match(&response) {
            // A path that had the finding before still has it, even if its siblings now get the
            // same response.
            return if was_found_here {
                Some(response)
            } else {
                self.unless_catch_all(response).await
            };
        }
        if response.is_success() && is_truncated(&response) {
            self.halted = true;
            self.mark_incomplete(TRUNCATED);
        } else if response.status >= 500
            && (was_found_here || self.unless_catch_all(response).await.is_some())
        {
            self.mark_incomplete("the server returned an error for a path");
        }
        None
    }

    /// Returns the response unless it is the site's catch-all page. The request must have been sent
    /// without the session.
    pub(crate) async fn unless_catch_all(&mut self, response: Response) -> Option<Response> {
        match self.subject.control.classify_anonymous(response).await {
            PathPresence::Found(response) => return Some(*response),
            PathPresence::Absent => {}
            PathPresence::CouldNotTell(reason) => self.mark_incomplete(reason),
        }
        None
    }

    /// Returns the response for a random path with the same shape as `like`. It is cached for all
    /// of the site's checks.
    pub(crate) async fn fetch_random_path(&mut self, like: &str) -> Option<Response> {
        if self.halted {
            return None;
        }
        match self
            .subject
            .control
            .random_sibling(&format!("{}{like}", root_path(self.subject)))
            .await
        {
            Ok(response) => match blocks::reason(&response) {
                Some(reason) => self.mark_incomplete(reason),
                None => return Some(response),
            },
            Err(error) => self.mark_incomplete(error),
        }
        None
    }

    /// Ends the audit. The verdict leaves open each previous finding that was not retested.
    pub(crate) async fn verdict(mut self) -> Verdict {
        let (subject, mut unseen) = (self.subject, Vec::new());
        for finding in subject.earlier {
            if self.uses_crawled_pages
                && self.incomplete.is_none()
                && !self.has_reported(&finding.instance)
                && !self.was_retested(finding).await
            {
                unseen.push(finding);
            }
        }
        // If the front page is now forbidden too, the 403 was a ban and not a protected path.
        if self.forbidden
            && self.incomplete.is_none()
            && let Some(front) = landing_page(self.subject)
            && self
                .fetch(Request::get(front.response.url.path()))
                .await
                .is_some_and(|again| again.status == 403)
        {
            self.mark_incomplete("the site is blocking the scanner");
        }
        match self.incomplete {
            None => Verdict::of(self.violations).leaving_open(unseen),
            Some(reason) if self.violations.is_empty() => Verdict::CouldNotTell(reason),
            Some(_) => Verdict::FailAtLeast(self.violations),
        }
    }

    /// Returns whether each page of a previous finding was read again, or no longer exists.
    async fn was_retested(&mut self, finding: &Finding) -> bool {
        if only_redirects_off_site(self.subject).await {
            return true;
        }
        let query = previous::evidence_text(finding, QUERY_KEY);
        for path in previous::evidence_paths(&finding.evidence) {
            let crawled = unblocked_visits(self.subject)
                .into_iter()
                .map(|visit| (&visit.response.url, visit.response.status));
            let was_read = crawled
                .chain(self.responses.iter().map(|(url, status)| (url, *status)))
                .any(|(url, status)| {
                    url.path().split(';').next() == Some(&path)
                        && (query.is_empty() || query == query_shape(url))
                        && (status < 500 || self.reads_errors)
                });
            if !was_read && !self.is_gone(&path).await {
                return false;
            }
        }
        true
    }

    /// Returns whether a path no longer exists. A path with an id in it never counts as gone,
    /// because the same page may have a new id at every visit.
    async fn is_gone(&mut self, path: &str) -> bool {
        if shape::is_template(&shape::stored(path)) && !self.reads_errors {
            return false;
        }
        let Some(response) = self.fetch(Request::get(path)).await else {
            return false;
        };
        let baseline = self.subject.control;
        (response.status < 500 || self.reads_errors)
            && !baseline.is_directory_catch_all(&response).await
            && matches!(baseline.classify(response).await, PathPresence::Absent)
    }
}

/// Creates a violation on a page. The query may contain a secret, so only a hash of its shape is
/// stored, which is enough to recognise the page again.
pub(crate) fn violation_on_page(url: &Url) -> Violation {
    let violation = Violation::from_evidence("url", evidence_url(url));
    if url.query().is_some() {
        violation.and(QUERY_KEY, query_shape(url))
    } else {
        violation
    }
}

fn query_shape(url: &Url) -> String {
    sha256(shape::of(url).as_bytes()).chars().take(8).collect()
}

/// The limit on the body of a check's request. It leaves room for an ordinary error page, because
/// cutting a response short closes its connection.
pub(crate) const PROBE_BYTES: usize = 16 * 1024;
pub(crate) const TRUNCATED: &str = "a response was truncated";
/// The evidence key for the hash of a page's query.
const QUERY_KEY: &str = "query_shape";
const MAX_VIOLATIONS: usize = 20;
const NO_FRONT_PAGE: &str = "the front page was refused or failed";

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use crate::checks::test_site::*;
    use crate::checks::{Check, CheckFn, Verdict, exposure, intrusive, named, web};
    use crate::loopback::TcpServer;
    use crate::net::testing::Bench;

    fn site_checks() -> Vec<&'static Check> {
        web::CHECKS
            .iter()
            .chain(exposure::CHECKS)
            .filter(|check| matches!(check.run, CheckFn::Site(_)))
            .collect()
    }

    #[tokio::test]
    async fn a_hardened_site_gets_no_finding_and_few_requests() {
        let page = [
            ("strict-transport-security", "max-age=31536000"),
            (
                "content-security-policy",
                "default-src 'self'; frame-ancestors 'none'",
            ),
            ("x-content-type-options", "nosniff"),
            ("referrer-policy", "no-referrer"),
            ("permissions-policy", "camera=()"),
            ("cross-origin-opener-policy", "same-origin"),
            ("cross-origin-resource-policy", "same-origin"),
            ("cross-origin-embedder-policy", "require-corp"),
            ("cache-control", "no-store"),
            ("set-cookie", "sid=1; Secure; HttpOnly"),
        ]
        .iter()
        .fold(
            StubResponse::html("<title>Shop</title>"),
            |reply, (name, value)| reply.header(name, value),
        );
        let site = TestSite::start(true, serving([("/", page)])).await;
        for verdict in site.verdicts(&site_checks()).await {
            assert!(
                matches!(verdict, Verdict::Pass | Verdict::DoesNotApply),
                "{verdict:?}"
            );
        }
        assert!(
            site.server.requests().len() <= 30,
            "{}",
            site.server.requests().len()
        );
        assert!(
            site.server
                .requests()
                .iter()
                .all(|request| request.method == "GET")
        );
    }

    #[tokio::test]
    async fn a_site_that_only_redirects_gets_one_request_for_a_random_path() {
        let site = TestSite::start(false, |request| {
            StubResponse::redirect(&format!("https://www.acme.test{}", request.path))
        })
        .await;
        let checks: Vec<&Check> = site_checks().into_iter().chain(intrusive::CHECKS).collect();
        assert!(
            site.verdicts(&checks)
                .await
                .iter()
                .all(|verdict| verdict.violations().is_empty())
        );
        assert_eq!(site.server.requests().len(), 2);
    }

    #[tokio::test]
    async fn files_are_found_beside_an_application_that_sends_visitors_to_sign_in() {
        let handler = |request: &RecordedRequest| match request.path.as_str() {
            "/.env" => plain("DB_PASSWORD=x"),
            _ => StubResponse::redirect("https://id.acme.test/authorize?client_id=shop"),
        };
        assert_eq!(
            over_http(named("exposed_env").unwrap(), handler)
                .await
                .violations()
                .len(),
            1
        );
    }

    #[tokio::test]
    async fn a_challenge_is_neither_a_pass_nor_a_hit() {
        let challenge = |_: &RecordedRequest| {
            StubResponse::html("<title>Just a moment...</title>").header("set-cookie", "session=1")
        };
        let site = TestSite::start(false, challenge).await;
        let mut checks: Vec<&Check> = site_checks().into_iter().chain(intrusive::CHECKS).collect();
        checks.retain(|check| check.id != "insecure_form_action");
        for (check, verdict) in checks.iter().zip(site.verdicts(&checks).await) {
            assert!(is_inconclusive(&verdict), "{}: {verdict:?}", check.id);
        }
    }

    #[tokio::test]
    async fn a_ban_fixes_nothing_but_a_protected_path_does() {
        let git = named("exposed_git").unwrap();
        let forbidden = || StubResponse::new(403, "text/html", "Forbidden");
        let banned = AtomicBool::new(false);
        let bans = move |_: &RecordedRequest| {
            if banned.swap(true, Ordering::Relaxed) {
                forbidden()
            } else {
                StubResponse::html("Shop")
            }
        };
        assert!(is_inconclusive(&over_http(git, bans).await));
        assert_eq!(
            over_http(git, serving([("/.git/HEAD", forbidden())])).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn a_site_with_truncated_responses_is_left_alone_and_nothing_is_fixed() {
        let server = TcpServer::start(|mut stream| async move {
            let _ = stream.read(&mut [0; 4096]).await?;
            stream
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n<title>Feed</title>")
                .await
        });
        let server = server.await.unwrap();
        let bench = Bench::new(&[server.port]).await;
        let verdicts = run_checks(
            &bench,
            &format!("http://www.acme.test:{}", server.port),
            true,
            &[],
            &site_checks(),
        )
        .await;
        assert!(!verdicts.contains(&Verdict::Pass));
        assert_eq!(server.connections(), 1);
    }

    #[tokio::test]
    async fn a_partial_crawl_fixes_nothing() {
        let mut site = TestSite::start(false, serving([])).await;
        site.crawled_whole = false;
        assert!(is_inconclusive(
            &site.verdict(named("cookie_without_secure").unwrap()).await
        ));
        assert_eq!(
            site.verdict(named("exposed_git").unwrap()).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn an_excluded_path_is_not_requested_and_fixes_nothing() {
        let site = TestSite::start(false, serving([])).await;
        let excluded = format!("http://www.acme.test:{}/.git", site.server.port);
        site.bench
            .change(|policy| policy.rules.exclusions.push(excluded.parse().unwrap()));
        assert!(is_inconclusive(
            &site.verdict(named("exposed_git").unwrap()).await
        ));
        assert_eq!(site.server.requests().len(), 1);
    }
}
