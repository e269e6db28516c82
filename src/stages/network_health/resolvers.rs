//! Tests whether the DNS resolvers give correct answers, and tracks those that were dropped.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Health, HealthCheck};
use crate::model::{DomainName, GapKind, Stage};
use crate::net::Gate;
use crate::net::dns::{ReferenceNames, ResolverProblem};
use crate::stages::TaskOutput;

pub(in crate::stages) struct ResolverHealth(Mutex<ResolverState>);

struct ResolverState {
    references: ReferenceNames,
    problems: BTreeMap<SocketAddr, ResolverProblem>,
    /// When the dropped resolvers were last retested, or `None` if a retest is due.
    all_tested: Option<Instant>,
}

impl ResolverHealth {
    pub(in crate::stages) fn new(references: ReferenceNames) -> Self {
        Self(Mutex::new(ResolverState {
            references,
            problems: BTreeMap::new(),
            all_tested: None,
        }))
    }

    /// Adds a name that is known to resolve. A first run has no reference names except those that
    /// it finds itself.
    pub(in crate::stages) fn add_reference_name(&self, name: &DomainName) {
        let inside = &mut self.0.lock().references.inside;
        if inside.len() < MAX_DISCOVERED && !inside.contains(name) {
            inside.insert(0, name.clone());
        }
    }

    pub(in crate::stages) fn knows_top_level(&self) -> bool {
        self.0.lock().references.top_level
    }

    /// Makes the next test include the dropped resolvers, unless a recent one did. Returns whether
    /// such a test is needed.
    pub(in crate::stages) fn schedule_retest_of_dropped(&self) -> bool {
        let mut state = self.0.lock();
        let is_due = !state.problems.is_empty()
            && state
                .all_tested
                .is_none_or(|tested| tested.elapsed() > RETEST_DROPPED_AFTER);
        if is_due {
            state.all_tested = None;
        }
        is_due
    }

    pub(in crate::stages) fn report_problems(&self, out: &mut TaskOutput) {
        for (resolver, problem) in &self.0.lock().problems {
            let kind = if *problem == ResolverProblem::DeniesOutside {
                GapKind::NetworkTrouble
            } else {
                GapKind::ResolverDropped
            };
            out.gap(Stage::Resolve, kind, resolver, problem.reason());
        }
    }
}

impl HealthCheck for ResolverHealth {
    fn test<'a>(&'a self, gate: &'a Arc<Gate>, is_recovering: bool) -> BoxFuture<'a, Health> {
        Box::pin(async move {
            let (references, thorough) = {
                let state = self.0.lock();
                (
                    state.references.clone(),
                    is_recovering || state.all_tested.is_none(),
                )
            };
            let problems = gate.test_resolvers(&references, thorough).await;
            let top_level = references.top_level || (thorough && gate.resolves_top_level().await);
            let mut state = self.0.lock();
            state.references.top_level = top_level;
            let is_new = problems
                .iter()
                .any(|(resolver, _)| !state.problems.contains_key(resolver));
            if thorough {
                (state.problems, state.all_tested) = (BTreeMap::new(), Some(Instant::now()));
            }
            state.problems.extend(problems);
            let has_usable_resolver = gate
                .resolver_addresses()
                .iter()
                .any(|resolver| !state.problems.contains_key(resolver));
            if !has_usable_resolver {
                Health::Unhealthy
            } else if is_new {
                Health::Repaired
            } else {
                Health::Healthy
            }
        })
    }

    fn min_interval(&self) -> Duration {
        Duration::from_millis(100)
    }
}

const MAX_DISCOVERED: usize = 6;
const RETEST_DROPPED_AFTER: Duration = Duration::from_secs(15);
