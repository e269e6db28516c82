//! A circuit breaker. It is told the time, and so holds no clock.

use std::time::Duration;

use tokio::time::Instant;

use super::Fault;

#[derive(Debug, Default)]
pub(super) struct Breaker {
    failures: u32,
    open: Option<Open>,
}

#[derive(Debug)]
struct Open {
    until: Instant,
    rest: Duration,
    cause: Fault,
}

impl Breaker {
    /// Fails, with what opened it, while no call may pass.
    pub(super) fn check(&self, now: Instant) -> Result<(), Fault> {
        self.open.as_ref().filter(|open| now < open.until).map_or(Ok(()), |open| Err(open.cause))
    }

    /// Lets a call through after a `check`. True if it is the one probe, behind which the breaker shuts again.
    pub(super) fn pass(&mut self, now: Instant) -> bool {
        self.open.as_mut().map(|open| open.until = now + open.rest).is_some()
    }

    pub(super) fn succeed(&mut self) {
        *self = Self::default();
    }

    /// A call that was under way when the breaker opened changes nothing.
    pub(super) fn fail(&mut self, now: Instant, cause: Fault, tolerance: u32, was_probe: bool) {
        self.failures += 1;
        let rest = match &self.open {
            Some(open) if was_probe => (open.rest * 2).min(LONGEST_REST),
            None if self.failures >= tolerance => FIRST_REST,
            _ => return,
        };
        self.open = Some(Open { until: now + rest, rest, cause });
    }
}

const FIRST_REST: Duration = Duration::from_secs(120);
const LONGEST_REST: Duration = Duration::from_secs(30 * 60);
