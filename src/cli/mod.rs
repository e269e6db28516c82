//! The command line. Its user is the operator, who has every permission.
//!
//! [`main`] parses the arguments and dispatches to one file for each command or group of commands.
//! Commands reach the service through `terminal`, print through `output` or `destination`, and fail
//! with the exit codes in `error`.

mod accept;
mod alert;
mod connect;
mod demo;
mod destination;
mod doctor;
mod error;
mod exchange;
mod feeds;
mod files;
mod listing;
mod logs;
mod mirror;
mod org;
mod output;
mod project;
mod report;
mod scan;
mod scope;
mod scope_import;
mod serve;
mod session;
mod summary;
mod terminal;
mod token;
mod transfer;
mod user;
mod worker;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use error::{CommandError, CommandResult};
use terminal::Terminal;

use crate::settings::Config;

/// Maps an attack surface that you are authorised to assess, for you or for an agent over MCP.
#[derive(Parser)]
#[command(name = "vedette", version, max_term_width = 110, after_help = FIRST_STEPS)]
struct Arguments {
    /// The organisation to act in, instead of `default`
    #[arg(long, global = true, env = "VEDETTE_ORG", value_name = "NAME")]
    org: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Scan a small estate on loopback, change it, and scan it again
    Demo,
    /// Scan some targets, and print the summary
    Scan(scan::Scan),
    /// Print how to add Vedette to an MCP client
    Connect(connect::Connect),
    /// Serve MCP on standard input and output
    Mcp(serve::Mcp),
    /// Serve MCP and REST over HTTP, to callers with a token
    Serve(serve::Serve),
    /// Take scan jobs from Redis, and run them
    Worker(worker::WorkerCommand),
    /// Copy this home's SQLite database into the empty one that VEDETTE_DATABASE_URL names
    MoveToPostgres,
    /// Create, list and set up projects
    #[command(subcommand)]
    Project(project::Command),
    /// Set what a project may scan
    #[command(subcommand)]
    Scope(scope::Command),
    /// Create organisations, and set their members and the limits on all their projects
    #[command(subcommand)]
    Org(org::Command),
    /// Create, change and remove the users of `vedette serve`
    #[command(subcommand)]
    User(user::Command),
    /// List a project's assets
    Assets(listing::Assets),
    /// List a project's findings, the highest risk first
    Findings(listing::FindingsCommand),
    /// Show what changed between two versions
    Diff(listing::Diff),
    /// List a project's runs, or stop, pause or resume one
    Runs(listing::Runs),
    /// Accept the removals that a run held back for lack of proof
    Accept(accept::Accept),
    /// List the files that runs have stored, or print one
    Files(files::Files),
    /// Add another tool's results, or an exported project
    Import(exchange::Import),
    /// Write a project as a list, JSON Lines, CSV, SARIF or GraphML, or whole
    Export(exchange::Export),
    /// Write a report for a project's owner, as HTML or Markdown
    Report(report::ReportCommand),
    /// Send alerts about new findings and assets to a webhook or to Slack
    #[command(subcommand)]
    Alert(alert::Command),
    /// Check which tools, keys, feeds and services are usable, and say how to fix the others
    Doctor(doctor::Doctor),
    /// Bring the Neo4j mirror up to date, or rebuild it
    #[command(subcommand)]
    Mirror(mirror::Command),
    /// Call any MCP tool as the operator, and print its JSON
    Call(listing::CallCommand),
    /// Create, list and revoke tokens for `vedette serve`
    #[command(subcommand)]
    Token(token::Command),
    /// Show who did what, the newest first
    Audit(token::Audit),
    /// Say whether a newer release is out. It installs nothing
    CheckUpdate,
    /// Store a cookie or header for authenticated scans
    #[command(subcommand)]
    Session(session::Command),
    /// Keep local copies of vulnerability data
    #[command(subcommand)]
    Feeds(feeds::Command),
    /// Register word lists, which settings then pick by name
    #[command(subcommand)]
    Wordlist(feeds::WordlistCommand),
    /// Print a shell completion script
    Completions {
        /// For bash, put `source <(vedette completions bash)` in ~/.bashrc
        shell: clap_complete::Shell,
    },
}

