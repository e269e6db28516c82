//! Test helpers that run checks against a real web server on loopback.

use url::Position;

use super::{
    CatchAllBaseline, Check, CheckFn, ServiceSubject, SiteSubject, Verdict, Violation, Visit,
};
use crate::feeds::Feeds;
use crate::inspect::banner::Identity;
use crate::loopback::{CertificateSpec, WebServer};
pub(super) use crate::loopback::{RecordedRequest, StubResponse};
use crate::model::{AssetKey, Finding, Host};
use crate::net::http::{Client, Request};
use crate::net::testing::Bench;

/// A web server for `www.acme.test`, with intrusive checks allowed.
pub(super) struct TestSite {
    pub(super) server: WebServer,
    pub(super) bench: Bench,
    pub(super) crawled_whole: bool,
    earlier: Vec<Finding>,
    tls: bool,
}

impl TestSite {
    pub(super) async fn start(
        tls: bool,
        handler: impl Fn(&RecordedRequest) -> StubResponse + Send + Sync + 'static,
    ) -> Self {
        Self::with_records("www.acme.test A 127.0.0.1", tls, handler).await
    }

    pub(super) async fn with_records(
        records: &str,
        tls: bool,
        handler: impl Fn(&RecordedRequest) -> StubResponse + Send + Sync + 'static,
    ) -> Self {
        let context = tls.then(|| {
            CertificateSpec::new(&["www.acme.test", "shop.acme.test"])
                .tls()
                .unwrap()
                .build()
        });
        let server = WebServer::start(context, handler).await.unwrap();
        let bench = Bench::with_records(records, &[server.port]).await;
        bench.change(|policy| policy.settings.intrusive_checks = true);
        Self {
            server,
            bench,
            crawled_whole: true,
            earlier: Vec::new(),
            tls,
        }
    }

    /// Uses the verdict's violations as the previous version's findings in later runs.
    pub(super) fn remember(&mut self, check: &Check, verdict: Verdict) {
        assert!(!verdict.violations().is_empty(), "{verdict:?}");
        self.earlier = verdict
            .violations()
            .iter()
            .map(|violation| finding_of(check, violation.clone()))
            .collect();
    }

    pub(super) async fn verdict(&self, check: &Check) -> Verdict {
        self.verdicts(&[check]).await.remove(0)
    }

    pub(super) async fn verdicts(&self, checks: &[&Check]) -> Vec<Verdict> {
        let site = format!(
            "{}://www.acme.test:{}",
            if self.tls { "https" } else { "http" },
            self.server.port
        );
        run_checks(
            &self.bench,
            &site,
            self.crawled_whole,
            &self.earlier,
            checks,
        )
        .await
    }
}

/// Fetches a site's front page and the pages that it links to, then runs the checks as a scan does.
pub(super) async fn run_checks(
    bench: &Bench,
    site: &str,
    crawled_whole: bool,
    earlier: &[Finding],
    checks: &[&Check],
) -> Vec<Verdict> {
    let (gate, client) = (&bench.gate, &bench.client(site).await);
    let front: Vec<Visit> = client
        .follow("/")
        .await
        .unwrap()
        .into_iter()
        .map(Visit::from)
        .collect();
    let pages = linked_pages(client, &front).await;
    let control = &CatchAllBaseline::new(client);
    let (port, tls) = (client.site().port, site.starts_with("https"));
    let feeds = &no_feeds();
    let site = SiteSubject {
        gate,
        client,
        front: &front,
        pages: &pages,
        crawled_whole,
        control,
        technologies: &[],
        survey: &Default::default(),
        feeds,
        earlier,
    };
    let identity = &Identity::new("http", None, None);
    let service = ServiceSubject {
        gate,
        target: client.target(),
        port,
        identity,
        tls,
        feeds,
        earlier,
    };
    let mut verdicts = Vec::new();
    for check in checks {
        verdicts.push(match check.run {
            CheckFn::Site(run) => super::account_for_session(&site, run(&site).await),
            CheckFn::Service(run) => run(&service).await,
            _ => panic!("{} does not look at a web server", check.id),
        });
    }
    verdicts
}

pub(super) async fn over_http(
    check: &Check,
    handler: impl Fn(&RecordedRequest) -> StubResponse + Send + Sync + 'static,
) -> Verdict {
    TestSite::start(false, handler).await.verdict(check).await
}

pub(super) async fn over_https(
    check: &Check,
    handler: impl Fn(&RecordedRequest) -> StubResponse + Send + Sync + 'static,
) -> Verdict {
    TestSite::start(true, handler).await.verdict(check).await
}

/// Returns a handler that serves these pages, a default front page if they have none, and 404 for
/// every other path.
pub(super) fn serving<const N: usize>(
    pages: [(&'static str, StubResponse); N],
) -> impl Fn(&RecordedRequest) -> StubResponse + Send + Sync {
    move |request| match pages.iter().find(|(path, _)| *path == request.path) {
        Some((_, reply)) => reply.clone(),
        None if request.path == "/" => StubResponse::html("<title>Shop</title>"),
        None => StubResponse::not_found(),
    }
}

pub(super) fn plain(body: impl Into<Vec<u8>>) -> StubResponse {
    StubResponse::new(200, "text/plain", body)
}

#[track_caller]
pub(super) fn only_violation(verdict: Verdict) -> Violation {
    match verdict {
        Verdict::Fail(mut violations) if violations.len() == 1 => violations.remove(0),
        other => panic!("expected one violation, got {other:?}"),
    }
}

pub(super) fn finding_of(check: &Check, violation: Violation) -> Finding {
    let host: Host = "www.acme.test".parse().unwrap();
    check.finding(&AssetKey::host(&host), &host, violation)
}

pub(super) fn no_feeds() -> Feeds {
    Feeds::open(tempfile::tempdir().unwrap().path())
}

/// Returns the instances of the previous findings that the verdict leaves open.
#[track_caller]
pub(super) fn left_open(verdict: &Verdict) -> &[String] {
    match verdict {
        Verdict::Partly { open, .. } => open,
        other => panic!("expected a finding to be left open, got {other:?}"),
    }
}

pub(super) fn is_inconclusive(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::CouldNotTell(_))
}

async fn linked_pages(client: &Client, front: &[Visit]) -> Vec<Visit> {
    let mut pages = Vec::new();
    for link in front
        .iter()
        .flat_map(|visit| &visit.page.links)
        .filter(|link| client.site().holds(link))
    {
        pages.extend(
            client
                .fetch(Request::get(&link[Position::BeforePath..]))
                .await
                .map(Visit::from),
        );
    }
    pages
}
