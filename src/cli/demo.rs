//! `vedette demo`: starts real servers on loopback, scans them, changes them and scans them again,
//! in a temporary home.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::listing::{ASSETS, CHANGES};
use super::output::{Layout, Printer, print_line};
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

struct DemoServers {
    dns: DnsServer,
    web: WebServer,
    ssh: TcpServer,
    /// Whether the changes that precede the second scan have been made.
    is_fixed: Arc<AtomicBool>,
}

pub(super) async fn run() -> CommandResult {
    let home = tempfile::tempdir()?;
    let config = Config {
        home: home.path().to_owned(),
        start_interval: 0,
        ..Config::default()
    };
    let terminal = Terminal {
        service: Service::open(config).await?,
    };
    let outcome = show(&terminal, DemoServers::start().await?).await;
    terminal.service.close().await;
    outcome
}

async fn show(terminal: &Terminal, servers: DemoServers) -> CommandResult {
    let ports = [servers.web.port, servers.ssh.port];
    let settings = json!({
        "resolvers": [servers.dns.address],
        "reachable_nets": ["127.0.0.1/32"],
        "ports": format!("{},{}", ports[0], ports[1]),
        "sources_off": sources::ALL.iter().map(|source| source.id).collect::<Vec<_>>(),
    });
    let project = terminal
        .service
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
        .service
        .change_scope(
            &project,
            &ScopeChange {
                add: list::parse("acme.test *.acme.test")?,
                exclude,
                ..ScopeChange::default()
            },
        )
        .await?;
    print_line(format!(
        "An estate is up on 127.0.0.1: DNS on port {}, HTTPS on {} and SSH on {}.",
        servers.dns.address.port(),
        ports[0],
        ports[1]
    ))?;
    print_line(
        "The scope is acme.test and all below it, without pay.acme.test. Every other port is \
         excluded.\n",
    )?;

    print_line("== First scan\n")?;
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

    servers.is_fixed.store(true, Ordering::Relaxed);
    servers
        .dns
        .serve(&format!("{RECORDS}\nbeta.acme.test A 127.0.0.1"))?;
    print_line(
        "\n== Overnight the .git folder is taken down, old.acme.test is deleted and \
         beta.acme.test goes up. Second scan\n",
    )?;
    scan_once(terminal, &project).await?;
    table(
        terminal,
        "compare_versions",
        json!({ "project": project.id }),
        CHANGES,
    )
    .await?;
    let excluded_requests = servers
        .web
        .requests()
        .iter()
        .filter(|request| request.host == "pay.acme.test")
        .count();
    print_line(format!(
        "The web server took {} requests, {excluded_requests} of them for the excluded name.",
        servers.web.requests().len()
    ))?;
    print_line(
        "Next: vedette scan YOUR-DOMAIN, or `vedette connect CLIENT` to hand it to an agent.",
    )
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
        .for_each_item(tool, arguments, |item| table.add(item))
        .await?;
    table.finish()?;
    print_line("")
}

impl DemoServers {
    async fn start() -> io::Result<Self> {
        let is_fixed = Arc::new(AtomicBool::new(false));
        let server_is_fixed = is_fixed.clone();
        let tls = CertificateSpec::new(&["acme.test", "*.acme.test", "ledger-7f3.acme.test"])
            .tls()?
            .build();
        let ssh = TcpServer::start(|mut stream| async move {
            stream.write_all(b"SSH-2.0-OpenSSH_9.2p1\r\n").await?;
            stream.read(&mut [0; 256]).await.map(drop)
        });
        Ok(Self {
            dns: DnsServer::start(&format!("{RECORDS}\nold.acme.test A 127.0.0.1")).await?,
            web: WebServer::start(Some(tls), move |request| {
                respond(request, server_is_fixed.load(Ordering::Relaxed))
            })
            .await?,
            ssh: ssh.await?,
            is_fixed,
        })
    }
}

fn respond(request: &RecordedRequest, is_fixed: bool) -> StubResponse {
    let site = request.host.trim_end_matches(".acme.test");
    let response = match (site, request.path.as_str()) {
        ("www", "/") => StubResponse::html(
            "<title>Acme</title><a href=\"https://pay.acme.test/\">Pay</a><a \
             href=\"/logout\">Sign out</a>",
        ),
        ("dev", "/.git/HEAD") if !is_fixed => {
            StubResponse::new(200, "text/plain", "ref: refs/heads/main\n")
        }
        ("dev", "/.git/config") if !is_fixed => {
            StubResponse::new(200, "text/plain", "[core]\n\trepositoryformatversion = 0\n")
        }
        ("ledger-7f3", "/") => StubResponse::html("<title>Ledger</title>")
            .header("set-cookie", "sessionid=1; HttpOnly"),
        ("dev" | "old" | "beta", "/") => StubResponse::html(format!("<title>Acme {site}</title>")),
        ("acme.test", "/") => StubResponse::redirect(&format!(
            "https://www.{}/",
            request.header("host").unwrap_or_default()
        )),
        _ => StubResponse::not_found(),
    };
    HARDENING.iter().fold(response, |response, (name, value)| {
        response.header(name, value)
    })
}

/// `ledger-7f3` is in no word list, so the scan can find it only through the certificate.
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
