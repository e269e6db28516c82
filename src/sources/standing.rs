//! How one provider stands in one run: its keys, its pace and its breakers. It is told the time, and does no I/O.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::breaker::Breaker;
use super::{Fault, Topic};

/// It has no `Debug`, since it holds keys.
pub(super) struct Standing {
    /// The one in use comes first.
    keys: Vec<String>,
    /// The answers that the key in use has had, and how many make its turn.
    answers: u32,
    rotation: u32,
    interval: Duration,
    /// When the next call may go.
    due: Instant,
    /// Opened by a second rate limit in a row, for all endpoints.
    limit: Breaker,
    refused: bool,
    endpoints: HashMap<Topic, EndpointState>,
}

#[derive(Default)]
struct EndpointState {
    breaker: Breaker,
    outside_plan: bool,
}

/// Leave to make one call.
pub(super) struct Pass {
    pub(super) key: Option<String>,
    topic: Topic,
    probes_limit: bool,
    probes_endpoint: bool,
}

/// How a call ended.
pub(super) struct Ending {
    pub(super) fault: Option<Fault>,
    pub(super) retry_after: Option<Duration>,
    /// The passing failures in a row that open the endpoint's breaker.
    pub(super) tolerance: u32,
    /// Whether it asked for a first page.
    pub(super) first: bool,
}

impl Standing {
    pub(super) fn new(keys: Vec<String>, rotation: u32, interval: Duration, now: Instant) -> Self {
        let (limit, endpoints) = Default::default();
        Self { keys, answers: 0, rotation, interval, due: now, limit, refused: false, endpoints }
    }

    /// A pass, or else the time at which to ask for one again.
    pub(super) fn admit(&mut self, topic: Topic, now: Instant) -> Result<Result<Pass, Instant>, Fault> {
        let endpoint = self.endpoints.entry(topic).or_default();
        if self.refused || endpoint.outside_plan {
            return Err(if self.refused { Fault::Refused } else { Fault::NotInPlan });
        }
        self.limit.check(now).and(endpoint.breaker.check(now))?;
        if now < self.due {
            return Ok(Err(self.due));
        }
        self.due = now + self.interval;
        let (probes_limit, probes_endpoint) = (self.limit.pass(now), endpoint.breaker.pass(now));
        Ok(Ok(Pass { key: self.keys.first().cloned(), topic, probes_limit, probes_endpoint }))
    }

    pub(super) fn record(&mut self, pass: &Pass, ending: &Ending, now: Instant) {
        let endpoint = self.endpoints.entry(pass.topic).or_default();
        match ending.fault {
            None | Some(Fault::TooLarge | Fault::Misdirected | Fault::Private) => {
                self.limit.succeed();
                endpoint.breaker.succeed();
            }
            Some(Fault::RateLimited) => {
                self.due = self.due.max(now + ending.retry_after.unwrap_or(USUAL_PAUSE).min(LONGEST_PAUSE));
                self.limit.fail(now, Fault::RateLimited, 2, pass.probes_limit);
            }
            Some(Fault::Refused) => {
                self.keys.retain(|key| Some(key) != pass.key.as_ref());
                (self.answers, self.refused) = (0, self.keys.is_empty());
                // It has answered, so the next key may try at once, after a probe too.
                self.limit.succeed();
                return endpoint.breaker.succeed();
            }
            Some(Fault::NotInPlan) => endpoint.outside_plan |= ending.first,
            Some(passing) => {
                self.limit.succeed();
                endpoint.breaker.fail(now, passing, ending.tolerance, pass.probes_endpoint);
            }
        }
        self.answers += u32::from(!matches!(ending.fault, Some(Fault::Unreachable | Fault::TimedOut)));
        if self.answers >= self.rotation && !self.keys.is_empty() {
            self.keys.rotate_left(1);
            self.answers = 0;
        }
    }
}

const USUAL_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[cfg(test)]
mod tests {
    use super::*;

    struct Bench(Standing, Instant);

    impl Bench {
        fn new(keys: &[&str]) -> Self {
            let now = Instant::now();
            Self(Standing::new(keys.iter().map(|key| (*key).to_owned()).collect(), 10, Duration::ZERO, now), now)
        }

        fn wait(&mut self, seconds: u64) {
            self.1 += Duration::from_secs(seconds);
        }

        /// A pass, or the seconds until there is one.
        fn admit(&mut self, topic: Topic) -> Result<Result<Pass, u64>, Fault> {
            Ok(self.0.admit(topic, self.1)?.map_err(|due| (due - self.1).as_secs()))
        }

