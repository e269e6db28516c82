//! The state of one provider during one run: its key pool, its rate limit and its circuit breakers.
//! The caller passes in the time, and nothing here does I/O.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::breaker::CircuitBreaker;
use super::{ProviderError, Topic};

/// This type does not derive `Debug`, because it holds API keys.
pub(super) struct ProviderState {
    /// The key pool. The first key is the one in use.
    keys: Vec<String>,
    /// How many responses the current key has received.
    responses: u32,
    /// After this many responses, the next key takes over.
    rotation: u32,
    interval: Duration,
    /// The earliest time at which the next call may be sent.
    next_call_at: Instant,
    /// Two rate limit errors in a row open this breaker, which blocks every endpoint.
    rate_limit_breaker: CircuitBreaker,
    all_keys_refused: bool,
    endpoints: HashMap<Topic, EndpointState>,
}

#[derive(Default)]
struct EndpointState {
    breaker: CircuitBreaker,
    outside_plan: bool,
}

/// Permission to make one call.
pub(super) struct CallPermit {
    pub(super) key: Option<String>,
    topic: Topic,
    is_rate_limit_trial: bool,
    is_endpoint_trial: bool,
}

/// How a call ended.
pub(super) struct CallResult {
    pub(super) error: Option<ProviderError>,
    pub(super) retry_after: Option<Duration>,
    /// How many transient failures in a row open the endpoint's breaker.
    pub(super) failure_threshold: u32,
    pub(super) is_first_page: bool,
}

impl ProviderState {
    pub(super) fn new(keys: Vec<String>, rotation: u32, interval: Duration, now: Instant) -> Self {
        Self {
            keys,
            responses: 0,
            rotation,
            interval,
            next_call_at: now,
            rate_limit_breaker: CircuitBreaker::default(),
            all_keys_refused: false,
            endpoints: HashMap::new(),
        }
    }

    /// Returns a permit, or else the time at which to try again. Fails if the provider or the
    /// endpoint is blocked.
    pub(super) fn admit(
        &mut self,
        topic: Topic,
        now: Instant,
    ) -> Result<Result<CallPermit, Instant>, ProviderError> {
        let endpoint = self.endpoints.entry(topic).or_default();
        if self.all_keys_refused {
            return Err(ProviderError::Refused);
        }
        if endpoint.outside_plan {
            return Err(ProviderError::NotInPlan);
        }
        self.rate_limit_breaker.check(now)?;
        endpoint.breaker.check(now)?;
        if now < self.next_call_at {
            return Ok(Err(self.next_call_at));
        }
        self.next_call_at = now + self.interval;
        let is_rate_limit_trial = self.rate_limit_breaker.admit(now);
        let is_endpoint_trial = endpoint.breaker.admit(now);
        Ok(Ok(CallPermit {
            key: self.keys.first().cloned(),
            topic,
            is_rate_limit_trial,
            is_endpoint_trial,
        }))
    }

    /// Updates the breakers, the pause and the key pool after a call.
    pub(super) fn record(&mut self, permit: &CallPermit, result: &CallResult, now: Instant) {
        let endpoint = self.endpoints.entry(permit.topic).or_default();
        match result.error {
            None
            | Some(ProviderError::TooLarge | ProviderError::Misdirected | ProviderError::Private) =>
            {
                self.rate_limit_breaker.record_success();
                endpoint.breaker.record_success();
            }
            Some(ProviderError::RateLimited) => {
                self.next_call_at = self
                    .next_call_at
                    .max(now + result.retry_after.unwrap_or(DEFAULT_PAUSE).min(MAX_PAUSE));
                self.rate_limit_breaker.record_failure(
                    now,
                    ProviderError::RateLimited,
                    2,
                    permit.is_rate_limit_trial,
                );
            }
            Some(ProviderError::Refused) => {
                self.keys.retain(|key| Some(key) != permit.key.as_ref());
                self.responses = 0;
                self.all_keys_refused = self.keys.is_empty();
                // The provider did respond, so the next key may try at once, even after a trial.
                self.rate_limit_breaker.record_success();
                endpoint.breaker.record_success();
                return;
            }
            Some(ProviderError::NotInPlan) => endpoint.outside_plan |= result.is_first_page,
            Some(transient) => {
                self.rate_limit_breaker.record_success();
                endpoint.breaker.record_failure(
                    now,
                    transient,
                    result.failure_threshold,
                    permit.is_endpoint_trial,
                );
            }
        }
        if !matches!(
            result.error,
            Some(ProviderError::Unreachable | ProviderError::TimedOut)
        ) {
            self.responses += 1;
        }
        if self.responses >= self.rotation && !self.keys.is_empty() {
            self.keys.rotate_left(1);
            self.responses = 0;
        }
    }
}

const DEFAULT_PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(60);

#[cfg(test)]
mod tests {
    use super::*;

    struct Harness(ProviderState, Instant);

    impl Harness {
        fn new(keys: &[&str]) -> Self {
            let now = Instant::now();
            Self(
                ProviderState::new(
                    keys.iter().map(|key| (*key).to_owned()).collect(),
                    10,
                    Duration::ZERO,
                    now,
                ),
                now,
            )
        }

