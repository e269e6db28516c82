//! Checks an external scanner's request, and either sends it through the gate or refuses it.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, HOST, UPGRADE};
use http::request::Parts;
use http::{Method, StatusCode};
use http_body_util::Full;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use crate::model::Site;
use crate::net::http::{Client, Request, Response};
use crate::net::{Gate, NetError, Target};
use crate::scope::Refusal;

/// What happened to a scanner's requests to its own site. Requests to other sites are checked in
/// the same way, but not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProxyStats {
    /// The number of requests that got a response.
    pub answered: u64,
    /// The error of the last request that got no response.
    pub failure: Option<NetError>,
    /// The reasons why requests were not sent although they were in scope.
    pub withheld: BTreeSet<&'static str>,
}

pub(super) struct Forwarder {
    gate: Arc<Gate>,
    /// The site that the scanner was told to scan.
    own_site: Option<Site>,
    pools: Mutex<HashMap<Site, Arc<Pool>>>,
    stats: Mutex<ProxyStats>,
}

/// The connections to one site.
struct Pool {
    target: OnceCell<Target>,
    slots: Semaphore,
    idle: Mutex<Vec<Client>>,
    /// The number of consecutive requests that got no response.
    failures: AtomicU32,
}

impl Forwarder {
    pub(super) fn new(gate: &Arc<Gate>, own_site: Option<(Site, Target)>) -> Self {
        let pools = own_site
            .iter()
            .map(|(site, target)| (site.clone(), Pool::new(Some(target.clone()))));
        Self {
            gate: gate.clone(),
            pools: Mutex::new(pools.collect()),
            own_site: own_site.map(|(site, _)| site),
            stats: Mutex::default(),
        }
    }

    pub(super) fn stats(&self) -> ProxyStats {
        self.stats.lock().clone()
    }

    /// Returns whether the scope allows `site`, as far as that can be told without a DNS lookup.
    pub(super) fn may_reach(&self, site: &Site) -> bool {
        self.gate
            .policy()
            .rules
            .check_host_port(&site.host, site.port)
            .is_ok()
    }

    /// Forwards one request. An error closes the scanner's connection, because the scanner would
    /// mistake any status that the proxy invented for the site's own.
    pub(super) async fn forward(
        &self,
        site: &Site,
        head: Parts,
    ) -> io::Result<http::Response<Full<Bytes>>> {
        let is_own_site = self.own_site.as_ref() == Some(site);
        if let Some(reason) = reason_to_withhold(site, &head) {
            if is_own_site {
                self.stats.lock().withheld.insert(reason);
            }
            return Err(io::Error::other(reason));
        }
        let is_head = head.method == Method::HEAD;
        let result = self.fetch(site, head).await;
        if is_own_site {
            let mut stats = self.stats.lock();
            match &result {
                Ok(_) => stats.answered += 1,
                Err(NetError::OutOfScope(Refusal::ChangesState)) => {
                    stats.withheld.insert(CHANGES_STATE);
                }
                Err(NetError::OutOfScope(_)) => {}
                Err(error) => stats.failure = Some(error.clone()),
            }
        }
        Ok(response_for_scanner(
            result.map_err(io::Error::other)?,
            is_head,
        ))
    }

