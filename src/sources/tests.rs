//! Every provider against a stand-in, which plays the answers of its file in `fixtures/`.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::driver::Question;
use super::{ALL, Driver, Fault, Harvest, Listing, Source, Subject, Topic, named};
use crate::loopback::{Reply, TcpServer, WebServer};
use crate::net::testing::Bench;
use crate::settings::{Config, Settings};

#[derive(Deserialize)]
struct Fixture {
    /// With `KEY` for its secret part.
    key: Option<String>,
    /// What each request must hold.
    #[serde(default)]
    signed: Vec<String>,
    /// Errors that come with status 200.
    limited: Option<String>,
    refused: Option<String>,
    failed: Option<String>,
    #[serde(flatten)]
    topics: BTreeMap<Topic, Answers>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answers {
    /// Each a part of the request, and its answer.
    normal: Vec<(String, String)>,
    paged: Option<Vec<(String, String)>>,
    empty: Vec<String>,
    truncated: Option<Vec<String>>,
    gives: Option<Listing>,
    urls: Option<Vec<String>>,
}

/// A provider on loopback. It repeats its last answer.
struct StandIn {
    source: &'static Source,
    bench: Bench,
    config: Config,
    settings: Settings,
    asked: Arc<Mutex<Vec<String>>>,
    _servers: (WebServer, TcpServer, tempfile::TempDir),
}

impl StandIn {
    async fn new(source: &'static Source, answers: Vec<(u16, String)>, keys: &str) -> Self {
        let (asked, waiting) = (Arc::<Mutex<Vec<String>>>::default(), Arc::new(Mutex::new(VecDeque::from(answers))));
        let log = asked.clone();
        let answer = move |request: String| {
            log.lock().push(request);
            let mut waiting = waiting.lock();
            let (status, body) =
                if waiting.len() > 1 { waiting.pop_front() } else { waiting.front().cloned() }.unwrap();
            // `<3>x</>` stands for `x,x,x`.
            let rows = regex::Regex::new(r"<(\d+)>(.*?)</>").unwrap();
            let repeat = |found: &regex::Captures<'_>| vec![&found[2]; found[1].parse().unwrap()].join(",");
            (status, rows.replace_all(&body, repeat).into_owned())
        };
        let over_whois = answer.clone();
        let web = WebServer::start(None, move |asked| {
            let query = if asked.query.is_empty() { String::new() } else { format!("?{}", asked.query) };
            let headers = asked.headers.iter().map(|(name, value)| format!("\n{name}: {}", value.to_str().unwrap()));
            let (body, headers) = (String::from_utf8_lossy(&asked.body), headers.collect::<String>());
            let (status, body) = answer(format!("{} {}{query} {body}{headers}", asked.method, asked.path));
            Reply::new(status, "text/plain", body).header("retry-after", "0")
        });
        let whois = TcpServer::start(move |stream| {
            let answer = over_whois.clone();
            async move {
                let (mut stream, mut line) = (BufReader::new(stream), String::new());
                stream.read_line(&mut line).await?;
                stream.write_all(answer(line).1.as_bytes()).await
            }
        });
        let (web, whois, home) = (web.await.unwrap(), whois.await.unwrap(), tempfile::tempdir().unwrap());
        let mut config = Config { home: home.path().to_owned(), ..Config::default() };
        config.routable_nets.push("192.0.2.0/24".parse().unwrap());
        for any in ALL {
            let is_whois = any.base_url.starts_with("whois:");
            let url = if is_whois {
                format!("whois://127.0.0.1:{}", whois.port)
            } else {
                format!("http://127.0.0.1:{}", web.port)
            };
            config.source_urls.insert(any.id.into(), url);
            config.source_rates.insert(any.id.into(), NonZeroU32::MAX);
        }
        config.keys.add_variables([(source.variable(), keys.to_owned())].into_iter());
        let bench = Bench::with_records("", &[]).await;
        Self { source, bench, config, settings: Settings::default(), asked, _servers: (web, whois, home) }
    }

    async fn of(id: &str, answers: &[(u16, &str)], keys: &str) -> Self {
        Self::new(
            named(id).unwrap(),
            answers.iter().map(|(status, body)| (*status, (*body).to_owned())).collect(),
            keys,
        )
        .await
    }

    fn driver(&self) -> Driver {
        Driver::new(self.bench.gate.clone(), &self.config, &self.settings)
    }

    async fn ask(&self, topic: Topic) -> Harvest {
        let subject = match topic {
            Topic::Names | Topic::Registration => name("acme.test"),
            Topic::Host | Topic::Network | Topic::Routing => address("192.0.2.7"),
            Topic::Holder | Topic::Prefixes => Subject::System(64_500),
            Topic::Directory => Subject::Words("dns".into()),
            Topic::Systems => Subject::Words("Acme Ltd".into()),
        };
        // A directory would have named the server.
        let has_directory = self.source.topics().any(|topic| topic == Topic::Directory) && topic != Topic::Directory;
        let start = has_directory.then(|| self.config.source_urls[self.source.id].as_str());
        self.driver().harvest(Question { source: self.source, topic, subject: &subject, start }).await
    }

