//! Test helpers that run DNS, TLS and service checks against servers that the test started.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use openssl::ssl::SslContextBuilder;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Check, CheckFn, NameSubject, ServiceSubject, TlsSubject, Verdict};
use crate::inspect::banner::Identity;
use crate::loopback::{CertificateSpec, StubResponse, TcpServer, WebServer};
use crate::model::{
    AssetKey, AssetType, Attributes, Finding, Host, Observations, Presence, Relation, Severity,
    Stage,
};
use crate::net::dns::RecordType;
use crate::net::testing::Bench;
use crate::net::tls::{Handshake, Offer};
use crate::settings::Config;
use crate::stages::{self, Context, PreviousVersion};

/// A TCP server that sends a greeting, then responds to each read with its handler's result.
pub(super) struct ScriptedServer {
    pub(super) port: u16,
    received: Arc<Mutex<Vec<u8>>>,
    _server: TcpServer,
}

impl ScriptedServer {
    /// Starts the server. If the handler returns no bytes, the server closes the connection.
    pub(super) async fn start(
        greeting: &'static str,
        handler: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let received = Arc::<Mutex<Vec<u8>>>::default();
        let (kept, handler) = (received.clone(), Arc::new(handler));
        let server = TcpServer::start(move |mut stream| {
            let (received, handler) = (kept.clone(), handler.clone());
            async move {
                stream.write_all(greeting.as_bytes()).await?;
                loop {
                    let mut chunk = Vec::with_capacity(4096);
                    stream.read_buf(&mut chunk).await?;
                    received.lock().extend(&chunk);
                    if chunk.is_empty() {
                        return Ok(());
                    }
                    let response = handler(&chunk);
                    if response.is_empty() {
                        return Ok(());
                    }
                    stream.write_all(&response).await?;
                }
            }
        });
        let server = server.await.unwrap();
        Self {
            port: server.port,
            received,
            _server: server,
        }
    }

    pub(super) fn received(&self) -> String {
        String::from_utf8_lossy(&self.received.lock()).into_owned()
    }
}

/// Runs a DNS check on `name`, against a resolver that serves `records`.
pub(super) async fn on_name(check: &Check, name: &str, records: &str) -> Verdict {
    let CheckFn::Name(run) = check.run else {
        panic!("{} is not a check on names", check.id)
    };
    let bench = Bench::with_records(records, &[]).await;
    let (gate, name) = (&bench.gate, &name.parse().unwrap());
    let lookup = |kind| gate.lookup(name, kind);
    let (mx, ns, txt) = &tokio::join!(
        lookup(RecordType::MX),
        lookup(RecordType::NS),
        lookup(RecordType::TXT)
    );
    let resolution = &gate.resolve(name).await;
    run(&NameSubject {
        gate,
        name,
        resolution,
        mx,
        ns,
        txt,
    })
    .await
}

/// Returns a valid certificate for the host name that these helpers connect to.
pub(super) fn certificate() -> CertificateSpec {
    CertificateSpec::new(&[HOST])
}

pub(super) async fn on_certificate(check: &Check, certificate: CertificateSpec) -> Verdict {
    on_tls(check, certificate.tls().unwrap()).await
}

pub(super) async fn on_tls(check: &Check, tls: SslContextBuilder) -> Verdict {
    on_tls_then(check, tls, None).await
}

/// Runs a TLS check. If `later` is set, every connection after the first handshake goes to that
/// port, as if the server had changed its behaviour.
pub(super) async fn on_tls_then(
    check: &Check,
    tls: SslContextBuilder,
    later: Option<u16>,
) -> Verdict {
    on_tls_after(check, tls, later, |_| Vec::new()).await
}

/// Does the same as [`on_tls_then`], with previous findings that `earlier` builds from the
/// handshake.
pub(super) async fn on_tls_after(
    check: &Check,
    tls: SslContextBuilder,
    later: Option<u16>,
    earlier: impl FnOnce(&Handshake) -> Vec<Finding>,
) -> Verdict {
    let CheckFn::Tls(run) = check.run else {
        panic!("{} is not a check on TLS", check.id)
    };
    let server = WebServer::start(Some(tls.build()), |_| StubResponse::not_found())
        .await
        .unwrap();
    let port = later.unwrap_or(server.port);
    let bench = Bench::new(&[server.port, port]).await;
    let (gate, host) = (&bench.gate, &HOST.parse::<Host>().unwrap());
    let target = &gate.locate(host, port).await.unwrap();
    let (_, handshake) = &gate
        .connect(target, server.port)
        .await
        .unwrap()
        .start_tls(host, Offer::default())
        .await
        .unwrap();
    run(&TlsSubject {
        gate,
        target,
        port,
        host,
        handshake,
        earlier: &earlier(handshake),
    })
    .await
}

/// Runs a service check on a port identified as `protocol`, treating loopback as a public network.
pub(super) async fn on_service(check: &Check, protocol: &str, port: u16) -> Verdict {
    on_identity(check, &Identity::new(protocol, None, None), port, true).await
}

pub(super) async fn on_identity(
    check: &Check,
    identity: &Identity,
    port: u16,
    public: bool,
) -> Verdict {
    let CheckFn::Service(run) = check.run else {
        panic!("{} is not a check on services", check.id)
    };
    let bench = Bench::new(&[port]).await;
    bench.change(|policy| {
        if public {
            policy
                .rules
                .routable_nets
                .push("127.0.0.1/32".parse().unwrap());
        }
    });
    let target = &bench
        .gate
        .locate(&HOST.parse().unwrap(), port)
        .await
        .unwrap();
    let feeds = &super::test_site::no_feeds();
    run(&ServiceSubject {
        gate: &bench.gate,
        target,
        port,
        identity,
        tls: false,
        feeds,
        earlier: &[],
    })
    .await
}

