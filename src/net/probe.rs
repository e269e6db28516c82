//! Scans the TCP ports of one address, with a timeout that adapts to its round-trip time.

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

use super::gate::{AddressLimits, PROBES_IN_FLIGHT_PER_ADDRESS};
use super::pace::MIN_WINDOW;
use super::socket::dial;
use super::syn::RawSocket;
use super::{Gate, NetError, PortState, Target};

/// Probes the ports of one address.
pub struct Prober<'a> {
    gate: &'a Gate,
    target: &'a Target,
    limits: Arc<AddressLimits>,
    max_timeout: Duration,
    stats: Mutex<ProbeStats>,
}

/// Ports that are probed together. A port that the scope refuses has no permits, and is not probed.
type Batch<'a> = Vec<(u16, Option<Permits<'a>>)>;

/// A SYN probe that is waiting for its response.
struct PendingProbe<'a> {
    port: u16,
    sent: Instant,
    _permits: Permits<'a>,
}

/// The permits that a probe holds while in flight: one of its address's, and one of the gate's
/// window.
struct Permits<'a> {
    _address: SemaphorePermit<'a>,
    _window: SemaphorePermit<'a>,
}

#[derive(Default)]
struct ProbeStats {
    responses: u32,
    timeouts: u32,
    min_round_trip: Duration,
    smoothed_round_trip: Duration,
}

impl<'a> Prober<'a> {
    pub fn new(gate: &'a Gate, target: &'a Target) -> Self {
        Self {
            gate,
            target,
            limits: gate.limits(target.address()),
            max_timeout: gate.connect_timeout(),
            stats: Mutex::default(),
        }
    }

    /// Returns whether any port has responded, as open or as closed.
    pub fn is_alive(&self) -> bool {
        self.stats.lock().responses > 0
    }

    /// Returns whether most ports respond, in which case a timeout suggests a lost packet rather
    /// than a firewall.
    pub fn is_responsive(&self) -> bool {
        let stats = self.stats.lock();
        stats.responses > stats.timeouts.max(8)
    }

    /// Probes each port up to `tries` times. Only silent ports are retried, each time with a longer
    /// timeout.
    pub async fn scan(&self, ports: &[u16], tries: u32) -> Vec<(u16, PortState)> {
        let mut states = Vec::with_capacity(ports.len());
        let mut waiting = ports.to_vec();
        for attempt in 0..tries {
            if waiting.is_empty() {
                break;
            }
            // Some sandboxes let a raw socket open but deliver nothing to it. Until one has
            // received a response, a port is reported as silent only after a full connection
            // attempt.
            let may_use_syn = self.gate.policy().settings.syn_probes
                && waiting.len() > MAX_CONNECT_ONLY_PORTS
                && (self.raw_socket_works().load(Ordering::Relaxed) || (attempt == 0 && tries > 1));
            let round = if may_use_syn && let Ok(socket) = RawSocket::open(self.target.address()) {
                self.syn_scan(&socket, waiting, attempt).await
            } else {
                self.connect_scan(waiting, attempt).await
            };
            let (again, done): (Vec<_>, Vec<_>) = round
                .into_iter()
                .partition(|(_, state)| *state == PortState::Silent && attempt + 1 < tries);
            states.extend(done);
            waiting = again.into_iter().map(|(port, _)| port).collect();
        }
        states
    }

