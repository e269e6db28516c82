//! Tests every provider against a mock server, which replays the responses in the provider's file
//! in `fixtures/`.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::client::ProviderQuery;
use super::{
    ALL, FetchResult, Listing, ProviderClient, ProviderError, QuerySubject, Source, Topic, named,
};
use crate::loopback::{StubResponse, TcpServer, WebServer};
use crate::net::testing::Bench;
use crate::settings::{Config, Settings};

#[derive(Deserialize)]
struct Fixture {
    /// The format of the API key, with `KEY` for its secret part.
    key: Option<String>,
    /// Texts that every request must contain.
    #[serde(default)]
    signed: Vec<String>,
    /// The bodies of errors that the provider sends with status 200.
    limited: Option<String>,
    refused: Option<String>,
    failed: Option<String>,
    #[serde(flatten)]
    topics: BTreeMap<Topic, TopicFixture>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TopicFixture {
    /// Each pair is a text that the request must contain, and the response body.
    normal: Vec<(String, String)>,
    paged: Option<Vec<(String, String)>>,
    empty: Vec<String>,
    truncated: Option<Vec<String>>,
    gives: Option<Listing>,
    urls: Option<Vec<String>>,
}

/// A provider on loopback. It sends its responses in order, and then repeats the last.
struct MockProvider {
    source: &'static Source,
    bench: Bench,
    config: Config,
    settings: Settings,
    requests: Arc<Mutex<Vec<String>>>,
    _servers: (WebServer, TcpServer, tempfile::TempDir),
}

impl MockProvider {
    async fn new(source: &'static Source, responses: Vec<(u16, String)>, keys: &str) -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let queued = Arc::new(Mutex::new(VecDeque::from(responses)));
        let log = requests.clone();
        let respond = move |request: String| {
            log.lock().push(request);
            let mut queued = queued.lock();
            let (status, body) = if queued.len() > 1 {
                queued.pop_front()
            } else {
                queued.front().cloned()
            }
            .unwrap();
            // `<3>x</>` stands for `x,x,x`.
            let rows = regex::Regex::new(r"<(\d+)>(.*?)</>").unwrap();
            let repeat =
                |found: &regex::Captures<'_>| vec![&found[2]; found[1].parse().unwrap()].join(",");
            (status, rows.replace_all(&body, repeat).into_owned())
        };
        let over_whois = respond.clone();
        let web = WebServer::start(None, move |request| {
            let query = if request.query.is_empty() {
                String::new()
            } else {
                format!("?{}", request.query)
            };
            let headers = request
                .headers
                .iter()
                .map(|(name, value)| format!("\n{name}: {}", value.to_str().unwrap()));
            let (body, headers) = (
                String::from_utf8_lossy(&request.body),
                headers.collect::<String>(),
            );
            let (status, body) = respond(format!(
                "{} {}{query} {body}{headers}",
                request.method, request.path
            ));
            StubResponse::new(status, "text/plain", body).header("retry-after", "0")
        });
        let whois = TcpServer::start(move |stream| {
            let respond = over_whois.clone();
            async move {
                let (mut stream, mut line) = (BufReader::new(stream), String::new());
                stream.read_line(&mut line).await?;
                stream.write_all(respond(line).1.as_bytes()).await
            }
        });
        let (web, whois, home) = (
            web.await.unwrap(),
            whois.await.unwrap(),
            tempfile::tempdir().unwrap(),
        );
        let mut config = Config {
            home: home.path().to_owned(),
            ..Config::default()
        };
        config.routable_nets.push("192.0.2.0/24".parse().unwrap());
        for other in ALL {
            let is_whois = other.base_url.starts_with("whois:");
            let url = if is_whois {
                format!("whois://127.0.0.1:{}", whois.port)
            } else {
                format!("http://127.0.0.1:{}", web.port)
            };
            config.source_urls.insert(other.id.into(), url);
            config.source_rates.insert(other.id.into(), NonZeroU32::MAX);
        }
        config
            .keys
            .add_variables([(source.key_variable(), keys.to_owned())].into_iter());
        let bench = Bench::with_records("", &[]).await;
        Self {
            source,
            bench,
            config,
            settings: Settings::default(),
            requests,
            _servers: (web, whois, home),
        }
    }

