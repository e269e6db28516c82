//! Whether the resolvers tell the truth.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Aspect, Outcome};
use crate::model::{DomainName, GapKind, Stage};
use crate::net::Gate;
use crate::net::dns::{ReferenceNames, ResolverProblem};
use crate::stages::TaskOutput;

pub(in crate::stages) struct Resolvers(Mutex<State>);

struct State {
    references: ReferenceNames,
    faults: BTreeMap<SocketAddr, ResolverProblem>,
    /// When the dropped resolvers were last given another chance. `None` if that is due.
    all_tested: Option<Instant>,
}

impl Resolvers {
    pub(in crate::stages) fn new(references: ReferenceNames) -> Self {
        Self(Mutex::new(State {
            references,
            faults: BTreeMap::new(),
            all_tested: None,
        }))
    }

    /// A first run has no references but the names that it finds itself.
    pub(in crate::stages) fn learn(&self, name: &DomainName) {
        let inside = &mut self.0.lock().references.inside;
        if inside.len() < MAX_LEARNT && !inside.contains(name) {
            inside.insert(0, name.clone());
        }
    }

    pub(in crate::stages) fn knows_top_level(&self) -> bool {
        self.0.lock().references.top_level
    }

    /// Has the next test include the dropped resolvers, unless one has lately. False if there is no need.
    pub(in crate::stages) fn recall_dropped(&self) -> bool {
        let mut state = self.0.lock();
        let is_due = !state.faults.is_empty()
            && state
                .all_tested
                .is_none_or(|tested| tested.elapsed() > RECALL_AFTER);
        state.all_tested = state.all_tested.filter(|_| !is_due);
        is_due
    }

    pub(in crate::stages) fn report_faults(&self, out: &mut TaskOutput) {
        for (resolver, fault) in &self.0.lock().faults {
            let kind = if *fault == ResolverProblem::DeniesOutside {
                GapKind::NetworkTrouble
            } else {
                GapKind::ResolverDropped
            };
            out.gap(Stage::Resolve, kind, resolver, fault.reason());
        }
    }
}

impl Aspect for Resolvers {
    fn test<'a>(&'a self, gate: &'a Arc<Gate>, is_recovering: bool) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let (references, thorough) = {
                let state = self.0.lock();
                (
                    state.references.clone(),
                    is_recovering || state.all_tested.is_none(),
                )
            };
            let faults = gate.test_resolvers(&references, thorough).await;
            let top_level = references.top_level || (thorough && gate.resolves_top_level().await);
            let mut state = self.0.lock();
            state.references.top_level = top_level;
            let is_new = faults
                .iter()
                .any(|(resolver, _)| !state.faults.contains_key(resolver));
            if thorough {
                (state.faults, state.all_tested) = (BTreeMap::new(), Some(Instant::now()));
            }
            state.faults.extend(faults);
            match gate
                .resolver_addresses()
                .iter()
                .any(|resolver| !state.faults.contains_key(resolver))
            {
                false => Outcome::Bad,
                true if is_new => Outcome::Repaired,
                true => Outcome::Sound,
            }
        })
    }

    fn spacing(&self) -> Duration {
        Duration::from_millis(100)
    }
}

const MAX_LEARNT: usize = 6;
const RECALL_AFTER: Duration = Duration::from_secs(15);
