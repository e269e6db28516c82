//! Asks a source page by page, with pacing, retries and limits.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::OnceLock;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::StatusCode;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

use super::{ALL, Fault, Listing, Source};
use crate::inspect::shape;
use crate::model::DomainName;

pub struct Driver {
    client: OnceLock<Option<reqwest::Client>>,
    base_urls: BTreeMap<String, String>,
    /// When each source may next be asked. It is held for a whole harvest, so a source sees one at a time.
    turns: HashMap<&'static str, Mutex<Instant>>,
}

/// What a source gave. With a fault it is not all that the source knows.
#[derive(Debug, Default)]
pub struct Harvest {
    pub names: BTreeSet<String>,
    /// A sample of the pages that it has seen: one of each shape, without images, fonts and style sheets.
    pub urls: Vec<Url>,
    pub fault: Option<Fault>,
}

impl Driver {
    pub fn new(base_urls: BTreeMap<String, String>) -> Self {
        let turns = ALL.iter().map(|source| (source.id, Mutex::new(Instant::now()))).collect();
        Self { client: OnceLock::new(), base_urls, turns }
    }

    /// Whether a domain may be named to an outside service: those of private networks are not.
    pub fn may_disclose(domain: &DomainName) -> bool {
        let private = ["internal", "local", "localhost", "lan", "corp", "home", "home.arpa"];
        !domain.lineage().any(|suffix| private.contains(&suffix.as_str()))
    }

    pub async fn harvest(&self, source: &Source, domain: &DomainName, patience: Duration) -> Harvest {
        let mut harvest = Harvest::default();
        let Some(turn) = self.turns.get(source.id) else { return harvest };
        let mut due = turn.lock().await;
        let paging = async {
            let mut cursor = None;
            let mut shapes: HashMap<String, HashSet<String>> = HashMap::new();
            for _ in 0..MAX_PAGES {
                let listing = self.page(source, &(source.request)(domain, cursor.as_deref()), &mut due).await?;
                harvest.names.extend(listing.names);
                for url in listing.urls.into_iter().filter(|url| !shape::is_decoration(url.path())) {
                    let of_host = shapes.entry(url.host_str().unwrap_or_default().to_owned()).or_default();
                    let has_room = harvest.urls.len() < MAX_URLS && of_host.len() < MAX_URLS_OF_A_HOST;
                    if has_room && url.as_str().len() <= MAX_URL_BYTES && of_host.insert(shape::of_path(url.path())) {
                        harvest.urls.push(url);
                    }
                }
                if listing.next.is_none() || listing.next == cursor {
                    return Ok(());
                }
                cursor = listing.next;
            }
            Err(Fault::TooLarge)
        };
        harvest.fault = timeout(patience, paging).await.unwrap_or(Err(Fault::TimedOut)).err();
        harvest
    }

    /// Three passing failures, or a second rate limit, end it.
    async fn page(&self, source: &Source, path: &str, due: &mut Instant) -> Result<Listing, Fault> {
        let url = format!("{}{path}", self.base_urls.get(source.id).map_or(source.base_url, String::as_str));
        let (mut failures, mut limited) = (0, false);
        loop {
            sleep_until(*due).await;
            *due = Instant::now() + PACE;
            let fault = match self.client().ok_or(Fault::Unreachable)?.get(&url).send().await {
                Ok(reply) if reply.status() == StatusCode::NOT_FOUND => return Ok(Listing::default()),
                Ok(reply) if reply.status() == StatusCode::TOO_MANY_REQUESTS => {
                    let asked = reply
                        .headers()
                        .get("retry-after")
                        .and_then(|value| value.to_str().ok()?.parse().ok())
                        .unwrap_or(2);
                    if std::mem::replace(&mut limited, true) || asked > MAX_RETRY_AFTER {
                        return Err(Fault::RateLimited);
                    }
                    sleep(Duration::from_secs(asked)).await;
                    continue;
                }
                Ok(reply) if reply.status().is_success() => {
                    match body(reply).await.and_then(|body| (source.read)(&String::from_utf8_lossy(&body))) {
                        Err(fault @ (Fault::Unreachable | Fault::Unreadable)) => fault,
                        outcome => return outcome,
                    }
                }
                Ok(reply) => Fault::Status(reply.status().as_u16()),
                Err(_) => Fault::Unreachable,
            };
            failures += 1;
            if failures == 3 {
                return Err(fault);
            }
            *due += PACE * failures;
        }
    }

    fn client(&self) -> Option<&reqwest::Client> {
        let build = || {
            let roots = crate::net::tls::roots().iter().filter_map(|root| reqwest::Certificate::from_der(root).ok());
            #[expect(clippy::disallowed_methods, reason = "providers are not targets")]
            let builder = reqwest::Client::builder().tls_certs_only(roots).connect_timeout(Duration::from_secs(15));
            // A redirect could point anywhere, and this client does not pass the gate.
            builder
                .redirect(reqwest::redirect::Policy::none())
                .user_agent(concat!("Vedette/", env!("CARGO_PKG_VERSION")))
                .build()
                .ok()
        };
        self.client.get_or_init(build).as_ref()
    }
}

pub(super) fn in_query(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

async fn body(mut reply: reqwest::Response) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(|_| Fault::Unreachable)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_PAGE_BYTES {
            return Err(Fault::TooLarge);
        }
    }
    Ok(body)
}

const PACE: Duration = Duration::from_secs(1);
const MAX_RETRY_AFTER: u64 = 60;
const MAX_URLS: usize = 20_000;
const MAX_URLS_OF_A_HOST: usize = 500;
const MAX_URL_BYTES: usize = 512;
const MAX_PAGES: usize = 200;
const MAX_PAGE_BYTES: usize = 128 * 1024 * 1024;
