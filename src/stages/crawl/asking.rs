//! Sends a crawl's requests, within its time and the site's patience, and side by side where the site allows it.

use futures_util::future::join_all;
use tokio::time::Instant;

use super::walk::Walk;
use crate::inspect::blocks;
use crate::net::NetError;
use crate::net::http::{MAX_CONCURRENT_REQUESTS, Request, Response};

impl Walk<'_> {
    /// Sends a request, unless the site's time is up or it keeps turning the scan away. The error is in our own words.
    pub(super) async fn ask(&mut self, request: Request) -> Result<Response, String> {
        let answer = match self.ahead.iter().position(|(sent, _)| *sent == request) {
            Some(at) => self.ahead.remove(at).1,
            None if self.unsure_in_a_row >= PATIENCE => {
                return Err("the site kept failing or turning the scan away".to_owned());
            }
            None if self.is_late() => {
                self.frontier.cut_by = Some("crawl_timeout");
                return Err("the crawl took longer than crawl_timeout".to_owned());
            }
            None => self.client.fetch(request).await,
        };
        let answer = match answer {
            Err(error @ NetError::OutOfScope(_)) => return Err(error.to_string()),
            Err(error) => Err(error.to_string()),
            Ok(response) => {
                blocks::reason(&response).map_or(Ok(response), |reason| Err(reason.to_owned()))
            }
        };
        self.unsure_in_a_row = if answer.is_ok() {
            0
        } else {
            self.unsure_in_a_row + 1
        };
        answer
    }

    /// Sends together the next few requests that [`Self::ask`] will be given, if the site multiplexes and is well.
    pub(super) async fn ask_ahead(&mut self, requests: Vec<Request>) {
        if self.client.multiplexes() && self.unsure_in_a_row == 0 && !self.is_late() {
            let client = self.client;
            let send =
                |request: Request| async move { (request.clone(), client.fetch(request).await) };
            self.ahead =
                join_all(requests.into_iter().take(MAX_CONCURRENT_REQUESTS).map(send)).await;
        }
    }

    pub(super) fn is_late(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() > deadline)
    }
}

/// Errors and blocks in a row that end a crawl.
const PATIENCE: u32 = 8;
