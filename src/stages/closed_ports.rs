//! Decides whether ports that used to be open are really closed, or only seem so because a firewall
//! rejects, drops or throttles the probes.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::StageContext;
use crate::model::Evidence;
use crate::net::{PortState, Prober, Target};

pub(super) type PortStates = BTreeMap<u16, PortState>;

/// A port whose state is known. It is probed right after the others, so anything that blocks their
/// probes blocks its probe too.
struct ControlPort {
    /// The control's target, or `None` if it is on the address that is being scanned.
    other_target: Option<Target>,
    port: u16,
    state: PortState,
}

/// Probes `suspects` several more times, each time together with a control port, and returns the
/// evidence for each. `known` lists all the ports that were open on the address. `states` is
/// updated with the new results.
pub(super) async fn confirm(
    cx: &StageContext,
    (target, prober): (&Target, &Prober<'_>),
    suspects: &[u16],
    known: &[u16],
    states: &mut PortStates,
) -> Vec<(u16, Evidence)> {
    if suspects.is_empty() {
        return Vec::new();
    }
    let (control, doubt) = choose_control(cx, prober, suspects, known, states).await;
    let control_state = control
        .as_ref()
        .filter(|control| control.other_target.is_none())
        .map(|control| control.state);
    let proof = |port: u16, state: PortState| {
        state.proof(SocketAddr::new(target.address(), port), control_state)
    };
    let mut waiting: Vec<u16> = suspects.to_vec();
    waiting.retain(|port| {
        states
            .get(port)
            .is_some_and(|state| proof(*port, *state).is_some())
    });
    let mut evidence: BTreeMap<u16, Evidence> = suspects
        .iter()
        .map(|port| (*port, Evidence::unknown(SILENT)))
        .collect();
    for round in 1..=SILENT_ROUNDS {
        if waiting.is_empty() {
            break;
        }
        tokio::time::sleep(PAUSE).await;
        let scan = prober.scan(&waiting, 1);
        let control_check = control_is_unchanged(cx, prober, control.as_ref());
        let (results, control_holds) = tokio::join!(biased; scan, control_check);
        waiting.clear();
        for (port, state) in results {
            let is_stable = states.insert(port, state) == Some(state) && control_holds;
            let rounds = if state == PortState::Closed {
                CLOSED_ROUNDS
            } else {
                SILENT_ROUNDS
            };
            let conclusion = match proof(port, state).filter(|_| is_stable) {
                _ if state == PortState::Open => Evidence::Present,
                None => Evidence::unknown(UNSTABLE),
                Some(proof) if round == rounds => Evidence::Absent(proof.doubted(doubt)),
                Some(_) => {
                    waiting.push(port);
                    continue;
                }
            };
            evidence.insert(port, conclusion);
        }
    }
    evidence.into_iter().collect()
}

/// Returns the best available control port, and the doubt that remains with it.
async fn choose_control(
    cx: &StageContext,
    prober: &Prober<'_>,
    suspects: &[u16],
    known: &[u16],
    states: &PortStates,
) -> (Option<ControlPort>, Option<&'static str>) {
    let in_state = |wanted| {
        states
            .iter()
            .find(|(port, state)| **state == wanted && !suspects.contains(port))
    };
    let on_same_address = |port, state| {
        Some(ControlPort {
            other_target: None,
            port,
            state,
        })
    };
    if let Some((port, _)) = in_state(PortState::Open) {
        return (on_same_address(*port, PortState::Open), None);
    }
    let unprobed: Vec<u16> = known
        .iter()
        .copied()
        .filter(|port| !states.contains_key(port))
        .take(MAX_CONTROLS)
        .collect();
    if let Some((port, _)) = prober
        .scan(&unprobed, 2)
        .await
        .into_iter()
        .find(|(_, state)| *state == PortState::Open)
    {
        return (on_same_address(port, PortState::Open), None);
    }
    let doubt = (known.len() > 1).then_some("every port of its address stopped answering at once");
    let has_refused = suspects
        .iter()
        .any(|port| states.get(port) == Some(&PortState::Closed));
    if !has_refused {
        return (
            in_state(PortState::Closed)
                .and_then(|(port, _)| on_same_address(*port, PortState::Closed)),
            doubt,
        );
    }
    match cx.connectivity.check.open_port(&cx.gate).await {
        Some((target, port)) => (
            Some(ControlPort {
                other_target: Some(target),
                port,
                state: PortState::Open,
            }),
            doubt,
        ),
        None => (
            None,
            Some("no known open port responded, as if a firewall rejected the scanner"),
        ),
    }
}

/// Returns whether the control port is still in its known state, or `true` if there is none.
async fn control_is_unchanged(
    cx: &StageContext,
    prober: &Prober<'_>,
    control: Option<&ControlPort>,
) -> bool {
    let Some(ControlPort {
        other_target,
        port,
        state,
    }) = control
    else {
        return true;
    };
    let other = other_target
        .as_ref()
        .map(|target| Prober::new(&cx.gate, target));
    other.as_ref().unwrap_or(prober).scan(&[*port], 1).await == [(*port, *state)]
}

const CLOSED_ROUNDS: u32 = 4;
/// With this many rounds, a network that loses half of all packets makes an open port seem silent
/// once in 65,000 times.
const SILENT_ROUNDS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(100);
const MAX_CONTROLS: usize = 8;
const SILENT: &str = "the port gave no answer";
const UNSTABLE: &str = "probes of the port, or of a control port, were lost or rejected at random";
