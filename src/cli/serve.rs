//! `vedette mcp` and `vedette serve`, which run the servers, and `vedette check-update`.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::time::Duration;

use clap::Args;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::output::print_line;
use super::terminal::enum_parser;
use super::{CommandError, CommandResult, Terminal, logs};
use crate::mcp::{McpServer, Toolset, Toolsets};
use crate::model::Permission;
use crate::service::Caller;

#[derive(Args)]
pub(super) struct Mcp {
    /// Grant these instead of the default, which is all but recon:overwrite and graph:cypher
    #[arg(long, num_args = 1.., value_delimiter = ',', value_name = "LIST")]
    scopes: Vec<Permission>,
    /// Offer only read-only tools, and resume no runs
    #[arg(long)]
    read_only: bool,
    /// Never ask the client's user to approve scope
    #[arg(long)]
    no_elicitation: bool,
    #[command(flatten)]
    offered: ToolsetArgs,
}

#[derive(Args)]
pub(super) struct Serve {
    /// Where to listen. There is no TLS, so use a reverse proxy for any address but loopback
    #[arg(
        long,
        default_value = "127.0.0.1:8474",
        value_name = "ADDRESS:PORT",
        value_parser = socket
    )]
    listen: SocketAddr,
    #[command(flatten)]
    offered: ToolsetArgs,
}

#[derive(Args)]
struct ToolsetArgs {
    /// Offer only these groups of tools over MCP
    #[arg(long, num_args = 1.., value_delimiter = ',', value_name = "LIST")]
    #[arg(value_parser = enum_parser::<Toolset>(), ignore_case = true)]
    toolsets: Vec<Toolset>,
}

impl Mcp {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.service;
        let granted = |scope: &Permission| {
            if self.scopes.is_empty() {
                scope.is_default()
            } else {
                self.scopes.contains(scope)
            }
        };
        let scopes = Permission::ALL
            .iter()
            .copied()
            .filter(granted)
            .filter(|scope| !self.read_only || *scope == Permission::Read);
        let caller = Caller::stdio(
            scopes.collect(),
            service.config().server.elicitation && !self.no_elicitation,
        );
        let caller = Caller {
            org_id: service.org().to_owned(),
            ..caller
        };
        if !self.read_only {
            service.supervise();
        }
        let server =
            McpServer::new(service.clone(), Some(caller)).offering(Toolsets(self.offered.toolsets));
        if std::io::stdin().is_terminal() {
            eprintln!(
                "This waits for an MCP client on standard input. `vedette connect` sets one up, \
                 and Ctrl-C ends this."
            );
        }
        let (transport, relay) = crate::mcp::stdio::transport();
        let session = async {
            match server.serve(transport).await {
                Ok(session) => session
                    .waiting()
                    .await
                    .map(drop)
                    .map_err(CommandError::failed),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(CommandError::failed(error)),
            }
        };
        tokio::select! {
            (outcome, _) = async { tokio::join!(session, relay) } => outcome,
            () = interrupted() => Ok(()),
        }
    }
}

impl Serve {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.service;
        let listener = TcpListener::bind(self.listen).await.map_err(|error| {
            CommandError::failed(format!(
                "cannot listen on {}: {error}; choose another with --listen",
                self.listen
            ))
        })?;
        let (address, closing) = (listener.local_addr()?, CancellationToken::new());
        if logs::is_json() {
            tracing::info!(%address, "serving");
        } else {
            eprintln!(
                "Serving MCP at http://{address}/mcp and REST at /api/v1, with the dashboard at \
                 /. Callers need a token from `vedette token create`."
            );
        }
        service.supervise();
        let router = crate::http::router(service.clone(), address, closing.clone());
        let router = router.layer(axum::Extension(Toolsets(self.offered.toolsets)));
        let serving = crate::http::serve(listener, router, closing.clone());
        let ending = async {
            interrupted().await;
            tracing::info!("shutting down");
            closing.cancel();
            service.release_runs().await;
            tokio::time::sleep(SHUTDOWN_GRACE).await;
        };
        tokio::select! {
            () = serving => Ok(()),
            () = ending => Ok(()),
        }
    }
}

pub(super) async fn check_update(terminal: &Terminal) -> CommandResult {
    let service = &terminal.service;
    let check = service.check_release().await?;
    match check.latest {
        None => print_line(
            "The update check is off. `release_url` under [server] in vedette.toml turns it on.",
        ),
        Some(latest) if check.update_available == Some(true) => print_line(
            format!(
                "{latest} is out, and this is {}. {}",
                check.current,
                check.url.unwrap_or_default()
            )
            .trim_end(),
        ),
        Some(_) => print_line(format!("{} is up to date.", check.current)),
    }
}

/// Returns on Ctrl-C or SIGTERM.
pub(super) async fn interrupted() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        return tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        };
    }
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}

fn socket(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse()
        .map_err(|_| "write an address in digits and a port, such as 127.0.0.1:8474 or [::1]:8474")
}

/// How long requests in progress may take to finish at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