/// Runs a service check against a server that sends `reply` in response to everything.
pub(super) async fn on_reply(check: &Check, protocol: &str, reply: &[u8]) -> Verdict {
    let reply = reply.to_vec();
    let server = ScriptedServer::start("", move |_| reply.clone()).await;
    on_service(check, protocol, server.port).await
}

/// Scans a site that serves these paths, statuses and bodies, and 404 for any other path. Returns
/// the severities of the check's findings, or `None` if it reached no verdict.
pub(super) async fn on_pages(
    check: &Check,
    pages: &[(&'static str, u16, &'static str)],
) -> Option<Vec<Severity>> {
    let pages = pages.to_vec();
    let server = WebServer::start(None, move |request| {
        match pages.iter().find(|(path, ..)| {
            *path == request.path || *path == format!("{}?{}", request.path, request.query)
        }) {
            Some((_, status, body)) => StubResponse::new(
                *status,
                if body.starts_with(['{', '[']) {
                    "application/json"
                } else {
                    "text/plain"
                },
                *body,
            ),
            None => StubResponse::not_found(),
        }
    });
    let server = server.await.unwrap();
    let bench = Bench::with_records("acme.test A 127.0.0.1", &[server.port]).await;
    let others = super::all().iter().filter(|other| other.id != check.id);
    bench.change(|policy| {
        policy.settings.checks_off = others.map(|other| other.id.to_owned()).collect()
    });
    let found = rescan(&bench, &[], &[check.id]).await;
    let site = AssetKey::new(AssetType::Url, format!("http://acme.test:{}", server.port));
    has_verdict(&found, &site, check.id).then(|| {
        findings(&found)
            .iter()
            .map(|finding| finding.severity)
            .collect()
    })
}

pub(super) fn severities(check: &Check, verdict: &Verdict) -> Vec<Severity> {
    verdict
        .violations()
        .iter()
        .map(|violation| violation.severity.unwrap_or(check.severity))
        .collect()
}

pub(super) fn instances(verdict: &Verdict) -> Vec<&str> {
    verdict
        .violations()
        .iter()
        .map(|violation| violation.instance.as_str())
        .collect()
}

/// Runs the scan stages until no task is left, without guessing names. `names` are fed in as if a
/// passive source had found them.
pub(super) async fn scan(bench: &Bench, names: &[&str]) -> Observations {
    rescan(bench, names, &[]).await
}

/// Scans as if each check in `failed` had a previous finding on every asset, so that
/// [`has_verdict`] can tell whether the check concluded.
pub(super) async fn rescan(bench: &Bench, names: &[&str], failed: &[&'static str]) -> Observations {
    let mut settings = bench.gate.policy().settings.clone();
    settings.stages_off = vec![Stage::Guess, Stage::Permute];
    let cx = Context::new(
        bench.gate.clone(),
        settings,
        &Config::default(),
        Box::new(PreviousFindings(failed.to_vec())),
    )
    .unwrap();
    let seeds = stages::seed(&cx);
    let (mut found, mut waiting) = (seeds.found, VecDeque::from(seeds.tasks));
    waiting.extend(names.iter().map(|name| stages::Task::Resolve {
        name: name.parse().unwrap(),
    }));
    let (mut taken, mut results) = (HashSet::new(), HashMap::<String, String>::new());
    // A task is always queued after the one that it depends on, so queue order is enough.
    while let Some(task) = waiting.pop_front() {
        let key = task.key();
        if task.is_wanted(&cx.settings) && taken.insert(key.clone()) {
            let input = task
                .after()
                .map(|after| results[&after].clone())
                .unwrap_or_default();
            let output = task.execute(&cx, &input.parse().unwrap()).await;
            found.merge(output.found);
            waiting.extend(output.tasks);
            results.insert(key, output.result.to_string());
        }
    }
    found
}

pub(super) fn findings(found: &Observations) -> Vec<Finding> {
    let reported = found
        .assets
        .iter()
        .filter(|(key, asset)| key.kind == AssetType::Finding && asset.presence == Presence::Seen);
    reported
        .map(|(_, finding)| *finding.finding.clone().unwrap())
        .collect()
}

/// Returns whether a rescan either repeated or cleared the check's previous finding.
pub(super) fn has_verdict(found: &Observations, asset: &AssetKey, check: &str) -> bool {
    found
        .denied()
        .any(|key| *key == previous_finding(asset, check).key())
        || findings(found)
            .iter()
            .any(|finding| finding.check == check && finding.asset == *asset)
}

fn previous_finding(asset: &AssetKey, check: &str) -> Finding {
    super::named(check).unwrap().finding(
        asset,
        &asset.on_host().unwrap(),
        super::Violation::default(),
    )
}

/// A previous version that has one finding of each of these checks on every asset, and no other
/// data.
struct PreviousFindings(Vec<&'static str>);

impl PreviousVersion for PreviousFindings {
    fn linked<'a>(&'a self, _: &'a AssetKey, _: Relation) -> BoxFuture<'a, Vec<AssetKey>> {
        Box::pin(async { Vec::new() })
    }

    fn attributes<'a>(&'a self, _: &'a AssetKey) -> BoxFuture<'a, Attributes> {
        Box::pin(async { Attributes::new() })
    }

    fn findings<'a>(
        &'a self,
        asset: &'a AssetKey,
    ) -> BoxFuture<'a, Option<Vec<(AssetKey, Finding)>>> {
        let findings = self.0.iter().map(|check| previous_finding(asset, check));
        Box::pin(std::future::ready(Some(
            findings.map(|finding| (finding.key(), finding)).collect(),
        )))
    }
}

const HOST: &str = "www.acme.test";