        fn wait(&mut self, seconds: u64) {
            self.1 += Duration::from_secs(seconds);
        }

        /// Returns a permit, or the seconds until one is available.
        fn admit(&mut self, topic: Topic) -> Result<Result<CallPermit, u64>, ProviderError> {
            Ok(self
                .0
                .admit(topic, self.1)?
                .map_err(|next_call_at| (next_call_at - self.1).as_secs()))
        }

        fn end(
            &mut self,
            permit: &CallPermit,
            error: Option<ProviderError>,
            retry_after: Option<u64>,
        ) {
            let result = CallResult {
                error,
                retry_after: retry_after.map(Duration::from_secs),
                failure_threshold: 5,
                is_first_page: true,
            };
            self.0.record(permit, &result, self.1);
        }

        /// Makes a host query that ends with `error`, and returns the key that it used.
        fn call(&mut self, error: Option<ProviderError>) -> String {
            let permit = self.admit(Topic::Host).unwrap().unwrap();
            self.end(&permit, error, None);
            permit.key.unwrap_or_default()
        }

        fn blocked_by(&mut self, topic: Topic) -> Option<ProviderError> {
            self.admit(topic).err()
        }
    }

    const DOWN: Option<ProviderError> = Some(ProviderError::Status(503));

    #[test]
    fn five_failures_in_a_row_stop_only_their_endpoint() {
        let mut harness = Harness::new(&[]);
        for error in [DOWN, DOWN, DOWN, DOWN, None, DOWN, DOWN, DOWN, DOWN, DOWN] {
            harness.call(error);
        }
        assert_eq!(
            (
                harness.blocked_by(Topic::Host),
                harness.blocked_by(Topic::Names)
            ),
            (DOWN, None)
        );
    }

    #[test]
    fn one_trial_call_passes_after_a_cooldown_that_doubles_up_to_half_an_hour() {
        let mut harness = Harness::new(&[]);
        let late = harness.admit(Topic::Host).unwrap().unwrap();
        for _ in 0..5 {
            harness.call(DOWN);
        }
        harness.end(&late, DOWN, None);
        for (cooldown, error) in [
            (120, DOWN),
            (240, DOWN),
            (480, DOWN),
            (960, DOWN),
            (1800, DOWN),
            (1800, None),
        ] {
            harness.wait(cooldown - 1);
            assert_eq!(harness.blocked_by(Topic::Host), DOWN);
            harness.wait(1);
            let probe = harness.admit(Topic::Host).unwrap().unwrap();
            assert_eq!(harness.blocked_by(Topic::Host), DOWN);
            harness.end(&probe, error, None);
        }
        harness.call(DOWN);
        assert_eq!(harness.blocked_by(Topic::Host), None);
    }

    #[test]
    fn a_rate_limit_pauses_every_endpoint_and_a_second_stops_them_but_retires_no_key() {
        for (retry_after, pause) in [(None, 2), (Some(7), 7), (Some(3600), 60)] {
            let mut harness = Harness::new(&["only"]);
            let permit = harness.admit(Topic::Host).unwrap().unwrap();
            harness.end(&permit, Some(ProviderError::RateLimited), retry_after);
            assert_eq!(harness.admit(Topic::Names).unwrap().err(), Some(pause));
            harness.wait(pause);
            harness.call(Some(ProviderError::RateLimited));
            harness.wait(119);
            assert_eq!(
                harness.blocked_by(Topic::Names),
                Some(ProviderError::RateLimited)
            );
            harness.wait(1);
            assert_eq!([harness.call(None), harness.call(None)], ["only", "only"]);
        }
    }

    #[test]
    fn keys_rotate_after_ten_responses() {
        let mut harness = Harness::new(&["a", "b"]);
        let mut used = harness.call(Some(ProviderError::Unreachable));
        for _ in 0..21 {
            used += &harness.call(None);
        }
        assert_eq!(used, format!("{}{}a", "a".repeat(11), "b".repeat(10)));
    }

    #[test]
    fn the_last_refused_key_stops_every_endpoint_for_good() {
        let mut harness = Harness::new(&["a", "b"]);
        assert_eq!(
            [
                harness.call(Some(ProviderError::Refused)),
                harness.call(None),
                harness.call(Some(ProviderError::Refused))
            ],
            ["a", "b", "b"]
        );
        harness.wait(86_400);
        assert_eq!(
            harness.blocked_by(Topic::Names),
            Some(ProviderError::Refused)
        );
    }

    #[test]
    fn a_call_outside_the_plan_costs_neither_the_key_nor_the_other_endpoints() {
        let mut harness = Harness::new(&["a"]);
        harness.call(Some(ProviderError::NotInPlan));
        assert_eq!(
            harness.blocked_by(Topic::Host),
            Some(ProviderError::NotInPlan)
        );
        assert_eq!(
            harness.admit(Topic::Names).unwrap().unwrap().key.as_deref(),
            Some("a")
        );
    }

    #[test]
    fn calls_are_spaced_by_the_interval() {
        let mut harness = Harness::new(&[]);
        harness.0.interval = Duration::from_secs(15);
        harness.call(None);
        harness.wait(4);
        assert_eq!(harness.admit(Topic::Names).unwrap().err(), Some(11));
    }
}
