//! Gives a caller the report on a project, with only the findings that they may see.

use std::sync::Arc;

use serde_json::json;

use super::{Call, Caller, Error, Result, Service};
pub use crate::report::{Format, Report, ReportOptions};

/// The tool that calls [`write`].
pub(super) const TOOL: &str = "get_report";

impl Service {
    /// Returns the report on a project, given by name or id, with only what this caller may see. It
    /// is rate-limited and audited like any other call.
    pub async fn report(
        self: &Arc<Self>,
        caller: &Caller,
        project: &str,
        options: ReportOptions,
    ) -> Result<Report> {
        let mut arguments = json!(options).as_object().cloned().unwrap_or_default();
        arguments.insert("project".to_owned(), project.into());
        let result = self.call(caller, TOOL, arguments, None).await?;
        serde_json::from_value(result.value).map_err(Error::internal)
    }
}

pub(super) async fn write(call: Call, mut options: ReportOptions) -> Result<Report> {
    options.vetted |= !call.caller.sees_unvetted();
    let (tx, project) = call.read().await?;
    Ok(crate::report::write(tx, call.service.config(), project, options).await?)
}

#[deprecated(note = "renamed to `ReportOptions`")]
pub type Wanted = ReportOptions;
