//! Whether one more question may be put: the breaker, the caps of a run, and the budgets of an organisation.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Fault;
use crate::settings::Hook;

/// It is told the time, and so holds no clock.
pub(super) struct Allowance {
    org_id: String,
    calls_per_day: u32,
    /// In a row.
    failures: u32,
    limits: u32,
    /// What keeps questions back, and until when. Without a time, for good.
    barred: Option<(Fault, Option<Instant>)>,
    /// The questions of each hook so far, and the time that they took.
    spent: BTreeMap<Hook, (u32, Duration)>,
}

struct Budget {
    /// When the bucket will be full again.
    full_at: Instant,
    day_began: Instant,
    calls: u32,
}

impl Allowance {
    pub(super) fn new(org_id: &str, calls_per_day: u32) -> Self {
        Self { org_id: org_id.to_owned(), calls_per_day, failures: 0, limits: 0, barred: None, spent: BTreeMap::new() }
    }

    /// It never waits: a scan goes on with the fallback instead.
    pub(super) fn admit(&mut self, hook: Hook, now: Instant) -> Result<(), Fault> {
        if let Some((fault, _)) = self.barred.filter(|(_, until)| until.is_none_or(|until| now < until)) {
            return Err(fault);
        }
        let (questions, time) = self.spent.entry(hook).or_default();
        let is_capped = match hook {
            Hook::PageType => *questions >= 300 || *time >= MINUTE,
            Hook::SerializedObject => *questions >= 200 || *time >= MINUTE,
            Hook::ToolHealth => *questions >= 20,
            _ => false,
        };
        let mut budgets = BUDGETS.lock();
        let budget = budgets.entry(self.org_id.clone()).or_insert(Budget { full_at: now, day_began: now, calls: 0 });
        if now >= budget.day_began + DAY {
            (budget.day_began, budget.calls) = (now, 0);
        }
        let full_at = budget.full_at.max(now) + Duration::from_secs(1);
        if is_capped || budget.calls >= self.calls_per_day || full_at > now + MINUTE {
            return Err(Fault::Budget);
        }
        (budget.full_at, budget.calls, *questions) = (full_at, budget.calls + 1, *questions + 1);
        Ok(())
    }

    pub(super) fn record(&mut self, hook: Hook, fault: Option<Fault>, took: Duration, now: Instant) {
        self.spent.entry(hook).or_default().1 += took;
        let Some(fault) = fault.filter(|fault| *fault != Fault::Unusable) else {
            (self.failures, self.limits) = (0, 0);
            return;
        };
        let rest = match fault {
            Fault::NoKey | Fault::KeyRefused => None,
            Fault::RateLimited { seconds } => {
                self.limits += 1;
                Some(if self.limits >= 2 { REST } else { Duration::from_secs(seconds) })
            }
            _ => {
                self.failures += 1;
                Some(if self.failures >= 3 { REST } else { Duration::ZERO })
            }
        };
        if self.barred.is_none_or(|(_, until)| until.is_some()) {
            self.barred = Some((fault, rest.map(|rest| now + rest)));
        }
    }
}

/// By organisation: a bucket of 60 that gains one a second, and the calls of a day.
static BUDGETS: Mutex<BTreeMap<String, Budget>> = Mutex::new(BTreeMap::new());

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_hours(24);
const REST: Duration = Duration::from_secs(120);

#[cfg(test)]
mod tests {
    use super::*;

    fn allowance(calls_per_day: u32) -> Allowance {
        Allowance::new(&crate::model::random_word(), calls_per_day)
    }

    fn admitted(allowance: &mut Allowance, hook: Hook, now: Instant) -> usize {
        std::iter::from_fn(|| allowance.admit(hook, now).ok()).count()
    }

    #[test]
    fn the_bucket_the_day_and_the_caps_each_end_the_questions() {
        let (mut own, now) = (allowance(100), Instant::now());
        assert_eq!(admitted(&mut own, Hook::ToolHealth, now), 20);
        assert_eq!(admitted(&mut own, Hook::WafPresence, now), 40);
        assert_eq!(admitted(&mut own, Hook::WafPresence, now + Duration::from_secs(5)), 5);
        assert_eq!(admitted(&mut own, Hook::WafPresence, now + REST), 35);
        own.record(Hook::PageType, None, MINUTE, now);
        assert_eq!(admitted(&mut own, Hook::PageType, now + DAY), 0);
        assert_eq!(admitted(&mut own, Hook::WafPresence, now + DAY), 60);
    }

    #[test]
    fn three_failures_or_two_limits_bar_two_minutes_and_a_refused_key_the_whole_run() {
        let now = Instant::now();
        let cases = [
            (Fault::Unreachable, 3, true),
            (Fault::RateLimited { seconds: 0 }, 2, true),
            (Fault::KeyRefused, 1, false),
        ];
        for (fault, times, comes_back) in cases {
            let mut own = allowance(100);
            for _ in 0..times {
                assert_eq!(own.admit(Hook::BlockPage, now), Ok(()));
                own.record(Hook::BlockPage, Some(fault), Duration::ZERO, now);
            }
            assert_eq!(own.admit(Hook::PageType, now + REST / 2), Err(fault));
            assert_eq!(own.admit(Hook::PageType, now + REST).is_ok(), comes_back);
        }
    }
}
