//! Runs the enabled checks, and turns their verdicts into observations.

use std::net::SocketAddr;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::open_port::OpenPort;
use super::{StageContext, TaskOutput};
use crate::checks::{
    self, Check, CheckFn, NameSubject, ServiceSubject, SiteSubject, TlsSubject, Verdict,
    ZoneSubject,
};
use crate::inspect::secrets;
use crate::model::Attribute;
use crate::model::{AssetKey, Evidence, Finding, GapKind, Host, Proof, Stage};
use crate::net::http::MAX_CONCURRENT_REQUESTS;
use crate::net::tls::Handshake;
use crate::net::{PortState, Prober, Target};

/// The earlier findings on an asset that their checks no longer report. They count as fixed only
/// once `conclude` is given a proof.
#[derive(Default)]
#[must_use]
pub(super) struct PassedFindings {
    findings: Vec<AssetKey>,
    /// The subset of `findings` whose check no longer applies.
    inapplicable: Vec<AssetKey>,
    /// The ids of the checks that applied to the asset.
    applied: Vec<&'static str>,
}

/// The asset that a group of checks examines.
struct CheckedAsset {
    asset: AssetKey,
    host: Host,
    /// The server that is contacted, or `None` for a name or a zone.
    server: Option<SocketAddr>,
    concurrency: usize,
}

impl PassedFindings {
    pub(super) fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// Records the findings as fixed, given a proof that the real server responded throughout the
    /// checks. Given a reason instead, it records their state as unknown.
    pub(super) fn conclude(self, proof: Result<Proof, &str>, out: &mut TaskOutput) {
        for finding in &self.findings {
            out.found.record(
                finding,
                proof
                    .clone()
                    .map_or_else(Evidence::unknown, Evidence::Absent),
            );
        }
    }
}

/// Runs the checks of a DNS name.
pub(super) async fn name(
    cx: &StageContext,
    subject: &NameSubject<'_>,
    out: &mut TaskOutput,
) -> PassedFindings {
    let start = |check: &Check, _| {
        if let CheckFn::Name(run) = check.run {
            Some(run(subject))
        } else {
            None
        }
    };
    let checked = CheckedAsset {
        asset: AssetKey::name(subject.name),
        host: subject.name.clone().into(),
        server: None,
        concurrency: 1,
    };
    run_checks(cx, checked, start, out).await
}

/// Runs the checks of a DNS zone.
pub(super) async fn zone(
    cx: &StageContext,
    subject: &ZoneSubject<'_>,
    out: &mut TaskOutput,
) -> PassedFindings {
    let start = |check: &Check, earlier: Vec<Finding>| {
        let CheckFn::Zone(run) = check.run else {
            return None;
        };
        Some(
            async move {
                run(&ZoneSubject {
                    earlier: &earlier,
                    ..*subject
                })
                .await
            }
            .boxed(),
        )
    };
    let checked = CheckedAsset {
        asset: AssetKey::name(subject.zone),
        host: subject.zone.clone().into(),
        server: None,
        concurrency: 1,
    };
    run_checks(cx, checked, start, out).await
}

