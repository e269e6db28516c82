//! Runs the checks that are switched on, and turns their verdicts into observations.

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::service::Service;
use super::{Context, Output};
use crate::checks::{self, Check, NameSubject, Run, ServiceSubject, SiteSubject, TlsSubject, Verdict, ZoneSubject};
use crate::inspect::secrets;
use crate::model::{AssetKey, Finding, GapKind, Host, Stage};
use crate::net::Target;
use crate::net::http::SIDE_BY_SIDE;
use crate::net::tls::Handshake;

pub(super) async fn name(cx: &Context, subject: &NameSubject<'_>, out: &mut Output) {
    let start = |check: &Check, _| if let Run::Name(run) = check.run { Some(run(subject)) } else { None };
    // The checks on a name read all its records each time, and need no memory.
    judge_knowing(cx, &AssetKey::name(subject.name), subject.name.clone().into(), Some(Vec::new()), 1, start, out)
        .await;
}

pub(super) async fn zone(cx: &Context, subject: &ZoneSubject<'_>, out: &mut Output) {
    let start = |check: &Check, earlier: Vec<Finding>| {
        let Run::Zone(run) = check.run else { return None };
        Some(async move { run(&ZoneSubject { earlier: &earlier, ..*subject }).await }.boxed())
    };
    judge(cx, &AssetKey::name(subject.zone), subject.zone.clone().into(), 1, start, out).await;
}

pub(super) async fn service(cx: &Context, target: &Target, service: &Service, out: &mut Output) {
    let (gate, feeds, Service { port, identity, tls, .. }) = (&cx.gate, &cx.feeds, service);
    let start = |check: &Check, earlier: Vec<Finding>| {
        let Run::Service(run) = check.run else { return None };
        let running = async move {
            run(&ServiceSubject { gate, target, port: *port, identity, tls: *tls, feeds, earlier: &earlier }).await
        };
        Some(running.boxed())
    };
    judge(cx, &AssetKey::service(target.address(), service.port), target.address().into(), 1, start, out).await;
}

pub(super) async fn tls(
    cx: &Context,
    target: &Target,
    port: u16,
    asset: &AssetKey,
    handshake: &Handshake,
    out: &mut Output,
) {
    let (gate, host) = (&cx.gate, &target.host());
    let start = |check: &Check, earlier: Vec<Finding>| {
        let Run::Tls(run) = check.run else { return None };
        Some(async move { run(&TlsSubject { gate, target, port, host, handshake, earlier: &earlier }).await }.boxed())
    };
    judge(cx, asset, asset.on_host().unwrap_or_else(|| target.host()), 1, start, out).await;
}

pub(super) async fn site(cx: &Context, subject: &SiteSubject<'_>, out: &mut Output) {
    site_if(cx, subject, |_| true, out).await;
}

/// Runs the site checks whose ids are chosen.
pub(super) async fn site_if(cx: &Context, subject: &SiteSubject<'_>, chosen: fn(&str) -> bool, out: &mut Output) {
    let site = subject.client.site();
    let start = |check: &Check, earlier: Vec<Finding>| match check.run {
        Run::Site(run) if chosen(check.id) => {
            let running = async move {
                let subject = SiteSubject { earlier: &earlier, ..*subject };
                checks::mind_session(&subject, run(&subject).await)
            };
            Some(running.boxed())
        }
        _ => None,
    };
    let at_once = if subject.client.multiplexes() { SIDE_BY_SIDE } else { 1 };
    judge(cx, &AssetKey::site(site), site.host.clone(), at_once, start, out).await;
}

/// `start` is given each check with that check's earlier findings on the asset.
async fn judge<'a>(
    cx: &Context,
    asset: &AssetKey,
    host: Host,
    at_once: usize,
    start: impl Fn(&Check, Vec<Finding>) -> Option<BoxFuture<'a, Verdict>> + Sync,
    out: &mut Output,
) {
    if cx.settings.runs(Stage::Checks) {
        judge_knowing(cx, asset, host, cx.memory.findings(asset).await, at_once, start, out).await;
    }
}

/// `known` is `None` if the earlier findings could not be read, and then none is fixed.
async fn judge_knowing<'a>(
    cx: &Context,
    asset: &AssetKey,
    host: Host,
    known: Option<Vec<(AssetKey, Finding)>>,
    at_once: usize,
    start: impl Fn(&Check, Vec<Finding>) -> Option<BoxFuture<'a, Verdict>> + Sync,
    out: &mut Output,
) {
    let settings = &cx.settings;
    if !settings.runs(Stage::Checks) {
        return;
    }
    let earlier = |check: &'static Check| known.iter().flatten().filter(move |(_, finding)| finding.check == check.id);
    let is_on = |check: &&&Check| !settings.checks_off.iter().any(|off| off == check.id);
    let mut verdicts = Vec::new();
    // The intrusive checks come last and one by one, since a site may hold them against the scanner.
    for (intrusive, at_once) in [(false, at_once), (true, 1)] {
        if intrusive && !cx.gate.policy().settings.intrusive_checks {
            break;
        }
        let begun =
            checks::all().iter().filter(|check| check.intrusive == intrusive).filter(is_on).filter_map(|&check| {
                let running = start(check, earlier(check).map(|(_, finding)| finding.clone()).collect())?;
                Some(running.map(move |verdict| (check, verdict)))
            });
        verdicts.extend(stream::iter(begun).buffer_unordered(at_once).collect::<Vec<_>>().boxed().await);
    }
    verdicts.sort_by_key(|(check, _)| check.id);
    let (mut unsure, mut reason) = (Vec::new(), None);
    for (check, verdict) in verdicts {
        for failure in verdict.failures() {
            let mut finding = check.finding(asset, &host, failure.clone());
            finding.instance = secrets::mask(&finding.instance).into_owned();
            finding.evidence.values_mut().for_each(secrets::mask_value);
            out.found.finding(&finding);
        }
        match verdict {
            Verdict::CouldNotTell(why) => {
                unsure.push(check.id);
                reason.get_or_insert(why);
            }
            Verdict::FailAtLeast(_) => {}
            _ if known.is_none() => {
                unsure.push(check.id);
                reason.get_or_insert_with(|| "its earlier findings could not be read".to_owned());
            }
            Verdict::Partly { open, .. } => {
                // A finding that the run names is not fixed, and one that it has not seen is carried forward.
                for (key, _) in earlier(check).filter(|(_, finding)| open.contains(&finding.instance)) {
                    out.found.lead(key);
                }
                out.found.check_concluded(asset, check.id);
            }
            Verdict::Pass | Verdict::Fail(_) | Verdict::DoesNotApply => out.found.check_concluded(asset, check.id),
        }
    }
    if let (Some(first), Some(reason)) = (unsure.first(), reason) {
        let others = if unsure.len() > 1 { format!(" (and {} more checks)", unsure.len() - 1) } else { String::new() };
        out.gap(Stage::Checks, GapKind::CouldNotTell, &asset.value, format!("{first}: {reason}{others}"));
    }
}
