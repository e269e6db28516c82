//! Test helpers that run one check on a hand-built crawl summary, against the test's own server.

use crate::checks::test_site::{finding_of, no_feeds};
use crate::checks::{CatchAllBaseline, Check, CheckFn, SiteSubject, Verdict, Violation, Visit};
use crate::inspect::crawl_summary::{Collected, Completeness, CrawlSummary};
use crate::loopback::{RecordedRequest, StubResponse, WebServer};
use crate::net::testing::Bench;

pub(super) fn whole<T>(items: Vec<T>) -> Collected<T> {
    Collected {
        items,
        extent: Completeness::Whole,
    }
}

/// Runs a check that reads only the crawl summary.
pub(super) async fn run_check(check: &Check, survey: CrawlSummary) -> Verdict {
    run_with_handler(check, survey, |_| StubResponse::html("<title>Shop</title>")).await
}

pub(super) async fn run_with_handler(
    check: &Check,
    survey: CrawlSummary,
    handler: fn(&RecordedRequest) -> StubResponse,
) -> Verdict {
    let server = WebServer::start(None, handler).await.unwrap();
    run_on_port(
        check,
        survey,
        &Bench::new(&[server.port]).await,
        server.port,
    )
    .await
}

pub(super) async fn run_on_port(
    check: &Check,
    survey: CrawlSummary,
    bench: &Bench,
    port: u16,
) -> Verdict {
    run_with(check, survey, bench, port, None).await
}

/// Runs a check on a site that has only a front page, with `earlier` as its previous finding.
pub(super) async fn run_after_finding(
    check: &Check,
    survey: CrawlSummary,
    earlier: Violation,
) -> Verdict {
    let server = WebServer::start(None, |_| StubResponse::html("<title>Shop</title>"))
        .await
        .unwrap();
    run_with(
        check,
        survey,
        &Bench::new(&[server.port]).await,
        server.port,
        Some(earlier),
    )
    .await
}

async fn run_with(
    check: &Check,
    survey: CrawlSummary,
    bench: &Bench,
    port: u16,
    earlier: Option<Violation>,
) -> Verdict {
    let earlier = earlier.map(|violation| finding_of(check, violation));
    let client = bench.client(&format!("http://shop.acme.test:{port}")).await;
    let front: Vec<Visit> = client
        .follow("/")
        .await
        .unwrap()
        .into_iter()
        .map(Visit::from)
        .collect();
    let subject = SiteSubject {
        gate: &bench.gate,
        client: &client,
        front: &front,
        pages: &[],
        crawled_whole: true,
        control: &CatchAllBaseline::new(&client),
        technologies: &[],
        survey: &survey,
        feeds: &no_feeds(),
        earlier: earlier.as_slice(),
    };
    let CheckFn::Site(run) = check.run else {
        panic!("{} is no site check", check.id)
    };
    run(&subject).await
}
