//! A run's tests of its own view of the network. What a task found counts only if the view was sound meanwhile.

mod path;
mod resolvers;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

pub(super) use path::Path;
pub(super) use resolvers::Resolvers;

use crate::net::Gate;
use crate::settings::Settings;

/// One side of the view, and how to test it.
pub(super) trait Aspect: Send + Sync {
    /// `is_recovering` is true if the test before this one failed.
    fn test<'a>(&'a self, gate: &'a Arc<Gate>, is_recovering: bool) -> BoxFuture<'a, Outcome>;

    /// The least time from the start of one test to the start of the next.
    fn spacing(&self) -> Duration;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Sound,
    /// A part has failed and is no longer used. The rest is sound, but the work since the last test is suspect.
    Repaired,
    Bad,
}

/// Shares the tests of one aspect among all the tasks of a run, and holds them back while it is bad.
pub(super) struct Monitor<A> {
    gate: Arc<Gate>,
    longest_wait: Duration,
    created: Instant,
    state: Mutex<State>,
    /// Held for a test, and for all the time that the run waits.
    testing: tokio::sync::Mutex<()>,
    pub(super) aspect: A,
}

#[derive(Clone, Copy, Default)]
struct State {
    last_began: Option<Instant>,
    /// Grows when trouble begins and when it ends, so a task that spans either moment can tell.
    epoch: u64,
    bad_since: Option<Instant>,
    has_given_up: bool,
    has_been_sound: bool,
}

impl<A: Aspect> Monitor<A> {
    pub(super) fn new(gate: &Arc<Gate>, settings: &Settings, aspect: A) -> Self {
        Self {
            gate: gate.clone(),
            longest_wait: Duration::from_secs(settings.outage_timeout.into()),
            created: Instant::now(),
            state: Mutex::default(),
            testing: tokio::sync::Mutex::default(),
            aspect,
        }
    }

    pub(super) fn epoch(&self) -> u64 {
        self.state.lock().epoch
    }

    pub(super) fn has_been_sound(&self) -> bool {
        self.state.lock().has_been_sound
    }

    /// Whether the view stayed bad for so long that the run no longer waits for it.
    pub(super) fn has_given_up(&self) -> bool {
        self.state.lock().has_given_up
    }

    pub(super) async fn wait_while_bad(&self) {
        let State {
            bad_since,
            has_given_up,
            ..
        } = *self.state.lock();
        if bad_since.is_some() && !has_given_up {
            self.test_after(Instant::now()).await;
        }
    }

    /// Returns once a test that began at or after this moment has passed, or the run has given up waiting for one.
    pub(super) async fn test_after(&self, moment: Instant) {
        let _testing = self.testing.lock().await;
        loop {
            let State {
                last_began,
                bad_since,
                has_given_up,
                ..
            } = *self.state.lock();
            if last_began.is_some_and(|began| began >= moment)
                && (bad_since.is_none() || has_given_up)
            {
                return;
            }
            if let Some(began) = last_began {
                sleep_until(began + self.spacing()).await;
            }
            if self.test().await == Outcome::Bad && !self.has_given_up() {
                sleep(RETEST).await;
            }
        }
    }

    /// Tests once, without waiting for a bad view to mend.
    pub(super) async fn test(&self) -> Outcome {
        let (began, before) = (Instant::now(), *self.state.lock());
        let outcome = self
            .aspect
            .test(&self.gate, before.bad_since.is_some())
            .await;
        let mut state = self.state.lock();
        state.last_began = Some(began);
        state.has_been_sound |= outcome != Outcome::Bad;
        state.bad_since = (outcome == Outcome::Bad).then(|| before.bad_since.unwrap_or(began));
        state.epoch += u64::from(
            outcome == Outcome::Repaired || state.bad_since.is_some() != before.bad_since.is_some(),
        );
        // A run that has much work behind it waits longer than one that has only begun.
        let limit = |since: Instant| {
            (since - self.created)
                .max(LEAST_WAIT)
                .min(self.longest_wait)
        };
        state.has_given_up = state
            .bad_since
            .is_some_and(|since| since.elapsed() >= limit(since));
        if state.bad_since.is_some() != before.bad_since.is_some() {
            tracing::info!(
                is_sound = state.bad_since.is_none(),
                "the run's view of the network has changed"
            );
        }
        outcome
    }

    /// Under a ceiling the tests may take only a small share of it.
    pub(super) fn spacing(&self) -> Duration {
        let share = self
            .gate
            .policy()
            .settings
            .max_rate
            .map(|rate| Duration::from_secs(10) / rate.max(1));
        self.aspect.spacing().max(share.unwrap_or_default())
    }
}

const RETEST: Duration = Duration::from_millis(500);
const LEAST_WAIT: Duration = Duration::from_secs(20);
