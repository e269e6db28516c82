//! Runs the checks on names, TLS and services against servers that a test started.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use openssl::ssl::SslContextBuilder;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Check, NameSubject, Run, ServiceSubject, TlsSubject, Verdict};
use crate::inspect::banner::Identity;
use crate::loopback::{CertificateSpec, Reply, TcpServer, WebServer};
use crate::model::{AssetKey, AssetType, Attributes, Finding, Host, Observations, Presence, Relation, Severity, Stage};
use crate::net::dns::RecordType;
use crate::net::testing::Bench;
use crate::net::tls::{Handshake, Offer};
use crate::settings::Config;
use crate::stages::{self, Context, Memory};

/// A server that greets, and answers each piece that it hears with what `answer` makes of it.
pub(super) struct Script {
    pub(super) port: u16,
    heard: Arc<Mutex<Vec<u8>>>,
    _server: TcpServer,
}

impl Script {
    /// An empty answer hangs up.
    pub(super) async fn start(
        greeting: &'static str,
        answer: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let heard = Arc::<Mutex<Vec<u8>>>::default();
        let (kept, answer) = (heard.clone(), Arc::new(answer));
        let server = TcpServer::start(move |mut stream| {
            let (heard, answer) = (kept.clone(), answer.clone());
            async move {
                stream.write_all(greeting.as_bytes()).await?;
                loop {
                    let mut piece = Vec::with_capacity(4096);
                    stream.read_buf(&mut piece).await?;
                    heard.lock().extend(&piece);
                    match if piece.is_empty() { piece } else { answer(&piece) } {
                        reply if reply.is_empty() => return Ok(()),
                        reply => stream.write_all(&reply).await?,
                    }
                }
            }
        });
        let server = server.await.unwrap();
        Self { port: server.port, heard, _server: server }
    }

    pub(super) fn heard(&self) -> String {
        String::from_utf8_lossy(&self.heard.lock()).into_owned()
    }
}

pub(super) async fn on_name(check: &Check, name: &str, records: &str) -> Verdict {
    let Run::Name(run) = check.run else { panic!("{} is not a check on names", check.id) };
    let bench = Bench::with_records(records, &[]).await;
    let (gate, name) = (&bench.gate, &name.parse().unwrap());
    let lookup = |kind| gate.lookup(name, kind);
    let (mx, ns, txt) = &tokio::join!(lookup(RecordType::MX), lookup(RecordType::NS), lookup(RecordType::TXT));
    let resolution = &gate.resolve(name).await;
    run(&NameSubject { gate, name, resolution, mx, ns, txt }).await
}

/// A sound certificate for the name under which servers are asked.
pub(super) fn certificate() -> CertificateSpec {
    CertificateSpec::new(&[HOST])
}

pub(super) async fn on_certificate(check: &Check, certificate: CertificateSpec) -> Verdict {
    on_tls(check, certificate.tls().unwrap()).await
}

pub(super) async fn on_tls(check: &Check, tls: SslContextBuilder) -> Verdict {
    on_tls_then(check, tls, None).await
}

/// With `later`, all after the first handshake goes to that port, as if the server had changed its ways.
pub(super) async fn on_tls_then(check: &Check, tls: SslContextBuilder, later: Option<u16>) -> Verdict {
    on_tls_after(check, tls, later, |_| Vec::new()).await
}

/// `earlier` makes the findings of the version before.
pub(super) async fn on_tls_after(
    check: &Check,
    tls: SslContextBuilder,
    later: Option<u16>,
    earlier: impl FnOnce(&Handshake) -> Vec<Finding>,
) -> Verdict {
    let Run::Tls(run) = check.run else { panic!("{} is not a check on TLS", check.id) };
    let server = WebServer::start(Some(tls.build()), |_| Reply::not_found()).await.unwrap();
    let port = later.unwrap_or(server.port);
    let bench = Bench::new(&[server.port, port]).await;
    let (gate, host) = (&bench.gate, &HOST.parse::<Host>().unwrap());
    let target = &gate.locate(host, port).await.unwrap();
    let (_, handshake) =
        &gate.connect(target, server.port).await.unwrap().secure(host, Offer::default()).await.unwrap();
    run(&TlsSubject { gate, target, port, host, handshake, earlier: &earlier(handshake) }).await
}

/// Judges a port that was identified as `protocol`, with loopback taken for a public network.
pub(super) async fn on_service(check: &Check, protocol: &str, port: u16) -> Verdict {
    on_identity(check, &Identity::new(protocol, None, None), port, true).await
}

pub(super) async fn on_identity(check: &Check, identity: &Identity, port: u16, public: bool) -> Verdict {
    let Run::Service(run) = check.run else { panic!("{} is not a check on services", check.id) };
    let bench = Bench::new(&[port]).await;
    bench.change(|policy| {
        policy.rules.routable_nets.extend(public.then(|| "127.0.0.1/32".parse::<ipnet::IpNet>().unwrap()))
    });
    let target = &bench.gate.locate(&HOST.parse().unwrap(), port).await.unwrap();
    let feeds = &super::testing_site::no_feeds();
    run(&ServiceSubject { gate: &bench.gate, target, port, identity, tls: false, feeds, earlier: &[] }).await
}

