//! Hands a site's open connection and its front page on to its crawl, which saves a handshake and a request.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::checks::Visit;
use crate::inspect::technologies::Technology;
use crate::model::Site;
use crate::net::Target;
use crate::net::http::Client;

/// The sites that wait for their crawl, the oldest first. A crawl that finds none starts afresh.
pub(super) struct WarmSites {
    waiting: Mutex<VecDeque<(Instant, WarmSite)>>,
    room: usize,
    freed: Notify,
}

pub(super) struct WarmSite {
    pub(super) client: Client,
    /// `None` if it is too large to keep.
    pub(super) front: Option<Front>,
}

pub(super) struct Front {
    pub(super) hops: Vec<Visit>,
    /// What the last hop shows.
    pub(super) technologies: Vec<Technology>,
}

impl WarmSites {
    pub(super) fn new(room: usize) -> Self {
        Self {
            waiting: Mutex::default(),
            room,
            freed: Notify::new(),
        }
    }

    /// Keeps the search for sites just ahead of the crawls. Slow crawls hold it up for `KEEPS` at most.
    pub(super) async fn make_room(&self) {
        while let Some(stale_at) = self.full_until() {
            let _ = timeout_at(stale_at, self.freed.notified()).await;
        }
    }

    pub(super) fn keep(&self, client: Client, front: Front) {
        let size: usize = front
            .hops
            .iter()
            .map(|visit| visit.response.body.len())
            .sum();
        let front = (size <= LARGEST_FRONT).then_some(front);
        let mut waiting = self.waiting.lock();
        // A task that is done again replaces what it saw the first time.
        waiting.retain(|(_, warm)| {
            warm.client.site() != client.site() || warm.client.target() != client.target()
        });
        waiting.push_back((Instant::now() + KEEPS, WarmSite { client, front }));
    }

    pub(super) fn take(&self, target: &Target, site: &Site) -> Option<WarmSite> {
        let mut waiting = self.waiting.lock();
        let at = waiting
            .iter()
            .position(|(_, warm)| warm.client.site() == site && warm.client.target() == target)?;
        self.freed.notify_one();
        waiting
            .remove(at)
            .filter(|(stale_at, _)| *stale_at > Instant::now())
            .map(|(_, warm)| warm)
    }

    /// Drops what is stale. If there is still no room, says when there will be.
    fn full_until(&self) -> Option<Instant> {
        let (mut waiting, now) = (self.waiting.lock(), Instant::now());
        while waiting
            .pop_front_if(|(stale_at, _)| *stale_at <= now)
            .is_some()
        {}
        waiting
            .front()
            .map(|(stale_at, _)| *stale_at)
            .filter(|_| waiting.len() >= self.room)
    }
}

/// Servers close an idle connection after five seconds or more.
const KEEPS: Duration = Duration::from_secs(3);
const LARGEST_FRONT: usize = 128 * 1024;
