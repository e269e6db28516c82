//! Rate limits and congestion control.
//!
//! [`Pacer`] enforces the operator's rate ceiling, [`RateLimiter`] enforces the much higher limits
//! on probes and on each address, and [`AdaptiveWindow`] bounds what is in flight.

use std::fmt::Debug;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// A token bucket whose rate can change while callers wait. A burst is at most a tenth of a
/// second's tokens.
#[derive(Debug)]
pub(super) struct Pacer {
    /// Tokens per second. Zero means no limit.
    rate: AtomicU32,
    /// The part of the rate that is reserved for an external scanner.
    pub(super) reserved: AtomicU32,
    /// When the next token is available. Callers queue on this lock.
    next_due: Mutex<Instant>,
    /// Callers of [`Self::bulk_token`] queue here first.
    bulk_queue: Mutex<()>,
    /// Callers of [`Self::tokens`] queue here first.
    batch_queue: Mutex<()>,
    shared: OnceLock<SharedTokens>,
}

/// A rate limit that several processes share.
pub trait SharedBudget: Debug + Send + Sync {
    /// Reserves the next `tokens`, and returns how long to wait before using them. Returns `None`
    /// if the budget is unreachable.
    fn book(&self, rate: u32, tokens: u32) -> BoxFuture<'_, Option<Duration>>;
}

/// Tokens from a [`SharedBudget`]. They are reserved 5 ms' worth at a time, so that the round trip
/// to the budget does not limit a high rate.
#[derive(Debug)]
struct SharedTokens {
    budget: Box<dyn SharedBudget>,
    /// The tokens left from the last batch, and when that batch was granted.
    batch: Mutex<(u32, Instant)>,
}

/// A rate limiter that assigns each caller a time in advance. A burst is at most a tenth of a
/// second's tokens.
///
/// Callers of a [`Pacer`] sleep while holding a lock, which on a busy runtime yields only a few
/// thousand tokens a second. Here nobody waits behind a lock.
#[derive(Debug)]
pub(super) struct RateLimiter {
    rate: AtomicU32,
    /// Waiting callers wake together at multiples of this interval, which is cheaper for both ends
    /// than sending packets one by one.
    wake_interval: Duration,
    started: Instant,
    /// When the next token is due, measured from one `BURST` before `started`.
    next_due: parking_lot::Mutex<Duration>,
}

/// A limit on the operations in flight. It grows while responses arrive, and shrinks when they are
/// lost or late.
#[derive(Debug)]
pub(super) struct AdaptiveWindow {
    slots: Semaphore,
    stats: parking_lot::Mutex<WindowStats>,
    max_size: usize,
}

/// The window's size, and the outcomes recorded since it was last adjusted.
#[derive(Debug)]
struct WindowStats {
    size: usize,
    /// The slots still to be retired, as they are released, after the window shrank.
    excess: usize,
    outcomes: usize,
    congested: usize,
}

impl Pacer {
    pub(super) fn new(rate: Option<u32>) -> Self {
        Self {
            rate: rate.unwrap_or(0).into(),
            reserved: 0.into(),
            next_due: Mutex::new(Instant::now()),
            bulk_queue: Mutex::new(()),
            batch_queue: Mutex::new(()),
            shared: OnceLock::new(),
        }
    }

    /// Makes every later token also come from `budget`. Only the first call has an effect.
    pub(super) fn share(&self, budget: Box<dyn SharedBudget>) {
        self.shared.get_or_init(|| SharedTokens {
            budget,
            batch: Mutex::new((0, Instant::now())),
        });
    }

    pub(super) fn is_shared(&self) -> bool {
        self.shared.get().is_some()
    }

    pub(super) fn set_rate(&self, rate: Option<u32>) {
        self.rate.store(rate.unwrap_or(0), Ordering::Relaxed);
    }

    /// Waits for one token.
    pub(super) async fn token(&self) {
        if self.rate.load(Ordering::Relaxed) == 0 {
            return;
        }
        let mut next_due = self.next_due.lock().await;
        if *next_due > Instant::now() {
            tokio::time::sleep_until(*next_due).await;
        }
        if let Some(shared) = self.shared.get() {
            self.shared_token(shared).await;
        }
        let rate = self.rate.load(Ordering::Relaxed);
        let rate = rate
            .saturating_sub(self.reserved.load(Ordering::Relaxed))
            .max(rate.min(1));
        let interval = Duration::from_secs(1).checked_div(rate).unwrap_or_default();
        let now = Instant::now();
        let saved_since = now
            .checked_sub(interval * (rate / 10).saturating_sub(1))
            .unwrap_or(now);
        *next_due = (*next_due).max(saved_since) + interval;
    }

