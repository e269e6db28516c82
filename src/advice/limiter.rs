//! Decides whether one more call to the model is allowed. It combines a circuit breaker, per-run
//! caps for each hook, and each organisation's budget.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::AdviceError;
use crate::settings::Hook;

/// The limits of one run. The caller passes in the time, so tests need no clock.
pub(super) struct CallLimiter {
    org_id: String,
    calls_per_day: u32,
    /// Consecutive failures other than rate limits.
    failures: u32,
    /// Rate limit errors since the last response.
    rate_limit_errors: u32,
    /// The error that blocks calls, and until when. Without a time, it lasts for the whole run.
    blocked: Option<(AdviceError, Option<Instant>)>,
    /// For each hook, the number of calls so far and the time that they took.
    usage: BTreeMap<Hook, (u32, Duration)>,
}

struct OrgBudget {
    /// When the token bucket will be full again.
    full_at: Instant,
    day_began: Instant,
    calls: u32,
}

impl CallLimiter {
    pub(super) fn new(org_id: &str, calls_per_day: u32) -> Self {
        Self {
            org_id: org_id.to_owned(),
            calls_per_day,
            failures: 0,
            rate_limit_errors: 0,
            blocked: None,
            usage: BTreeMap::new(),
        }
    }

    /// Counts a call, or fails if it is not allowed. It never waits, because a scan can go on with
    /// the fallback.
    pub(super) fn admit(&mut self, hook: Hook, now: Instant) -> Result<(), AdviceError> {
        if let Some((error, until)) = self.blocked
            && until.is_none_or(|until| now < until)
        {
            return Err(error);
        }
        let (calls, time) = self.usage.entry(hook).or_default();
        let is_capped = match hook {
            Hook::PageType => *calls >= 300 || *time >= MINUTE,
            Hook::SerializedObject => *calls >= 200 || *time >= MINUTE,
            Hook::ToolHealth => *calls >= 20,
            _ => false,
        };
        let mut budgets = BUDGETS.lock();
        let budget = budgets.entry(self.org_id.clone()).or_insert(OrgBudget {
            full_at: now,
            day_began: now,
            calls: 0,
        });
        if now >= budget.day_began + DAY {
            budget.day_began = now;
            budget.calls = 0;
        }
        let full_at = budget.full_at.max(now) + Duration::from_secs(1);
        if is_capped || budget.calls >= self.calls_per_day || full_at > now + MINUTE {
            return Err(AdviceError::Budget);
        }
        budget.full_at = full_at;
        budget.calls += 1;
        *calls += 1;
        Ok(())
    }

    /// Records how a call ended, and blocks further calls if the model keeps failing.
    pub(super) fn record(
        &mut self,
        hook: Hook,
        error: Option<AdviceError>,
        elapsed: Duration,
        now: Instant,
    ) {
        self.usage.entry(hook).or_default().1 += elapsed;
        let Some(error) = error.filter(|error| *error != AdviceError::Unusable) else {
            self.failures = 0;
            self.rate_limit_errors = 0;
            return;
        };
        let cooldown = match error {
            AdviceError::NoKey | AdviceError::KeyRefused => None,
            AdviceError::RateLimited { seconds } => {
                self.rate_limit_errors += 1;
                Some(if self.rate_limit_errors >= 2 {
                    COOLDOWN
                } else {
                    Duration::from_secs(seconds)
                })
            }
            _ => {
                self.failures += 1;
                Some(if self.failures >= 3 {
                    COOLDOWN
                } else {
                    Duration::ZERO
                })
            }
        };
        if self.blocked.is_none_or(|(_, until)| until.is_some()) {
            self.blocked = Some((error, cooldown.map(|cooldown| now + cooldown)));
        }
    }
}

/// Each organisation's budget: a token bucket of 60 that refills at one per second, and a daily
/// count of calls.
static BUDGETS: Mutex<BTreeMap<String, OrgBudget>> = Mutex::new(BTreeMap::new());

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_hours(24);
const COOLDOWN: Duration = Duration::from_secs(120);

#[cfg(test)]
mod tests {
    use super::*;

    fn limiter(calls_per_day: u32) -> CallLimiter {
        CallLimiter::new(&crate::model::random_word(), calls_per_day)
    }

    fn admitted(limiter: &mut CallLimiter, hook: Hook, now: Instant) -> usize {
        std::iter::from_fn(|| limiter.admit(hook, now).ok()).count()
    }

    #[test]
    fn the_token_bucket_the_daily_budget_and_the_caps_each_stop_calls() {
        let (mut limiter, now) = (limiter(100), Instant::now());
        assert_eq!(admitted(&mut limiter, Hook::ToolHealth, now), 20);
        assert_eq!(admitted(&mut limiter, Hook::WafPresence, now), 40);
        assert_eq!(
            admitted(
                &mut limiter,
                Hook::WafPresence,
                now + Duration::from_secs(5)
            ),
            5
        );
        assert_eq!(
            admitted(&mut limiter, Hook::WafPresence, now + COOLDOWN),
            35
        );
        limiter.record(Hook::PageType, None, MINUTE, now);
        assert_eq!(admitted(&mut limiter, Hook::PageType, now + DAY), 0);
        assert_eq!(admitted(&mut limiter, Hook::WafPresence, now + DAY), 60);
    }

    #[test]
    fn three_failures_or_two_rate_limits_block_for_two_minutes_and_a_refused_key_for_the_run() {
        let now = Instant::now();
        let cases = [
            (AdviceError::Unreachable, 3, true),
            (AdviceError::RateLimited { seconds: 0 }, 2, true),
            (AdviceError::KeyRefused, 1, false),
        ];
        for (error, times, comes_back) in cases {
            let mut limiter = limiter(100);
            for _ in 0..times {
                assert_eq!(limiter.admit(Hook::BlockPage, now), Ok(()));
                limiter.record(Hook::BlockPage, Some(error), Duration::ZERO, now);
            }
            assert_eq!(
                limiter.admit(Hook::PageType, now + COOLDOWN / 2),
                Err(error)
            );
            assert_eq!(
                limiter.admit(Hook::PageType, now + COOLDOWN).is_ok(),
                comes_back
            );
        }
    }
}
