//! Accepting the removals that a run has held back. Only a person may, so no MCP tool leads here.

use super::{Caller, Code, Error, Result, Service, view};
use crate::graph::ledger::Reason;
use crate::graph::{self, Edit};
use crate::model::text::clean;

impl Service {
    /// Accepts what one run has held back, or what any has. Gives how many assets and findings that was.
    pub(crate) async fn accept_removals(
        &self,
        caller: &Caller,
        project_id: &str,
        run: Option<&str>,
        reason: &str,
    ) -> Result<usize> {
        let why = clean(reason, 500);
        if why.trim().is_empty() {
            return Err(Error::invalid("say why the change is real; the history keeps it").in_field("reason"));
        }
        let (mut tx, mut project) = self.store().lock(project_id).await?;
        let run = match run {
            Some(id) => Some(view::run(&mut tx, &project, id).await?.id),
            None => None,
        };
        let mut edit = Edit { tx: &mut tx, project: &mut project, run: None, routable: &self.config().routable_nets };
        let accepted =
            graph::accept_removals(&mut edit, run.as_deref(), Reason { by: &caller.name, why: &why }).await?;
        if accepted == 0 {
            return Err(Error::new(Code::Conflict, NOTHING_HELD));
        }
        tx.commit().await?;
        Ok(accepted)
    }
}

const NOTHING_HELD: &str = "nothing is held back; it has been accepted already, or a later run has looked again";
