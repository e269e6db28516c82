//! Runs the checks that are switched on, and turns their verdicts into observations.

use futures_util::future::BoxFuture;

use super::identify::Service;
use super::{Context, Output};
use crate::checks::{self, Check, NameSubject, Run, ServiceSubject, SiteSubject, TlsSubject, Verdict, ZoneSubject};
use crate::inspect::secrets;
use crate::model::{AssetKey, GapKind, Host, Stage};
use crate::net::Target;
use crate::net::tls::Handshake;

pub(super) async fn name(cx: &Context, subject: &NameSubject<'_>, out: &mut Output) {
    let start = |check: &Check| if let Run::Name(run) = check.run { Some(run(subject)) } else { None };
    judge(cx, &AssetKey::name(subject.name), subject.name.clone().into(), start, out).await;
}

pub(super) async fn zone(cx: &Context, subject: &ZoneSubject<'_>, out: &mut Output) {
    let start = |check: &Check| if let Run::Zone(run) = check.run { Some(run(subject)) } else { None };
    judge(cx, &AssetKey::name(subject.zone), subject.zone.clone().into(), start, out).await;
}

pub(super) async fn service(cx: &Context, target: &Target, service: &Service, out: &mut Output) {
    let subject =
        ServiceSubject { gate: &cx.gate, target, port: service.port, identity: &service.identity, tls: service.tls };
    let start = |check: &Check| if let Run::Service(run) = check.run { Some(run(&subject)) } else { None };
    judge(cx, &AssetKey::service(target.address(), service.port), target.address().into(), start, out).await;
}

pub(super) async fn tls(
    cx: &Context,
    target: &Target,
    port: u16,
    asset: &AssetKey,
    handshake: &Handshake,
    out: &mut Output,
) {
    let subject = TlsSubject { gate: &cx.gate, target, port, host: &target.host(), handshake };
    let start = |check: &Check| if let Run::Tls(run) = check.run { Some(run(&subject)) } else { None };
    judge(cx, asset, asset.on_host().unwrap_or_else(|| target.host()), start, out).await;
}

pub(super) async fn site(cx: &Context, subject: &SiteSubject<'_>, out: &mut Output) {
    site_if(cx, subject, |_| true, out).await;
}

/// Runs the site checks whose ids are chosen.
pub(super) async fn site_if(cx: &Context, subject: &SiteSubject<'_>, chosen: fn(&str) -> bool, out: &mut Output) {
    let site = subject.client.site();
    let start = |check: &Check| match check.run {
        Run::Site(run) if chosen(check.id) => Some(run(subject)),
        _ => None,
    };
    judge(cx, &AssetKey::site(site), site.host.clone(), start, out).await;
}

async fn judge<'a>(
    cx: &Context,
    asset: &AssetKey,
    host: Host,
    start: impl Fn(&Check) -> Option<BoxFuture<'a, Verdict>>,
    out: &mut Output,
) {
    let settings = &cx.settings;
    let (mut unsure, mut reason) = (Vec::new(), None);
    for check in checks::all() {
        let allowed = !check.intrusive || cx.gate.policy().settings.intrusive_checks;
        let wanted = allowed && settings.runs(Stage::Checks) && !settings.checks_off.iter().any(|off| off == check.id);
        let Some(running) = start(check).filter(|_| wanted) else { continue };
        let verdict = running.await;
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
            Verdict::Pass | Verdict::Fail(_) | Verdict::DoesNotApply => out.found.check_concluded(asset, check.id),
        }
    }
    if let (Some(first), Some(reason)) = (unsure.first(), reason) {
        let others = if unsure.len() > 1 { format!(" (and {} more checks)", unsure.len() - 1) } else { String::new() };
        out.gap(Stage::Checks, GapKind::CouldNotTell, &asset.value, format!("{first}: {reason}{others}"));
    }
}
