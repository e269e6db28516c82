//! Runs one check on a survey of a test's own site.

use crate::checks::testing_site::{finding_of, no_feeds};
use crate::checks::{Check, Control, Failure, Run, SiteSubject, Verdict, Visit};
use crate::inspect::survey::{Extent, Sightings, Survey};
use crate::loopback::{Asked, Reply, WebServer};
use crate::net::testing::Bench;

pub(super) fn whole<T>(items: Vec<T>) -> Sightings<T> {
    Sightings { items, extent: Extent::Whole }
}

/// For a check that judges the survey alone.
pub(super) async fn judged(check: &Check, survey: Survey) -> Verdict {
    judged_on(check, survey, |_| Reply::html("<title>Shop</title>")).await
}

pub(super) async fn judged_on(check: &Check, survey: Survey, answer: fn(&Asked) -> Reply) -> Verdict {
    let server = WebServer::start(None, answer).await.unwrap();
    judged_at(check, survey, &Bench::new(&[server.port]).await, server.port).await
}

pub(super) async fn judged_at(check: &Check, survey: Survey, bench: &Bench, port: u16) -> Verdict {
    judge(check, survey, bench, port, None).await
}

/// On a site that has only its front page, where the check failed in this way before.
pub(super) async fn judged_after(check: &Check, survey: Survey, earlier: Failure) -> Verdict {
    let server = WebServer::start(None, |_| Reply::html("<title>Shop</title>")).await.unwrap();
    judge(check, survey, &Bench::new(&[server.port]).await, server.port, Some(earlier)).await
}

async fn judge(check: &Check, survey: Survey, bench: &Bench, port: u16, earlier: Option<Failure>) -> Verdict {
    let earlier = earlier.map(|failure| finding_of(check, failure));
    let client = bench.client(&format!("http://shop.acme.test:{port}")).await;
    let front: Vec<Visit> = client.follow("/").await.unwrap().into_iter().map(Visit::from).collect();
    let subject = SiteSubject {
        gate: &bench.gate,
        client: &client,
        front: &front,
        pages: &[],
        crawled_whole: true,
        control: &Control::new(&client),
        technologies: &[],
        survey: &survey,
        feeds: &no_feeds(),
        earlier: earlier.as_slice(),
    };
    let Run::Site(run) = check.run else { panic!("{} is no site check", check.id) };
    run(&subject).await
}
