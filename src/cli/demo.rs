//! `vedette demo`: real servers on loopback, scanned, changed and scanned again, in a home that is thrown away.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::listing::{ASSETS, CHANGES};
use super::output::{Layout, Printer, say};
use super::{CommandError, CommandResult, Terminal, scan, summary};
use crate::loopback::{
    self, CertificateSpec, DnsServer, RecordedRequest, StubResponse, TcpServer, WebServer,
};
use crate::scope::list;
use crate::service::Service;
use crate::service::scope::ScopeChange;
use crate::settings::Config;
use crate::sources;
use crate::store::Project;

struct Estate {
    dns: DnsServer,
    web: WebServer,
    ssh: TcpServer,
    /// Whether it is the second day.
    mended: Arc<AtomicBool>,
}

pub(super) async fn run() -> CommandResult {
    let home = tempfile::tempdir()?;
    let terminal = Terminal(
        Service::open(Config {
            home: home.path().to_owned(),
            start_interval: 0,
            ..Config::default()
        })
        .await?,
    );
    let outcome = show(&terminal, Estate::start().await?).await;
    terminal.0.close().await;
    outcome
}

async fn show(terminal: &Terminal, estate: Estate) -> CommandResult {
    let ports = [estate.web.port, estate.ssh.port];
    let settings = json!({
        "resolvers": [estate.dns.address], "reachable_nets": ["127.0.0.1/32"], "ports": format!("{},{}", ports[0], ports[1]),
        "sources_off": sources::ALL.iter().map(|source| source.id).collect::<Vec<_>>(),
    });
    let project = terminal
        .0
        .create_project("demo", settings.as_object().cloned().unwrap_or_default())
        .await?;
    let exclude = list::parse_all(
        &[
            loopback::exclude_other_ports(&ports),
            vec!["pay.acme.test".to_owned()],
        ]
        .concat(),
    )?;
    terminal
        .0
        .change_scope(
            &project,
            &ScopeChange {
                add: list::parse("acme.test *.acme.test")?,
                exclude,
                ..ScopeChange::default()
            },
        )
        .await?;
    say(format!(
        "An estate is up on 127.0.0.1: DNS on port {}, HTTPS on {} and SSH on {}.",
        estate.dns.address.port(),
        ports[0],
        ports[1]
    ))?;
    say(
        "The scope is acme.test and all below it, without pay.acme.test. Every other port is excluded.\n",
    )?;

    say("== First scan\n")?;
    let (status, report) = scan_once(terminal, &project).await?;
    for kind in ["subdomain", "url", "service"] {
        table(
            terminal,
            "list_assets",
            json!({ "project": project.id, "type": kind }),
            ASSETS,
        )
        .await?;
    }
    summary::overview(&status, &report)?;

    estate.mended.store(true, Ordering::Relaxed);
    estate
        .dns
        .serve(&format!("{RECORDS}\nbeta.acme.test A 127.0.0.1"))?;
    say(
        "\n== Overnight the .git folder is taken down, old.acme.test is deleted and beta.acme.test goes up. Second scan\n",
    )?;
    scan_once(terminal, &project).await?;
    table(
        terminal,
        "compare_versions",
        json!({ "project": project.id }),
        CHANGES,
    )
    .await?;
    let trespasses = estate
        .web
        .requests()
        .iter()
        .filter(|asked| asked.host == "pay.acme.test")
        .count();
    say(format!(
        "The web server took {} requests, {trespasses} of them for the excluded name.",
        estate.web.requests().len()
    ))?;
    say("Next: vedette scan YOUR-DOMAIN, or `vedette connect CLIENT` to hand it to an agent.")
}

async fn scan_once(terminal: &Terminal, project: &Project) -> CommandResult<(Value, Value)> {
    let status = scan::follow(
        terminal,
        project,
        terminal
            .call("start_recon", json!({ "project": project.id }))
            .await?,
    )
    .await?;
    if status["state"] != "completed" {
        return Err(CommandError::failed(format!(
            "the run {}",
            super::output::text(&status["state"])
        )));
    }
    Ok((
        status,
        terminal
            .call("graph_summary", json!({ "project": project.id }))
            .await?,
    ))
}

async fn table(terminal: &Terminal, tool: &str, arguments: Value, layout: Layout) -> CommandResult {
    let mut table = Printer::table(layout);
    terminal
        .each(tool, arguments, |item| table.add(item))
        .await?;
    table.finish()?;
    say("")
}

impl Estate {
    async fn start() -> io::Result<Self> {
        let mended = Arc::new(AtomicBool::new(false));
        let day = mended.clone();
        let tls = CertificateSpec::new(&["acme.test", "*.acme.test", "ledger-7f3.acme.test"])
            .tls()?
            .build();
        let ssh = TcpServer::start(|mut stream| async move {
            stream.write_all(b"SSH-2.0-OpenSSH_9.2p1\r\n").await?;
            stream.read(&mut [0; 256]).await.map(drop)
        });
        Ok(Self {
            dns: DnsServer::start(&format!("{RECORDS}\nold.acme.test A 127.0.0.1")).await?,
            web: WebServer::start(Some(tls), move |asked| {
                answer(asked, day.load(Ordering::Relaxed))
            })
            .await?,
            ssh: ssh.await?,
            mended,
        })
    }
}

fn answer(asked: &RecordedRequest, mended: bool) -> StubResponse {
    let site = asked.host.trim_end_matches(".acme.test");
    let reply = match (site, asked.path.as_str()) {
        ("www", "/") => StubResponse::html(
            "<title>Acme</title><a href=\"https://pay.acme.test/\">Pay</a><a href=\"/logout\">Sign out</a>",
        ),
        ("dev", "/.git/HEAD") if !mended => {
            StubResponse::new(200, "text/plain", "ref: refs/heads/main\n")
        }
        ("dev", "/.git/config") if !mended => {
            StubResponse::new(200, "text/plain", "[core]\n\trepositoryformatversion = 0\n")
        }
        ("ledger-7f3", "/") => StubResponse::html("<title>Ledger</title>")
            .header("set-cookie", "sessionid=1; HttpOnly"),
        ("dev" | "old" | "beta", "/") => StubResponse::html(format!("<title>Acme {site}</title>")),
        ("acme.test", "/") => StubResponse::redirect(&format!(
            "https://www.{}/",
            asked.header("host").unwrap_or_default()
        )),
        _ => StubResponse::not_found(),
    };
    HARDENING
        .iter()
        .fold(reply, |reply, (name, value)| reply.header(name, value))
}

/// `ledger-7f3` is in no word list: only the certificate names it.
const RECORDS: &str = "acme.test A 127.0.0.1
    acme.test TXT v=spf1 -all
    www.acme.test CNAME acme.test
    dev.acme.test A 127.0.0.1
    pay.acme.test A 127.0.0.1
    ledger-7f3.acme.test A 127.0.0.1
    blog.acme.test CNAME acme.lapsed-host.test";

const HARDENING: [(&str, &str); 5] = [
    ("strict-transport-security", "max-age=31536000"),
    (
        "content-security-policy",
        "default-src 'self'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("permissions-policy", "camera=()"),
];
