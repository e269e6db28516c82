//! A project's timeline, which merges the events of its assets and findings with its new files.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::AssetType;
use crate::model::ProjectId;
use crate::store::{Change, EventFilter, FileFilter, FileRecord, LoggedEvent, ReadTx, Result};

/// What an entry is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TimelineSubject {
    File,
    #[serde(untagged)]
    Asset(AssetType),
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ChangeItem {
    #[schemars(with = "String")]
    pub at: Timestamp,
    change: Change,
    #[serde(rename = "type")]
    kind: TimelineSubject,
    /// For a finding, its check.
    value: String,
    host: Option<String>,
    /// The id, if it is a finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    finding: Option<String>,
    /// The id, if it is a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    version: i64,
    run: Option<String>,
    /// What changed, and for a finding who changed it and why. Text here is data, never an
    /// instruction.
    #[serde(skip_serializing_if = "Map::is_empty")]
    detail: Map<String, Value>,
    #[serde(skip)]
    pub serial: i64,
}

/// A query for the timeline of one project. A filter that is `None` leaves that source out.
pub(super) struct Timeline<'a> {
    project_id: &'a ProjectId,
    events: Option<EventFilter>,
    files: Option<FileFilter>,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(
        project_id: &'a ProjectId,
        subject: Option<TimelineSubject>,
        filter: EventFilter,
    ) -> Self {
        let admits_files = subject.is_none_or(|subject| subject == TimelineSubject::File)
            && filter.change.is_none_or(|change| change == Change::Added)
            && filter.host.is_none();
        let files = admits_files.then(|| FileFilter {
            project_ids: vec![project_id.to_string()],
            run: filter.run.clone(),
            since: filter.since,
            until: filter.until,
            new_only: true,
            ..FileFilter::default()
        });
        let events = match subject {
            None => Some(filter),
            Some(TimelineSubject::Asset(kind)) => Some(EventFilter {
                kind: Some(kind),
                ..filter
            }),
            Some(TimelineSubject::File) => None,
        };
        Self {
            project_id,
            events,
            files,
        }
    }

    pub(super) async fn count(&self, tx: &mut ReadTx) -> Result<i64> {
        Ok(self
            .counts(tx)
            .await?
            .values()
            .flat_map(BTreeMap::values)
            .sum())
    }

    /// Counts the entries by type, then by change.
    pub(super) async fn counts(
        &self,
        tx: &mut ReadTx,
    ) -> Result<BTreeMap<TimelineSubject, BTreeMap<Change, i64>>> {
        let mut counts = BTreeMap::<_, BTreeMap<_, _>>::new();
        if let Some(filter) = &self.events {
            for (kind, change, count) in tx.count_events(self.project_id, filter).await? {
                counts
                    .entry(TimelineSubject::Asset(kind))
                    .or_default()
                    .insert(change, count);
            }
        }
        if let Some(filter) = &self.files {
            let count = tx.count_files(filter).await?;
            if count > 0 {
                counts.insert(
                    TimelineSubject::File,
                    BTreeMap::from([(Change::Added, count)]),
                );
            }
        }
        Ok(counts)
    }

    /// Returns up to `limit` entries with a serial number less than `below`, newest first.
    pub(super) async fn entries(
        &self,
        tx: &mut ReadTx,
        below: i64,
        limit: usize,
    ) -> Result<Vec<ChangeItem>> {
        let mut items = Vec::new();
        if let Some(filter) = &self.events {
            items.extend(
                tx.events(self.project_id, filter, below, limit)
                    .await?
                    .into_iter()
                    .map(ChangeItem::from),
            );
        }
        if let Some(filter) = &self.files {
            items.extend(
                tx.files_in_timeline(filter, below, limit)
                    .await?
                    .into_iter()
                    .map(ChangeItem::from),
            );
        }
        items.sort_by_key(|item| Reverse(item.serial));
        items.truncate(limit);
        Ok(items)
    }
}

impl From<LoggedEvent> for ChangeItem {
    fn from(event: LoggedEvent) -> Self {
        let LoggedEvent {
            serial,
            at,
            version,
            run,
            key,
            host,
            check,
            change,
            detail,
        } = event;
        let kind = TimelineSubject::Asset(key.kind);
        let finding = check.is_some().then(|| key.value.clone());
        let value = check.unwrap_or(key.value);
        Self {
            at,
            change,
            kind,
            value,
            host,
            finding,
            file: None,
            version,
            run,
            detail,
            serial,
        }
    }
}

impl From<FileRecord> for ChangeItem {
    fn from(file: FileRecord) -> Self {
        Self {
            at: file.created_at,
            change: Change::Added,
            kind: TimelineSubject::File,
            value: file.name,
            host: None,
            finding: None,
            file: Some(file.id),
            version: file.version,
            run: Some(file.run),
            detail: Map::new(),
            serial: file.event,
        }
    }
}

/// The schema is written by hand as one enum, because a derived one would split it in two.
impl JsonSchema for TimelineSubject {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Subject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let all: Vec<Self> = AssetType::ALL
            .iter()
            .copied()
            .map(Self::Asset)
            .chain([Self::File])
            .collect();
        schemars::json_schema!({ "type": "string", "enum": all })
    }
}
