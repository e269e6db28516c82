//! An HTTP client for one site at one address. It reuses its connection, and passes every request
//! through the gate.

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
use crate::net::gate::AddressLimits;
use crate::net::tls::{Handshake, Offer};
use crate::net::{Gate, NetError, Policy, Session, Target};
use crate::scope::{Refusal, Rules, changes_state};

/// Sends requests to one site at one address.
pub struct Client {
    gate: Arc<Gate>,
    target: Target,
    site: Site,
    limits: Arc<AddressLimits>,
    /// The reusable connection. Over HTTP/1 the lock is held for a whole request, so the site sees
    /// one request at a time.
    connection: tokio::sync::Mutex<Option<Connection>>,
    in_flight: Semaphore,
    state: Mutex<ClientState>,
}

#[derive(Default)]
struct ClientState {
    handshake: Option<Handshake>,
    /// Whether the last TLS handshake showed a trusted certificate for the site's host.
    is_name_verified: bool,
    /// Set once HTTP/2 has failed, so that it is not offered again.
    http1_only: bool,
    /// The number of consecutive failed connections.
    failures: u32,
    /// The number of bodies that were too slow or timed out.
    stalls: u32,
}

impl Client {
    pub fn new(gate: &Arc<Gate>, target: &Target, site: &Site) -> Self {
        let limits = gate.limits(target.address());
        Self {
            gate: gate.clone(),
            target: target.clone(),
            site: site.clone(),
            limits,
            connection: None.into(),
            in_flight: Semaphore::new(MAX_CONCURRENT_REQUESTS),
            state: Mutex::default(),
        }
    }

    /// Resolves the site's host now, and returns a client for it.
    pub async fn locate(gate: &Arc<Gate>, site: &Site) -> Result<Self, NetError> {
        Ok(Self::new(
            gate,
            &gate.locate(&site.host, site.port).await?,
            site,
        ))
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Returns the last successful TLS handshake, even if no HTTP followed it.
    pub fn handshake(&self) -> Option<Handshake> {
        self.state.lock().handshake.clone()
    }

    /// Returns whether the site chose HTTP/2, so that concurrent requests are sent concurrently.
    pub fn multiplexes(&self) -> bool {
        self.state
            .lock()
            .handshake
            .as_ref()
            .is_some_and(|handshake| handshake.http2)
    }

    /// Sends a request, and retries if the connection fails. Three consecutive failures mark the
    /// site as down.
    pub async fn fetch(&self, request: Request) -> Result<Response, NetError> {
        // An intrusive request is never repeated, because the server may have acted on it.
        let retries = if request.intrusive {
            0
        } else {
            MAX_FAILURES - 1
        };
        for _ in 0..retries {
            match self.attempt(&request).await {
                Err(error)
                    if !matches!(error, NetError::OutOfScope(_))
                        && !self.state.lock().is_down() => {}
                result => return result,
            }
        }
        self.attempt(&request).await
    }

    /// Sends a request without retries, to learn whether the port speaks HTTP at all.
    pub async fn try_once(&self, request: Request) -> Result<Response, NetError> {
        self.attempt(&request).await
    }

    /// Gets `path`, following up to five redirects that stay on this site. Returns every response,
    /// in order.
    pub async fn follow(&self, path: &str) -> Result<Vec<Response>, NetError> {
        self.follow_up_to(path, usize::MAX).await
    }

    /// Works like [`Self::follow`], but reads at most `max_body` bytes of each response.
    pub async fn follow_up_to(
        &self,
        path: &str,
        max_body: usize,
    ) -> Result<Vec<Response>, NetError> {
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

    /// Returns whether a request for `path` would carry a session, judging by the last connection.
    pub fn is_signed_in(&self, path: &str) -> bool {
        let (policy, is_name_verified) = (self.gate.policy(), self.state.lock().is_name_verified);
        self.sessions(&policy, path, is_name_verified)
            .any(|session| session.is_ok())
    }

    /// Returns the reason why a session that is meant for `path` is not sent, if there is one.
    pub(crate) fn withheld_session(&self, path: &str) -> Option<&'static str> {
        let (policy, is_name_verified) = (self.gate.policy(), self.state.lock().is_name_verified);
        self.sessions(&policy, path, is_name_verified)
            .find_map(Result::err)
    }

    /// Yields each session that is meant for `path`, or the reason why it must not be sent.
    fn sessions<'a>(
        &'a self,
        policy: &'a Policy,
        path: &'a str,
        is_name_verified: bool,
    ) -> impl Iterator<Item = Result<&'a Session, &'static str>> {
        let route = self.target.route();
        let matching = policy
            .sessions
            .iter()
            .filter(move |session| session.is_meant_for(route, &self.site, path));
        matching.map(move |session| {
            match session.reason_to_withhold(route, &policy.rules, is_name_verified) {
                Some(reason) if !policy.settings.dangerous_send_sessions_unverified => Err(reason),
                _ => Ok(session),
            }
        })
    }

