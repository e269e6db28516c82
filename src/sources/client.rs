//! Fetches results from providers page by page, with rate limits, retries, a cache and size limits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OnceCell};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

use super::cache::Cache;
use super::source::{Endpoint, PageQuery, ProviderRequest};
use super::state::{CallPermit, CallResult, ProviderState};
use super::transport::{ProviderResponse, Transport};
use super::{ALL, Listing, ProviderError, QuerySubject, Source, Topic};
use crate::inspect::shape;
use crate::net::Gate;
use crate::settings::{Config, Settings};

/// Queries the providers on behalf of one run.
pub struct ProviderClient {
    transport: Transport,
    config: Config,
    cache: Cache,
    timeout: Duration,
    max_pages: u32,
    /// The providers that are enabled and have a key if they need one.
    providers: HashMap<&'static str, Provider>,
    /// Results that several callers share, by cache key. The first caller fetches for all of them.
    shared: Mutex<HashMap<String, Arc<OnceCell<Arc<Listing>>>>>,
}

struct Provider {
    state: Mutex<ProviderState>,
    /// This lock is held while a domain's names are fetched. A domain's timeout starts once it has
    /// the lock, so the wait for other domains does not count against it.
    names_lock: AsyncMutex<()>,
    /// Callers wait in one queue per topic, so that no topic starves another.
    queues: [AsyncMutex<()>; Topic::ALL.len()],
}

/// What a provider returned for one query.
#[derive(Debug, Default)]
pub struct FetchResult {
    pub listing: Listing,
    /// The error that cut the query short. If there is one, `listing` is incomplete.
    pub fault: Option<ProviderError>,
}

/// One query to one provider, which may take several pages.
#[derive(Clone, Copy)]
pub(super) struct ProviderQuery<'a> {
    pub(super) source: &'a Source,
    pub(super) topic: Topic,
    pub(super) subject: &'a QuerySubject,
    /// The cursor of the first page.
    pub(super) start: Option<&'a str>,
}

impl ProviderClient {
    pub fn new(gate: Arc<Gate>, config: &Config, settings: &Settings) -> Self {
        let mut providers = HashMap::new();
        for source in ALL {
            let keys = source
                .keys(config)
                .map(|set| set.usable())
                .unwrap_or_default();
            let lacks_key = source.needs_key && keys.is_empty();
            if lacks_key || settings.sources_off.iter().any(|off| off == source.id) {
                continue;
            }
            let state = ProviderState::new(
                keys,
                config.key_rotation.get(),
                source.interval(config),
                Instant::now(),
            );
            let provider = Provider {
                state: Mutex::new(state),
                names_lock: AsyncMutex::default(),
                queues: Default::default(),
            };
            providers.insert(source.id, provider);
        }
        Self {
            transport: Transport::new(gate),
            config: config.clone(),
            cache: Cache::new(&config.home, settings.cache_hours),
            timeout: Duration::from_secs(settings.source_timeout.into()),
            max_pages: settings.max_source_pages,
            providers,
            shared: Mutex::default(),
        }
    }

    /// Returns the enabled providers that cover `topic`, or none if `subject` is private.
    pub fn providers_for(
        &self,
        topic: Topic,
        subject: &QuerySubject,
    ) -> impl Iterator<Item = &'static Source> + use<'_> {
        let is_public = subject.may_be_disclosed(&self.config);
        ALL.iter().filter(move |source| {
            is_public && source.endpoint(topic).is_some() && self.providers.contains_key(source.id)
        })
    }

    pub fn may_disclose(&self, subject: &QuerySubject) -> bool {
        subject.may_be_disclosed(&self.config)
    }

    /// Fetches every page of one provider's results.
    pub async fn fetch(
        &self,
        source: &Source,
        topic: Topic,
        subject: &QuerySubject,
    ) -> FetchResult {
        self.fetch_pages(ProviderQuery {
            source,
            topic,
            subject,
            start: None,
        })
        .await
    }

