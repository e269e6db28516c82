//! A real site on loopback, to try checks on.

use url::Position;

use super::{Check, Control, Failure, Run, ServiceSubject, SiteSubject, Verdict, Visit};
use crate::feeds::Feeds;
use crate::inspect::banner::Identity;
pub(super) use crate::loopback::{Asked, Reply};
use crate::loopback::{CertificateSpec, WebServer};
use crate::model::{AssetKey, Finding, Host};
use crate::net::http::{Client, Request};
use crate::net::testing::Bench;

/// `www.acme.test`, with intrusive checks allowed.
pub(super) struct TestSite {
    pub(super) server: WebServer,
    pub(super) bench: Bench,
    pub(super) crawled_whole: bool,
    earlier: Vec<Finding>,
    tls: bool,
}

impl TestSite {
    pub(super) async fn start(tls: bool, answer: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Self {
        Self::with_records("www.acme.test A 127.0.0.1", tls, answer).await
    }

    pub(super) async fn with_records(
        records: &str,
        tls: bool,
        answer: impl Fn(&Asked) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let context = tls.then(|| CertificateSpec::new(&["www.acme.test", "shop.acme.test"]).tls().unwrap().build());
        let server = WebServer::start(context, answer).await.unwrap();
        let bench = Bench::with_records(records, &[server.port]).await;
        bench.change(|policy| policy.settings.intrusive_checks = true);
        Self { server, bench, crawled_whole: true, earlier: Vec::new(), tls }
    }

    /// Takes a verdict's failures for the findings of the version before.
    pub(super) fn remember(&mut self, check: &Check, verdict: Verdict) {
        assert!(!verdict.failures().is_empty(), "{verdict:?}");
        self.earlier = verdict.failures().iter().map(|failure| finding_of(check, failure.clone())).collect();
    }

    pub(super) async fn verdict(&self, check: &Check) -> Verdict {
        self.verdicts(&[check]).await.remove(0)
    }

    pub(super) async fn verdicts(&self, checks: &[&Check]) -> Vec<Verdict> {
        let site = format!("{}://www.acme.test:{}", if self.tls { "https" } else { "http" }, self.server.port);
        run_checks(&self.bench, &site, self.crawled_whole, &self.earlier, checks).await
    }
}

/// Reads a site's front page and what it links to, then runs the checks as a scan does.
pub(super) async fn run_checks(
    bench: &Bench,
    site: &str,
    crawled_whole: bool,
    earlier: &[Finding],
    checks: &[&Check],
) -> Vec<Verdict> {
    let (gate, client) = (&bench.gate, &bench.client(site).await);
    let front: Vec<Visit> = client.follow("/").await.unwrap().into_iter().map(Visit::from).collect();
    let pages = linked_pages(client, &front).await;
    let control = &Control::new(client);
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
    let service = ServiceSubject { gate, target: client.target(), port, identity, tls, feeds, earlier };
    let mut verdicts = Vec::new();
    for check in checks {
        verdicts.push(match check.run {
            Run::Site(run) => super::mind_session(&site, run(&site).await),
            Run::Service(run) => run(&service).await,
            _ => panic!("{} does not look at a web server", check.id),
        });
    }
    verdicts
}

pub(super) async fn over_http(check: &Check, answer: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Verdict {
    TestSite::start(false, answer).await.verdict(check).await
}

pub(super) async fn over_https(check: &Check, answer: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Verdict {
    TestSite::start(true, answer).await.verdict(check).await
}

/// A server with these pages, a plain front page unless they hold one, and a 404 for the rest.
pub(super) fn serving<const N: usize>(pages: [(&'static str, Reply); N]) -> impl Fn(&Asked) -> Reply + Send + Sync {
    move |asked| match pages.iter().find(|(path, _)| *path == asked.path) {
        Some((_, reply)) => reply.clone(),
        None if asked.path == "/" => Reply::html("<title>Shop</title>"),
        None => Reply::not_found(),
    }
}

pub(super) fn plain(body: impl Into<Vec<u8>>) -> Reply {
    Reply::new(200, "text/plain", body)
}

#[track_caller]
pub(super) fn only_failure(verdict: Verdict) -> Failure {
    match verdict {
        Verdict::Fail(mut failures) if failures.len() == 1 => failures.remove(0),
        other => panic!("expected one failure, got {other:?}"),
    }
}

pub(super) fn finding_of(check: &Check, failure: Failure) -> Finding {
    let host: Host = "www.acme.test".parse().unwrap();
    check.finding(&AssetKey::host(&host), &host, failure)
}

pub(super) fn no_feeds() -> Feeds {
    Feeds::open(tempfile::tempdir().unwrap().path())
}

#[track_caller]
pub(super) fn left_open(verdict: &Verdict) -> &[String] {
    match verdict {
        Verdict::Partly { open, .. } => open,
        other => panic!("expected a finding to be left open, got {other:?}"),
    }
}

pub(super) fn could_not_tell(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::CouldNotTell(_))
}

async fn linked_pages(client: &Client, front: &[Visit]) -> Vec<Visit> {
    let mut pages = Vec::new();
    for link in front.iter().flat_map(|visit| &visit.page.links).filter(|link| client.site().holds(link)) {
        pages.extend(client.fetch(Request::get(&link[Position::BeforePath..])).await.map(Visit::from));
    }
    pages
}