/// Runs the `vedette` program, and returns its exit code.
pub fn main() -> ExitCode {
    let Arguments { org, command } = Arguments::parse();
    logs::start();
    let outcome = tokio::runtime::Runtime::new()
        .map_err(CommandError::from)
        .and_then(|runtime| {
            let outcome = runtime.block_on(run(command, org));
            // A read of standard input cannot be cancelled, and must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    outcome.map_or_else(CommandError::report, |()| ExitCode::SUCCESS)
}

async fn run(command: Command, org: Option<String>) -> CommandResult {
    if matches!(command, Command::Demo) {
        return demo::run().await;
    }
    if matches!(command, Command::MoveToPostgres) {
        return transfer::run().await;
    }
    if let Command::Completions { shell } = command {
        // The script is buffered, because the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Arguments::command(), "vedette", &mut script);
        return output::print_line(String::from_utf8_lossy(&script).trim_end());
    }
    let org = org
        .map(|org| org.trim().to_lowercase())
        .filter(|org| !org.is_empty());
    let config = Config {
        org,
        ..Config::from_environment()?
    };
    if let Command::Doctor(doctor) = command {
        return doctor.run(config).await;
    }
    if let Command::Connect(connect) = command {
        return connect.run(&config);
    }
    let terminal = Terminal::open(config).await?;
    let outcome = match command {
        Command::Demo
        | Command::MoveToPostgres
        | Command::Completions { .. }
        | Command::Doctor(_)
        | Command::Connect(_) => Ok(()),
        Command::Alert(command) => command.run(&terminal).await,
        Command::Import(import) => import.run(&terminal).await,
        Command::Export(export) => export.run(&terminal).await,
        Command::Report(report) => report.run(&terminal).await,
        Command::Scan(scan) => scan.run(&terminal).await,
        Command::Mcp(mcp) => mcp.run(&terminal).await,
        Command::Serve(serve) => serve.run(&terminal).await,
        Command::Worker(worker) => worker.run(&terminal).await,
        Command::Project(command) => command.run(&terminal).await,
        Command::Scope(command) => command.run(&terminal).await,
        Command::Org(command) => command.run(&terminal).await,
        Command::User(command) => command.run(&terminal).await,
        Command::Assets(assets) => assets.run(&terminal).await,
        Command::Findings(findings) => findings.run(&terminal).await,
        Command::Diff(diff) => diff.run(&terminal).await,
        Command::Runs(runs) => runs.run(&terminal).await,
        Command::Accept(accept) => accept.run(&terminal).await,
        Command::Files(files) => files.run(&terminal).await,
        Command::Mirror(command) => command.run(&terminal).await,
        Command::Call(call) => call.run(&terminal).await,
        Command::Token(command) => command.run(&terminal).await,
        Command::Audit(audit) => audit.run(&terminal).await,
        Command::CheckUpdate => serve::check_update(&terminal).await,
        Command::Session(command) => command.run(&terminal).await,
        Command::Feeds(command) => command.run(&terminal).await,
        Command::Wordlist(command) => command.run(&terminal),
    };
    terminal.service.close().await;
    outcome
}

const FIRST_STEPS: &str = "To begin:
  vedette demo                 See it work, without the network
  vedette scan acme.com        Scan a domain that you are authorised to assess
  vedette connect claude-code  Hand it to an agent";

#[cfg(test)]
mod tests {
    use super::*;

    fn unexplained(command: &clap::Command) -> Vec<String> {
        let arguments = command
            .get_arguments()
            .filter(|it| it.get_help().is_none())
            .map(|it| it.get_id().to_string());
        let own = arguments.chain(command.get_about().is_none().then(String::new));
        let all = own.chain(command.get_subcommands().flat_map(unexplained));
        all.map(|name| format!("{} {name}", command.get_name()))
            .collect()
    }

    #[test]
    fn every_command_and_argument_has_its_line_of_help() {
        Arguments::command().debug_assert();
        assert_eq!(unexplained(&Arguments::command()), [""; 0]);
    }
}