    /// Waits for `count` tokens that are spent together. Callers are served one at a time;
    /// otherwise they would all get their last token at about the same moment, and send in a burst.
    pub(super) async fn tokens(&self, count: u32) {
        let _guard = self.batch_queue.lock().await;
        for _ in 0..count {
            self.token().await;
        }
    }

    /// Waits for a token for bulk work, such as a port scan. Bulk callers queue among themselves
    /// first, so that an ordinary request never waits behind thousands of probes.
    pub(super) async fn bulk_token(&self) {
        if self.rate.load(Ordering::Relaxed) != 0 {
            let _guard = self.bulk_queue.lock().await;
            self.token().await;
        }
    }

    /// Takes a token from the shared budget. This fails closed: while a rate is set and the budget
    /// is unreachable, no token is granted.
    async fn shared_token(&self, shared: &SharedTokens) {
        let mut batch = shared.batch.lock().await;
        while batch.0 == 0 || batch.1.elapsed() > BATCH_LIFETIME {
            let rate @ 1.. = self.rate.load(Ordering::Relaxed) else {
                return;
            };
            let tokens = (rate / 200).max(1);
            let Some(wait) = shared.budget.book(rate, tokens).await else {
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            };
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            *batch = (tokens, Instant::now());
        }
        batch.0 -= 1;
    }
}

impl RateLimiter {
    pub(super) fn new(rate: u32, wake_interval: Duration) -> Self {
        Self {
            rate: rate.into(),
            wake_interval,
            started: Instant::now(),
            next_due: Duration::ZERO.into(),
        }
    }

    /// Changes the rate. Callers that are already waiting keep their times.
    pub(super) fn set_rate(&self, rate: u32) {
        self.rate.store(rate, Ordering::Relaxed);
    }

    /// Waits for `count` tokens.
    pub(super) async fn acquire(&self, count: u32) {
        let now = self.started.elapsed();
        let last = {
            let mut next_due = self.next_due.lock();
            *next_due = now.max(*next_due)
                + Duration::from_secs(count.into()) / self.rate.load(Ordering::Relaxed).max(1);
            next_due.saturating_sub(BURST)
        };
        if last > now {
            let intervals = last.div_duration_f64(self.wake_interval).ceil();
            tokio::time::sleep_until(self.started + self.wake_interval.mul_f64(intervals)).await;
        }
    }
}

impl AdaptiveWindow {
    pub(super) fn new(max_size: usize) -> Self {
        let size = max_size.min(64);
        Self {
            slots: Semaphore::new(size),
            stats: WindowStats {
                size,
                excess: 0,
                outcomes: 0,
                congested: 0,
            }
            .into(),
            max_size,
        }
    }

    /// Waits for at least one and at most `wanted` slots.
    pub(super) async fn slots(&self, wanted: usize) -> Option<SemaphorePermit<'_>> {
        let wanted = wanted.min(self.max_size).clamp(1, MIN_WINDOW);
        loop {
            let mut slots = self.slots.acquire_many(wanted as u32).await.ok()?;
            let mut stats = self.stats.lock();
            let retired = stats.excess.min(wanted);
            stats.excess -= retired;
            slots.split(retired)?.forget();
            if retired < wanted {
                return Some(slots);
            }
        }
    }

    /// Records one outcome, and adjusts the size after each full window of them. If more than a
    /// twelfth were lost or late, the window shrinks by a third; otherwise it grows.
    pub(super) fn record(&self, congested: bool) {
        let mut stats = self.stats.lock();
        stats.outcomes += 1;
        stats.congested += usize::from(congested);
        if stats.outcomes < stats.size.max(64) {
            return;
        }
        let narrower = (stats.size * 2 / 3).max(self.max_size.min(MIN_WINDOW));
        let size = if stats.congested * 12 > stats.outcomes {
            narrower
        } else {
            (stats.size + 32).min(self.max_size)
        };
        self.slots.add_permits(size.saturating_sub(stats.size));
        *stats = WindowStats {
            size,
            excess: stats.excess + stats.size.saturating_sub(size),
            outcomes: 0,
            congested: 0,
        };
    }
}

