//! Requests to one site at one address, over a connection that is kept. Each passes the gate.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, HOST, HeaderValue, USER_AGENT};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::connection::Connection;
use super::{Request, Response};
use crate::model::{Scheme, Site};
use crate::net::gate::Lane;
use crate::net::tls::{Handshake, Offer};
use crate::net::{Gate, NetError, Target};
use crate::scope::{Refusal, Rules, changes_state};

pub struct Client {
    gate: Arc<Gate>,
    target: Target,
    site: Site,
    lane: Arc<Lane>,
    /// Held for a whole request, so a site sees one at a time.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    handshake: Option<Handshake>,
    http1_only: bool,
    /// Failed connections in a row.
    failures: u32,
    /// Answers that ran into the time limit.
    stalls: u32,
    /// Whether one did, for an earlier client.
    stalled_before: bool,
}

impl Client {
    pub fn new(gate: &Arc<Gate>, target: &Target, site: &Site) -> Self {
        let lane = gate.lane(target.address());
        Self { gate: gate.clone(), target: target.clone(), site: site.clone(), lane, state: Mutex::default() }
    }

    /// A client for a site whose address is looked up now.
    pub async fn locate(gate: &Arc<Gate>, site: &Site) -> Result<Self, NetError> {
        Ok(Self::new(gate, &gate.locate(&site.host, site.port).await?, site))
    }

    /// For a site that is known to trickle, whose bodies then get little time from the start.
    #[must_use]
    pub fn after_stall(mut self, stalled: bool) -> Self {
        self.state.get_mut().stalled_before = stalled;
        self
    }

    pub async fn has_stalled(&self) -> bool {
        self.state.lock().await.stalls > 0
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The last TLS handshake that succeeded, even if no HTTP followed.
    pub async fn handshake(&self) -> Option<Handshake> {
        self.state.lock().await.handshake.clone()
    }

    /// Sends a request, and again if its connection fails. Three failed connections in a row mark the site down.
    pub async fn fetch(&self, request: Request) -> Result<Response, NetError> {
        let mut state = self.state.lock().await;
        loop {
            let failures = state.failures;
            match self.attempt(&mut state, &request).await {
                // A request that may have been acted on is not repeated.
                Err(_) if state.failures > failures && state.failures < STRIKES && !request.intrusive => {}
                outcome => return outcome,
            }
        }
    }

    /// Sends a request once, to learn whether the port speaks HTTP at all.
    pub async fn try_once(&self, request: Request) -> Result<Response, NetError> {
        self.attempt(&mut *self.state.lock().await, &request).await
    }

    /// Gets a path, and follows up to five redirects that stay on this site. Gives every answer, the last one last.
    pub async fn follow(&self, path: &str) -> Result<Vec<Response>, NetError> {
        self.follow_up_to(path, usize::MAX).await
    }

    /// As [`Self::follow`], reading at most `max_body` bytes of each answer.
    pub async fn follow_up_to(&self, path: &str, max_body: usize) -> Result<Vec<Response>, NetError> {
        let mut hops = vec![self.fetch(Request::get(path).up_to(max_body)).await?];
        while hops.len() <= MAX_REDIRECTS
            && let Some(next) = hops.last().and_then(Response::location)
            && self.site.holds(&next)
            && hops.iter().all(|hop| hop.url != next)
            && let Ok(response) = self.fetch(Request::at(&next).up_to(max_body)).await
        {
            hops.push(response);
        }
        Ok(hops)
    }

    /// Whether a session goes with a request for this path.
    pub fn is_signed_in(&self, path: &str) -> bool {
        self.gate.policy().sessions.iter().any(|session| session.goes_to(self.target.route(), &self.site, path))
    }

    async fn attempt(&self, state: &mut State, request: &Request) -> Result<Response, NetError> {
        let url = self.site.url(&request.path).ok_or(NetError::Protocol)?;
        let judge = |rules: &Rules| rules.check_request(self.target.route(), &self.site, url.path());
        judge(&self.gate.policy().rules)?;
        if changes_state(&url) {
            return Err(Refusal::ChangesState.into());
        }
        if request.intrusive && !self.gate.policy().settings.intrusive_checks {
            return Err(NetError::Intrusive);
        }
        if state.failures >= STRIKES || state.stalls >= STRIKES {
            return Err(NetError::Down);
        }
        let outcome = async {
            let mut connection = match state.connection.take().filter(|connection| !connection.is_closed()) {
                Some(connection) => connection,
                None => self.open(state).await?,
            };
            self.gate.admit(&self.lane, judge).await?;
            let response = self.exchange(state, &mut connection, request, &url).await;
            state.http1_only |= connection.is_http2() && matches!(response, Err(NetError::Broken | NetError::Protocol));
            state.connection = response.as_ref().is_ok_and(|response| response.complete).then_some(connection);
            response.map(|mut response| {
                let policy = self.gate.policy();
                response.decode(request.max_body.min(policy.settings.max_body_kb as usize * 1024));
                policy.sessions.iter().for_each(|session| session.mask(&mut response));
                response
            })
        };
        let outcome = outcome.await;
        match outcome {
            Ok(_) => state.failures = 0,
            Err(NetError::OutOfScope(_)) => {}
            Err(_) => state.failures += 1,
        }
        outcome
    }

    async fn open(&self, state: &mut State) -> Result<Connection, NetError> {
        let stream = self.gate.connect(&self.target, self.site.port).await?;
        if self.site.scheme == Scheme::Http {
            return Connection::open(stream, false).await;
        }
        let protocols: &[u8] = if state.http1_only { b"\x08http/1.1" } else { b"\x02h2\x08http/1.1" };
        let (stream, handshake) = stream.secure(&self.site.host, Offer { protocols, ..Offer::default() }).await?;
        let http2 = state.handshake.insert(handshake).http2;
        tokio::time::timeout(self.gate.connect_timeout(), Connection::open(stream, http2)).await?
    }

    async fn exchange(
        &self,
        state: &mut State,
        connection: &mut Connection,
        request: &Request,
        url: &Url,
    ) -> Result<Response, NetError> {
        let policy = self.gate.policy();
        let settings = &policy.settings;
        let mut outgoing = http::Request::new(Full::new(request.body.clone()));
        *outgoing.method_mut() = request.method.clone();
        let headers = outgoing.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        let sessions = policy.sessions.iter().filter(|_| !request.anonymous);
        for session in sessions.filter(|session| session.goes_to(self.target.route(), &self.site, url.path())) {
            session.attach(headers);
        }
        headers.extend(request.headers.clone());
        headers.remove(HOST);
        headers.insert(USER_AGENT, settings.user_agent.0.clone());
        headers.extend(settings.header.clone().map(|header| (header.name, header.value.0)));

        let mut deadline = Instant::now() + Duration::from_secs(settings.request_timeout.into());
        let (head, mut body) = timeout_at(deadline, connection.send(url, outgoing)).await??.into_parts();
        if state.stalls > 0 || state.stalled_before {
            deadline = deadline.min(Instant::now() + AFTER_A_STALL);
        }
        let cap = request.max_body.min(settings.max_body_kb as usize * 1024);
        let mut response = Response {
            url: url.clone(),
            status: head.status.as_u16(),
            headers: head.headers,
            body: Vec::new(),
            complete: false,
        };
        // An event stream never ends, and that is no stall: its first event is its answer.
        let is_stream = response.media_type() == "text/event-stream";
        if is_stream {
            deadline = deadline.min(Instant::now() + AFTER_A_STALL);
        }
        let is_short = body.size_hint().exact().is_some_and(|size| size <= WORTH_DRAINING);
        while (response.body.len() <= cap || is_short) && cap > 0 && !response.complete {
            if is_stream && !is_short && response.body.windows(2).any(|pair| pair == b"\n\n" || pair == b"\n\r") {
                break;
            }
            match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) if Instant::now() < deadline => {
                    response.body.extend(frame.data_ref().map_or(&[][..], |data| data))
                }
                Ok(None) => response.complete = true,
                Ok(Some(Err(_))) => break,
                _ => {
                    state.stalls += u32::from(!is_stream);
                    break;
                }
            }
        }
        Ok(response)
    }
}

