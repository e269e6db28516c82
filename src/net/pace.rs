//! How fast packets leave: a fixed rate, and a window that adapts to loss and delay.

use std::fmt::Debug;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// Hands out tokens at a rate that can change while callers wait. A burst is at most a tenth of a second's worth.
#[derive(Debug)]
pub(super) struct Pacer {
    /// Tokens a second. Zero is no limit.
    rate: AtomicU32,
    /// The part of the rate that is lent out.
    pub(super) lent: AtomicU32,
    due: Mutex<Instant>,
    bulk: Mutex<()>,
    lots: Mutex<()>,
    shared: OnceLock<Shared>,
}

/// A rate that several processes keep to together.
pub trait SharedBudget: Debug + Send + Sync {
    /// Books the next tokens, and says how long to wait for them. `None` if the budget cannot be reached.
    fn book(&self, rate: u32, tokens: u32) -> BoxFuture<'_, Option<Duration>>;
}

/// Tokens are booked in lots of 5 ms' worth, so that the way to the budget does not cap a high rate.
#[derive(Debug)]
struct Shared {
    budget: Box<dyn SharedBudget>,
    /// What is left of the last lot, and when that was granted.
    lot: Mutex<(u32, Instant)>,
}

/// A rate whose turns are booked ahead. Nobody waits behind a lock, as with a [`Pacer`], which on a busy runtime passes
/// on only a few thousand turns a second. A burst is at most a tenth of a second's worth.
#[derive(Debug)]
pub(super) struct Cap {
    rate: AtomicU32,
    /// Those who must wait leave together at its multiples, which costs both ends less than leaving one by one.
    beat: Duration,
    began: Instant,
    /// When the next turn is due, counted from a burst before `began`.
    due: parking_lot::Mutex<Duration>,
}

/// Bounds what is in flight. It widens while answers come, and narrows when they are lost or late.
#[derive(Debug)]
pub(super) struct Window {
    slots: Semaphore,
    tally: parking_lot::Mutex<Tally>,
    most: usize,
}

#[derive(Debug)]
struct Tally {
    size: usize,
    /// Slots that are to be given up as they come free.
    debt: usize,
    outcomes: usize,
    troubled: usize,
}

impl Pacer {
    pub(super) fn new(rate: Option<u32>) -> Self {
        Self {
            rate: rate.unwrap_or(0).into(),
            lent: 0.into(),
            due: Mutex::new(Instant::now()),
            bulk: Mutex::new(()),
            lots: Mutex::new(()),
            shared: OnceLock::new(),
        }
    }

    /// From now on each token is also taken from this budget. Only the first that is given counts.
    pub(super) fn share(&self, budget: Box<dyn SharedBudget>) {
        self.shared.get_or_init(|| Shared { budget, lot: Mutex::new((0, Instant::now())) });
    }

    pub(super) fn is_shared(&self) -> bool {
        self.shared.get().is_some()
    }

    pub(super) fn set_rate(&self, rate: Option<u32>) {
        self.rate.store(rate.unwrap_or(0), Ordering::Relaxed);
    }

    pub(super) async fn token(&self) {
        if self.rate.load(Ordering::Relaxed) == 0 {
            return;
        }
        let mut due = self.due.lock().await;
        if *due > Instant::now() {
            tokio::time::sleep_until(*due).await;
        }
        if let Some(shared) = self.shared.get() {
            self.shared_token(shared).await;
        }
        let rate = self.rate.load(Ordering::Relaxed);
        let rate = rate.saturating_sub(self.lent.load(Ordering::Relaxed)).max(rate.min(1));
        let interval = Duration::from_secs(1).checked_div(rate).unwrap_or_default();
        let now = Instant::now();
        let saved_since = now.checked_sub(interval * (rate / 10).saturating_sub(1)).unwrap_or(now);
        *due = (*due).max(saved_since) + interval;
    }

    /// Tokens that are spent at once. Callers go one by one, or all would get their last token in a row, and burst.
    pub(super) async fn tokens(&self, count: u32) {
        let _turn = self.lots.lock().await;
        for _ in 0..count {
            self.token().await;
        }
    }

    /// A token for a sweep. Sweeps queue among themselves, so that a conversation never waits behind thousands of probes.
    pub(super) async fn bulk_token(&self) {
        if self.rate.load(Ordering::Relaxed) != 0 {
            let _turn = self.bulk.lock().await;
            self.token().await;
        }
    }

    /// It fails closed: while there is a rate and the budget cannot be reached, there is no token.
    async fn shared_token(&self, shared: &Shared) {
        let mut lot = shared.lot.lock().await;
        while lot.0 == 0 || lot.1.elapsed() > LOT_KEEPS {
            let rate @ 1.. = self.rate.load(Ordering::Relaxed) else { return };
            let tokens = (rate / 200).max(1);
            let Some(wait) = shared.budget.book(rate, tokens).await else {
                tokio::time::sleep(ASK_AGAIN).await;
                continue;
            };
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            *lot = (tokens, Instant::now());
        }
        lot.0 -= 1;
    }
}

impl Cap {
    pub(super) fn new(rate: u32, beat: Duration) -> Self {
        Self { rate: rate.into(), beat, began: Instant::now(), due: Duration::ZERO.into() }
    }

    /// Turns that are booked already keep their times.
    pub(super) fn set_rate(&self, rate: u32) {
        self.rate.store(rate, Ordering::Relaxed);
    }

