//! Reads a body within its caps on bytes and time, and tells one that trickles from one that is only late.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};

use super::Response;

/// Reads a little past `cap` bytes into the response. True if the body stalled: it trickled, or met the deadline.
pub(super) async fn read(response: &mut Response, mut body: Incoming, cap: usize, mut deadline: Instant) -> bool {
    let (began, mut pieces) = (Instant::now(), 0);
    // An event stream never ends, and that is no stall: its first event is its answer.
    let is_stream = response.media_type() == "text/event-stream";
    if is_stream {
        deadline = deadline.min(began + BRIEF);
    }
    let is_short = body.size_hint().exact().is_some_and(|size| size <= WORTH_DRAINING);
    while (response.body.len() <= cap || is_short) && cap > 0 && !response.complete {
        if is_stream && !is_short && response.body.windows(2).any(|pair| pair == b"\n\n" || pair == b"\n\r") {
            break;
        }
        match timeout_at(deadline, body.frame()).await {
            Ok(Some(Ok(frame))) if Instant::now() < deadline => {
                response.body.extend(frame.data_ref().map_or(&[][..], |data| data));
                pieces += 1;
                if trickles(pieces, response.body.len(), began.elapsed()) {
                    return !is_stream;
                }
            }
            Ok(None) => response.complete = true,
            Ok(Some(Err(_))) => break,
            _ => return !is_stream,
        }
    }
    false
}

/// A page that sends its head and then thinks comes in few pieces, and one on a poor line comes in large ones.
fn trickles(pieces: usize, bytes: usize, spent: Duration) -> bool {
    spent >= BRIEF && pieces >= 3 && bytes < pieces * CRUMB
}

/// The time for a body that is endless, or comes from a site that has stalled before.
pub(super) const BRIEF: Duration = Duration::from_secs(2);
/// A body this short is read to its end whatever the cap, which costs less than a new connection.
const WORTH_DRAINING: u64 = 32 * 1024;
const CRUMB: usize = 32;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_of_crumbs_is_a_trickle() {
        let late = Duration::from_secs(8);
        assert!(trickles(4, 23, BRIEF));
        assert!(!trickles(40, 40, Duration::from_millis(500)), "small pieces that come quickly");
        assert!(!trickles(2, 30, late), "a head, and the rest after a pause");
        assert!(!trickles(6, 6 * 536, late), "whole segments on a poor line");
    }
}
