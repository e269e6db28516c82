//! Requests to one site at one address, over a connection that is kept. Each passes the gate.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, HOST, HeaderValue, USER_AGENT};
use http_body_util::Full;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::connection::Connection;
use super::{Request, Response, body};
use crate::model::{Scheme, Site};
use crate::net::gate::Lane;
use crate::net::tls::{Handshake, Offer};
use crate::net::{Gate, NetError, Policy, Session, Target};
use crate::scope::{Refusal, Rules, changes_state};

pub struct Client {
    gate: Arc<Gate>,
    target: Target,
    site: Site,
    lane: Arc<Lane>,
    /// Over HTTP/1 it is held for a whole request, so the site sees one at a time.
    connection: tokio::sync::Mutex<Option<Connection>>,
    in_flight: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    handshake: Option<Handshake>,
    has_proved_name: bool,
    http1_only: bool,
    /// Failed connections in a row.
    failures: u32,
    /// Bodies that trickled or ran into the time limit.
    stalls: u32,
}

impl Client {
    pub fn new(gate: &Arc<Gate>, target: &Target, site: &Site) -> Self {
        let lane = gate.lane(target.address());
        Self {
            gate: gate.clone(),
            target: target.clone(),
            site: site.clone(),
            lane,
            connection: None.into(),
            in_flight: Semaphore::new(SIDE_BY_SIDE),
            state: Mutex::default(),
        }
    }

    /// A client for a site whose address is looked up now.
    pub async fn locate(gate: &Arc<Gate>, site: &Site) -> Result<Self, NetError> {
        Ok(Self::new(gate, &gate.locate(&site.host, site.port).await?, site))
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The last TLS handshake that succeeded, even if no HTTP followed.
    pub fn handshake(&self) -> Option<Handshake> {
        self.state.lock().handshake.clone()
    }

    /// Whether the site has chosen HTTP/2, so that requests which are made together travel together.
    pub fn multiplexes(&self) -> bool {
        self.state.lock().handshake.as_ref().is_some_and(|handshake| handshake.http2)
    }

    /// Sends a request, and again if its connection fails. Three failed connections in a row mark the site down.
    pub async fn fetch(&self, request: Request) -> Result<Response, NetError> {
        // A request that may have been acted on is not repeated.
        for _ in (1..STRIKES).filter(|_| !request.intrusive) {
            match self.attempt(&request).await {
                Err(error) if !matches!(error, NetError::OutOfScope(_)) && !self.state.lock().is_down() => {}
                outcome => return outcome,
            }
        }
        self.attempt(&request).await
    }

    /// Sends a request once, to learn whether the port speaks HTTP at all.
    pub async fn try_once(&self, request: Request) -> Result<Response, NetError> {
        self.attempt(&request).await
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

    /// Whether a session goes with a request for this path, over a connection like the last.
    pub fn is_signed_in(&self, path: &str) -> bool {
        let (policy, has_proved_name) = (self.gate.policy(), self.state.lock().has_proved_name);
        self.sessions(&policy, path, has_proved_name).any(|session| session.is_ok())
    }

    /// Why a session that is meant for this path does not go there.
    pub(crate) fn withheld_session(&self, path: &str) -> Option<&'static str> {
        let (policy, has_proved_name) = (self.gate.policy(), self.state.lock().has_proved_name);
        self.sessions(&policy, path, has_proved_name).find_map(Result::err)
    }

    /// Each session that is meant for a path, or why it may not be sent.
    fn sessions<'a>(
        &'a self,
        policy: &'a Policy,
        path: &'a str,
        has_proved_name: bool,
    ) -> impl Iterator<Item = Result<&'a Session, &'static str>> {
        let route = self.target.route();
        policy.sessions.iter().filter(move |session| session.is_meant_for(route, &self.site, path)).map(
            move |session| {
                let objection = session.objection(route, &policy.rules, has_proved_name);
                objection.filter(|_| !policy.settings.dangerous_send_sessions_unverified).map_or(Ok(session), Err)
            },
        )
    }

