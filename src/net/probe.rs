//! Asks whether a TCP port is open, with a time-out learnt from the address's own answers.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::{self, FusedStream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use super::gate::{Lane, PROBES_IN_FLIGHT_PER_ADDRESS};
use super::pace::NARROWEST;
use super::socket::dial;
use super::syn::Line;
use super::{Gate, NetError, PortState, Target};

/// Probes the ports of one address.
pub struct Prober<'a> {
    gate: &'a Gate,
    target: &'a Target,
    lane: Arc<Lane>,
    most_patience: Duration,
    history: Mutex<History>,
}

/// Probes that leave together. One that may not leave has no places.
type Volley<'a> = Vec<(u16, Option<Places<'a>>)>;

/// A half-open probe that waits for its answer.
struct Flying<'a> {
    port: u16,
    sent: Instant,
    _places: Places<'a>,
}

/// What a probe holds while in flight: a place at its address, and one in the gate's window.
struct Places<'a> {
    _near: SemaphorePermit<'a>,
    _slot: SemaphorePermit<'a>,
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
        Self {
            gate,
            target,
            lane: gate.lane(target.address()),
            most_patience: gate.connect_timeout(),
            history: Mutex::default(),
        }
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
            if waiting.is_empty() {
                break;
            }
            // Some sandboxes open a raw socket and never answer it. Until one has, no silence rests on it alone.
            let may_be_half_open = self.gate.policy().settings.syn_probes
                && waiting.len() > ALWAYS_CONNECTED
                && (self.hears_raw().load(Ordering::Relaxed) || (attempt == 0 && tries > 1));
            let round = match may_be_half_open.then(|| Line::open(self.target.address())) {
                Some(Ok(line)) => self.half_open(&line, waiting, attempt).await,
                _ => self.connected(waiting, attempt).await,
            };
            let (again, done): (Vec<_>, Vec<_>) =
                round.into_iter().partition(|(_, state)| *state == PortState::Silent && attempt + 1 < tries);
            states.extend(done);
            waiting = again.into_iter().map(|(port, _)| port).collect();
        }
        states
    }

    /// The ports in volleys, each when it may leave.
    fn admitted(&self, ports: Vec<u16>) -> impl FusedStream<Item = Volley<'_>> {
        let volleys = stream::unfold((ports, 0), move |(ports, from)| async move {
            let volley = self.admit(ports.get(from..).filter(|rest| !rest.is_empty())?).await?;
            let next = from + volley.len();
            Some((volley, (ports, next)))
        });
        volleys.fuse()
    }

    /// Waits until the first few of these probes may leave together. Under a ceiling they leave one by one.
    async fn admit(&self, ports: &[u16]) -> Option<Volley<'_>> {
        let (policy, route) = (self.gate.policy(), self.target.route());
        let has_ceiling = policy.settings.max_rate.is_some();
        let most = if has_ceiling { 1 } else { (policy.settings.probe_rate as usize / 100).clamp(1, NARROWEST) };
        let mut near = self.lane.probes_in_flight.acquire_many(ports.len().min(most) as u32).await.ok()?;
        self.lane.probes.turns(near.num_permits() as u32).await;
        let mut slots = self.gate.probe_window.slots(near.num_permits()).await?;
        self.gate.probe_pace.turns(slots.num_permits() as u32).await;
        let ports = ports.get(..slots.num_permits())?;
        let policy = self.gate.policy();
        // A ceiling may have been set during the wait, so even here only the first probe goes under one.
        let ports = if policy.settings.max_rate.is_some() {
            let first = *ports.first()?;
            if policy.rules.check_port(route, first).is_err() {
                return Some(vec![(first, None)]);
            }
            self.gate.ceiling.bulk_token().await;
            ports.get(..1)?
        } else {
            ports
        };
        let policy = self.gate.policy_in_window().await;
        let check = policy.rules.port_check(route);
        let mut places = |port| {
            check.as_ref().ok()?(port).ok()?;
            Some(Places { _near: near.split(1)?, _slot: slots.split(1)? })
        };
        Some(ports.iter().map(|port| (*port, places(*port))).collect())
    }

    /// One connection to each port.
    async fn connected(&self, ports: Vec<u16>, attempt: u32) -> Vec<(u16, PortState)> {
        let probe = move |(port, places)| async move { (port, self.connect(port, places, attempt).await) };
        self.admitted(ports)
            .flat_map(stream::iter)
            .map(probe)
            .buffer_unordered(PROBES_IN_FLIGHT_PER_ADDRESS)
            .collect()
            .boxed()
            .await
    }

    async fn connect<'s>(&'s self, port: u16, mut places: Option<Places<'s>>, attempt: u32) -> PortState {
        while let Some(held) = places {
            let sent = Instant::now();
            let state = match dial(SocketAddr::new(self.target.address(), port), self.patience(attempt)).await {
                Ok(None) => {
                    drop(held);
                    places = Box::pin(self.admit(&[port])).await.and_then(|mut volley| volley.pop()?.1);
                    continue;
                }
                Ok(Some(_)) => PortState::Open,
                Err(NetError::Closed) => PortState::Closed,
                Err(NetError::Silent) => PortState::Silent,
                Err(_) => break,
            };
            self.learn((state != PortState::Silent).then(|| sent.elapsed()));
            return state;
        }
        PortState::NotAsked
    }

    /// One SYN to each port. Where the kernel will not send it, a connection is tried.
    async fn half_open(&self, line: &Line, ports: Vec<u16>, attempt: u32) -> Vec<(u16, PortState)> {
        let (mut states, mut unsent) = (Vec::with_capacity(ports.len()), Vec::new());
        let mut admitted = pin!(self.admitted(ports));
        let mut flying: VecDeque<Flying<'_>> = VecDeque::new();
        let mut alarm = pin!(tokio::time::sleep(Duration::ZERO));
        while !(flying.is_empty() && admitted.is_terminated()) {
            tokio::select! {
                // Answers that wait in the socket are read before any probe is taken for lost.
                biased;
                answer = line.answer() => states.extend(answer.ok().and_then(|answer| self.land(&mut flying, answer))),
                () = &mut alarm, if !flying.is_empty() => {
                    states.extend(line.answers_so_far().filter_map(|answer| self.land(&mut flying, answer)));
                    let patience = self.patience(attempt);
                    while let Some(Flying { port, .. }) = flying.pop_front_if(|probe| probe.sent.elapsed() >= patience) {
                        self.learn(None);
                        states.push((port, PortState::Silent));
                    }
                    alarm.as_mut().reset(Instant::now() + TICK);
                }
                volley = admitted.next(), if !admitted.is_terminated() => {
                    for (port, places) in volley.into_iter().flatten() {
                        match places {
                            Some(_places) if line.send(port).await.is_ok() => {
                                flying.push_back(Flying { port, sent: Instant::now(), _places });
                            }
                            Some(_) => unsent.push(port),
                            None => states.push((port, PortState::NotAsked)),
                        }
                    }
                    states.extend(line.answers_so_far().filter_map(|answer| self.land(&mut flying, answer)));
                }
            }
        }
        states.extend(self.connected(unsent, attempt).await);
        states
    }

    /// Gives the answer back if a probe was waiting for it.
    fn land(&self, flying: &mut VecDeque<Flying<'_>>, answer: (u16, PortState)) -> Option<(u16, PortState)> {
        let probe = flying.remove(flying.iter().position(|probe| probe.port == answer.0)?)?;
        self.hears_raw().store(true, Ordering::Relaxed);
        self.learn(Some(probe.sent.elapsed()));
        Some(answer)
    }

    /// Whether a raw socket has had an answer in this address's family.
    fn hears_raw(&self) -> &AtomicBool {
        &self.gate.hears_raw[usize::from(self.target.address().is_ipv6())]
    }

    fn patience(&self, attempt: u32) -> Duration {
        let history = self.history.lock();
        let first = if history.answers == 0 { UNMEASURED } else { history.smoothed * 3 + MARGIN };
        (first + first * attempt / 2).min(self.most_patience)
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

/// So few ports are probed by whole connections.
const ALWAYS_CONNECTED: usize = 8;
/// How often half-open probes are looked over for those whose time is up.
const TICK: Duration = Duration::from_millis(40);
/// The wait for an address that has not answered yet.
const UNMEASURED: Duration = Duration::from_millis(1500);
/// Added to three round trips for one that has.
const MARGIN: Duration = Duration::from_millis(300);
/// A delay, beyond twice the quickest round trip, that shows a queue building on the path.
const QUEUEING: Duration = Duration::from_millis(150);
