//! Sends a crawl's requests. It enforces the crawl's timeout, stops after repeated failures, and
//! sends requests concurrently if the site supports that.

use futures_util::future::join_all;
use tokio::time::Instant;

use super::crawler::Crawler;
use crate::inspect::blocks;
use crate::net::NetError;
use crate::net::http::{MAX_CONCURRENT_REQUESTS, Request, Response};

impl Crawler<'_> {
    /// Sends a request, unless the crawl has timed out or the site keeps failing or blocking it.
    /// The error never quotes text from the site.
    pub(super) async fn send(&mut self, request: Request) -> Result<Response, String> {
        let result = match self
            .prefetched
            .iter()
            .position(|(sent, _)| *sent == request)
        {
            Some(index) => self.prefetched.remove(index).1,
            None if self.consecutive_failures >= MAX_CONSECUTIVE_FAILURES => {
                return Err("the site kept failing or blocking the scan".to_owned());
            }
            None if self.is_past_deadline() => {
                self.frontier.limit_hit = Some("crawl_timeout");
                return Err("the crawl took longer than crawl_timeout".to_owned());
            }
            None => self.client.fetch(request).await,
        };
        let result = match result {
            Err(error @ NetError::OutOfScope(_)) => return Err(error.to_string()),
            Err(error) => Err(error.to_string()),
            Ok(response) => {
                blocks::reason(&response).map_or(Ok(response), |reason| Err(reason.to_owned()))
            }
        };
        self.consecutive_failures = if result.is_ok() {
            0
        } else {
            self.consecutive_failures + 1
        };
        result
    }

    /// Concurrently sends the next few requests that [`Self::send`] will be given, if the site
    /// multiplexes and its last response was not a failure.
    pub(super) async fn prefetch(&mut self, requests: Vec<Request>) {
        if self.client.multiplexes() && self.consecutive_failures == 0 && !self.is_past_deadline() {
            let client = self.client;
            let fetch_one =
                |request: Request| async move { (request.clone(), client.fetch(request).await) };
            self.prefetched = join_all(
                requests
                    .into_iter()
                    .take(MAX_CONCURRENT_REQUESTS)
                    .map(fetch_one),
            )
            .await;
        }
    }

    pub(super) fn is_past_deadline(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() > deadline)
    }
}

/// The number of consecutive errors and block pages that ends a crawl.
const MAX_CONSECUTIVE_FAILURES: u32 = 8;