    async fn attempt(&self, request: &Request) -> Result<Response, NetError> {
        let url = self.site.url(&request.path).ok_or(NetError::Protocol)?;
        let judge = |rules: &Rules| rules.check_request(self.target.route(), &self.site, url.path());
        let _turn = self.in_flight.acquire().await;
        let mut kept = self.connection.lock().await;
        let policy = self.gate.policy();
        judge(&policy.rules)?;
        if changes_state(&url) {
            return Err(Refusal::ChangesState.into());
        }
        if request.intrusive && !policy.settings.intrusive_checks {
            return Err(NetError::Intrusive);
        }
        if self.state.lock().is_down() {
            return Err(NetError::Down);
        }
        let mut connection = match kept.take().filter(|connection| !connection.is_closed()) {
            Some(connection) => connection,
            None => Box::pin(self.open()).await.inspect_err(|error| self.state.lock().count_failure(error))?,
        };
        *kept = connection.twin();
        let alone = kept.is_none().then_some(kept);
        self.gate.admit(&self.lane, &policy, judge).await?;
        let outcome = self.exchange(&mut connection, request, url).await;
        match (&outcome, alone) {
            (Ok(response), Some(mut kept)) if response.complete => *kept = Some(connection),
            (Ok(_), _) => {}
            (Err(error), Some(_kept)) => self.state.lock().count_failure(error),
            (Err(error), None) => self.give_up(&connection, error).await,
        }
        let mut response = outcome?;
        self.state.lock().failures = 0;
        let policy = self.gate.policy();
        response.decode(request.max_body.min(policy.settings.max_body_kb as usize * 1024));
        policy.sessions.iter().for_each(|session| session.mask(&mut response.headers, &mut response.body));
        Ok(response)
    }

    /// Drops an HTTP/2 connection that failed. It counts once, however many requests it carried.
    async fn give_up(&self, failed: &Connection, error: &NetError) {
        if self.connection.lock().await.take_if(|kept| kept.is_twin_of(failed)).is_some() {
            let mut state = self.state.lock();
            state.count_failure(error);
            state.http1_only |= matches!(error, NetError::Broken | NetError::Protocol);
        }
    }

    async fn open(&self) -> Result<Connection, NetError> {
        let stream = self.gate.connect(&self.target, self.site.port).await?;
        if self.site.scheme == Scheme::Http {
            return Connection::open(stream, false).await;
        }
        let protocols: &[u8] = if self.state.lock().http1_only { b"\x08http/1.1" } else { b"\x02h2\x08http/1.1" };
        let (stream, handshake) = stream.secure(&self.site.host, Offer { protocols, ..Offer::default() }).await?;
        self.state.lock().has_proved_name = stream.has_proved_name;
        let http2 = self.state.lock().handshake.insert(handshake).http2;
        tokio::time::timeout(self.gate.connect_timeout(), Connection::open(stream, http2)).await?
    }

    async fn exchange(&self, connection: &mut Connection, request: &Request, url: Url) -> Result<Response, NetError> {
        let policy = self.gate.policy();
        let settings = &policy.settings;
        let mut outgoing = http::Request::new(Full::new(request.body.clone()));
        *outgoing.method_mut() = request.method.clone();
        let headers = outgoing.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        if !request.anonymous {
            self.sessions(&policy, url.path(), connection.has_proved_name).flatten().for_each(|it| it.attach(headers));
        }
        headers.extend(request.headers.clone());
        headers.remove(HOST);
        headers.insert(USER_AGENT, settings.user_agent.0.clone());
        headers.extend(settings.header.clone().map(|header| (header.name, header.value.0)));

        let mut deadline = Instant::now() + Duration::from_secs(settings.request_timeout.into());
        let (head, body) = timeout_at(deadline, connection.send(&url, outgoing)).await??.into_parts();
        if self.state.lock().stalls > 0 {
            deadline = deadline.min(Instant::now() + body::BRIEF);
        }
        let (status, headers) = (head.status.as_u16(), head.headers);
        let mut response = Response { url, status, headers, body: Vec::new(), complete: false };
        let cap = request.max_body.min(settings.max_body_kb as usize * 1024);
        if body::read(&mut response, body, cap, deadline).await {
            self.state.lock().stalls += 1;
        }
        Ok(response)
    }
}

impl State {
    fn count_failure(&mut self, error: &NetError) {
        self.failures += u32::from(!matches!(error, NetError::OutOfScope(_)));
    }

    fn is_down(&self) -> bool {
        self.failures >= STRIKES || self.stalls >= STRIKES
    }
}

/// The most requests that one site has in flight, as with a browser.
pub const SIDE_BY_SIDE: usize = 6;
const STRIKES: u32 = 3;
const MAX_REDIRECTS: usize = 5;
