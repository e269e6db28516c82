//! Tests the scanner's own network during a run, so that an outage is not mistaken for assets that
//! have gone. A task's results count only if the network was healthy while it ran.
//!
//! A [`HealthMonitor`] schedules one [`HealthCheck`] for all tasks. There are two checks:
//! `resolvers` tests DNS, and `connectivity` tests TCP connections to the targets.

mod connectivity;
mod resolvers;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

pub(super) use connectivity::Connectivity;
pub(super) use resolvers::ResolverHealth;

use crate::net::Gate;
use crate::settings::Settings;

/// A test of one part of the network.
pub(super) trait HealthCheck: Send + Sync {
    /// Runs the test. `is_recovering` is true if the previous test failed.
    fn test<'a>(&'a self, gate: &'a Arc<Gate>, is_recovering: bool) -> BoxFuture<'a, Health>;

    /// Returns the minimum time from the start of one test to the start of the next.
    fn min_interval(&self) -> Duration;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Healthy,
    /// One component has failed and is no longer used. The rest is healthy, but the work since the
    /// last test is suspect.
    Repaired,
    Unhealthy,
}

/// Shares the results of one health check among all the tasks of a run, and pauses those tasks
/// while it fails.
pub(super) struct HealthMonitor<A> {
    gate: Arc<Gate>,
    max_wait: Duration,
    created: Instant,
    state: Mutex<MonitorState>,
    /// This lock is held during a test, and for as long as the run waits for recovery.
    testing: tokio::sync::Mutex<()>,
    pub(super) check: A,
}

#[derive(Clone, Copy, Default)]
struct MonitorState {
    last_started: Option<Instant>,
    /// This counter increases when an outage begins and when it ends, so a task that spans either
    /// moment can detect it.
    epoch: u64,
    unhealthy_since: Option<Instant>,
    has_given_up: bool,
    has_been_healthy: bool,
}

impl<A: HealthCheck> HealthMonitor<A> {
    pub(super) fn new(gate: &Arc<Gate>, settings: &Settings, check: A) -> Self {
        Self {
            gate: gate.clone(),
            max_wait: Duration::from_secs(settings.outage_timeout.into()),
            created: Instant::now(),
            state: Mutex::default(),
            testing: tokio::sync::Mutex::default(),
            check,
        }
    }

    pub(super) fn epoch(&self) -> u64 {
        self.state.lock().epoch
    }

    pub(super) fn has_been_healthy(&self) -> bool {
        self.state.lock().has_been_healthy
    }

    /// Returns whether the outage has lasted so long that the run no longer waits for it to end.
    pub(super) fn has_given_up(&self) -> bool {
        self.state.lock().has_given_up
    }

    pub(super) async fn wait_while_unhealthy(&self) {
        let MonitorState {
            unhealthy_since,
            has_given_up,
            ..
        } = *self.state.lock();
        if unhealthy_since.is_some() && !has_given_up {
            self.test_after(Instant::now()).await;
        }
    }

    /// Returns once a test that began at or after this moment has passed, or the run has given up
    /// waiting for one.
    pub(super) async fn test_after(&self, moment: Instant) {
        let _testing = self.testing.lock().await;
        loop {
            let MonitorState {
                last_started,
                unhealthy_since,
                has_given_up,
                ..
            } = *self.state.lock();
            if last_started.is_some_and(|began| began >= moment)
                && (unhealthy_since.is_none() || has_given_up)
            {
                return;
            }
            if let Some(began) = last_started {
                sleep_until(began + self.min_interval()).await;
            }
            if self.test().await == Health::Unhealthy && !self.has_given_up() {
                sleep(RETEST_INTERVAL).await;
            }
        }
    }

    /// Tests once, without waiting for an outage to end.
    pub(super) async fn test(&self) -> Health {
        let (began, before) = (Instant::now(), *self.state.lock());
        let health = self
            .check
            .test(&self.gate, before.unhealthy_since.is_some())
            .await;
        let mut state = self.state.lock();
        state.last_started = Some(began);
        state.has_been_healthy |= health != Health::Unhealthy;
        state.unhealthy_since =
            (health == Health::Unhealthy).then(|| before.unhealthy_since.unwrap_or(began));
        let has_changed = state.unhealthy_since.is_some() != before.unhealthy_since.is_some();
        if has_changed || health == Health::Repaired {
            state.epoch += 1;
        }
        // A run that has done much work waits longer than one that has only just begun.
        let limit = |since: Instant| (since - self.created).max(MIN_WAIT).min(self.max_wait);
        state.has_given_up = state
            .unhealthy_since
            .is_some_and(|since| since.elapsed() >= limit(since));
        if has_changed {
            tracing::info!(
                is_sound = state.unhealthy_since.is_none(),
                "the run's network health has changed"
            );
        }
        health
    }

    /// Returns the time between tests. Under a rate limit, they may use only a small share of it.
    pub(super) fn min_interval(&self) -> Duration {
        let share = self
            .gate
            .policy()
            .settings
            .max_rate
            .map(|rate| Duration::from_secs(10) / rate.max(1));
        self.check.min_interval().max(share.unwrap_or_default())
    }
}

const RETEST_INTERVAL: Duration = Duration::from_millis(500);
const MIN_WAIT: Duration = Duration::from_secs(20);
