//! Exports a project in the formats that other programs read.

use std::io::Write;
use std::sync::Arc;

use super::audit;
use super::{Call, Error, Result, Service, lookup};
use crate::graph::formats::{self, Format};
use crate::model::AssetType;
use crate::model::VersionId;
use crate::orchestrator::project_policy;
use crate::store::{Project, VersionView, ViewSource};

/// What to export, and in which format.
#[derive(Clone, Copy, Debug)]
pub struct ExportOptions {
    pub format: Format,
    /// Limits the export to one asset type. Only the list, JSON Lines and CSV formats accept it.
    pub kind: Option<AssetType>,
    /// The version to export, or `None` for the current one.
    pub version: Option<i64>,
}

impl Service {
    /// Exports a project as the operator, and records that in the audit log.
    pub async fn export(
        self: &Arc<Self>,
        project: &Project,
        options: ExportOptions,
        out: &mut (impl Write + Send),
    ) -> Result<()> {
        let call = Call {
            project_id: Some(project.id().clone()),
            ..Call::new(self.clone(), self.operator(), None)
        };
        export(&call, options, out).await?;
        let row = audit::row(
            &self.operator(),
            Some(project.id()),
            "export",
            None,
            options.format.as_str(),
        );
        self.auditor.record(row).await.wait().await;
        Ok(())
    }
}

/// Writes the part of the call's project that its caller may see to `out`.
pub(super) async fn export(
    call: &Call,
    ExportOptions {
        format,
        kind,
        version,
    }: ExportOptions,
    out: &mut (impl Write + Send),
) -> Result<()> {
    if kind.is_some() && !matches!(format, Format::List | Format::Jsonl | Format::Csv) {
        return Err(Error::invalid(
            "type: it applies only to list, jsonl and csv; leave it out",
        ));
    }
    let (mut tx, project) = call.read().await?;
    match (format, version) {
        (Format::Project, None) => super::import::project::write(call, tx, &project, out).await,
        (Format::Project, Some(_)) => Err(Error::invalid(
            "version: a whole project holds all its versions; leave it out",
        )),
        _ => {
            let number = lookup::version(
                &mut tx,
                &project,
                VersionId(version.unwrap_or(project.version)),
            )
            .await?
            .number;
            let rules = project_policy(&mut tx, call.service.config(), &project, None)
                .await?
                .rules;
            let version_view = VersionView {
                view: ViewSource::Version(number),
                ..VersionView::current(&project)
            };
            Ok(formats::write(&mut tx, &version_view, &rules, format, kind, out).await?)
        }
    }
}

#[deprecated(note = "renamed to `ExportOptions`")]
pub type Wanted = ExportOptions;
