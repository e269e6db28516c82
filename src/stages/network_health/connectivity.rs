//! Tests whether connections reach the targets, by probing ports that are known to be open.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;

use super::{Health, HealthCheck};
use crate::model::Host;
use crate::net::{Gate, PortState, Prober, Target};

pub(in crate::stages) struct Connectivity {
    /// Web ports that this run has found open, each on a different address. Other kinds of server
    /// may ban a client that keeps connecting without sending anything.
    discovered: Mutex<Vec<(Target, u16)>>,
    /// Open ports of the previous version. They are probed only after a known asset has gone
    /// missing.
    previous_ports: Vec<(Host, u16)>,
    is_suspect: AtomicBool,
}

impl Connectivity {
    pub(in crate::stages) fn new(previous_ports: Vec<(Host, u16)>) -> Self {
        Self {
            discovered: Mutex::default(),
            previous_ports,
            is_suspect: false.into(),
        }
    }

    pub(in crate::stages) fn add_open_port(&self, target: &Target, port: u16) {
        let mut discovered = self.discovered.lock();
        if discovered.len() < MAX_DISCOVERED
            && discovered
                .iter()
                .all(|(known, _)| known.address() != target.address())
        {
            discovered.push((target.clone(), port));
        }
    }

    /// Makes the next test fall back on the ports of the previous version.
    pub(in crate::stages) fn mark_suspect(&self) {
        self.is_suspect.store(true, Ordering::Relaxed);
    }

    /// Returns a port that is open now, to serve as a control for ports that are not.
    pub(in crate::stages) async fn open_port(&self, gate: &Arc<Gate>) -> Option<(Target, u16)> {
        self.search(gate, true).await.ok()
    }

    /// Finds an open port. The error says whether there was any port to try.
    async fn search(
        &self,
        gate: &Arc<Gate>,
        with_previous_ports: bool,
    ) -> Result<(Target, u16), bool> {
        let mut candidates = {
            let mut discovered = self.discovered.lock();
            // The ports are rotated, so that no single server receives all the tests.
            if !discovered.is_empty() {
                discovered.rotate_left(1);
            }
            discovered.clone()
        };
        candidates.retain(|(target, port)| {
            gate.policy()
                .rules
                .check_port(target.route(), *port)
                .is_ok()
        });
        let mut has_tried = !candidates.is_empty();
        for (candidates, tries) in [
            (candidates.get(..1).unwrap_or_default(), 1),
            (&candidates, 2),
        ] {
            if let Some(open) = first_open(gate, candidates, tries).await {
                return Ok(open);
            }
        }
        let previous_ports = if with_previous_ports || has_tried {
            self.previous_ports.as_slice()
        } else {
            &[]
        };
        for (host, port) in previous_ports {
            let Ok(target) = gate.locate(host, *port).await else {
                continue;
            };
            let socket = SocketAddr::new(target.address(), *port);
            if candidates
                .iter()
                .all(|(known, port)| SocketAddr::new(known.address(), *port) != socket)
            {
                candidates.push((target, *port));
                has_tried = true;
            }
        }
        first_open(gate, &candidates, 2).await.ok_or(has_tried)
    }
}

impl HealthCheck for Connectivity {
    fn test<'a>(&'a self, gate: &'a Arc<Gate>, is_recovering: bool) -> BoxFuture<'a, Health> {
        Box::pin(async move {
            let is_suspect = self.is_suspect.load(Ordering::Relaxed);
            let found = self.search(gate, is_suspect || is_recovering).await;
            // The flag is cleared only now, because a test may be cancelled halfway.
            self.is_suspect.fetch_and(!is_suspect, Ordering::Relaxed);
            if found == Err(true) {
                Health::Unhealthy
            } else {
                Health::Healthy
            }
        })
    }

    fn min_interval(&self) -> Duration {
        Duration::from_millis(250)
    }
}

async fn first_open(
    gate: &Arc<Gate>,
    candidates: &[(Target, u16)],
    tries: u32,
) -> Option<(Target, u16)> {
    let mut probes = FuturesUnordered::new();
    for (target, port) in candidates {
        probes.push(async move {
            let states = Prober::new(gate, target).scan(&[*port], tries).await;
            states
                .contains(&(*port, PortState::Open))
                .then(|| (target.clone(), *port))
        });
    }
    while let Some(probed) = probes.next().await {
        if probed.is_some() {
            return probed;
        }
    }
    None
}

const MAX_DISCOVERED: usize = 4;
