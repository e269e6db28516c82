//! Asks providers page by page, with pacing, retries, a cache and limits. One driver serves one run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Mutex as Queue, OnceCell};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

use super::cache::Cache;
use super::source::{Endpoint, Query, Request};
use super::standing::{Ending, Pass, Standing};
use super::wire::{Response, Wire};
use super::{ALL, Fault, Listing, Source, Subject, Topic};
use crate::inspect::shape;
use crate::net::Gate;
use crate::settings::{Config, Settings};

pub struct Driver {
    wire: Wire,
    config: Config,
    cache: Cache,
    patience: Duration,
    max_pages: u32,
    /// The providers that are switched on, and have a key if they need one.
    providers: HashMap<&'static str, Provider>,
    /// Answers that stand for many subjects, by question. The first to ask fetches for all.
    shared: Mutex<HashMap<String, Arc<OnceCell<Arc<Listing>>>>>,
}

struct Provider {
    standing: Mutex<Standing>,
    /// Held while a domain's names are fetched, so that one domain's wait is not taken from its time.
    harvesting: Queue<()>,
    /// Callers wait for their turn in the queue of their topic, so that no topic starves another.
    queues: [Queue<()>; Topic::ALL.len()],
}

/// What a provider gave. With a fault it is not all that the provider knows.
#[derive(Debug, Default)]
pub struct Harvest {
    pub listing: Listing,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy)]
pub(super) struct Question<'a> {
    pub(super) source: &'a Source,
    pub(super) topic: Topic,
    pub(super) subject: &'a Subject,
    /// The cursor of the first page.
    pub(super) start: Option<&'a str>,
}

impl Driver {
    pub fn new(gate: Arc<Gate>, config: &Config, settings: &Settings) -> Self {
        let provider = |source: &Source| {
            let keys = source.keys(config).map(|set| set.usable()).unwrap_or_default();
            let lacks_key = source.needs_key && keys.is_empty();
            let is_on = !lacks_key && settings.sources_off.iter().all(|off| off != source.id);
            let standing = Standing::new(keys, config.key_rotation.get(), source.interval(config), Instant::now());
            let (harvesting, queues) = Default::default();
            is_on.then_some((source.id, Provider { standing: Mutex::new(standing), harvesting, queues }))
        };
        Self {
            wire: Wire::new(gate),
            config: config.clone(),
            cache: Cache::new(&config.home, settings.cache_hours),
            patience: Duration::from_secs(settings.source_timeout.into()),
            max_pages: settings.max_source_pages,
            providers: ALL.iter().filter_map(provider).collect(),
            shared: Mutex::default(),
        }
    }

    /// The providers that this run may ask this.
    pub fn offering(&self, topic: Topic, subject: &Subject) -> impl Iterator<Item = &'static Source> + use<'_> {
        let may = subject.may_be_disclosed(&self.config);
        ALL.iter()
            .filter(move |source| may && source.endpoint(topic).is_some() && self.providers.contains_key(source.id))
    }

    pub fn may_disclose(&self, subject: &Subject) -> bool {
        subject.may_be_disclosed(&self.config)
    }

    pub async fn ask(&self, source: &Source, topic: Topic, subject: &Subject) -> Harvest {
        self.harvest(Question { source, topic, subject, start: None }).await
    }

    /// Asks once a run, and for an address once for its whole block. A failure is not remembered.
    pub(super) async fn ask_once(&self, question: Question<'_>) -> Result<Arc<Listing>, Fault> {
        let cell = self.shared.lock().entry(self.name_of(question)).or_default().clone();
        let fetch = async || {
            let Harvest { listing, fault } = self.harvest(question).await;
            fault.map_or(Ok(Arc::new(listing)), Err)
        };
        timeout(self.patience, cell.get_or_try_init(fetch)).await.map_err(|_| Fault::TimedOut)?.cloned()
    }

    pub(super) async fn harvest(&self, question: Question<'_>) -> Harvest {
        let Question { source, topic, subject, .. } = question;
        let mut listing = Listing::default();
        let Some((provider, endpoint)) = self.providers.get(source.id).zip(source.endpoint(topic)) else {
            return Harvest::default();
        };
        if !subject.may_be_disclosed(&self.config) {
            return Harvest { listing, fault: Some(Fault::Private) };
        }
        // Names that cost no quota are fetched afresh, or a rescan would miss today's certificates.
        let name =
            Some(self.name_of(question)).filter(|_| topic != Topic::Names || source.keys(&self.config).is_some());
        if let Some(listing) = name.as_ref().and_then(|name| self.cache.read(name)) {
            return Harvest { listing, fault: None };
        }
        let _alone = if topic == Topic::Names { Some(provider.harvesting.lock().await) } else { None };
        let (subject, deadline) = (subject.to_string(), Instant::now() + self.patience);
        let paging = async {
            let mut cursor = question.start.map(str::to_owned);
            let mut shapes = HashMap::new();
            for _ in 0..self.max_pages {
                let query = Query { subject: &subject, cursor: cursor.as_deref() };
                let mut page = self.page(question, provider, endpoint, query, deadline).await?;
                let next = page.next.take();
                sample(std::mem::take(&mut page.urls), &mut shapes, &mut listing.urls);
                listing.absorb(page);
                if next.is_none() || next == cursor {
                    return Ok(());
                }
                cursor = next;
            }
            listing.truncated = true;
            Ok(())
        };
        let fault = paging.await.err();
        if let Some(name) = name.filter(|_| fault.is_none()) {
            self.cache.write(&name, &listing);
        }
        Harvest { listing, fault }
    }

