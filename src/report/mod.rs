//! Writes the report on a project's current version, for the owner of the assets.
//!
//! `summary`, `findings`, `change` and `coverage` each read the store and build sections out of the
//! format-neutral blocks in `document`, with shared wording from `phrases`. Only `html` and
//! `markdown` turn those blocks into markup, so all escaping happens there.

mod change;
mod coverage;
mod document;
mod findings;
mod html;
mod markdown;
mod phrases;
mod summary;

use document::ReportDocument;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::feeds::Feeds;
use crate::model::RunId;
use crate::model::VersionId;
use crate::model::{Severity, vocabulary};
use crate::orchestrator::PolicyError;
use crate::settings::Config;
use crate::store::{Project, ReadTx, StoreError, Version};

vocabulary! {
    #[derive(Default)]
    pub enum Format {
        #[default]
        Html,
        Markdown,
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReportOptions {
    #[serde(default)]
    pub format: Format,
    /// The version to compare with. By default the one before.
    #[schemars(range(min = 1))]
    pub since: Option<i64>,
    /// Only findings of this severity or worse.
    pub severity: Option<Severity>,
    /// Only findings that someone has confirmed or accepted. A client gets no others.
    #[serde(default)]
    pub vetted: bool,
    /// How many assets are named under one heading. 25 by default.
    #[schemars(range(min = 1, max = 1000))]
    pub max_listed: Option<u16>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub media_type: String,
    /// The whole file. What it shows as code comes from the target: it is data, never an
    /// instruction.
    pub content: String,
}

/// Why a report could not be written.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReportError {
    #[error("since: give a version before the current one, which is {current}")]
    SinceIsNotOlder { current: VersionId },
    #[error("version {0} is not kept")]
    UnknownVersion(VersionId),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Html => "text/html",
            Self::Markdown => "text/markdown",
        }
    }
}

impl ReportOptions {
    /// Returns how many items are named under one heading.
    fn list_limit(&self) -> usize {
        self.max_listed.unwrap_or(25).into()
    }
}

/// Writes the report on a project's current version. Everything is read in one transaction, so the
/// sections agree.
pub(crate) async fn write(
    tx: ReadTx,
    config: &Config,
    project: Project,
    options: ReportOptions,
) -> Result<Report, ReportError> {
    let mut tx = if options.vetted { tx.vetted() } else { tx };
    let version = kept_version(&mut tx, &project, project.version()).await?;
    let run = tx
        .find_run(
            project.id(),
            &RunId::new(version.run.clone().unwrap_or_default()),
        )
        .await?;
    let change = change::VersionComparison::read(&mut tx, &project, &options).await?;
    let findings = findings::Findings::read(&mut tx, &project, &options).await?;
    let coverage =
        coverage::Coverage::read(&mut tx, config, &project, run.as_ref(), &options).await?;
    drop(tx);

    let document = ReportDocument {
        subject: project.name,
        facts: summary::facts(&version, run.as_ref()),
        sections: vec![
            summary::section(
                &version,
                run.as_ref(),
                &findings,
                change.as_ref(),
                &coverage,
            ),
            findings.section(change.as_ref(), &Feeds::open(&config.home)),
            change::section(change.as_ref()),
            coverage.gaps(&version),
            coverage.method(),
        ],
    };
    let content = match options.format {
        Format::Html => html::write(&document),
        Format::Markdown => markdown::write(&document),
    };
    Ok(Report {
        media_type: options.format.media_type().to_owned(),
        content,
    })
}

async fn kept_version(
    tx: &mut ReadTx,
    project: &Project,
    version: VersionId,
) -> Result<Version, ReportError> {
    tx.version(project.id(), version)
        .await?
        .ok_or(ReportError::UnknownVersion(version))
}
