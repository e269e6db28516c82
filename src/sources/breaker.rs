//! A circuit breaker, which stops calls to a provider that keeps failing. The caller passes in the
//! time, so tests need no clock.

use std::time::Duration;

use tokio::time::Instant;

use super::ProviderError;

#[derive(Debug, Default)]
pub(super) struct CircuitBreaker {
    failures: u32,
    open: Option<OpenState>,
}

#[derive(Debug)]
struct OpenState {
    until: Instant,
    cooldown: Duration,
    cause: ProviderError,
}

impl CircuitBreaker {
    /// Returns the error that opened the breaker, until its cooldown has passed.
    pub(super) fn check(&self, now: Instant) -> Result<(), ProviderError> {
        match &self.open {
            Some(open) if now < open.until => Err(open.cause),
            _ => Ok(()),
        }
    }

    /// Admits a call after a successful `check`. Returns true if the call is the single trial of an
    /// open breaker, which then blocks other calls for another cooldown.
    pub(super) fn admit(&mut self, now: Instant) -> bool {
        let Some(open) = &mut self.open else {
            return false;
        };
        open.until = now + open.cooldown;
        true
    }

    pub(super) fn record_success(&mut self) {
        *self = Self::default();
    }

    /// Opens the breaker at the threshold, or doubles the cooldown if the trial call failed. A call
    /// that was already in flight when the breaker opened does not extend the cooldown.
    pub(super) fn record_failure(
        &mut self,
        now: Instant,
        cause: ProviderError,
        failure_threshold: u32,
        was_probe: bool,
    ) {
        self.failures += 1;
        let cooldown = match &self.open {
            Some(open) if was_probe => (open.cooldown * 2).min(MAX_COOLDOWN),
            None if self.failures >= failure_threshold => FIRST_COOLDOWN,
            _ => return,
        };
        self.open = Some(OpenState {
            until: now + cooldown,
            cooldown,
            cause,
        });
    }
}

const FIRST_COOLDOWN: Duration = Duration::from_secs(120);
const MAX_COOLDOWN: Duration = Duration::from_secs(30 * 60);
