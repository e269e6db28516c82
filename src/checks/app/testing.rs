//! Runs one check on a survey of a test's own site.

use crate::checks::{Check, Control, Run, SiteSubject, Verdict, Visit};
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
    };
    let Run::Site(run) = check.run else { panic!("{} is no site check", check.id) };
    run(&subject).await
}
