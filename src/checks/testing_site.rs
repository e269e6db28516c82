//! A real site on loopback, to try checks on.

use url::Position;

use super::{Check, Control, Failure, Run, ServiceSubject, SiteSubject, Verdict, Visit};
use crate::inspect::banner::Identity;
pub(super) use crate::loopback::{Asked, Reply};
use crate::loopback::{CertificateSpec, WebServer};
use crate::net::http::{Client, Request};
use crate::net::testing::Bench;

/// `www.acme.test`, with intrusive checks allowed.
pub(super) struct TestSite {
    pub(super) server: WebServer,
    pub(super) bench: Bench,
    pub(super) crawled_whole: bool,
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
        Self { server, bench, crawled_whole: true, tls }
    }

    pub(super) async fn verdict(&self, check: &Check) -> Verdict {
        self.verdicts(&[check]).await.remove(0)
    }

    pub(super) async fn verdicts(&self, checks: &[&Check]) -> Vec<Verdict> {
        let site = format!("{}://www.acme.test:{}", if self.tls { "https" } else { "http" }, self.server.port);
        run_checks(&self.bench, &site, self.crawled_whole, checks).await
    }
}

/// Reads a site's front page and what it links to, then runs the checks as a scan does.
pub(super) async fn run_checks(bench: &Bench, site: &str, crawled_whole: bool, checks: &[&Check]) -> Vec<Verdict> {
    let (gate, client) = (&bench.gate, &bench.client(site).await);
    let front: Vec<Visit> = client.follow("/").await.unwrap().into_iter().map(Visit::from).collect();
    let pages = linked_pages(client, &front).await;
    let control = &Control::new(client);
    let (port, tls) = (client.site().port, site.starts_with("https"));
    let site = SiteSubject {
        gate,
        client,
        front: &front,
        pages: &pages,
        crawled_whole,
        control,
        technologies: &[],
        survey: &Default::default(),
    };
    let identity = &Identity::new("http", None, None);
    let service = ServiceSubject { gate, target: client.target(), port, identity, tls };
    let mut verdicts = Vec::new();
    for check in checks {
        verdicts.push(match check.run {
            Run::Site(run) => run(&site).await,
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
