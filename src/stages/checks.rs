//! Runs the checks that are switched on, and turns their verdicts into observations.

use std::net::SocketAddr;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::service::Service;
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

/// The earlier findings on an asset that their checks no longer show. They are denied only once there is a proof.
#[derive(Default)]
#[must_use]
pub(super) struct Passed {
    findings: Vec<AssetKey>,
    /// Those of them whose check no longer applies.
    inapplicable: Vec<AssetKey>,
    /// The checks that took the asset for their kind of thing.
    applied: Vec<&'static str>,
}

/// What the checks look at.
struct Examined {
    asset: AssetKey,
    host: Host,
    /// `None` for a name or a zone.
    server: Option<SocketAddr>,
    at_once: usize,
}

impl Passed {
    pub(super) fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// Takes the proof that the place was itself while it was checked, or the reason that there is none.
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

pub(super) async fn name(
    cx: &StageContext,
    subject: &NameSubject<'_>,
    out: &mut TaskOutput,
) -> Passed {
    let start = |check: &Check, _| {
        if let CheckFn::Name(run) = check.run {
            Some(run(subject))
        } else {
            None
        }
    };
    let examined = Examined {
        asset: AssetKey::name(subject.name),
        host: subject.name.clone().into(),
        server: None,
        at_once: 1,
    };
    judge(cx, examined, start, out).await
}

pub(super) async fn zone(
    cx: &StageContext,
    subject: &ZoneSubject<'_>,
    out: &mut TaskOutput,
) -> Passed {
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
    let examined = Examined {
        asset: AssetKey::name(subject.zone),
        host: subject.zone.clone().into(),
        server: None,
        at_once: 1,
    };
    judge(cx, examined, start, out).await
}

pub(super) async fn service(
    cx: &StageContext,
    target: &Target,
    service: &Service,
    out: &mut TaskOutput,
) {
    let (
        gate,
        feeds,
        Service {
            port,
            identity,
            tls,
            ..
        },
    ) = (&cx.gate, &cx.feeds, service);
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
    let (asset, socket) = (
        AssetKey::service(target.address(), *port),
        SocketAddr::new(target.address(), *port),
    );
    let examined = Examined {
        asset: asset.clone(),
        host: target.address().into(),
        server: Some(socket),
        at_once: 1,
    };
    let mut passed = judge(cx, examined, start, out).await;
    if cx
        .settings
        .checks_off
        .iter()
        .all(|off| checks::named(off).is_none_or(|check| !matches!(check.run, CheckFn::Service(_))))
    {
        note_if_unchecked(&asset, service, &passed, out);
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
    // A proxy or a portal that has taken the port over says nothing of the program behind it.
    let findings = std::mem::take(&mut passed.inapplicable);
    passed
        .findings
        .retain(|finding| !findings.contains(finding));
    let doubted = proof.clone().map(|proof| {
        proof.doubted(Some(
            "another program answers on the port than the one that showed it",
        ))
    });
    Passed {
        findings,
        ..Passed::default()
    }
    .conclude(doubted.ok_or(STOPPED_ANSWERING), out);
    passed.conclude(proof.ok_or(STOPPED_ANSWERING), out);
}

pub(super) async fn tls(
    cx: &StageContext,
    target: &Target,
    port: u16,
    asset: &AssetKey,
    handshake: &Handshake,
    out: &mut TaskOutput,
) {
    let (gate, host, socket) = (
        &cx.gate,
        &target.host(),
        SocketAddr::new(target.address(), port),
    );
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
    let examined = Examined {
        asset: asset.clone(),
        host,
        server: Some(socket),
        at_once: 1,
    };
    judge(cx, examined, start, out)
        .await
        .conclude(Ok(handshake.proof(socket)), out);
}

/// Runs the site checks whose ids are chosen.
pub(super) async fn site(
    cx: &StageContext,
    subject: &SiteSubject<'_>,
    chosen: &(dyn Fn(&str) -> bool + Sync),
    out: &mut TaskOutput,
) -> Passed {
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
    let at_once = if client.multiplexes() {
        MAX_CONCURRENT_REQUESTS
    } else {
        1
    };
    let examined = Examined {
        asset: AssetKey::site(site),
        host: site.host.clone(),
        server: Some(client.socket()),
        at_once,
    };
    judge(cx, examined, start, out).await
}

/// An empty list of findings reads as "all clear", so a service that no check knows is marked.
fn note_if_unchecked(asset: &AssetKey, service: &Service, passed: &Passed, out: &mut TaskOutput) {
    // A version is matched against the feeds whatever the protocol, and that looks at nothing else.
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
            "no check knows its protocol, so its set-up was not examined",
        );
    }
}

/// `start` is given each check with that check's earlier findings on the asset.
async fn judge<'a>(
    cx: &StageContext,
    Examined {
        asset,
        host,
        server,
        at_once,
    }: Examined,
    start: impl Fn(&Check, Vec<Finding>) -> Option<BoxFuture<'a, Verdict>> + Sync,
    out: &mut TaskOutput,
) -> Passed {
    let (settings, mut passed) = (&cx.settings, Passed::default());
    if !settings.runs(Stage::Checks) {
        return passed;
    }
    let known = cx.memory.findings(&asset).await;
    let earlier = |check: &'static Check| {
        known
            .iter()
            .flatten()
            .filter(move |(_, finding)| finding.check == check.id)
    };
    let is_on = |check: &&&Check| !settings.checks_off.iter().any(|off| off == check.id);
    let mut verdicts = Vec::new();
    // The intrusive checks come last and one by one, since a site may hold them against the scanner.
    for (intrusive, at_once) in [(false, at_once), (true, 1)] {
        if intrusive && !cx.gate.policy().settings.intrusive_checks {
            break;
        }
        let begun = checks::all()
            .iter()
            .filter(|check| check.intrusive == intrusive)
            .filter(is_on)
            .filter_map(|&check| {
                let running = start(
                    check,
                    earlier(check).map(|(_, finding)| finding.clone()).collect(),
                )?;
                Some(running.map(move |verdict| (check, verdict)))
            });
        verdicts.extend(
            stream::iter(begun)
                .buffer_unordered(at_once)
                .collect::<Vec<_>>()
                .boxed()
                .await,
        );
    }
    verdicts.sort_by_key(|(check, _)| check.id);
    let mut unsure = Vec::new();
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
                Some(reason) => drop(out.found.record(key, Evidence::unknown(reason))),
                None => passed.findings.push(key.clone()),
            }
            passed
                .inapplicable
                .extend((verdict == Verdict::DoesNotApply).then(|| key.clone()));
        }
        match verdict {
            Verdict::CouldNotTell(reason) => unsure.push(format!("{}: {reason}", check.id)),
            Verdict::DoesNotApply => {}
            Verdict::FailAtLeast(failures) if failures.is_empty() => {}
            _ => passed.applied.push(check.id),
        }
    }
    if let Some((first, others)) = unsure.split_first() {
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

/// Why a verdict that does not repeat an earlier finding does not clear it either.
fn doubt<'a>(verdict: &'a Verdict, earlier: &Finding) -> Option<&'a str> {
    match verdict {
        Verdict::CouldNotTell(reason) => Some(reason),
        Verdict::FailAtLeast(_) => Some("its check could not look at everything"),
        Verdict::Partly { open, .. } if open.contains(&earlier.instance) => {
            Some("its check could not look again where and how it was seen")
        }
        Verdict::Partly { .. } | Verdict::Pass | Verdict::Fail(_) | Verdict::DoesNotApply => None,
    }
}

const STOPPED_ANSWERING: &str = "the port stopped answering while it was checked";
