//! `vedette mirror`: updates or rebuilds the Neo4j mirror.

use clap::Subcommand;

use super::output::print_line;
use super::{CommandResult, Terminal};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Copy what has changed, and end when Neo4j is up to date
    Sync,
    /// Remove all that Vedette has written to Neo4j, and copy everything again
    Rebuild,
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.service;
        service.sync_mirror(matches!(self, Self::Rebuild)).await?;
        print_line("The mirror is up to date.")
    }
}