    /// Fetches at most once per run, and for an address once for its whole block. Errors are not
    /// remembered, so a later caller tries again.
    pub(super) async fn fetch_once(
        &self,
        lookup: ProviderQuery<'_>,
    ) -> Result<Arc<Listing>, ProviderError> {
        let cell = self
            .shared
            .lock()
            .entry(self.cache_key(lookup))
            .or_default()
            .clone();
        let fetch = async || {
            let result = self.fetch_pages(lookup).await;
            match result.fault {
                Some(error) => Err(error),
                None => Ok(Arc::new(result.listing)),
            }
        };
        timeout(self.timeout, cell.get_or_try_init(fetch))
            .await
            .map_err(|_| ProviderError::TimedOut)?
            .cloned()
    }

    /// Returns the cached result, or else fetches up to `max_pages` pages and caches them if no
    /// error occurred.
    pub(super) async fn fetch_pages(&self, lookup: ProviderQuery<'_>) -> FetchResult {
        let ProviderQuery {
            source,
            topic,
            subject,
            ..
        } = lookup;
        let mut listing = Listing::default();
        let Some((provider, endpoint)) = self.providers.get(source.id).zip(source.endpoint(topic))
        else {
            return FetchResult::default();
        };
        if !subject.may_be_disclosed(&self.config) {
            return FetchResult {
                listing,
                fault: Some(ProviderError::Private),
            };
        }
        // Names that cost no quota are never cached, or a rescan would miss today's certificates.
        let is_cacheable = topic != Topic::Names || source.keys(&self.config).is_some();
        let cache_key = self.cache_key(lookup);
        if is_cacheable && let Some(listing) = self.cache.read(&cache_key) {
            return FetchResult {
                listing,
                fault: None,
            };
        }
        let _names_guard = if topic == Topic::Names {
            Some(provider.names_lock.lock().await)
        } else {
            None
        };
        let (subject, deadline) = (subject.to_string(), Instant::now() + self.timeout);
        let paging = async {
            let mut cursor = lookup.start.map(str::to_owned);
            let mut shapes = HashMap::new();
            for _ in 0..self.max_pages {
                let query = PageQuery {
                    subject: &subject,
                    cursor: cursor.as_deref(),
                };
                let mut page = self
                    .fetch_page(lookup, provider, endpoint, query, deadline)
                    .await?;
                let next = page.next.take();
                sample_urls(
                    std::mem::take(&mut page.urls),
                    &mut shapes,
                    &mut listing.urls,
                );
                listing.merge(page);
                if next.is_none() || next == cursor {
                    return Ok(());
                }
                cursor = next;
            }
            listing.truncated = true;
            Ok(())
        };
        let error = paging.await.err();
        if is_cacheable && error.is_none() {
            self.cache.write(&cache_key, &listing);
        }
        FetchResult {
            listing,
            fault: error,
        }
    }

