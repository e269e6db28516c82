//! One check's look at one site: what it found, and whether it saw enough to call the rest sound.

use url::Url;

use super::pages::{broke_off, landing, only_forwards, root, shown, visits};
use super::{Failure, Look, SiteSubject, Verdict, earlier};
use crate::inspect::{blocks, shape};
use crate::model::{Finding, sha256};
use crate::net::NetError;
use crate::net::http::{Request, Response};
use crate::scope::Refusal;

pub struct Review<'a> {
    subject: &'a SiteSubject<'a>,
    failures: Vec<Failure>,
    doubt: Option<String>,
    /// A path was answered with 403, which a ban on the scanner would do too.
    forbidden: bool,
    /// The site has stopped answering for itself, so it is asked nothing more.
    halted: bool,
    /// Whether its findings lie on crawled pages, of which this run may have read others.
    samples: bool,
    /// Whether a server's error page is an answer to what the check asks.
    reads_errors: bool,
    /// What it asked for itself, with the status.
    answered: Vec<(Url, u16)>,
}

impl<'a> Review<'a> {
    /// For a check that asks for paths of its own.
    pub fn of_paths(subject: &'a SiteSubject<'a>) -> Self {
        let doubt = subject.front.last().map_or(Some(NO_FRONT_PAGE), |last| blocks::reason(&last.response));
        // A site that trickles would cost a time-out for each request.
        let halted = subject.front.last().is_some_and(|last| broke_off(&last.response));
        let doubt = doubt.or(halted.then_some(BROKE_OFF)).map(str::to_owned);
        Self {
            subject,
            failures: Vec::new(),
            doubt,
            forbidden: false,
            halted,
            samples: false,
            reads_errors: false,
            answered: Vec::new(),
        }
    }

    /// For a check that reads the front page.
    pub fn of_front(subject: &'a SiteSubject<'a>) -> Self {
        let mut review = Self::of_paths(subject);
        if subject.front.last().is_some_and(|last| matches!(last.response.status, 403 | 500..)) {
            review.doubt(NO_FRONT_PAGE);
        }
        review
    }

    /// For a check that reads every page.
    pub fn of_crawl(subject: &'a SiteSubject<'a>) -> Self {
        let mut review = Self { samples: true, ..Self::of_front(subject) };
        if let Some(reason) = subject.pages.iter().find_map(|visit| blocks::reason(&visit.response)) {
            review.doubt(reason);
        }
        if !subject.crawled_whole {
            review.doubt("not every page was read");
        }
        review
    }

    /// For a check that reads every error page.
    pub fn of_errors(subject: &'a SiteSubject<'a>) -> Self {
        Self { reads_errors: true, ..Self::of_crawl(subject) }
    }

    /// Keeps the first failure of each instance.
    pub fn fail(&mut self, failure: Failure) {
        if self.failures.len() >= MAX_FAILURES {
            self.doubt("there are too many faults to list");
        } else if !self.has_failed(&failure.instance) {
            self.failures.push(failure);
        }
    }

    pub fn has_failed(&self, instance: &str) -> bool {
        self.failures.iter().any(|failure| failure.instance == instance)
    }

    pub fn doubt(&mut self, reason: impl ToString) {
        self.doubt.get_or_insert_with(|| reason.to_string());
    }

    /// The site's own answer to a request. Nothing is sent to a site that only forwards to another.
    pub async fn ask(&mut self, request: Request) -> Option<Response> {
        if self.halted || only_forwards(self.subject).await {
            return None;
        }
        match self.subject.client.fetch(request.up_to(PROBE_BYTES)).await {
            Ok(response) => {
                let Some(reason) = blocks::reason(&response) else {
                    self.forbidden |= response.status == 403;
                    self.answered.push((response.url.clone(), response.status));
                    return Some(response);
                };
                // A firewall may object to this path alone.
                self.halted = response.status == 429 || landing(self.subject).is_none();
                self.doubt(reason);
            }
            Err(NetError::OutOfScope(Refusal::ChangesState)) => {}
            Err(error) => {
                self.halted = !matches!(error, NetError::OutOfScope(_));
                self.doubt(error);
            }
        }
        None
    }