    /// Sends again after a rate limit, with the next key after a refusal, and twice after a passing failure.
    async fn page(
        &self,
        Question { source, topic, start, .. }: Question<'_>,
        provider: &Provider,
        endpoint: Endpoint,
        query: Query<'_>,
        deadline: Instant,
    ) -> Result<Listing, Fault> {
        let tolerance = source.tolerance.unwrap_or(if topic == Topic::Names { 3 } else { 5 });
        let (mut failures, mut limits) = (0, 0);
        loop {
            let pass = provider.turn(topic, deadline).await?;
            let mut request = (endpoint.request)(query);
            if let Some((auth, key)) = source.auth.zip(pass.key.as_ref()) {
                request = auth.sign(request, key);
            }
            // A log or an archive may search for minutes. A look-up that takes long has failed.
            let limit = if topic == Topic::Names { deadline } else { deadline.min(Instant::now() + LOOKUP) };
            let sent = tokio::time::timeout_at(limit, self.wire.send(source, &self.config, &request)).await;
            let response = sent.unwrap_or(Err(if limit == deadline { Fault::TimedOut } else { Fault::Unreachable }));
            let retry_after = response.as_ref().ok().and_then(|response| response.retry_after);
            let outcome =
                response.and_then(|response| classify(response, &request, &pass, |body| (endpoint.read)(query, body)));
            let ending =
                Ending { fault: outcome.as_ref().err().copied(), retry_after, tolerance, first: query.cursor == start };
            provider.standing.lock().record(&pass, &ending, Instant::now());
            match outcome {
                Err(Fault::Refused) => {}
                Err(Fault::RateLimited) if limits == 0 => limits += 1,
                Err(Fault::Unreachable | Fault::Status(_) | Fault::Reported | Fault::Unreadable) if failures < 2 => {
                    failures += 1;
                    sleep(source.interval(&self.config).min(BACK_OFF) * failures).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Questions with one name have one answer.
    fn name_of(&self, Question { source, topic, subject, .. }: Question<'_>) -> String {
        let subject = if topic == Topic::Host { subject.to_string() } else { subject.block() };
        format!("{} {:?} {topic} {} {subject}", source.id, self.config.source_urls.get(source.id), self.max_pages)
    }
}

impl Provider {
    /// Waits until a call may go. It gives up at once on a turn that would come too late.
    async fn turn(&self, topic: Topic, deadline: Instant) -> Result<Pass, Fault> {
        let _first = self.queues[topic as usize].lock().await;
        while Instant::now() < deadline {
            let admitted = self.standing.lock().admit(topic, Instant::now())?;
            match admitted {
                Ok(pass) => return Ok(pass),
                Err(due) if due < deadline => sleep_until(due).await,
                Err(_) => break,
            }
        }
        Err(Fault::TimedOut)
    }
}

/// What an answer means.
fn classify(
    Response { status, body, .. }: Response,
    request: &Request,
    pass: &Pass,
    read: impl Fn(&str) -> Result<Listing, Fault>,
) -> Result<Listing, Fault> {
    match status {
        204 | 404 => Ok(Listing::default()),
        200..300 => {
            // A provider that repeats the key must not bring it into the cache or the graph.
            let parts = pass.key.iter().flat_map(|key| key.split(':')).filter(|part| part.len() >= SHORTEST_SECRET);
            match read(&parts.fold(body, |body, part| if body.contains(part) { body.replace(part, "") } else { body }))
            {
                Err(Fault::Refused) if pass.key.is_none() => Err(Fault::Reported),
                outcome => outcome,
            }
        }
        429 => Err(Fault::RateLimited),
        403 if request.depends_on_plan => Err(Fault::NotInPlan),
        402 => Err(Fault::Refused),
        401 | 403 if pass.key.is_some() => Err(Fault::Refused),
        other => Err(Fault::Status(other)),
    }
}

/// Keeps one URL of each shape on each host, without images, fonts and style sheets.
fn sample(urls: Vec<Url>, shapes: &mut HashMap<String, HashSet<String>>, kept: &mut Vec<Url>) {
    for url in urls.into_iter().filter(|url| !shape::is_decoration(url.path())) {
        let of_host = shapes.entry(url.host_str().unwrap_or_default().to_owned()).or_default();
        let has_room = kept.len() < MAX_URLS && of_host.len() < MAX_URLS_OF_A_HOST;
        if has_room && url.as_str().len() <= MAX_URL_BYTES && of_host.insert(shape::of_path(url.path())) {
            kept.push(url);
        }
    }
}

const LOOKUP: Duration = Duration::from_secs(20);
const BACK_OFF: Duration = Duration::from_secs(1);
const SHORTEST_SECRET: usize = 12;
const MAX_URLS: usize = 20_000;
const MAX_URLS_OF_A_HOST: usize = 500;
const MAX_URL_BYTES: usize = 512;