const BURST: Duration = Duration::from_millis(100);

/// The size below which an [`AdaptiveWindow`] does not shrink.
pub(super) const MIN_WINDOW: usize = 16;
/// Shared tokens expire, so that an idle process cannot save them up for a burst.
const BATCH_LIFETIME: Duration = Duration::from_millis(50);
const RETRY_DELAY: Duration = Duration::from_millis(250);

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_idle_pacer_allows_a_short_burst_and_then_its_rate() {
        let pacer = Pacer::new(Some(40));
        tokio::time::sleep(Duration::from_secs(60)).await;
        let start = Instant::now();
        let mut times = Vec::new();
        for _ in 0..100 {
            pacer.bulk_token().await;
            times.push(start.elapsed());
        }
        assert_eq!(times.iter().filter(|time| time.is_zero()).count(), 4);
        assert_eq!(
            times
                .iter()
                .filter(|time| **time <= Duration::from_secs(2))
                .count(),
            84
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_limiter_allows_a_short_burst_and_then_its_latest_rate() {
        let limiter = RateLimiter::new(1000, Duration::from_millis(40));
        for rate in [1000, 100] {
            limiter.set_rate(rate);
            tokio::time::sleep(Duration::from_secs(60)).await;
            let (start, mut times) = (Instant::now(), Vec::new());
            while start.elapsed() <= Duration::from_secs(1) {
                limiter.acquire(rate / 100).await;
                times.push(start.elapsed());
            }
            assert_eq!(
                (
                    times.iter().filter(|time| time.is_zero()).count(),
                    times.len() - 1
                ),
                (10, 110)
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_shared_budget_that_cannot_be_reached_gives_no_token_while_there_is_a_rate() {
        #[derive(Debug)]
        struct Unreachable;
        impl SharedBudget for Unreachable {
            fn book(&self, _: u32, _: u32) -> BoxFuture<'_, Option<Duration>> {
                Box::pin(async { None })
            }
        }
        let pacer = Pacer::new(Some(40));
        pacer.share(Box::new(Unreachable));
        let mut token = Box::pin(pacer.token());
        assert!(
            tokio::time::timeout(Duration::from_secs(600), &mut token)
                .await
                .is_err()
        );
        pacer.set_rate(None);
        assert!(
            tokio::time::timeout(Duration::from_secs(600), token)
                .await
                .is_ok()
        );
    }

    #[tokio::test(start_paused = true)]
    async fn shared_tokens_are_reserved_in_batches_that_expire() {
        #[derive(Debug)]
        struct Distant(std::sync::Arc<AtomicU32>);
        impl SharedBudget for Distant {
            fn book(&self, _: u32, tokens: u32) -> BoxFuture<'_, Option<Duration>> {
                self.0.fetch_add(tokens, Ordering::Relaxed);
                Box::pin(async { Some(Duration::from_millis(4)) })
            }
        }
        let (pacer, booked, start) = (
            Pacer::new(Some(2000)),
            std::sync::Arc::<AtomicU32>::default(),
            Instant::now(),
        );
        pacer.share(Box::new(Distant(booked.clone())));
        for _ in 0..1995 {
            pacer.token().await;
        }
        assert!(start.elapsed() < Duration::from_millis(1100));
        assert_eq!(booked.load(Ordering::Relaxed), 2000);
        tokio::time::sleep(Duration::from_secs(1)).await;
        pacer.token().await;
        assert_eq!(booked.load(Ordering::Relaxed), 2010);
    }

    #[test]
    fn the_window_widens_under_light_loss_and_narrows_under_heavy() {
        let window = AdaptiveWindow::new(512);
        (0..20_000).for_each(|n| window.record(n % 50 == 0));
        assert_eq!(window.stats.lock().size, 512);
        (0..20_000).for_each(|n| window.record(n % 4 == 0));
        assert_eq!(window.stats.lock().size, 16);
    }

    #[tokio::test(start_paused = true)]
    async fn batches_of_tokens_are_spread_as_evenly_as_single_ones() {
        let (pacer, started) = (Pacer::new(Some(10)), Instant::now());
        let batches = (0..5).map(async |_| {
            pacer.tokens(2).await;
            started.elapsed().as_millis() / 100
        });
        assert_eq!(
            futures_util::future::join_all(batches).await,
            [1, 3, 5, 7, 9]
        );
    }
}