    async fn of(id: &str, responses: &[(u16, &str)], keys: &str) -> Self {
        Self::new(
            named(id).unwrap(),
            responses
                .iter()
                .map(|(status, body)| (*status, (*body).to_owned()))
                .collect(),
            keys,
        )
        .await
    }

    fn client(&self) -> ProviderClient {
        ProviderClient::new(self.bench.gate.clone(), &self.config, &self.settings)
    }

    async fn fetch(&self, topic: Topic) -> FetchResult {
        let subject = match topic {
            Topic::Names | Topic::Registration => name("acme.test"),
            Topic::Host | Topic::Network | Topic::Routing => address("192.0.2.7"),
            Topic::Holder | Topic::Prefixes => QuerySubject::System(64_500),
            Topic::Directory => QuerySubject::Words("dns".into()),
            Topic::Systems => QuerySubject::Words("Acme Ltd".into()),
        };
        // In a real run, the RDAP directory would have named this server.
        let has_directory = self.source.topics().any(|topic| topic == Topic::Directory)
            && topic != Topic::Directory;
        let start = has_directory.then(|| self.config.source_urls[self.source.id].as_str());
        self.client()
            .fetch_pages(ProviderQuery {
                source: self.source,
                topic,
                subject: &subject,
                start,
            })
            .await
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

fn name(text: &str) -> QuerySubject {
    QuerySubject::Name(text.parse().unwrap())
}

fn address(text: &str) -> QuerySubject {
    QuerySubject::Address(text.parse().unwrap())
}

/// Runs a test for each topic of each provider, eight providers at a time.
async fn for_each(test: impl AsyncFn(&'static Source, Topic, &Fixture, &TopicFixture)) {
    let run = async |source: &'static Source| {
        let path = format!(
            "{}/src/sources/fixtures/{}.toml",
            env!("CARGO_MANIFEST_DIR"),
            source.id
        );
        let fixture: Fixture =
            toml::from_str(&std::fs::read_to_string(path).unwrap()).expect(source.id);
        assert!(
            source.topics().eq(fixture.topics.keys().copied()),
            "{}",
            source.id
        );
        for (topic, responses) in &fixture.topics {
            test(source, *topic, &fixture, responses).await;
        }
    };
    for batch in ALL.chunks(8) {
        join_all(batch.iter().map(&run)).await;
    }
}

/// Replays `responses` to a provider's parser. Returns the result and the requests that were sent.
async fn play(
    source: &'static Source,
    topic: Topic,
    fixture: &Fixture,
    responses: Vec<(u16, String)>,
) -> (FetchResult, Vec<String>) {
    let key = fixture.key.as_deref().unwrap_or("KEY");
    let key = if key.ends_with(":KEY") || key.starts_with("KEY") {
        key.replace("KEY", SECRET)
    } else {
        key.to_owned()
    };
    let mock = MockProvider::new(source, responses.clone(), &key).await;
    if source.base_url.starts_with("dns:") {
        let owner = &fixture.topics[&topic].normal[0].0;
        let records = responses.iter().flat_map(|(status, body)| match status {
            200 => body
                .lines()
                .map(|line| format!("{owner} TXT {line}\n"))
                .collect(),
            404 => Vec::new(),
            _ => vec![format!("{owner} SERVFAIL\n")],
        });
        mock.bench.dns.serve(&records.collect::<String>()).unwrap();
    }
    let result = mock.fetch(topic).await;
    let requests = [mock.requests(), mock.bench.dns.queried_names()].concat();
    (
        result,
        requests
            .iter()
            .map(|request| request.replace(SECRET, "KEY"))
            .collect(),
    )
}

fn with_status_200(bodies: &[String]) -> Vec<(u16, String)> {
    bodies.iter().map(|body| (200, body.clone())).collect()
}

#[tokio::test]
async fn single_and_paged_responses_are_read_completely() {
    for_each(async |source, topic, fixture, responses| {
        let expected = responses
            .gives
            .clone()
            .unwrap_or_else(|| Listing::of(["a.acme.test".into(), "b.acme.test".into()]));
        for script in [&responses.normal].into_iter().chain(&responses.paged) {
            let (result, requests) = play(
                source,
                topic,
                fixture,
                script.iter().map(|(_, body)| (200, body.clone())).collect(),
            )
            .await;
            let context = format!("{} {topic}: {requests:?}", source.id);
            assert_eq!(
                (result.fault, requests.len()),
                (None, script.len()),
                "{context}"
            );
            for (request, (required, _)) in requests.iter().zip(script) {
                assert!(
                    fixture
                        .signed
                        .iter()
                        .chain([required])
                        .all(|text| request.contains(text)),
                    "{context}"
                );
            }
            assert_eq!(
                Listing {
                    urls: Vec::new(),
                    ..result.listing.clone()
                },
                expected,
                "{context}"
            );
            let urls: Vec<String> = result
                .listing
                .urls
                .iter()
                .map(ToString::to_string)
                .collect();
            assert!(
                *script != responses.normal
                    || responses
                        .urls
                        .as_ref()
                        .is_none_or(|expected| *expected == urls),
                "{context}: {urls:?}"
            );
        }
        if let Some(bodies) = &responses.truncated {
            assert!(
                play(source, topic, fixture, with_status_200(bodies))
                    .await
                    .0
                    .listing
                    .truncated,
                "{}",
                source.id
            );
        }
    })
    .await;
    assert!(
        ALL.iter()
            .filter(|source| source.topics().any(|topic| topic == Topic::Names))
            .count()
            >= 30
    );
}

#[tokio::test]
async fn an_empty_response_is_no_error_and_a_malformed_one_is() {
    for_each(async |source, topic, fixture, responses| {
        let empty = if responses.empty.is_empty() {
            vec![(404, String::new())]
        } else {
            with_status_200(&responses.empty)
        };
        let (result, _) = play(source, topic, fixture, empty).await;
        assert_eq!(
            (result.fault, result.listing),
            (None, Listing::default()),
            "{} {topic}",
            source.id
        );
        for body in [
            "<html><title>Back soon</title></html>",
            "{\"a\": [1, 2",
            "{\"surprise\": 1}",
        ] {
            let (result, _) =
                play(source, topic, fixture, with_status_200(&[body.to_owned()])).await;
            assert!(
                matches!(
                    result.fault,
                    Some(ProviderError::Unreadable | ProviderError::Reported)
                ),
                "{} {topic} {body}: {result:?}",
                source.id
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_rate_limit_and_a_refusal_are_told_apart_inside_a_200_too() {
    for_each(async |source, topic, fixture, _| {
        let refusal = if source.takes_key() {
            ProviderError::Refused
        } else {
            ProviderError::Status(401)
        };
        let by_status = match source.base_url.split(':').next() {
            Some("https") => vec![
                (429, ProviderError::RateLimited),
                (401, refusal),
                (503, ProviderError::Status(503)),
            ],
            Some("dns") => vec![(503, ProviderError::Unreachable)],
            _ => Vec::new(),
        };
        let in_body = [
            (&fixture.limited, ProviderError::RateLimited),
            (&fixture.refused, ProviderError::Refused),
            (&fixture.failed, ProviderError::Reported),
        ];
        let mut cases: Vec<_> = by_status
            .into_iter()
            .map(|(status, error)| ((status, String::new()), error))
            .collect();
        cases.extend(
            in_body
                .into_iter()
                .filter_map(|(body, error)| Some(((200, body.clone()?), error))),
        );
        for (response, error) in cases {
            let (result, _) = play(source, topic, fixture, vec![response.clone()]).await;
            assert_eq!(
                result.fault,
                Some(error),
                "{} {topic} {response:?}",
                source.id
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_refused_key_leaves_the_pool_and_a_rate_limit_is_waited_out() {
    let responses = [
        (401, ""),
        (429, ""),
        (200, r#"{"domain": "acme.test", "subdomains": ["a"]}"#),
    ];
    let mock = MockProvider::of("shodan", &responses, "first,second").await;
    assert_eq!(
        mock.fetch(Topic::Names).await.listing,
        Listing::of(["a.acme.test".into()])
    );
    assert_eq!(
        mock.requests()
            .iter()
            .map(|request| request.contains("key=second"))
            .collect::<Vec<_>>(),
        [false, true, true]
    );
}

#[tokio::test]
async fn an_open_breaker_stops_the_calls() {
    let mock = MockProvider::of("internetdb", &[(500, "")], "").await;
    let client = mock.client();
    for last in 1..20 {
        let result = client
            .fetch(
                mock.source,
                Topic::Host,
                &address(&format!("192.0.2.{last}")),
            )
            .await;
        assert_eq!(result.fault, Some(ProviderError::Status(500)));
    }
    assert_eq!(mock.requests().len(), 5);
}

#[tokio::test]
async fn only_a_complete_result_is_cached_and_never_with_its_key() {
    let echo = format!(r#"{{"hostnames": [], "tags": ["{SECRET}", "cloud"], "data": []}}"#);
    let mut mock = MockProvider::of("shodan", &[(402, ""), (200, &echo)], SECRET).await;
    let mut calls = Vec::new();
    for hours in [24, 24, 24, 0] {
        mock.settings.cache_hours = hours;
        assert!(!format!("{:?}", mock.fetch(Topic::Host).await).contains(SECRET));
        calls.push(mock.requests().len());
    }
    assert_eq!(calls, [1, 2, 2, 3]);
}

#[tokio::test]
async fn nothing_private_is_sent() {
    let mut mock = MockProvider::of("shodan", &[(200, "{}")], "key").await;
    mock.config
        .private_suffixes
        .push("inner.acme.test".parse().unwrap());
    mock.config
        .routable_nets
        .push("10.0.0.0/8".parse().unwrap());
    let names = [
        "a.internal",
        "a.local",
        "a.lan",
        "a.corp",
        "a.home.arpa",
        "inner.acme.test",
        "x.inner.acme.test",
    ]
    .map(name);
    let addresses = [
        "10.1.2.3",
        "127.0.0.1",
        "100.64.0.1",
        "::ffff:192.168.0.1",
        "fd00::1",
        "169.254.0.1",
    ]
    .map(address);
    let client = mock.client();
    for (topic, subject) in names
        .iter()
        .map(|subject| (Topic::Names, subject))
        .chain(addresses.iter().map(|subject| (Topic::Host, subject)))
    {
        assert_eq!(
            client.fetch(mock.source, topic, subject).await.fault,
            Some(ProviderError::Private),
            "{subject}"
        );
        assert!(
            client.providers_for(topic, subject).next().is_none()
                && client.registry_record(subject).await.is_none()
        );
    }
    assert!(mock.requests().is_empty());
}

#[tokio::test]
async fn a_registry_is_queried_once_per_block_and_whois_where_rdap_has_no_server() {
    let responses = [
        (200, r#"{"services": []}"#),
        (200, "refer: 127.0.0.1"),
        (200, "netname: ACME-NET"),
    ];
    let mock = MockProvider::of("rdap", &responses, "").await;
    let client = mock.client();
    for text in ["192.0.2.7", "192.0.2.200"] {
        let (source, listing) = client.registry_record(&address(text)).await.unwrap();
        assert_eq!(
            (source.id, listing.unwrap().facts["name"].as_str()),
            ("whois", "ACME-NET")
        );
    }
    assert_eq!(mock.requests().len(), 3);
}

#[test]
fn the_page_on_providers_is_current() {
    let mut page = include_str!("reference.md").to_owned();
    for source in ALL {
        let key = match (source.needs_key, source.takes_key()) {
            (true, _) => format!("`{}`", source.key_variable()),
            (_, true) => format!("`{}`, optional", source.key_variable()),
            _ => "none".to_owned(),
        };
        let topics: Vec<&str> = source.topics().map(Topic::as_str).collect();
        page += &format!(
            "| `{}` | {} | {} | {key} | {} |\n",
            source.id,
            source.title,
            topics.join(", "),
            source.calls_per_minute
        );
    }
    crate::assert_current("docs/reference/providers.md", &page);
}

const SECRET: &str = "walnut0tree0secret";
