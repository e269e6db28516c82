//! Decides whether ports that were open are closed, or only seem so through a firewall that rejects, drops or throttles.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::StageContext;
use crate::model::Evidence;
use crate::net::{PortState, Prober, Target};

pub(super) type States = BTreeMap<u16, PortState>;

/// A port whose answer is known. It is probed just after the others, so whatever stops their probes stops its too.
struct Control {
    /// `None` if it is on the same address.
    elsewhere: Option<Target>,
    port: u16,
    state: PortState,
}

/// Probes `suspects` several more times, each time beside a control. `known` are all the ports that were open on the
/// address, and `states` is brought up to date.
pub(super) async fn confirm(
    cx: &StageContext,
    (target, prober): (&Target, &Prober<'_>),
    suspects: &[u16],
    known: &[u16],
    states: &mut States,
) -> Vec<(u16, Evidence)> {
    if suspects.is_empty() {
        return Vec::new();
    }
    let (control, doubt) = choose_control(cx, prober, suspects, known, states).await;
    let beside = control
        .as_ref()
        .filter(|control| control.elsewhere.is_none())
        .map(|control| control.state);
    let proof =
        |port: u16, state: PortState| state.proof(SocketAddr::new(target.address(), port), beside);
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
        let (answers, is_sound) =
            tokio::join!(biased; prober.scan(&waiting, 1), answers(cx, prober, control.as_ref()));
        waiting.clear();
        for (port, state) in answers {
            let is_steady = states.insert(port, state) == Some(state) && is_sound;
            let rounds = if state == PortState::Closed {
                CLOSED_ROUNDS
            } else {
                SILENT_ROUNDS
            };
            match proof(port, state).filter(|_| is_steady) {
                _ if state == PortState::Open => drop(evidence.insert(port, Evidence::Present)),
                None => drop(evidence.insert(port, Evidence::unknown(UNSTEADY))),
                Some(proof) if round == rounds => {
                    drop(evidence.insert(port, Evidence::Absent(proof.doubted(doubt))))
                }
                Some(_) => waiting.push(port),
            }
        }
    }
    evidence.into_iter().collect()
}

/// The best control that there is, and the doubt that remains with it.
async fn choose_control(
    cx: &StageContext,
    prober: &Prober<'_>,
    suspects: &[u16],
    known: &[u16],
    states: &States,
) -> (Option<Control>, Option<&'static str>) {
    let in_state = |wanted| {
        states
            .iter()
            .find(|(port, state)| **state == wanted && !suspects.contains(port))
    };
    let here = |port, state| {
        Some(Control {
            elsewhere: None,
            port,
            state,
        })
    };
    if let Some((port, _)) = in_state(PortState::Open) {
        return (here(*port, PortState::Open), None);
    }
    let unasked: Vec<u16> = known
        .iter()
        .copied()
        .filter(|port| !states.contains_key(port))
        .take(MAX_CONTROLS)
        .collect();
    if let Some((port, _)) = prober
        .scan(&unasked, 2)
        .await
        .into_iter()
        .find(|(_, state)| *state == PortState::Open)
    {
        return (here(port, PortState::Open), None);
    }
    let doubt = (known.len() > 1).then_some("every port of its address stopped answering at once");
    let has_refused = suspects
        .iter()
        .any(|port| states.get(port) == Some(&PortState::Closed));
    if !has_refused {
        return (
            in_state(PortState::Closed).and_then(|(port, _)| here(*port, PortState::Closed)),
            doubt,
        );
    }
    match cx.path.aspect.open_port(&cx.gate).await {
        Some((target, port)) => (
            Some(Control {
                elsewhere: Some(target),
                port,
                state: PortState::Open,
            }),
            doubt,
        ),
        None => (
            None,
            Some("no port of the estate answered, as if a firewall rejected the scanner"),
        ),
    }
}

async fn answers(cx: &StageContext, prober: &Prober<'_>, control: Option<&Control>) -> bool {
    let Some(Control {
        elsewhere,
        port,
        state,
    }) = control
    else {
        return true;
    };
    let other = elsewhere
        .as_ref()
        .map(|target| Prober::new(&cx.gate, target));
    other.as_ref().unwrap_or(prober).scan(&[*port], 1).await == [(*port, *state)]
}

const CLOSED_ROUNDS: u32 = 4;
/// On a path that loses half of all packets, an open port passes for silent once in 65,000 times.
const SILENT_ROUNDS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(100);
const MAX_CONTROLS: usize = 8;
const SILENT: &str = "the port gave no answer";
const UNSTEADY: &str = "probes of the port, or of a control port, were lost or rejected at random";
