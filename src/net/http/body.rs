//! Reads a response body within limits on size and time. It gives up early on a body that arrives a
//! few bytes at a time, but waits for one that is merely late.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};

use super::Response;

/// Reads `body` into `response`, stopping soon after `limit` bytes. Returns true if the body
/// stalled, that is, if it was too slow or reached the deadline.
pub(super) async fn read(
    response: &mut Response,
    mut body: Incoming,
    limit: usize,
    mut deadline: Instant,
) -> bool {
    let (started, mut chunks) = (Instant::now(), 0);
    // An event stream never ends, which is not a stall. Its first event is taken as its body.
    let is_event_stream = response.media_type() == "text/event-stream";
    if is_event_stream {
        deadline = deadline.min(started + SHORT_TIMEOUT);
    }
    let is_short = body
        .size_hint()
        .exact()
        .is_some_and(|size| size <= MAX_DRAINED_BYTES);
    while (response.body.len() <= limit || is_short) && limit > 0 && !response.complete {
        if is_event_stream
            && !is_short
            && response
                .body
                .windows(2)
                .any(|pair| pair == b"\n\n" || pair == b"\n\r")
        {
            break;
        }
        match timeout_at(deadline, body.frame()).await {
            Ok(Some(Ok(frame))) if Instant::now() < deadline => {
                response
                    .body
                    .extend(frame.data_ref().map_or(&[][..], |data| data));
                chunks += 1;
                if is_slow_body(chunks, response.body.len(), started.elapsed()) {
                    return !is_event_stream;
                }
            }
            Ok(None) => response.complete = true,
            Ok(Some(Err(_))) => break,
            _ => return !is_event_stream,
        }
    }
    false
}

/// Returns whether a body is arriving as many tiny chunks. A page that pauses after its first bytes
/// has few chunks, and a page on a slow link has large ones.
fn is_slow_body(chunks: usize, bytes: usize, elapsed: Duration) -> bool {
    elapsed >= SHORT_TIMEOUT && chunks >= 3 && bytes < chunks * TINY_CHUNK_BYTES
}

/// The time allowed for an endless body, or for one from a site that has stalled before.
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_secs(2);
/// A body up to this size is read to its end whatever the limit, because that is cheaper than
/// opening a new connection.
const MAX_DRAINED_BYTES: u64 = 32 * 1024;
const TINY_CHUNK_BYTES: usize = 32;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_tiny_chunks_make_a_slow_body() {
        let late = Duration::from_secs(8);
        assert!(is_slow_body(4, 23, SHORT_TIMEOUT));
        assert!(
            !is_slow_body(40, 40, Duration::from_millis(500)),
            "small chunks that come quickly"
        );
        assert!(
            !is_slow_body(2, 30, late),
            "a head, and the rest after a pause"
        );
        assert!(
            !is_slow_body(6, 6 * 536, late),
            "whole segments on a slow link"
        );
    }
}
