//! Prints the result of a run and the summary of the graph, for a person.

use serde_json::Value;

use super::CommandResult;
use super::listing::FINDINGS;
use super::output::{Printer, print_line, text};
use crate::model::RunState;
use crate::model::text::{clean, shell_word};

/// Prints the overview and the commands to try next. `status` and `summary` are the results of
/// `get_recon_status` and `graph_summary`.
pub(super) fn print(status: &Value, summary: &Value) -> CommandResult {
    overview(status, summary)?;
    let project = shell_word(&text(&summary["project"]));
    print_line(format!(
        "\nMore: vedette assets {project}, vedette findings {project}, vedette diff {project}, \
         vedette report {project} report.html"
    ))
}

pub(super) fn overview(status: &Value, summary: &Value) -> CommandResult {
    let (project, state) = (text(&summary["project"]), text(&status["state"]));
    print_line(format!(
        "{project}: {state} in {} s, version {}",
        status["seconds"], summary["version"]
    ))?;
    if status["state"] != RunState::Completed.as_str() {
        print_line("The run did not reach its end, so what follows is incomplete.")?;
    }
    print_line(format!("Assets    {}", counts(&summary["counts"])))?;
    print_line(format!("Findings  {}", counts(&summary["findings"])))?;
    for (kind, changes) in summary["change"]["counts"]
        .as_object()
        .into_iter()
        .flatten()
    {
        print_line(format!("Change    {kind}: {}", counts(changes)))?;
    }
    for gap in status["coverage"]["gaps"].as_array().into_iter().flatten() {
        let (example, more) = (&gap["examples"][0], gap["count"].as_u64().unwrap_or(1) - 1);
        let more = if more > 0 {
            format!(" (and {more} more)")
        } else {
            String::new()
        };
        print_line(format!(
            "Gap       {}",
            clean(
                &format!(
                    "{}: {}: {}{more}",
                    text(&gap["stage"]),
                    text(&example["subject"]),
                    text(&example["reason"])
                ),
                200
            )
        ))?;
    }
    print_line("")?;
    let mut table = Printer::table(FINDINGS);
    summary["top_risks"]
        .as_array()
        .into_iter()
        .flatten()
        .try_for_each(|finding| table.add(finding))?;
    table.finish()
}

fn counts(counts: &Value) -> String {
    let parts: Vec<String> = counts
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, count)| format!("{count} {name}"))
        .collect();
    if parts.is_empty() {
        "none".to_owned()
    } else {
        parts.join(", ")
    }
}
