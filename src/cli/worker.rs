//! `vedette worker`: runs scan jobs that servers offer through Redis.

use clap::Args;

use super::serve::interrupted;
use super::{CommandResult, Terminal};

#[derive(Args)]
pub(super) struct WorkerCommand {
    /// How many scope groups it scans at once
    #[arg(
        long,
        default_value_t = 4,
        value_name = "N",
        value_parser = clap::value_parser!(u16).range(1..=256)
    )]
    jobs: u16,
}

impl WorkerCommand {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let service = &terminal.service;
        let worker = service.worker(self.jobs.into())?;
        eprintln!(
            "Worker {} takes up to {} jobs at once.",
            worker.name(),
            self.jobs
        );
        tokio::select! {
            () = worker.run() => {}
            () = interrupted() => {}
        }
        Ok(())
    }
}