    /// Fetches one page. It retries once after a rate limit, twice after a transient failure, and
    /// with the next key after a key is refused.
    async fn fetch_page(
        &self,
        ProviderQuery {
            source,
            topic,
            start,
            ..
        }: ProviderQuery<'_>,
        provider: &Provider,
        endpoint: Endpoint,
        query: PageQuery<'_>,
        deadline: Instant,
    ) -> Result<Listing, ProviderError> {
        let failure_threshold = source
            .failure_threshold
            .unwrap_or(if topic == Topic::Names { 3 } else { 5 });
        let mut failures = 0;
        let mut was_rate_limited = false;
        loop {
            let permit = provider.wait_for_permit(topic, deadline).await?;
            let mut request = (endpoint.request)(query);
            if let Some((auth, key)) = source.auth.zip(permit.key.as_ref()) {
                request = auth.sign(request, key);
            }
            // A certificate log or an archive may search for minutes, but any other lookup that
            // takes long has failed.
            let call_deadline = if topic == Topic::Names {
                deadline
            } else {
                deadline.min(Instant::now() + LOOKUP_TIMEOUT)
            };
            let sending = self.transport.send(source, &self.config, &request);
            let response = match tokio::time::timeout_at(call_deadline, sending).await {
                Ok(response) => response,
                Err(_) if call_deadline == deadline => Err(ProviderError::TimedOut),
                Err(_) => Err(ProviderError::Unreachable),
            };
            let retry_after = response
                .as_ref()
                .ok()
                .and_then(|response| response.retry_after);
            let outcome = response.and_then(|response| {
                classify(response, &request, &permit, |body| {
                    (endpoint.read)(query, body)
                })
            });
            let error = outcome.as_ref().err().copied();
            let result = CallResult {
                error,
                retry_after,
                failure_threshold,
                is_first_page: query.cursor == start,
            };
            provider
                .state
                .lock()
                .record(&permit, &result, Instant::now());
            match outcome {
                Err(ProviderError::Refused) => {}
                Err(ProviderError::RateLimited) if !was_rate_limited => was_rate_limited = true,
                Err(
                    ProviderError::Unreachable
                    | ProviderError::Status(_)
                    | ProviderError::Reported
                    | ProviderError::Unreadable,
                ) if failures < 2 => {
                    failures += 1;
                    sleep(source.interval(&self.config).min(MAX_BACKOFF) * failures).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns a key that is equal for all queries that share one result.
    fn cache_key(
        &self,
        ProviderQuery {
            source,
            topic,
            subject,
            ..
        }: ProviderQuery<'_>,
    ) -> String {
        let subject = if topic == Topic::Host {
            subject.to_string()
        } else {
            subject.block()
        };
        format!(
            "{} {:?} {topic} {} {subject}",
            source.id,
            self.config.source_urls.get(source.id),
            self.max_pages
        )
    }
}

impl Provider {
    /// Waits until a call may be sent. Fails at once if that would be after `deadline`.
    async fn wait_for_permit(
        &self,
        topic: Topic,
        deadline: Instant,
    ) -> Result<CallPermit, ProviderError> {
        let _queue_guard = self.queues[topic as usize].lock().await;
        while Instant::now() < deadline {
            let admitted = self.state.lock().admit(topic, Instant::now())?;
            match admitted {
                Ok(permit) => return Ok(permit),
                Err(due) if due < deadline => sleep_until(due).await,
                Err(_) => break,
            }
        }
        Err(ProviderError::TimedOut)
    }
}

/// Turns a response into a page of results, or into the error that its status stands for.
fn classify(
    ProviderResponse { status, body, .. }: ProviderResponse,
    request: &ProviderRequest,
    permit: &CallPermit,
    read: impl Fn(&str) -> Result<Listing, ProviderError>,
) -> Result<Listing, ProviderError> {
    match status {
        204 | 404 => Ok(Listing::default()),
        200..300 => {
            // A provider may echo the key, which must not reach the cache or the graph.
            let mut body = body;
            for secret in permit.key.iter().flat_map(|key| key.split(':')) {
                if secret.len() >= MIN_SECRET_BYTES && body.contains(secret) {
                    body = body.replace(secret, "");
                }
            }
            match read(&body) {
                Err(ProviderError::Refused) if permit.key.is_none() => Err(ProviderError::Reported),
                outcome => outcome,
            }
        }
        429 => Err(ProviderError::RateLimited),
        403 if request.depends_on_plan => Err(ProviderError::NotInPlan),
        402 => Err(ProviderError::Refused),
        401 | 403 if permit.key.is_some() => Err(ProviderError::Refused),
        other => Err(ProviderError::Status(other)),
    }
}

/// Keeps one URL for each path shape on each host, and skips images, fonts and style sheets.
fn sample_urls(urls: Vec<Url>, shapes: &mut HashMap<String, HashSet<String>>, kept: &mut Vec<Url>) {
    for url in urls
        .into_iter()
        .filter(|url| !shape::is_static_asset(url.path()))
    {
        let of_host = shapes
            .entry(url.host_str().unwrap_or_default().to_owned())
            .or_default();
        let has_room = kept.len() < MAX_URLS && of_host.len() < MAX_URLS_PER_HOST;
        if has_room
            && url.as_str().len() <= MAX_URL_BYTES
            && of_host.insert(shape::of_path(url.path()))
        {
            kept.push(url);
        }
    }
}

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
const MIN_SECRET_BYTES: usize = 12;
const MAX_URLS: usize = 20_000;
const MAX_URLS_PER_HOST: usize = 500;
const MAX_URL_BYTES: usize = 512;