const STRIKES: u32 = 3;
const MAX_REDIRECTS: usize = 5;
/// A body this short is read to its end whatever the cap, which costs less than a new connection.
const WORTH_DRAINING: u64 = 32 * 1024;
/// The time for a body, once a site has shown that it trickles.
const AFTER_A_STALL: Duration = Duration::from_secs(2);

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::loopback::{Reply, TcpServer, WebServer};
    use crate::net::testing::Bench;

    #[tokio::test]
    async fn a_short_body_over_the_cap_does_not_cost_the_connection() {
        let server = WebServer::start(None, |_| Reply::html("x".repeat(20_000))).await.unwrap();
        let client = Bench::new(&[server.port]).await.client(&format!("http://acme.test:{}", server.port)).await;
        for _ in 0..2 {
            let response = client.fetch(Request::get("/").up_to(10)).await.unwrap();
            assert_eq!((response.body.len(), response.complete), (10, false));
        }
        assert_eq!(server.connections(), 1);
    }

    #[tokio::test]
    async fn event_streams_do_not_mark_a_site_down() {
        let server = TcpServer::start(|mut stream| async move {
            let mut request = [0; 1024];
            let _ = stream.read(&mut request).await?;
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\nevent: endpoint\n\n").await?;
            stream.read(&mut request).await.map(drop)
        });
        let server = server.await.unwrap();
        let client = Bench::new(&[server.port]).await.client(&format!("http://acme.test:{}", server.port)).await;
        for _ in 0..=STRIKES {
            assert_eq!(client.fetch(Request::get("/sse")).await.unwrap().text(), "event: endpoint\n\n");
        }
    }
}
