//! `vedette scope import`: reads a scope from a list, a bug bounty export or an engagement
//! document.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;

use super::output::print_line;
use super::terminal::{is_confirmed, read_text, warn_of_overridden};
use super::{CommandError, CommandResult, Terminal};
use crate::advice::drafts;
use crate::formats::scope::{self, ScopeFile};
use crate::service::scope::ScopeChange;
use crate::store::Project;

#[derive(Args)]
pub(super) struct Import {
    /// The project's name or id
    project: String,
    /// Or - for standard input
    file: PathBuf,
    /// Take its entries as exclusions
    #[arg(long, conflicts_with = "draft")]
    exclude: bool,
    /// The file is an engagement document, from which the model drafts entries that wait for your
    /// approval
    #[arg(long)]
    draft: bool,
    /// Continue even if some exclusions cannot be parsed. You must then add them yourself
    #[arg(long)]
    accept_unread: bool,
    /// Show what it would add and exclude, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Import {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let (project, text) = (
            terminal.project(&self.project).await?,
            read_text(&self.file)?,
        );
        let (mut file, max_rate) = if self.draft {
            draft(terminal, &project, &text).await?
        } else {
            (scope::read(&text)?, None)
        };
        if self.exclude {
            file.exclude.append(&mut file.add);
            file.unread.append(&mut file.skipped);
        }
        if !self.accept_unread {
            let advice =
                "Write each as an entry, or give --accept-unread and exclude them yourself.";
            file.check_exclusions_parsed()
                .map_err(|error| CommandError::usage(format!("{error}{advice}")))?;
        }
        let ScopeFile {
            add,
            exclude,
            skipped,
            unread,
            notes,
            ..
        } = file;
        add.iter()
            .try_for_each(crate::scope::Entry::check_includable)?;
        add.iter()
            .try_for_each(|entry| print_line(format!("add {entry}")))?;
        exclude
            .iter()
            .try_for_each(|entry| print_line(format!("exclude {entry}")))?;
        max_rate
            .iter()
            .try_for_each(|rate| print_line(format!("max_rate {rate}")))?;
        for (word, lines) in [
            ("skipped", skipped),
            ("NOT EXCLUDED", unread),
            ("note", notes),
        ] {
            for line in lines {
                eprintln!("{word}: {line}");
            }
        }
        if add.is_empty() && exclude.is_empty() {
            return Err(CommandError::usage("the file holds no entry"));
        }
        let change = ScopeChange {
            add,
            exclude,
            ..ScopeChange::default()
        };
        warn_of_overridden(terminal, &project, &change).await?;
        let asks =
            !self.yes && !self.draft && io::stdin().is_terminal() && self.file.as_os_str() != "-";
        if self.dry_run || asks && !is_confirmed("Approve this?")? {
            eprintln!("Nothing was changed.");
            return Ok(());
        }
        if !self.draft {
            return Ok(terminal.service.change_scope(&project, &change).await?);
        }
        let ScopeChange { add, exclude, .. } = change;
        let change = serde_json::json!({
            "project": project.id,
            "add": add,
            "exclude": exclude,
            "max_rate": max_rate,
        });
        if let Some(command) =
            terminal.call("update_scope", change).await?["approve_command"].as_str()
        {
            eprintln!("Check the draft against the document, and then approve it:\n  {command}");
        }
        Ok(())
    }
}

async fn draft(
    terminal: &Terminal,
    project: &Project,
    document: &str,
) -> CommandResult<(ScopeFile, Option<u32>)> {
    if document.len() > drafts::MAX_DOCUMENT_BYTES || document.starts_with("%PDF") {
        return Err(CommandError::usage(format!(
            "save the document as plain text, of up to {} KB",
            drafts::MAX_DOCUMENT_BYTES / 1000
        )));
    }
    let drafted = terminal
        .service
        .advisor(project)?
        .consult(drafts::scope(document))
        .await
        .map_err(CommandError::failed)?;
    Ok((drafted.validate_against(document), drafted.max_rate))
}
