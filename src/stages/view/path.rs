//! Whether connections get through to the estate, judged by ports that are known to be open.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;

use super::{Aspect, Outcome};
use crate::model::Host;
use crate::net::{Gate, PortState, Prober, Target};

pub(in crate::stages) struct Path {
    /// Web ports that this run has found open, on different addresses. Other servers may ban a client that connects
    /// again and again without speaking.
    learnt: Mutex<Vec<(Target, u16)>>,
    /// From the version before. They are probed only once something known has gone missing.
    remembered: Vec<(Host, u16)>,
    is_suspect: AtomicBool,
}

impl Path {
    pub(in crate::stages) fn new(remembered: Vec<(Host, u16)>) -> Self {
        Self {
            learnt: Mutex::default(),
            remembered,
            is_suspect: false.into(),
        }
    }

    pub(in crate::stages) fn learn(&self, target: &Target, port: u16) {
        let mut learnt = self.learnt.lock();
        if learnt.len() < MAX_LEARNT
            && learnt
                .iter()
                .all(|(known, _)| known.address() != target.address())
        {
            learnt.push((target.clone(), port));
        }
    }

    /// Has the next test fall back on the remembered ports.
    pub(in crate::stages) fn suspect(&self) {
        self.is_suspect.store(true, Ordering::Relaxed);
    }

    /// A port that is open now, as a control for others that are not.
    pub(in crate::stages) async fn open_port(&self, gate: &Arc<Gate>) -> Option<(Target, u16)> {
        self.search(gate, true).await.ok()
    }

    /// Fails with whether there was any port to try.
    async fn search(&self, gate: &Arc<Gate>, with_remembered: bool) -> Result<(Target, u16), bool> {
        let mut candidates = {
            let mut learnt = self.learnt.lock();
            // They take turns, so that no one server bears all the tests.
            let turn = usize::from(!learnt.is_empty());
            learnt.rotate_left(turn);
            learnt.clone()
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
        for (host, port) in self
            .remembered
            .iter()
            .filter(|_| with_remembered || has_tried)
            .collect::<Vec<_>>()
        {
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

impl Aspect for Path {
    fn test<'a>(&'a self, gate: &'a Arc<Gate>, is_recovering: bool) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let is_suspect = self.is_suspect.load(Ordering::Relaxed);
            let found = self.search(gate, is_suspect || is_recovering).await;
            // Only now, since a test may be dropped halfway.
            self.is_suspect.fetch_and(!is_suspect, Ordering::Relaxed);
            if found == Err(true) {
                Outcome::Bad
            } else {
                Outcome::Sound
            }
        })
    }

    fn spacing(&self) -> Duration {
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

const MAX_LEARNT: usize = 4;