    /// Checks a request against the scope, and sends it once.
    async fn attempt(&self, request: &Request) -> Result<Response, NetError> {
        let url = self.site.url(&request.path).ok_or(NetError::Protocol)?;
        let check =
            |rules: &Rules| rules.check_request(self.target.route(), &self.site, url.path());
        let _permit = self.in_flight.acquire().await;
        let mut cached = self.connection.lock().await;
        let policy = self.gate.policy();
        check(&policy.rules)?;
        if changes_state(&url) {
            return Err(Refusal::ChangesState.into());
        }
        if request.intrusive && !policy.settings.intrusive_checks {
            return Err(NetError::Intrusive);
        }
        if self.state.lock().is_down() {
            return Err(NetError::Down);
        }
        let mut connection = match cached.take().filter(|connection| !connection.is_closed()) {
            Some(connection) => connection,
            None => Box::pin(self.open())
                .await
                .inspect_err(|error| self.state.lock().count_failure(error))?,
        };
        // An HTTP/2 connection is shared: a handle goes back and the lock is released here. An
        // HTTP/1 connection cannot be shared, so the lock stays held until the response is read.
        *cached = connection.clone_http2();
        let http1_lock = cached.is_none().then_some(cached);
        self.gate.admit(&self.limits, &policy, check).await?;
        let result = self.exchange(&mut connection, request, url).await;
        match (&result, http1_lock) {
            (Ok(response), Some(mut cached)) if response.complete => *cached = Some(connection),
            (Ok(_), _) => {}
            (Err(error), Some(_lock)) => self.state.lock().count_failure(error),
            (Err(error), None) => self.discard_http2(&connection, error).await,
        }
        let mut response = result?;
        self.state.lock().failures = 0;
        let policy = self.gate.policy();
        response.decode(
            request
                .max_body
                .min(policy.settings.max_body_kb as usize * 1024),
        );
        for session in &policy.sessions {
            session.mask(&mut response.headers, &mut response.body);
        }
        Ok(response)
    }

    /// Discards a failed HTTP/2 connection. It counts as one failure, however many requests it
    /// carried.
    async fn discard_http2(&self, failed: &Connection, error: &NetError) {
        if self
            .connection
            .lock()
            .await
            .take_if(|cached| cached.is_same_connection(failed))
            .is_some()
        {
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
        let protocols: &[u8] = if self.state.lock().http1_only {
            b"\x08http/1.1"
        } else {
            b"\x02h2\x08http/1.1"
        };
        let (stream, handshake) = stream
            .start_tls(
                &self.site.host,
                Offer {
                    protocols,
                    ..Offer::default()
                },
            )
            .await?;
        self.state.lock().is_name_verified = stream.is_name_verified;
        let http2 = self.state.lock().handshake.insert(handshake).http2;
        tokio::time::timeout(self.gate.connect_timeout(), Connection::open(stream, http2)).await?
    }

    /// Adds the standard headers and the sessions, sends the request, and reads the response.
    async fn exchange(
        &self,
        connection: &mut Connection,
        request: &Request,
        url: Url,
    ) -> Result<Response, NetError> {
        let policy = self.gate.policy();
        let settings = &policy.settings;
        let mut outgoing = http::Request::new(Full::new(request.body.clone()));
        *outgoing.method_mut() = request.method.clone();
        let headers = outgoing.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        if !request.anonymous {
            for session in self
                .sessions(&policy, url.path(), connection.is_name_verified)
                .flatten()
            {
                session.attach(headers);
            }
        }
        headers.extend(request.headers.clone());
        headers.remove(HOST);
        headers.insert(USER_AGENT, settings.user_agent.0.clone());
        headers.extend(
            settings
                .header
                .clone()
                .map(|header| (header.name, header.value.0)),
        );

        let mut deadline = Instant::now() + Duration::from_secs(settings.request_timeout.into());
        let (head, body) = timeout_at(deadline, connection.send(&url, outgoing))
            .await??
            .into_parts();
        if self.state.lock().stalls > 0 {
            deadline = deadline.min(Instant::now() + body::SHORT_TIMEOUT);
        }
        let (status, headers) = (head.status.as_u16(), head.headers);
        let mut response = Response {
            url,
            status,
            headers,
            body: Vec::new(),
            complete: false,
        };
        let limit = request.max_body.min(settings.max_body_kb as usize * 1024);
        if body::read(&mut response, body, limit, deadline).await {
            self.state.lock().stalls += 1;
        }
        Ok(response)
    }
}

impl ClientState {
    fn count_failure(&mut self, error: &NetError) {
        if !matches!(error, NetError::OutOfScope(_)) {
            self.failures += 1;
        }
    }

    fn is_down(&self) -> bool {
        self.failures >= MAX_FAILURES || self.stalls >= MAX_FAILURES
    }
}

/// The maximum number of requests in flight to one site. Browsers use the same number.
pub const MAX_CONCURRENT_REQUESTS: usize = 6;
const MAX_FAILURES: u32 = 3;
const MAX_REDIRECTS: usize = 5;
