//! `vedette accept`

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use clap::Args;

use super::output::say;
use super::terminal::is_confirmed;
use super::{Failure, Outcome, Terminal};
use crate::model::text::clean;
use crate::store::{CHUNK, Project};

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
    pub(super) async fn run(self, terminal: &Terminal) -> Outcome {
        let project = terminal.project(&self.project).await?;
        let held = held_by_cause(terminal, &project).await?;
        if held.is_empty() {
            return say("Nothing is held back.");
        }
        for (cause, assets) in &held {
            eprintln!("Held back, since {cause}:");
            assets.iter().take(LISTED).for_each(|asset| eprintln!("  {asset}"));
            if assets.len() > LISTED {
                eprintln!("  and {} more", assets.len() - LISTED);
            }
        }
        if !self.yes && !io::stdin().is_terminal() {
            return Err(Failure::refused("say that these are really gone: add --yes"));
        }
        if !self.yes && !is_confirmed("Are these really gone? Their findings will count as fixed.")? {
            return Err(Failure::refused("nothing was changed"));
        }
        let reason = self.reason.as_deref().unwrap_or("the operator accepted the loss");
        let (service, operator) = (&terminal.0, terminal.0.operator());
        let accepting = service.accept_removals(&operator, &project.id, None, reason);
        let accepted = service.audited(&project.id, "accept", reason, accepting).await?;
        say(format!("Accepted: {accepted}."))
    }
}

async fn held_by_cause(terminal: &Terminal, project: &Project) -> Outcome<BTreeMap<String, Vec<String>>> {
    let (mut tx, mut by_cause) = (terminal.0.store().read().await?, BTreeMap::<_, Vec<_>>::new());
    for holds in tx.held_removals(&project.id, None).await?.chunks(CHUNK) {
        for asset in tx.held(&holds.iter().map(|hold| hold.asset_id).collect::<Vec<_>>()).await? {
            let Some(hold) = holds.iter().find(|hold| hold.asset_id == asset.identity.id) else { continue };
            let key = &asset.identity.key;
            by_cause.entry(hold.cause.clone()).or_default().push(clean(&format!("{} {}", key.kind, key.value), 200));
        }
    }
    by_cause.values_mut().for_each(|assets| assets.sort());
    Ok(by_cause)
}

const LISTED: usize = 20;