    /// A stranger's answer for a path, if its content is the proof and the catch-all control lets it stand.
    pub async fn probe(&mut self, path: &str, proves: &(dyn Fn(&Response) -> bool + Sync)) -> Option<Response> {
        let response = self.ask(Request::get(path).anonymous()).await?;
        let was_found_here = earlier::paths(self.subject).iter().any(|known| known == response.url.path());
        if response.is_success() && proves(&response) {
            // What showed the fault before shows it still, whatever its neighbours have come to answer.
            return if was_found_here { Some(response) } else { self.unless_catch_all(response).await };
        }
        if response.is_success() && broke_off(&response) {
            self.halted = true;
            self.doubt(BROKE_OFF);
        } else if response.status >= 500 && (was_found_here || self.unless_catch_all(response).await.is_some()) {
            self.doubt("the server failed on a path");
        }
        None
    }

    /// For the answer to a request without the session.
    pub async fn unless_catch_all(&mut self, response: Response) -> Option<Response> {
        match self.subject.control.judge_anonymous(response).await {
            Look::Found(response) => return Some(*response),
            Look::Absent => {}
            Look::CouldNotTell(reason) => self.doubt(reason),
        }
        None
    }

    /// The answer for a made-up path of this shape. All checks of a site share it.
    pub async fn made_up(&mut self, like: &str) -> Option<Response> {
        if self.halted {
            return None;
        }
        match self.subject.control.beside(&format!("{}{like}", root(self.subject))).await {
            Ok(response) => match blocks::reason(&response) {
                Some(reason) => self.doubt(reason),
                None => return Some(response),
            },
            Err(error) => self.doubt(error),
        }
        None
    }

    pub async fn verdict(mut self) -> Verdict {
        let (subject, mut unseen) = (self.subject, Vec::new());
        for finding in subject.earlier {
            if self.samples
                && self.doubt.is_none()
                && !self.has_failed(&finding.instance)
                && !self.covers(finding).await
            {
                unseen.push(finding);
            }
        }
        if self.forbidden
            && self.doubt.is_none()
            && let Some(front) = landing(self.subject)
            && self.ask(Request::get(front.response.url.path())).await.is_some_and(|again| again.status == 403)
        {
            self.doubt("the site refuses the scanner");
        }
        match self.doubt {
            None => Verdict::of(self.failures).leaving_open(unseen),
            Some(reason) if self.failures.is_empty() => Verdict::CouldNotTell(reason),
            Some(_) => Verdict::FailAtLeast(self.failures),
        }
    }

