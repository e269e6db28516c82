//! `vedette mirror`

use clap::Subcommand;

use super::output::say;
use super::{CommandResult, Terminal};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Copy what has changed, and end when Neo4j is up to date
    Sync,
    /// Remove all that Vedette has written to Neo4j, and copy everything anew
    Rebuild,
}

impl Command {
    pub(super) async fn run(self, Terminal(service): &Terminal) -> CommandResult {
        service.sync_mirror(matches!(self, Self::Rebuild)).await?;
        say("The mirror is up to date.")
    }
}
