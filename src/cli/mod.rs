//! The command line. The person at it is the operator.

mod demo;
mod failure;
mod feeds;
mod listing;
mod output;
mod project;
mod scan;
mod scope;
mod serve;
mod session;
mod summary;
mod terminal;
mod token;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use failure::{Failure, Outcome};
use terminal::Terminal;
use tracing_subscriber::EnvFilter;

use crate::service::Service;
use crate::settings::Config;

/// Maps an attack surface that you are authorised to assess, for you or for an agent over MCP.
#[derive(Parser)]
#[command(name = "vedette", version, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Scan a small estate on loopback, change it, and scan it again
    Demo,
    /// Scan some targets, and print the summary
    Scan(scan::Scan),
    /// Serve MCP on standard input and output
    Mcp(serve::Mcp),
    /// Serve MCP over HTTP, to callers with a token
    Serve(serve::Serve),
    /// Create, list and set up projects
    #[command(subcommand)]
    Project(project::Command),
    /// Say what a project may touch
    #[command(subcommand)]
    Scope(scope::Command),
    /// Set the limits that bind every project
    #[command(subcommand)]
    Org(scope::OrgCommand),
    /// List a project's assets
    Assets(listing::Assets),
    /// List a project's findings, the highest risk first
    Findings(listing::Findings),
    /// Show what changed between two versions
    Diff(listing::Diff),
    /// List a project's runs, or stop, pause or resume one
    Runs(listing::Runs),
    /// Call any MCP tool as the operator, and print its JSON
    Call(listing::Call),
    /// Create, list and revoke tokens for `vedette serve`
    #[command(subcommand)]
    Token(token::Command),
    /// Show who did what, the newest first
    Audit(token::Audit),
    /// Store a cookie or header for signed-in scans
    #[command(subcommand)]
    Session(session::Command),
    /// Keep local copies of vulnerability data
    #[command(subcommand)]
    Feeds(feeds::Command),
    /// Register word lists, which settings then pick by name
    #[command(subcommand)]
    Wordlist(feeds::WordlistCommand),
}

pub fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let filter = EnvFilter::try_from_env("VEDETTE_LOG").unwrap_or_else(|_| EnvFilter::new("error,vedette=warn"));
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_ansi(false).init();
    let outcome = tokio::runtime::Runtime::new().map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(command));
        // A read of standard input cannot be cancelled, and must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

async fn run(command: Command) -> Outcome {
    if matches!(command, Command::Demo) {
        return demo::run().await;
    }
    let terminal = Terminal(Service::open(Config::from_environment()?).await?);
    let outcome = match command {
        Command::Demo => Ok(()),
        Command::Scan(scan) => scan.run(&terminal).await,
        Command::Mcp(mcp) => mcp.run(&terminal).await,
        Command::Serve(serve) => serve.run(&terminal).await,
        Command::Project(command) => command.run(&terminal).await,
        Command::Scope(command) => command.run(&terminal).await,
        Command::Org(command) => command.run(&terminal).await,
        Command::Assets(assets) => assets.run(&terminal).await,
        Command::Findings(findings) => findings.run(&terminal).await,
        Command::Diff(diff) => diff.run(&terminal).await,
        Command::Runs(runs) => runs.run(&terminal).await,
        Command::Call(call) => call.run(&terminal).await,
        Command::Token(command) => command.run(&terminal).await,
        Command::Audit(audit) => audit.run(&terminal).await,
        Command::Session(command) => command.run(&terminal).await,
        Command::Feeds(command) => command.run(&terminal).await,
        Command::Wordlist(command) => command.run(&terminal),
    };
    terminal.0.close().await;
    outcome
}