    fn asked(&self) -> Vec<String> {
        self.asked.lock().clone()
    }
}

fn name(text: &str) -> Subject {
    Subject::Name(text.parse().unwrap())
}

fn address(text: &str) -> Subject {
    Subject::Address(text.parse().unwrap())
}

/// Each topic of each provider, side by side.
async fn for_each(test: impl AsyncFn(&'static Source, Topic, &Fixture, &Answers)) {
    let run = async |source: &'static Source| {
        let path = format!("{}/src/sources/fixtures/{}.toml", env!("CARGO_MANIFEST_DIR"), source.id);
        let fixture: Fixture = toml::from_str(&std::fs::read_to_string(path).unwrap()).expect(source.id);
        assert!(source.topics().eq(fixture.topics.keys().copied()), "{}", source.id);
        for (topic, answers) in &fixture.topics {
            test(source, *topic, &fixture, answers).await;
        }
    };
    for some in ALL.chunks(8) {
        join_all(some.iter().map(&run)).await;
    }
}

/// What a provider makes of some answers, and what it was asked.
async fn play(
    source: &'static Source,
    topic: Topic,
    fixture: &Fixture,
    answers: Vec<(u16, String)>,
) -> (Harvest, Vec<String>) {
    let key = fixture.key.as_deref().unwrap_or("KEY");
    let key = if key.ends_with(":KEY") || key.starts_with("KEY") { key.replace("KEY", SECRET) } else { key.to_owned() };
    let stand_in = StandIn::new(source, answers.clone(), &key).await;
    if source.base_url.starts_with("dns:") {
        let owner = &fixture.topics[&topic].normal[0].0;
        let records = answers.iter().flat_map(|(status, body)| match status {
            200 => body.lines().map(|line| format!("{owner} TXT {line}\n")).collect(),
            404 => Vec::new(),
            _ => vec![format!("{owner} SERVFAIL\n")],
        });
        stand_in.bench.dns.serve(&records.collect::<String>()).unwrap();
    }
    let harvest = stand_in.ask(topic).await;
    let asked = [stand_in.asked(), stand_in.bench.dns.asked()].concat();
    (harvest, asked.iter().map(|request| request.replace(SECRET, "KEY")).collect())
}

fn fine(bodies: &[String]) -> Vec<(u16, String)> {
    bodies.iter().map(|body| (200, body.clone())).collect()
}

#[tokio::test]
async fn a_normal_and_a_paged_answer_are_read_whole() {
    for_each(async |source, topic, fixture, answers| {
        let expected =
            answers.gives.clone().unwrap_or_else(|| Listing::of(["a.acme.test".into(), "b.acme.test".into()]));
        for script in [&answers.normal].into_iter().chain(&answers.paged) {
            let (harvest, asked) =
                play(source, topic, fixture, script.iter().map(|(_, body)| (200, body.clone())).collect()).await;
            let place = format!("{} {topic}: {asked:?}", source.id);
            assert_eq!((harvest.fault, asked.len()), (None, script.len()), "{place}");
            for (request, (part, _)) in asked.iter().zip(script) {
                assert!(fixture.signed.iter().chain([part]).all(|part| request.contains(part)), "{place}");
            }
            assert_eq!(Listing { urls: Vec::new(), ..harvest.listing.clone() }, expected, "{place}");
            let urls: Vec<String> = harvest.listing.urls.iter().map(ToString::to_string).collect();
            assert!(
                *script != answers.normal || answers.urls.as_ref().is_none_or(|own| *own == urls),
                "{place}: {urls:?}"
            );
        }
        if let Some(bodies) = &answers.truncated {
            assert!(play(source, topic, fixture, fine(bodies)).await.0.listing.truncated, "{}", source.id);
        }
    })
    .await;
    assert!(ALL.iter().filter(|source| source.topics().any(|topic| topic == Topic::Names)).count() >= 30);
}

#[tokio::test]
async fn an_empty_answer_is_no_fault_and_a_malformed_one_is() {
    for_each(async |source, topic, fixture, answers| {
        let empty = if answers.empty.is_empty() { vec![(404, String::new())] } else { fine(&answers.empty) };
        let (harvest, _) = play(source, topic, fixture, empty).await;
        assert_eq!((harvest.fault, harvest.listing), (None, Listing::default()), "{} {topic}", source.id);
        for body in ["<html><title>Back soon</title></html>", "{\"a\": [1, 2", "{\"surprise\": 1}"] {
            let (harvest, _) = play(source, topic, fixture, fine(&[body.to_owned()])).await;
            assert!(
                matches!(harvest.fault, Some(Fault::Unreadable | Fault::Reported)),
                "{} {topic} {body}: {harvest:?}",
                source.id
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_rate_limit_and_a_refusal_are_told_apart_inside_a_200_too() {
    for_each(async |source, topic, fixture, _| {
        let refusal = if source.takes_key() { Fault::Refused } else { Fault::Status(401) };
        let by_status = match source.base_url.split(':').next() {
            Some("https") => vec![(429, Fault::RateLimited), (401, refusal), (503, Fault::Status(503))],
            Some("dns") => vec![(503, Fault::Unreachable)],
            _ => Vec::new(),
        };
        let worded = [
            (&fixture.limited, Fault::RateLimited),
            (&fixture.refused, Fault::Refused),
            (&fixture.failed, Fault::Reported),
        ];
        let worded = worded.into_iter().filter_map(|(body, fault)| Some(((200, body.clone()?), fault)));
        for (answer, fault) in
            by_status.into_iter().map(|(status, fault)| ((status, String::new()), fault)).chain(worded)
        {
            let (harvest, _) = play(source, topic, fixture, vec![answer.clone()]).await;
            assert_eq!(harvest.fault, Some(fault), "{} {topic} {answer:?}", source.id);
        }
    })
    .await;
}

#[tokio::test]
async fn a_refused_key_leaves_the_pool_and_a_rate_limit_is_waited_out() {
    let answers = [(401, ""), (429, ""), (200, r#"{"domain": "acme.test", "subdomains": ["a"]}"#)];
    let stand_in = StandIn::of("shodan", &answers, "first,second").await;
    assert_eq!(stand_in.ask(Topic::Names).await.listing, Listing::of(["a.acme.test".into()]));
    assert_eq!(
        stand_in.asked().iter().map(|request| request.contains("key=second")).collect::<Vec<_>>(),
        [false, true, true]
    );
}

#[tokio::test]
async fn an_open_breaker_stops_the_calls() {
    let stand_in = StandIn::of("internetdb", &[(500, "")], "").await;
    let driver = stand_in.driver();
    for last in 1..20 {
        let harvest = driver.ask(stand_in.source, Topic::Host, &address(&format!("192.0.2.{last}"))).await;
        assert_eq!(harvest.fault, Some(Fault::Status(500)));
    }
    assert_eq!(stand_in.asked().len(), 5);
}

#[tokio::test]
async fn only_a_whole_answer_is_cached_and_never_with_its_key() {
    let echo = format!(r#"{{"hostnames": [], "tags": ["{SECRET}", "cloud"], "data": []}}"#);
    let mut stand_in = StandIn::of("shodan", &[(402, ""), (200, &echo)], SECRET).await;
    let mut calls = Vec::new();
    for hours in [24, 24, 24, 0] {
        stand_in.settings.cache_hours = hours;
        assert!(!format!("{:?}", stand_in.ask(Topic::Host).await).contains(SECRET));
        calls.push(stand_in.asked().len());
    }
    assert_eq!(calls, [1, 2, 2, 3]);
}

#[tokio::test]
async fn nothing_private_is_sent() {
    let mut stand_in = StandIn::of("shodan", &[(200, "{}")], "key").await;
    stand_in.config.private_suffixes.push("inner.acme.test".parse().unwrap());
    stand_in.config.routable_nets.push("10.0.0.0/8".parse().unwrap());
    let names =
        ["a.internal", "a.local", "a.lan", "a.corp", "a.home.arpa", "inner.acme.test", "x.inner.acme.test"].map(name);
    let addresses =
        ["10.1.2.3", "127.0.0.1", "100.64.0.1", "::ffff:192.168.0.1", "fd00::1", "169.254.0.1"].map(address);
    let driver = stand_in.driver();
    for (topic, subject) in
        names.iter().map(|it| (Topic::Names, it)).chain(addresses.iter().map(|it| (Topic::Host, it)))
    {
        assert_eq!(driver.ask(stand_in.source, topic, subject).await.fault, Some(Fault::Private), "{subject}");
        assert!(driver.offering(topic, subject).next().is_none() && driver.record(subject).await.is_none());
    }
    assert!(stand_in.asked().is_empty());
}

#[tokio::test]
async fn a_registry_is_asked_once_a_block_and_whois_where_rdap_has_no_server() {
    let answers = [(200, r#"{"services": []}"#), (200, "refer: 127.0.0.1"), (200, "netname: ACME-NET")];
    let stand_in = StandIn::of("rdap", &answers, "").await;
    let driver = stand_in.driver();
    for text in ["192.0.2.7", "192.0.2.200"] {
        let (source, listing) = driver.record(&address(text)).await.unwrap();
        assert_eq!((source.id, listing.unwrap().facts["name"].as_str()), ("whois", "ACME-NET"));
    }
    assert_eq!(stand_in.asked().len(), 3);
}

#[test]
fn the_page_on_providers_is_current() {
    let mut page = include_str!("reference.md").to_owned();
    for source in ALL {
        let key = match (source.needs_key, source.takes_key()) {
            (true, _) => format!("`{}`", source.variable()),
            (_, true) => format!("`{}`, optional", source.variable()),
            _ => "none".to_owned(),
        };
        let topics: Vec<&str> = source.topics().map(Topic::as_str).collect();
        page += &format!(
            "| `{}` | {} | {} | {key} | {} |\n",
            source.id,
            source.title,
            topics.join(", "),
            source.calls_a_minute
        );
    }
    crate::assert_current("docs/reference/providers.md", &page);
}

const SECRET: &str = "walnut0tree0secret";