/// Judges a service that gives one reply to everything.
pub(super) async fn on_reply(check: &Check, protocol: &str, reply: &[u8]) -> Verdict {
    let reply = reply.to_vec();
    let server = Script::start("", move |_| reply.clone()).await;
    on_service(check, protocol, server.port).await
}

/// Scans a site that gives these statuses and bodies for these paths, and 404 for any other. Gives the ratings of
/// the check's findings, or `None` if it reached no verdict.
pub(super) async fn on_pages(check: &Check, pages: &[(&'static str, u16, &'static str)]) -> Option<Vec<Severity>> {
    let pages = pages.to_vec();
    let server = WebServer::start(None, move |asked| {
        match pages.iter().find(|(path, ..)| *path == asked.path || *path == format!("{}?{}", asked.path, asked.query))
        {
            Some((_, status, body)) => {
                Reply::new(*status, if body.starts_with(['{', '[']) { "application/json" } else { "text/plain" }, *body)
            }
            None => Reply::not_found(),
        }
    });
    let server = server.await.unwrap();
    let bench = Bench::with_records("acme.test A 127.0.0.1", &[server.port]).await;
    let others = super::all().iter().filter(|other| other.id != check.id);
    bench.change(|policy| policy.settings.checks_off = others.map(|other| other.id.to_owned()).collect());
    let found = rescan(&bench, &[], &[check.id]).await;
    let site = AssetKey::new(AssetType::Url, format!("http://acme.test:{}", server.port));
    has_verdict(&found, &site, check.id).then(|| findings(&found).iter().map(|finding| finding.severity).collect())
}

pub(super) fn ratings(check: &Check, verdict: &Verdict) -> Vec<Severity> {
    verdict.failures().iter().map(|failure| failure.severity.unwrap_or(check.severity)).collect()
}

pub(super) fn instances(verdict: &Verdict) -> Vec<&str> {
    verdict.failures().iter().map(|failure| failure.instance.as_str()).collect()
}

/// Runs the stages to their fixed point, guessing no names. `names` are offered as a source would offer them.
pub(super) async fn scan(bench: &Bench, names: &[&str]) -> Observations {
    rescan(bench, names, &[]).await
}

/// Scans as if each of `failed` had failed on every asset before, so that [`has_verdict`] can tell.
pub(super) async fn rescan(bench: &Bench, names: &[&str], failed: &[&'static str]) -> Observations {
    let mut settings = bench.gate.policy().settings.clone();
    settings.stages_off = vec![Stage::Guess, Stage::Permute];
    let cx = Context::new(bench.gate.clone(), settings, &Config::default(), Box::new(Failed(failed.to_vec()))).unwrap();
    let seeds = stages::seed(&cx);
    let (mut found, mut waiting) = (seeds.found, VecDeque::from(seeds.tasks));
    waiting.extend(names.iter().map(|name| stages::Task::Resolve { name: name.parse().unwrap() }));
    let (mut taken, mut results) = (HashSet::new(), HashMap::<String, String>::new());
    // A task is offered after the one that it waits for, so the order of the queue is enough.
    while let Some(task) = waiting.pop_front() {
        let key = task.key();
        if task.is_wanted(&cx.settings) && taken.insert(key.clone()) {
            let input = task.after().map(|after| results[&after].clone()).unwrap_or_default();
            let output = task.run(&cx, &input).await;
            found.merge(output.found);
            waiting.extend(output.tasks);
            results.insert(key, output.result.to_string());
        }
    }
    found
}

pub(super) fn findings(found: &Observations) -> Vec<Finding> {
    let reported =
        found.assets.iter().filter(|(key, it)| key.kind == AssetType::Finding && it.presence == Presence::Seen);
    reported.map(|(_, finding)| serde_json::from_value(finding.attributes.clone().into()).unwrap()).collect()
}

/// Whether a rescan has repeated or cleared a check's earlier finding.
pub(super) fn has_verdict(found: &Observations, asset: &AssetKey, check: &str) -> bool {
    found.denied().any(|key| *key == earlier(asset, check).key())
        || findings(found).iter().any(|finding| finding.check == check && finding.asset == *asset)
}

fn earlier(asset: &AssetKey, check: &str) -> Finding {
    super::named(check).unwrap().finding(asset, &asset.on_host().unwrap(), super::Failure::default())
}

/// Remembers nothing but a finding of each of these checks, on whatever asset it is asked about.
struct Failed(Vec<&'static str>);

impl Memory for Failed {
    fn linked<'a>(&'a self, _: &'a AssetKey, _: Relation) -> BoxFuture<'a, Vec<AssetKey>> {
        Box::pin(async { Vec::new() })
    }

    fn attributes<'a>(&'a self, _: &'a AssetKey) -> BoxFuture<'a, Attributes> {
        Box::pin(async { Attributes::new() })
    }

    fn findings<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Option<Vec<(AssetKey, Finding)>>> {
        let findings = self.0.iter().map(|check| earlier(asset, check));
        Box::pin(std::future::ready(Some(findings.map(|finding| (finding.key(), finding)).collect())))
    }
}

const HOST: &str = "www.acme.test";