/// Runs the checks of an open port. A finding is fixed only if the port is still open afterwards.
pub(super) async fn service(
    cx: &StageContext,
    target: &Target,
    service: &OpenPort,
    out: &mut TaskOutput,
) {
    let (gate, feeds) = (&cx.gate, &cx.feeds);
    let OpenPort {
        port,
        identity,
        tls,
        ..
    } = service;
    let start = |check: &Check, earlier: Vec<Finding>| {
        let CheckFn::Service(run) = check.run else {
            return None;
        };
        let running = async move {
            run(&ServiceSubject {
                gate,
                target,
                port: *port,
                identity,
                tls: *tls,
                feeds,
                earlier: &earlier,
            })
            .await
        };
        Some(running.boxed())
    };
    let asset = AssetKey::service(target.address(), *port);
    let socket = SocketAddr::new(target.address(), *port);
    let checked = CheckedAsset {
        asset: asset.clone(),
        host: target.address().into(),
        server: Some(socket),
        concurrency: 1,
    };
    let mut passed = run_checks(cx, checked, start, out).await;
    let is_service_check = |check: &Check| matches!(check.run, CheckFn::Service(_));
    let mut disabled = cx
        .settings
        .checks_off
        .iter()
        .filter_map(|id| checks::named(id));
    if !disabled.any(is_service_check) {
        mark_if_unchecked(&asset, service, &passed, out);
    }
    if passed.is_empty() {
        return;
    }
    let state = Prober::new(gate, target)
        .scan(&[*port], 2)
        .await
        .pop()
        .map(|(_, state)| state);
    let proof = state
        .filter(|state| *state == PortState::Open)
        .and_then(|state| state.proof(socket, None));
    // A proxy or captive portal that has taken over the port says nothing about the program behind
    // it, so findings whose check no longer applies get a doubted proof.
    let findings = std::mem::take(&mut passed.inapplicable);
    passed
        .findings
        .retain(|finding| !findings.contains(finding));
    let doubted = proof.clone().map(|proof| {
        proof.doubted(Some(
            "another program answers on the port than the one that showed it",
        ))
    });
    PassedFindings {
        findings,
        ..PassedFindings::default()
    }
    .conclude(doubted.ok_or(STOPPED_ANSWERING), out);
    passed.conclude(proof.ok_or(STOPPED_ANSWERING), out);
}

/// Runs the checks of a TLS handshake.
pub(super) async fn tls(
    cx: &StageContext,
    target: &Target,
    port: u16,
    asset: &AssetKey,
    handshake: &Handshake,
    out: &mut TaskOutput,
) {
    let gate = &cx.gate;
    let host = &target.host();
    let socket = SocketAddr::new(target.address(), port);
    let start = |check: &Check, earlier: Vec<Finding>| {
        let CheckFn::Tls(run) = check.run else {
            return None;
        };
        Some(
            async move {
                run(&TlsSubject {
                    gate,
                    target,
                    port,
                    host,
                    handshake,
                    earlier: &earlier,
                })
                .await
            }
            .boxed(),
        )
    };
    let host = asset.on_host().unwrap_or_else(|| target.host());
    let checked = CheckedAsset {
        asset: asset.clone(),
        host,
        server: Some(socket),
        concurrency: 1,
    };
    run_checks(cx, checked, start, out)
        .await
        .conclude(Ok(handshake.proof(socket)), out);
}

/// Runs the site checks whose ids `chosen` accepts.
pub(super) async fn site(
    cx: &StageContext,
    subject: &SiteSubject<'_>,
    chosen: &(dyn Fn(&str) -> bool + Sync),
    out: &mut TaskOutput,
) -> PassedFindings {
    let (client, site) = (subject.client, subject.client.site());
    let start = |check: &Check, earlier: Vec<Finding>| match check.run {
        CheckFn::Site(run) if chosen(check.id) => {
            let running = async move {
                let subject = SiteSubject {
                    earlier: &earlier,
                    ..*subject
                };
                checks::account_for_session(&subject, run(&subject).await)
            };
            Some(running.boxed())
        }
        _ => None,
    };
    let concurrency = if client.multiplexes() {
        MAX_CONCURRENT_REQUESTS
    } else {
        1
    };
    let checked = CheckedAsset {
        asset: AssetKey::site(site),
        host: site.host.clone(),
        server: Some(client.socket()),
        concurrency,
    };
    run_checks(cx, checked, start, out).await
}

/// Marks a service to which no check applies, because an empty list of findings would otherwise
/// read as "all clear".
fn mark_if_unchecked(
    asset: &AssetKey,
    service: &OpenPort,
    passed: &PassedFindings,
    out: &mut TaskOutput,
) {
    // Checks that match a version against the feeds apply to any protocol and examine nothing else,
    // so they do not count.
    let is_checked = passed
        .applied
        .iter()
        .any(|id| checks::needing_feeds().iter().all(|check| check.id != *id));
    let is_unchecked = !is_checked && service.identity.protocol.as_deref() != Some("http");
    out.found
        .lead(asset)
        .set_attribute(Attribute::Unchecked, is_unchecked.then_some(true));
    if is_unchecked
        && service
            .identity
            .protocol
            .as_deref()
            .is_some_and(|protocol| protocol != "tls")
    {
        out.gap(
            Stage::Checks,
            GapKind::NoCheck,
            &asset.value,
            "no check supports its protocol, so its configuration was not examined",
        );
    }
}

