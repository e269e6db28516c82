//! Asks whether a TCP port is open, with a time-out learnt from the address's own answers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::gate::{Lane, PROBES_IN_FLIGHT_PER_ADDRESS, dial};
use super::{Gate, NetError, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortState {
    Open,
    Closed,
    Silent,
    /// Nothing was sent: the scope forbids it, or there is no route.
    NotAsked,
}

/// Probes the ports of one address.
pub struct Prober<'a> {
    gate: &'a Gate,
    target: &'a Target,
    lane: Arc<Lane>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    answers: u32,
    silences: u32,
    quickest: Duration,
    smoothed: Duration,
}

impl<'a> Prober<'a> {
    pub fn new(gate: &'a Gate, target: &'a Target) -> Self {
        Self { gate, target, lane: gate.lane(target.address()), history: Mutex::default() }
    }

    /// Whether any port has answered, as open or as closed.
    pub fn is_alive(&self) -> bool {
        self.history.lock().answers > 0
    }

    /// Whether most ports answer, so that a silence is a lost packet rather than a firewall.
    pub fn is_talkative(&self) -> bool {
        let history = self.history.lock();
        history.answers > history.silences.max(8)
    }

    /// Probes each port, and again, with more patience, while it is silent: `tries` times in all.
    pub async fn sweep(&self, ports: &[u16], tries: u32) -> Vec<(u16, PortState)> {
        let mut states = Vec::with_capacity(ports.len());
        let mut waiting = ports.to_vec();
        for attempt in 0..tries {
            let probes =
                futures_util::stream::iter(waiting).map(|port| async move { (port, self.probe(port, attempt).await) });
            let round: Vec<(u16, PortState)> = probes.buffer_unordered(PROBES_IN_FLIGHT_PER_ADDRESS).collect().await;
            let (again, done): (Vec<_>, Vec<_>) =
                round.into_iter().partition(|(_, state)| *state == PortState::Silent && attempt + 1 < tries);
            states.extend(done);
            waiting = again.into_iter().map(|(port, _)| port).collect();
        }
        states
    }

    async fn probe(&self, port: u16, attempt: u32) -> PortState {
        let _near = self.lane.probes_in_flight.acquire().await;
        self.lane.probes.token().await;
        let _slot = self.gate.probe_window.slot().await;
        loop {
            self.gate.probe_pace.token().await;
            if self.gate.policy().settings.max_rate.is_some() {
                if self.gate.policy().rules.check_port(self.target.route(), port).is_err() {
                    return PortState::NotAsked;
                }
                self.gate.ceiling.bulk_token().await;
            }
            if self.gate.policy_in_window().await.rules.check_port(self.target.route(), port).is_err() {
                return PortState::NotAsked;
            }
            let sent = Instant::now();
            let state = match dial(SocketAddr::new(self.target.address(), port), self.patience(attempt)).await {
                Ok(None) => continue,
                Ok(Some(_)) => PortState::Open,
                Err(NetError::Closed) => PortState::Closed,
                Err(NetError::Silent) => PortState::Silent,
                Err(_) => return PortState::NotAsked,
            };
            self.learn((state != PortState::Silent).then(|| sent.elapsed()));
            return state;
        }
    }

    fn patience(&self, attempt: u32) -> Duration {
        let history = self.history.lock();
        let first = if history.answers == 0 { UNMEASURED } else { history.smoothed * 3 + MARGIN };
        (first + first * attempt / 2).min(self.gate.connect_timeout())
    }

    fn learn(&self, round_trip: Option<Duration>) {
        let talkative = self.is_talkative();
        let mut history = self.history.lock();
        let Some(round_trip) = round_trip else {
            history.silences += 1;
            // A firewall that starts to drop is not congestion, so only isolated silences count as loss.
            return self.gate.probe_window.record(talkative && history.silences * 4 < history.answers);
        };
        if history.answers == 0 {
            (history.quickest, history.smoothed) = (round_trip, round_trip);
        }
        history.answers += 1;
        history.quickest = history.quickest.min(round_trip);
        history.smoothed = (history.smoothed * 7 + round_trip) / 8;
        self.gate.probe_window.record(round_trip > history.quickest * 2 + QUEUEING);
    }
}

/// The wait for an address that has not answered yet.
const UNMEASURED: Duration = Duration::from_millis(1500);
/// Added to three round trips for one that has.
const MARGIN: Duration = Duration::from_millis(300);
/// A delay, beyond twice the quickest round trip, that shows a queue building on the path.
const QUEUEING: Duration = Duration::from_millis(150);