    pub(super) async fn turns(&self, count: u32) {
        let now = self.began.elapsed();
        let last = {
            let mut due = self.due.lock();
            *due = now.max(*due) + Duration::from_secs(count.into()) / self.rate.load(Ordering::Relaxed).max(1);
            due.saturating_sub(BURST)
        };
        if last > now {
            let beats = last.div_duration_f64(self.beat).ceil();
            tokio::time::sleep_until(self.began + self.beat.mul_f64(beats)).await;
        }
    }
}

impl Window {
    pub(super) fn new(most: usize) -> Self {
        let size = most.min(64);
        Self { slots: Semaphore::new(size), tally: Tally { size, debt: 0, outcomes: 0, troubled: 0 }.into(), most }
    }

    /// From one to `wanted` slots.
    pub(super) async fn slots(&self, wanted: usize) -> Option<SemaphorePermit<'_>> {
        let wanted = wanted.min(self.most).clamp(1, NARROWEST);
        loop {
            let mut slots = self.slots.acquire_many(wanted as u32).await.ok()?;
            let mut tally = self.tally.lock();
            let owed = tally.debt.min(wanted);
            tally.debt -= owed;
            slots.split(owed)?.forget();
            if owed < wanted {
                return Some(slots);
            }
        }
    }

    /// Records one outcome. Where over a twelfth of a window's worth are troubled, it narrows by a third.
    pub(super) fn record(&self, troubled: bool) {
        let mut tally = self.tally.lock();
        tally.outcomes += 1;
        tally.troubled += usize::from(troubled);
        if tally.outcomes < tally.size.max(64) {
            return;
        }
        let narrower = (tally.size * 2 / 3).max(self.most.min(NARROWEST));
        let size = if tally.troubled * 12 > tally.outcomes { narrower } else { (tally.size + 32).min(self.most) };
        self.slots.add_permits(size.saturating_sub(tally.size));
        *tally = Tally { size, debt: tally.debt + tally.size.saturating_sub(size), outcomes: 0, troubled: 0 };
    }
}

const BURST: Duration = Duration::from_millis(100);

pub(super) const NARROWEST: usize = 16;
const LOT_KEEPS: Duration = Duration::from_millis(50);
const ASK_AGAIN: Duration = Duration::from_millis(250);

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_rested_pacer_gives_a_tenth_of_a_second_at_once_and_then_its_rate() {
        let pacer = Pacer::new(Some(40));
        tokio::time::sleep(Duration::from_secs(60)).await;
        let start = Instant::now();
        let mut times = Vec::new();
        for _ in 0..100 {
            pacer.bulk_token().await;
            times.push(start.elapsed());
        }
        assert_eq!(times.iter().filter(|time| time.is_zero()).count(), 4);
        assert_eq!(times.iter().filter(|time| **time <= Duration::from_secs(2)).count(), 84);
    }

    #[tokio::test(start_paused = true)]
    async fn a_rested_cap_gives_a_tenth_of_a_second_at_once_and_then_its_latest_rate() {
        let cap = Cap::new(1000, Duration::from_millis(40));
        for rate in [1000, 100] {
            cap.set_rate(rate);
            tokio::time::sleep(Duration::from_secs(60)).await;
            let (start, mut times) = (Instant::now(), Vec::new());
            while start.elapsed() <= Duration::from_secs(1) {
                cap.turns(rate / 100).await;
                times.push(start.elapsed());
            }
            assert_eq!((times.iter().filter(|time| time.is_zero()).count(), times.len() - 1), (10, 110));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_shared_budget_that_cannot_be_reached_gives_no_token_while_there_is_a_rate() {
        #[derive(Debug)]
        struct Lost;
        impl SharedBudget for Lost {
            fn book(&self, _: u32, _: u32) -> BoxFuture<'_, Option<Duration>> {
                Box::pin(async { None })
            }
        }
        let pacer = Pacer::new(Some(40));
        pacer.share(Box::new(Lost));
        let mut token = Box::pin(pacer.token());
        assert!(tokio::time::timeout(Duration::from_secs(600), &mut token).await.is_err());
        pacer.set_rate(None);
        assert!(tokio::time::timeout(Duration::from_secs(600), token).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_distant_budget_is_booked_in_lots_which_do_not_keep() {
        #[derive(Debug)]
        struct Distant(std::sync::Arc<AtomicU32>);
        impl SharedBudget for Distant {
            fn book(&self, _: u32, tokens: u32) -> BoxFuture<'_, Option<Duration>> {
                self.0.fetch_add(tokens, Ordering::Relaxed);
                Box::pin(async { Some(Duration::from_millis(4)) })
            }
        }
        let (pacer, booked, start) = (Pacer::new(Some(2000)), std::sync::Arc::<AtomicU32>::default(), Instant::now());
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
        let window = Window::new(512);
        (0..20_000).for_each(|n| window.record(n % 50 == 0));
        assert_eq!(window.tally.lock().size, 512);
        (0..20_000).for_each(|n| window.record(n % 4 == 0));
        assert_eq!(window.tally.lock().size, 16);
    }

    #[tokio::test(start_paused = true)]
    async fn lots_of_tokens_are_spread_as_evenly_as_single_ones() {
        let (pacer, began) = (Pacer::new(Some(10)), Instant::now());
        let lots = (0..5).map(async |_| {
            pacer.tokens(2).await;
            began.elapsed().as_millis() / 100
        });
        assert_eq!(futures_util::future::join_all(lots).await, [1, 3, 5, 7, 9]);
    }
}
