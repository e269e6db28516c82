//! `vedette mirror`

use std::time::Duration;

use clap::Subcommand;

use super::output::say;
use super::{Failure, Outcome, Terminal};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Copy what has changed, and end when Neo4j is up to date
    Sync,
    /// Remove all that Vedette has written to Neo4j, and copy everything anew
    Rebuild,
}

impl Command {
    pub(super) async fn run(self, Terminal(service): &Terminal) -> Outcome {
        let mirror = service.orchestrator.mirror.as_ref();
        let mirror = mirror.ok_or_else(|| Failure::usage("there is no mirror; set VEDETTE_NEO4J_URL"))?;
        if matches!(self, Self::Rebuild) {
            mirror.clear().await.map_err(Failure::failed)?;
        }
        // Another process that is copying a project ends, or loses its claim.
        while !mirror.catch_up().await.map_err(Failure::failed)? {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        say("The mirror is up to date.")
    }
}