    /// Whether each page of an earlier finding was read again, or is gone.
    async fn covers(&mut self, finding: &Finding) -> bool {
        if only_forwards(self.subject).await {
            return true;
        }
        let query = earlier::text(finding, QUERY);
        for path in earlier::places(&finding.evidence) {
            let crawled = visits(self.subject).into_iter().map(|visit| (&visit.response.url, visit.response.status));
            let was_read =
                crawled.chain(self.answered.iter().map(|(url, status)| (url, *status))).any(|(url, status)| {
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

    /// An id may be new at every visit, so its path's absence says nothing of the page.
    async fn is_gone(&mut self, path: &str) -> bool {
        if shape::is_template(&shape::stored(path)) && !self.reads_errors {
            return false;
        }
        let Some(answer) = self.ask(Request::get(path)).await else { return false };
        let control = self.subject.control;
        (answer.status < 500 || self.reads_errors)
            && !control.covers_folder(&answer).await
            && matches!(control.judge(answer).await, Look::Absent)
    }
}

/// A failure on a page. A query may hold a secret, so only a digest of its shape is kept, to know the page again.
pub fn on_page(url: &Url) -> Failure {
    let failure = Failure::shown_by("url", shown(url));
    if url.query().is_some() { failure.and(QUERY, query_shape(url)) } else { failure }
}

fn query_shape(url: &Url) -> String {
    sha256(shape::of(url).as_bytes()).chars().take(8).collect()
}

/// Room for an ordinary error page, since an answer that is cut short costs its connection.
pub const PROBE_BYTES: usize = 16 * 1024;
pub const BROKE_OFF: &str = "an answer broke off";
const QUERY: &str = "query_shape";
const MAX_FAILURES: usize = 20;
const NO_FRONT_PAGE: &str = "the front page was refused or failed";

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use crate::checks::testing_site::*;
    use crate::checks::{Check, Run, Verdict, exposure, intrusive, named, web};
    use crate::loopback::TcpServer;
    use crate::net::testing::Bench;

    fn site_checks() -> Vec<&'static Check> {
        web::CHECKS.iter().chain(exposure::CHECKS).filter(|check| matches!(check.run, Run::Site(_))).collect()
    }

    #[tokio::test]
    async fn a_hardened_site_gets_no_finding_and_few_requests() {
        let page = [
            ("strict-transport-security", "max-age=31536000"),
            ("content-security-policy", "default-src 'self'; frame-ancestors 'none'"),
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
        .fold(Reply::html("<title>Shop</title>"), |reply, (name, value)| reply.header(name, value));
        let site = TestSite::start(true, serving([("/", page)])).await;
        for verdict in site.verdicts(&site_checks()).await {
            assert!(matches!(verdict, Verdict::Pass | Verdict::DoesNotApply), "{verdict:?}");
        }
        assert!(site.server.asked().len() <= 30, "{}", site.server.asked().len());
        assert!(site.server.asked().iter().all(|asked| asked.method == "GET"));
    }

    #[tokio::test]
    async fn a_site_that_only_forwards_is_asked_for_one_made_up_path() {
        let site =
            TestSite::start(false, |asked| Reply::redirect(&format!("https://www.acme.test{}", asked.path))).await;
        let checks: Vec<&Check> = site_checks().into_iter().chain(intrusive::CHECKS).collect();
        assert!(site.verdicts(&checks).await.iter().all(|verdict| verdict.failures().is_empty()));
        assert_eq!(site.server.asked().len(), 2);
    }

    #[tokio::test]
    async fn files_are_found_beside_an_application_that_sends_visitors_to_sign_in() {
        let answer = |asked: &Asked| match asked.path.as_str() {
            "/.env" => plain("DB_PASSWORD=x"),
            _ => Reply::redirect("https://id.acme.test/authorize?client_id=shop"),
        };
        assert_eq!(over_http(named("exposed_env").unwrap(), answer).await.failures().len(), 1);
    }

    #[tokio::test]
    async fn a_challenge_is_neither_a_pass_nor_a_hit() {
        let challenge = |_: &Asked| Reply::html("<title>Just a moment...</title>").header("set-cookie", "session=1");
        let site = TestSite::start(false, challenge).await;
        let mut checks: Vec<&Check> = site_checks().into_iter().chain(intrusive::CHECKS).collect();
        checks.retain(|check| check.id != "insecure_form_action");
        for (check, verdict) in checks.iter().zip(site.verdicts(&checks).await) {
            assert!(could_not_tell(&verdict), "{}: {verdict:?}", check.id);
        }
    }

    #[tokio::test]
    async fn a_ban_fixes_nothing_but_a_protected_path_does() {
        let git = named("exposed_git").unwrap();
        let forbidden = || Reply::new(403, "text/html", "Forbidden");
        let banned = AtomicBool::new(false);
        let bans =
            move |_: &Asked| if banned.swap(true, Ordering::Relaxed) { forbidden() } else { Reply::html("Shop") };
        assert!(could_not_tell(&over_http(git, bans).await));
        assert_eq!(over_http(git, serving([("/.git/HEAD", forbidden())])).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_site_whose_answers_break_off_is_left_alone_and_nothing_is_fixed() {
        let server = TcpServer::start(|mut stream| async move {
            let _ = stream.read(&mut [0; 4096]).await?;
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n<title>Feed</title>").await
        });
        let server = server.await.unwrap();
        let bench = Bench::new(&[server.port]).await;
        let verdicts =
            run_checks(&bench, &format!("http://www.acme.test:{}", server.port), true, &[], &site_checks()).await;
        assert!(!verdicts.contains(&Verdict::Pass));
        assert_eq!(server.connections(), 1);
    }

    #[tokio::test]
    async fn a_partial_crawl_fixes_nothing() {
        let mut site = TestSite::start(false, serving([])).await;
        site.crawled_whole = false;
        assert!(could_not_tell(&site.verdict(named("cookie_without_secure").unwrap()).await));
        assert_eq!(site.verdict(named("exposed_git").unwrap()).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn an_excluded_path_is_not_asked_for_and_fixes_nothing() {
        let site = TestSite::start(false, serving([])).await;
        let excluded = format!("http://www.acme.test:{}/.git", site.server.port);
        site.bench.change(|policy| policy.rules.exclusions.push(excluded.parse().unwrap()));
        assert!(could_not_tell(&site.verdict(named("exposed_git").unwrap()).await));
        assert_eq!(site.server.asked().len(), 1);
    }
}
