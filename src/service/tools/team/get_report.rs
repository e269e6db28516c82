//! The `get_report` operation: returns a project's report as HTML or Markdown.

use super::super::prelude::*;
use crate::service::report;

pub(super) fn tool() -> Tool {
    let description = "One file for a project's owner: summary, ranked findings, change, and \
         what was not covered.";
    Tool::new(
        super::metadata(report::TOOL, "Write a report", description, Effect::Reads),
        report::write,
    )
}