    /// Yields the ports in batches, each as soon as the limits allow it to be sent.
    fn batches(&self, ports: Vec<u16>) -> impl FusedStream<Item = Batch<'_>> {
        let batches = stream::unfold((ports, 0), move |(ports, from)| async move {
            let batch = self
                .admit(ports.get(from..).filter(|rest| !rest.is_empty())?)
                .await?;
            let next = from + batch.len();
            Some((batch, (ports, next)))
        });
        batches.fuse()
    }

    /// Waits until the first few of `ports` may be probed, and returns them. Under a rate ceiling a
    /// batch has one port.
    async fn admit(&self, ports: &[u16]) -> Option<Batch<'_>> {
        let (policy, route) = (self.gate.policy(), self.target.route());
        let has_ceiling = policy.settings.max_rate.is_some();
        let batch_size = if has_ceiling {
            1
        } else {
            (policy.settings.probe_rate as usize / 100).clamp(1, MIN_WINDOW)
        };
        let mut address_permits = self
            .limits
            .probes_in_flight
            .acquire_many(ports.len().min(batch_size) as u32)
            .await
            .ok()?;
        self.limits
            .probes
            .acquire(address_permits.num_permits() as u32)
            .await;
        let mut slots = self
            .gate
            .probe_window
            .slots(address_permits.num_permits())
            .await?;
        self.gate
            .probe_pace
            .acquire(slots.num_permits() as u32)
            .await;
        let ports = ports.get(..slots.num_permits())?;
        let policy = self.gate.policy();
        // The ceiling is read again, because one may have been set during the wait.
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
        let policy = self.gate.wait_for_policy().await;
        let check = policy.rules.port_check(route);
        let mut permits = |port| {
            check.as_ref().ok()?(port).ok()?;
            Some(Permits {
                _address: address_permits.split(1)?,
                _window: slots.split(1)?,
            })
        };
        Some(ports.iter().map(|port| (*port, permits(*port))).collect())
    }

    /// Probes each port with a full TCP connection.
    async fn connect_scan(&self, ports: Vec<u16>, attempt: u32) -> Vec<(u16, PortState)> {
        let probe = move |(port, permits)| async move {
            (port, self.connect(port, permits, attempt).await)
        };
        self.batches(ports)
            .flat_map(stream::iter)
            .map(probe)
            .buffer_unordered(PROBES_IN_FLIGHT_PER_ADDRESS)
            .collect()
            .boxed()
            .await
    }

    async fn connect<'s>(
        &'s self,
        port: u16,
        mut permits: Option<Permits<'s>>,
        attempt: u32,
    ) -> PortState {
        while let Some(held) = permits {
            let sent = Instant::now();
            let state = match dial(
                SocketAddr::new(self.target.address(), port),
                self.timeout(attempt),
            )
            .await
            {
                Ok(None) => {
                    // This machine ran out of file descriptors, so queue for new permits and retry.
                    drop(held);
                    permits = Box::pin(self.admit(&[port]))
                        .await
                        .and_then(|mut batch| batch.pop()?.1);
                    continue;
                }
                Ok(Some(_)) => PortState::Open,
                Err(NetError::Closed) => PortState::Closed,
                Err(NetError::Silent) => PortState::Silent,
                Err(_) => break,
            };
            self.record((state != PortState::Silent).then(|| sent.elapsed()));
            return state;
        }
        PortState::NotAsked
    }

    /// Probes each port with one SYN. If the kernel will not send it, a full connection is tried.
    async fn syn_scan(
        &self,
        socket: &RawSocket,
        ports: Vec<u16>,
        attempt: u32,
    ) -> Vec<(u16, PortState)> {
        let (mut states, mut unsent) = (Vec::with_capacity(ports.len()), Vec::new());
        let mut batches = pin!(self.batches(ports));
        let mut pending: VecDeque<PendingProbe<'_>> = VecDeque::new();
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        while !(pending.is_empty() && batches.is_terminated()) {
            tokio::select! {
                // Responses waiting in the socket are read before any probe is timed out.
                biased;
                response = socket.next_response() => {
                    if let Ok(response) = response {
                        states.extend(self.complete(&mut pending, response));
                    }
                }
                () = &mut timer, if !pending.is_empty() => {
                    states.extend(socket.buffered_responses().filter_map(|early| self.complete(&mut pending, early)));
                    let timeout = self.timeout(attempt);
                    while let Some(probe) = pending.pop_front_if(|probe| probe.sent.elapsed() >= timeout) {
                        self.record(None);
                        states.push((probe.port, PortState::Silent));
                    }
                    timer.as_mut().reset(Instant::now() + TIMEOUT_CHECK_INTERVAL);
                }
                batch = batches.next(), if !batches.is_terminated() => {
                    for (port, permits) in batch.into_iter().flatten() {
                        match permits {
                            Some(_permits) if socket.send(port).await.is_ok() => {
                                pending.push_back(PendingProbe { port, sent: Instant::now(), _permits });
                            }
                            Some(_) => unsent.push(port),
                            None => states.push((port, PortState::NotAsked)),
                        }
                    }
                    states.extend(socket.buffered_responses().filter_map(|early| self.complete(&mut pending, early)));
                }
            }
        }
        states.extend(self.connect_scan(unsent, attempt).await);
        states
    }

    /// Removes the probe that `response` belongs to, and returns the response. Returns `None` if no
    /// probe was waiting for it.
    fn complete(
        &self,
        pending: &mut VecDeque<PendingProbe<'_>>,
        response: (u16, PortState),
    ) -> Option<(u16, PortState)> {
        let probe = pending.remove(pending.iter().position(|probe| probe.port == response.0)?)?;
        self.raw_socket_works().store(true, Ordering::Relaxed);
        self.record(Some(probe.sent.elapsed()));
        Some(response)
    }

    /// Returns the flag that says whether a raw socket has had a response in this address family.
    fn raw_socket_works(&self) -> &AtomicBool {
        &self.gate.raw_socket_works[usize::from(self.target.address().is_ipv6())]
    }

    fn timeout(&self, attempt: u32) -> Duration {
        let stats = self.stats.lock();
        let first = if stats.responses == 0 {
            INITIAL_TIMEOUT
        } else {
            stats.smoothed_round_trip * 3 + TIMEOUT_MARGIN
        };
        (first + first * attempt / 2).min(self.max_timeout)
    }

    /// Records a probe's round-trip time, or `None` for a timeout, and informs the gate's window.
    fn record(&self, round_trip: Option<Duration>) {
        let is_responsive = self.is_responsive();
        let mut stats = self.stats.lock();
        let Some(round_trip) = round_trip else {
            stats.timeouts += 1;
            // A firewall that starts dropping packets is not congestion, so only isolated timeouts
            // count as loss.
            return self
                .gate
                .probe_window
                .record(is_responsive && stats.timeouts * 4 < stats.responses);
        };
        if stats.responses == 0 {
            (stats.min_round_trip, stats.smoothed_round_trip) = (round_trip, round_trip);
        }
        stats.responses += 1;
        stats.min_round_trip = stats.min_round_trip.min(round_trip);
        stats.smoothed_round_trip = (stats.smoothed_round_trip * 7 + round_trip) / 8;
        self.gate
            .probe_window
            .record(round_trip > stats.min_round_trip * 2 + QUEUEING_DELAY);
    }
}

/// Up to this many ports are always probed with full connections.
const MAX_CONNECT_ONLY_PORTS: usize = 8;
/// How often pending SYN probes are checked for a timeout.
const TIMEOUT_CHECK_INTERVAL: Duration = Duration::from_millis(40);
/// The timeout for an address that has not responded yet.
const INITIAL_TIMEOUT: Duration = Duration::from_millis(1500);
/// The timeout for an address that has responded is three round trips plus this margin.
const TIMEOUT_MARGIN: Duration = Duration::from_millis(300);
/// A delay of this much beyond twice the shortest round trip shows a queue building on the path.
const QUEUEING_DELAY: Duration = Duration::from_millis(150);
