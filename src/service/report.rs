//! Gives a caller the report on a project, with only the findings that they may see.

use std::sync::Arc;

use serde_json::json;

use super::{Call, Caller, Error, Result, Service};
pub use crate::report::{Format, Report, ReportOptions};

/// The tool that calls [`write`].
pub(super) const TOOL: &str = "get_report";

impl Service {
    /// The report on a project, by its name or id, as far as this caller may see it. It is counted and audited as a call.
    pub async fn report(
        self: &Arc<Self>,
        caller: &Caller,
        project: &str,
        wanted: ReportOptions,
    ) -> Result<Report> {
        let mut arguments = json!(wanted).as_object().cloned().unwrap_or_default();
        arguments.insert("project".to_owned(), project.into());
        let answer = self.call(caller, TOOL, arguments, None).await?;
        serde_json::from_value(answer.value).map_err(Error::internal)
    }
}

pub(super) async fn write(call: Call, mut wanted: ReportOptions) -> Result<Report> {
    wanted.vetted |= !call.caller.sees_unvetted();
    let (tx, project) = call.read().await?;
    Ok(crate::report::write(tx, call.service.config(), project, wanted).await?)
}

#[deprecated(note = "renamed to `ReportOptions`")]
pub type Wanted = ReportOptions;
