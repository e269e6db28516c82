//! Makes a program's request again as the gate's own, or refuses it.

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

/// What became of a program's requests to its own site. Those to other sites are judged alike, and not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub answered: u64,
    /// Why the last one that got no answer got none.
    pub failure: Option<NetError>,
    /// Why some were not sent, although the scope holds them.
    pub withheld: BTreeSet<&'static str>,
}

pub(super) struct Forwarder {
    gate: Arc<Gate>,
    /// The site that the program is sent to.
    own: Option<Site>,
    pools: Mutex<HashMap<Site, Arc<Pool>>>,
    tally: Mutex<Tally>,
}

/// The connections to one site.
struct Pool {
    target: OnceCell<Target>,
    slots: Semaphore,
    idle: Mutex<Vec<Client>>,
    /// Requests in a row that got no answer.
    failures: AtomicU32,
}

impl Forwarder {
    pub(super) fn new(gate: &Arc<Gate>, own: Option<(Site, Target)>) -> Self {
        let pools = own.iter().map(|(site, target)| (site.clone(), Pool::new(Some(target.clone()))));
        Self {
            gate: gate.clone(),
            pools: Mutex::new(pools.collect()),
            own: own.map(|(site, _)| site),
            tally: Mutex::default(),
        }
    }

    pub(super) fn tally(&self) -> Tally {
        self.tally.lock().clone()
    }

    /// As far as that can be told without a lookup.
    pub(super) fn may_reach(&self, site: &Site) -> bool {
        self.gate.policy().rules.check_host_port(&site.host, site.port).is_ok()
    }

    /// An error closes the connection. Any status that the proxy made up would be taken for the site's own.
    pub(super) async fn pass(&self, site: &Site, head: Parts) -> io::Result<http::Response<Full<Bytes>>> {
        let is_own = self.own.as_ref() == Some(site);
        if let Some(objection) = objection(site, &head) {
            self.tally.lock().withheld.extend(is_own.then_some(objection));
            return Err(io::Error::other(objection));
        }
        let is_head = head.method == Method::HEAD;
        let outcome = self.fetch(site, head).await;
        if is_own {
            let mut tally = self.tally.lock();
            match &outcome {
                Ok(_) => tally.answered += 1,
                Err(NetError::OutOfScope(Refusal::ChangesState)) => drop(tally.withheld.insert(ACTS)),
                Err(NetError::OutOfScope(_)) => {}
                Err(error) => tally.failure = Some(error.clone()),
            }
        }
        Ok(relayed(outcome.map_err(io::Error::other)?, is_head))
    }

    async fn fetch(&self, site: &Site, mut head: Parts) -> Result<Response, NetError> {
        self.gate.policy().rules.check_host_port(&site.host, site.port)?;
        let pool = {
            let mut pools = self.pools.lock();
            if pools.len() >= MAX_SITES && !pools.contains_key(site) {
                return Err(NetError::Unresolved);
            }
            pools.entry(site.clone()).or_insert_with(|| Pool::new(None)).clone()
        };
        let target = pool.target.get_or_try_init(|| self.gate.locate(&site.host, site.port)).await?;
        let _slot = pool.slots.acquire().await;
        if pool.failures.load(Ordering::Relaxed) >= STRIKES {
            return Err(NetError::Down);
        }
        for name in HOP_BY_HOP.into_iter().chain(["content-length", "accept-encoding", "expect"]) {
            head.headers.remove(name);
        }
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let request = Request::relayed(&head.method, path, head.headers).ok_or(NetError::Intrusive)?;
        let client = pool.idle.lock().pop().unwrap_or_else(|| Client::new(&self.gate, target, site));
        let outcome = client.fetch(request).await;
        match &outcome {
            Ok(_) => pool.failures.store(0, Ordering::Relaxed),
            Err(NetError::OutOfScope(_)) => {}
            // The client is given up. A firewall that cuts off one request has not taken the site down.
            Err(_) => {
                pool.failures.fetch_add(1, Ordering::Relaxed);
                return outcome;
            }
        }
        pool.idle.lock().push(client);
        outcome
    }
}

impl Pool {
    fn new(target: Option<Target>) -> Arc<Self> {
        let (slots, target) = (Semaphore::new(CONNECTIONS_A_SITE), OnceCell::new_with(target));
        Arc::new(Self { target, slots, idle: Mutex::default(), failures: 0.into() })
    }
}

/// Why a request is not sent, wherever it is for.
fn objection(site: &Site, head: &Parts) -> Option<&'static str> {
    let names_site =
        |host: &str| format!("{}://{host}", site.scheme).parse::<Site>().is_ok_and(|it| it.host == site.host);
    let mut hosts =
        head.headers.get_all(HOST).iter().map(|host| host.to_str().unwrap_or_default()).chain(head.uri.host());
    let query = head.uri.query().unwrap_or_default();
    if !Request::is_relayed(&head.method)
        || OVERRIDES.iter().any(|name| head.headers.contains_key(*name))
        || url::form_urlencoded::parse(query.as_bytes()).any(|(name, _)| name.eq_ignore_ascii_case("_method"))
    {
        Some("only GET, HEAD and OPTIONS are sent")
    } else if head.headers.contains_key(AUTHORIZATION) {
        Some("no password is tried")
    } else if head.headers.contains_key(UPGRADE) {
        Some("no connection changes to another protocol")
    } else if REWRITES.iter().any(|name| head.headers.contains_key(*name)) || !hosts.all(names_site) {
        Some("no header may lead to another host or path")
    } else {
        None
    }
}

/// The answer as the program gets it: whole, and decoded.
fn relayed(mut answer: Response, is_head: bool) -> http::Response<Full<Bytes>> {
    let encoding = answer.header("content-encoding").unwrap_or_default().trim().to_lowercase();
    if matches!(encoding.as_str(), "gzip" | "x-gzip" | "deflate") {
        answer.headers.remove(CONTENT_ENCODING);
    }
    if !is_head {
        answer.headers.remove(CONTENT_LENGTH);
    }
    // `Alt-Svc` invites a browser to leave the proxy for QUIC.
    for name in HOP_BY_HOP.into_iter().chain(["alt-svc"]) {
        answer.headers.remove(name);
    }
    let mut response = http::Response::new(Full::from(answer.body));
    *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_GATEWAY);
    *response.headers_mut() = answer.headers;
    response
}

const ACTS: &str = "no URL is asked for that looks as if it would change something";
const CONNECTIONS_A_SITE: usize = 4;
const MAX_SITES: usize = 64;
const STRIKES: u32 = 10;
const OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
/// Some servers serve the path in these in place of the one that the gate judged.
const REWRITES: [&str; 2] = ["x-original-url", "x-rewrite-url"];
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
