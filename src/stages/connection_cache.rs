//! Passes a site's open connection and front page on to its crawl, which saves a handshake and a
//! request.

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

/// The connections of sites that are waiting for their crawl, oldest first. A crawl that finds no
/// entry opens a new connection.
pub(super) struct ConnectionCache {
    entries: Mutex<VecDeque<(Instant, CachedConnection)>>,
    capacity: usize,
    freed: Notify,
}

pub(super) struct CachedConnection {
    pub(super) client: Client,
    /// The front page, or `None` if it is too large to keep.
    pub(super) front: Option<CachedFrontPage>,
}

pub(super) struct CachedFrontPage {
    pub(super) hops: Vec<Visit>,
    /// The technologies that were detected on the last hop.
    pub(super) technologies: Vec<Technology>,
}

impl ConnectionCache {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            entries: Mutex::default(),
            capacity,
            freed: Notify::new(),
        }
    }

    /// Waits until the cache has room, which keeps site discovery only just ahead of the crawls.
    /// Slow crawls delay it by `MAX_IDLE` at most.
    pub(super) async fn wait_for_capacity(&self) {
        while let Some(stale_at) = self.full_until() {
            let _ = timeout_at(stale_at, self.freed.notified()).await;
        }
    }

    pub(super) fn insert(&self, client: Client, front: CachedFrontPage) {
        let size: usize = front
            .hops
            .iter()
            .map(|visit| visit.response.body.len())
            .sum();
        let front = (size <= MAX_FRONT_PAGE_BYTES).then_some(front);
        let mut entries = self.entries.lock();
        // A repeated task replaces the entry from its first attempt.
        entries.retain(|(_, cached)| {
            cached.client.site() != client.site() || cached.client.target() != client.target()
        });
        entries.push_back((
            Instant::now() + MAX_IDLE,
            CachedConnection { client, front },
        ));
    }

    pub(super) fn take(&self, target: &Target, site: &Site) -> Option<CachedConnection> {
        let mut entries = self.entries.lock();
        let index = entries.iter().position(|(_, cached)| {
            cached.client.site() == site && cached.client.target() == target
        })?;
        self.freed.notify_one();
        entries
            .remove(index)
            .filter(|(stale_at, _)| *stale_at > Instant::now())
            .map(|(_, cached)| cached)
    }

    /// Removes stale entries. If the cache is still full, returns when the oldest entry expires.
    fn full_until(&self) -> Option<Instant> {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        while entries
            .pop_front_if(|(stale_at, _)| *stale_at <= now)
            .is_some()
        {}
        entries
            .front()
            .map(|(stale_at, _)| *stale_at)
            .filter(|_| entries.len() >= self.capacity)
    }
}

/// How long an entry stays usable. Servers close an idle connection after five seconds or more.
const MAX_IDLE: Duration = Duration::from_secs(3);
const MAX_FRONT_PAGE_BYTES: usize = 128 * 1024;