        fn end(&mut self, pass: &Pass, fault: Option<Fault>, retry_after: Option<u64>) {
            let ending = Ending { fault, retry_after: retry_after.map(Duration::from_secs), tolerance: 5, first: true };
            self.0.record(pass, &ending, self.1);
        }

        /// Makes a call about a host that ends so, and gives the key that it carried.
        fn call(&mut self, fault: Option<Fault>) -> String {
            let pass = self.admit(Topic::Host).unwrap().unwrap();
            self.end(&pass, fault, None);
            pass.key.unwrap_or_default()
        }

        fn stops(&mut self, topic: Topic) -> Option<Fault> {
            self.admit(topic).err()
        }
    }

    const DOWN: Option<Fault> = Some(Fault::Status(503));

    #[test]
    fn five_failures_in_a_row_stop_only_their_endpoint() {
        let mut bench = Bench::new(&[]);
        for fault in [DOWN, DOWN, DOWN, DOWN, None, DOWN, DOWN, DOWN, DOWN, DOWN] {
            bench.call(fault);
        }
        assert_eq!((bench.stops(Topic::Host), bench.stops(Topic::Names)), (DOWN, None));
    }

    #[test]
    fn one_probe_passes_after_a_rest_that_doubles_up_to_half_an_hour() {
        let mut bench = Bench::new(&[]);
        let late = bench.admit(Topic::Host).unwrap().unwrap();
        (0..5).for_each(|_| drop(bench.call(DOWN)));
        bench.end(&late, DOWN, None);
        for (rest, fault) in [(120, DOWN), (240, DOWN), (480, DOWN), (960, DOWN), (1800, DOWN), (1800, None)] {
            bench.wait(rest - 1);
            assert_eq!(bench.stops(Topic::Host), DOWN);
            bench.wait(1);
            let probe = bench.admit(Topic::Host).unwrap().unwrap();
            assert_eq!(bench.stops(Topic::Host), DOWN);
            bench.end(&probe, fault, None);
        }
        bench.call(DOWN);
        assert_eq!(bench.stops(Topic::Host), None);
    }

    #[test]
    fn a_rate_limit_pauses_every_endpoint_and_a_second_stops_them_but_retires_no_key() {
        for (asked, pause) in [(None, 2), (Some(7), 7), (Some(3600), 60)] {
            let mut bench = Bench::new(&["only"]);
            let pass = bench.admit(Topic::Host).unwrap().unwrap();
            bench.end(&pass, Some(Fault::RateLimited), asked);
            assert_eq!(bench.admit(Topic::Names).unwrap().err(), Some(pause));
            bench.wait(pause);
            bench.call(Some(Fault::RateLimited));
            bench.wait(119);
            assert_eq!(bench.stops(Topic::Names), Some(Fault::RateLimited));
            bench.wait(1);
            assert_eq!([bench.call(None), bench.call(None)], ["only", "only"]);
        }
    }

    #[test]
    fn keys_take_turns_of_ten_answers() {
        let mut bench = Bench::new(&["a", "b"]);
        let mut used = bench.call(Some(Fault::Unreachable));
        (0..21).for_each(|_| used += &bench.call(None));
        assert_eq!(used, format!("{}{}a", "a".repeat(11), "b".repeat(10)));
    }

    #[test]
    fn the_last_refused_key_stops_every_endpoint_for_good() {
        let mut bench = Bench::new(&["a", "b"]);
        assert_eq!(
            [bench.call(Some(Fault::Refused)), bench.call(None), bench.call(Some(Fault::Refused))],
            ["a", "b", "b"]
        );
        bench.wait(86_400);
        assert_eq!(bench.stops(Topic::Names), Some(Fault::Refused));
    }

    #[test]
    fn a_call_outside_the_plan_costs_neither_the_key_nor_the_other_endpoints() {
        let mut bench = Bench::new(&["a"]);
        bench.call(Some(Fault::NotInPlan));
        assert_eq!(bench.stops(Topic::Host), Some(Fault::NotInPlan));
        assert_eq!(bench.admit(Topic::Names).unwrap().unwrap().key.as_deref(), Some("a"));
    }

    #[test]
    fn calls_keep_their_distance() {
        let mut bench = Bench::new(&[]);
        bench.0.interval = Duration::from_secs(15);
        bench.call(None);
        bench.wait(4);
        assert_eq!(bench.admit(Topic::Names).unwrap().err(), Some(11));
    }
}