    async fn fetch(&self, site: &Site, mut head: Parts) -> Result<Response, NetError> {
        self.gate
            .policy()
            .rules
            .check_host_port(&site.host, site.port)?;
        let pool = {
            let mut pools = self.pools.lock();
            if pools.len() >= MAX_SITES && !pools.contains_key(site) {
                return Err(NetError::Unresolved);
            }
            pools
                .entry(site.clone())
                .or_insert_with(|| Pool::new(None))
                .clone()
        };
        let target = pool
            .target
            .get_or_try_init(|| self.gate.locate(&site.host, site.port))
            .await?;
        let _slot = pool.slots.acquire().await;
        if pool.failures.load(Ordering::Relaxed) >= MAX_FAILURES {
            return Err(NetError::Down);
        }
        for name in HOP_BY_HOP
            .into_iter()
            .chain(["content-length", "accept-encoding", "expect"])
        {
            head.headers.remove(name);
        }
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let request =
            Request::relayed(&head.method, path, head.headers).ok_or(NetError::Intrusive)?;
        let client = pool
            .idle
            .lock()
            .pop()
            .unwrap_or_else(|| Client::new(&self.gate, target, site));
        let result = client.fetch(request).await;
        match &result {
            Ok(_) => pool.failures.store(0, Ordering::Relaxed),
            Err(NetError::OutOfScope(_)) => {}
            // The client is discarded with its failure count, because a firewall that cuts off one
            // request does not mean that the site is down.
            Err(_) => {
                pool.failures.fetch_add(1, Ordering::Relaxed);
                return result;
            }
        }
        pool.idle.lock().push(client);
        result
    }
}

impl Pool {
    fn new(target: Option<Target>) -> Arc<Self> {
        let (slots, target) = (
            Semaphore::new(CONNECTIONS_PER_SITE),
            OnceCell::new_with(target),
        );
        Arc::new(Self {
            target,
            slots,
            idle: Mutex::default(),
            failures: 0.into(),
        })
    }
}

/// Returns why a request must not be sent, whatever the scope says, or `None` if it may be.
fn reason_to_withhold(site: &Site, head: &Parts) -> Option<&'static str> {
    let names_site = |host: &str| {
        format!("{}://{host}", site.scheme)
            .parse::<Site>()
            .is_ok_and(|named| named.host == site.host)
    };
    let mut hosts = head
        .headers
        .get_all(HOST)
        .iter()
        .map(|host| host.to_str().unwrap_or_default())
        .chain(head.uri.host());
    let query = head.uri.query().unwrap_or_default();
    if !Request::is_relayed(&head.method)
        || METHOD_OVERRIDE_HEADERS
            .iter()
            .any(|name| head.headers.contains_key(*name))
        || url::form_urlencoded::parse(query.as_bytes())
            .any(|(name, _)| name.eq_ignore_ascii_case("_method"))
    {
        Some("only GET, HEAD and OPTIONS are sent")
    } else if head.headers.contains_key(AUTHORIZATION) {
        Some("no password is tried")
    } else if head.headers.contains_key(UPGRADE) {
        Some("no connection changes to another protocol")
    } else if PATH_OVERRIDE_HEADERS
        .iter()
        .any(|name| head.headers.contains_key(*name))
        || !hosts.all(names_site)
    {
        Some("no header may lead to another host or path")
    } else {
        None
    }
}

/// Converts a response for the scanner, which receives the body whole and decoded.
fn response_for_scanner(mut original: Response, is_head: bool) -> http::Response<Full<Bytes>> {
    let encoding = original
        .header("content-encoding")
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    if matches!(encoding.as_str(), "gzip" | "x-gzip" | "deflate") {
        original.headers.remove(CONTENT_ENCODING);
    }
    if !is_head {
        original.headers.remove(CONTENT_LENGTH);
    }
    // `Alt-Svc` would invite a browser to bypass the proxy over QUIC.
    for name in HOP_BY_HOP.into_iter().chain(["alt-svc"]) {
        original.headers.remove(name);
    }
    let mut response = http::Response::new(Full::from(original.body));
    *response.status_mut() =
        StatusCode::from_u16(original.status).unwrap_or(StatusCode::BAD_GATEWAY);
    *response.headers_mut() = original.headers;
    response
}

const CHANGES_STATE: &str = "no URL is requested that looks as if it would change something";
const CONNECTIONS_PER_SITE: usize = 4;
const MAX_SITES: usize = 64;
const MAX_FAILURES: u32 = 10;
const METHOD_OVERRIDE_HEADERS: [&str; 3] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];
/// Some servers serve the path in these headers instead of the one that the gate checked.
const PATH_OVERRIDE_HEADERS: [&str; 2] = ["x-original-url", "x-rewrite-url"];
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