/// Runs every enabled check that `start` accepts, and records the verdicts. `start` receives each
/// check together with that check's earlier findings on the asset.
async fn run_checks<'a>(
    cx: &StageContext,
    CheckedAsset {
        asset,
        host,
        server,
        concurrency,
    }: CheckedAsset,
    start: impl Fn(&Check, Vec<Finding>) -> Option<BoxFuture<'a, Verdict>> + Sync,
    out: &mut TaskOutput,
) -> PassedFindings {
    let (settings, mut passed) = (&cx.settings, PassedFindings::default());
    if !settings.runs(Stage::Checks) {
        return passed;
    }
    let known = cx.previous.findings(&asset).await;
    let earlier = |check: &'static Check| {
        known
            .iter()
            .flatten()
            .filter(move |(_, finding)| finding.check == check.id)
    };
    let is_enabled = |check: &&&Check| !settings.checks_off.iter().any(|off| off == check.id);
    let mut verdicts = Vec::new();
    // Intrusive checks run last and one at a time, because they may get the scanner banned.
    for (intrusive, concurrency) in [(false, concurrency), (true, 1)] {
        if intrusive && !cx.gate.policy().settings.intrusive_checks {
            break;
        }
        let running_checks = checks::all()
            .iter()
            .filter(|check| check.intrusive == intrusive)
            .filter(is_enabled)
            .filter_map(|&check| {
                let running = start(
                    check,
                    earlier(check).map(|(_, finding)| finding.clone()).collect(),
                )?;
                Some(running.map(move |verdict| (check, verdict)))
            });
        verdicts.extend(
            stream::iter(running_checks)
                .buffer_unordered(concurrency)
                .collect::<Vec<_>>()
                .boxed()
                .await,
        );
    }
    verdicts.sort_by_key(|(check, _)| check.id);
    let mut inconclusive = Vec::new();
    for (check, verdict) in verdicts {
        let mut failed = Vec::new();
        for failure in verdict.violations() {
            let mut finding = check.finding(&asset, &host, failure.clone());
            finding.instance = secrets::mask(&finding.instance).into_owned();
            finding.evidence.values_mut().for_each(secrets::mask_value);
            out.found.finding(&finding);
            out.found
                .seen(&finding.key())
                .answers
                .places
                .extend(server.map(|server| (server, Default::default())));
            failed.push(finding.key());
        }
        for (key, finding) in earlier(check).filter(|(key, _)| !failed.contains(key)) {
            match doubt(&verdict, finding) {
                Some(reason) => {
                    out.found.record(key, Evidence::unknown(reason));
                }
                None => passed.findings.push(key.clone()),
            }
            if verdict == Verdict::DoesNotApply {
                passed.inapplicable.push(key.clone());
            }
        }
        match verdict {
            Verdict::CouldNotTell(reason) => inconclusive.push(format!("{}: {reason}", check.id)),
            Verdict::DoesNotApply => {}
            Verdict::FailAtLeast(failures) if failures.is_empty() => {}
            _ => passed.applied.push(check.id),
        }
    }
    if let Some((first, others)) = inconclusive.split_first() {
        let others = if others.is_empty() {
            String::new()
        } else {
            format!(" (and {} more checks)", others.len())
        };
        out.gap(
            Stage::Checks,
            GapKind::CouldNotTell,
            &asset.value,
            format!("{first}{others}"),
        );
    }
    passed
}

/// Returns the reason, if any, that an earlier finding is not fixed even though the verdict does
/// not repeat it.
fn doubt<'a>(verdict: &'a Verdict, earlier: &Finding) -> Option<&'a str> {
    match verdict {
        Verdict::CouldNotTell(reason) => Some(reason),
        Verdict::FailAtLeast(_) => Some("its check could not examine everything"),
        Verdict::Partly { open, .. } if open.contains(&earlier.instance) => {
            Some("its check could not look again where and how it was seen")
        }
        Verdict::Partly { .. } | Verdict::Pass | Verdict::Fail(_) | Verdict::DoesNotApply => None,
    }
}

const STOPPED_ANSWERING: &str = "the port stopped answering while it was checked";
