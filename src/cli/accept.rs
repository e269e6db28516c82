//! `vedette accept`: confirms the removals that a run held back for lack of proof.

use std::io::{self, IsTerminal};

use clap::Args;

use super::output::print_line;
use super::terminal::is_confirmed;
use super::{CommandError, CommandResult, Terminal};

#[derive(Args)]
pub(super) struct Accept {
    /// The project's name or id
    project: String,
    /// Why the change is real. The history keeps it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Accept {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let project = terminal.project(&self.project).await?;
        let held = terminal.service.held_removals_by_cause(&project).await?;
        if held.is_empty() {
            return print_line("Nothing is held back.");
        }
        for (cause, assets) in &held {
            eprintln!("Held back, since {cause}:");
            for asset in assets.iter().take(MAX_LISTED) {
                eprintln!("  {asset}");
            }
            if assets.len() > MAX_LISTED {
                eprintln!("  and {} more", assets.len() - MAX_LISTED);
            }
        }
        if !self.yes && !io::stdin().is_terminal() {
            return Err(CommandError::refused(
                "say that these are really gone: add --yes",
            ));
        }
        if !self.yes && !is_confirmed("Are these really gone? Their findings will count as fixed.")?
        {
            return Err(CommandError::refused("nothing was changed"));
        }
        let reason = self
            .reason
            .as_deref()
            .unwrap_or("the operator accepted the loss");
        let (service, operator) = (&terminal.service, terminal.service.operator());
        let accepting = service.accept_removals(&operator, project.id(), None, reason);
        let accepted = service
            .audited(Some(project.id()), "accept", reason, accepting)
            .await?;
        print_line(format!("Accepted: {accepted}."))
    }
}

const MAX_LISTED: usize = 20;
