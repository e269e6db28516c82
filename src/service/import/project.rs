//! Vedette's own export format, which holds a whole project as JSON Lines: a header with the scope
//! and settings, then the history, then the files, then an end marker.
//!
//! Sessions, tokens, domain proofs and the audit log are not exported.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ImportSummary, SCOPE_PENDING_ADVICE, request_scope_change};
use crate::formats::{MAX_RECORD_BYTES, TextInput};
use crate::graph::{ledger, versions};
use crate::model::json;
use crate::model::text::clean;
use crate::model::{AssetKey, NewFile, Permission};
use crate::orchestrator::Schedule;
use crate::orchestrator::providers;
use crate::service::scope::{ScopeChange, reseed};
use crate::service::{Call, Code, Error, Result};
use crate::settings::OperatorSettings;
use crate::settings::Overrides;
use crate::settings::Tuning;
use crate::store::{
    ArtefactError, DumpLoader, DumpRow, EntryState, FileFilter, Owner, Project, ReadTx, Run,
    ScopeRequest, ScopeRow, StoreError, WriteTx,
};
use crate::triage::mute::MuteRules;

/// The first line of an export.
#[derive(Serialize, Deserialize)]
struct ExportHeader {
    /// The version of this format.
    vedette_project: u32,
    name: String,
    version: u32,
    preset: String,
    settings: Overrides,
    scope: Vec<ExportedScopeRow>,
    mute_rules: MuteRules,
    schedules: Vec<Schedule>,
}

/// A scope row in the header.
#[derive(Serialize, Deserialize)]
struct ExportedScopeRow {
    entry: String,
    state: EntryState,
    requested_by: String,
    decided_by: String,
}

/// A line that follows the history.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TrailerLine {
    /// A stored file, with its content in Base64.
    File {
        run: String,
        file_type: String,
        name: String,
        source: String,
        asset: Option<String>,
        content: String,
    },
    End {},
}

/// Returns whether a file that begins with `start` is an exported project.
pub(in crate::service) fn is_project(start: &str) -> bool {
    start
        .trim_start()
        .strip_prefix('{')
        .is_some_and(|rest| rest.trim_start().starts_with("\"vedette_project\""))
}

/// Writes the whole project to `out`. A client may not export it, since it holds unvetted findings.
pub(in crate::service) async fn write(
    call: &Call,
    mut tx: ReadTx,
    project: &Project,
    out: &mut (impl Write + Send),
) -> Result<()> {
    if !call.caller.sees_unvetted() {
        return Err(Error::new(
            Code::Forbidden,
            "a whole project holds findings that a client does not see; choose another format",
        ));
    }
    let owner = Owner::from(project);
    let line = |row: ScopeRow| ExportedScopeRow {
        entry: row.request.to_string(),
        state: row.state,
        requested_by: row.requested_by,
        decided_by: row.decided_by,
    };
    // Include the organisation's exclusions. Otherwise the project would lose them when it is
    // imported into another organisation.
    let rows = [
        tx.scope_rows(&owner).await?,
        tx.scope_rows(&Owner::of_org(project.org_id())).await?,
    ]
    .concat();
    let header = ExportHeader {
        vedette_project: FORMAT_VERSION,
        name: project.name.clone(),
        version: project.version.try_into().unwrap_or_default(),
        preset: project.preset.clone(),
        settings: project.settings.clone(),
        scope: rows.into_iter().map(line).collect(),
        mute_rules: ledger::mute_rules(&mut tx, project).await?,
        schedules: tx
            .documents(&owner)
            .await?
            .into_iter()
            .map(|(_, schedule)| schedule)
            .collect(),
    };
    write_line(out, &header).map_err(ArtefactError::from)?;
    tx.dump(project, |row| write_line(out, &row)).await?;
    let filter = FileFilter {
        project_ids: vec![project.id.clone()],
        ..FileFilter::default()
    };
    let files = tx.files(&filter, None, i32::MAX as usize).await?;
    drop(tx);
    // Result files are skipped, because they only repeat what a version holds.
    for file in files
        .into_iter()
        .rev()
        .filter(|file| file.file_type != "result")
    {
        let content = openssl::base64::encode_block(&call.service.read_file(&file).await?);
        let trailer = TrailerLine::File {
            run: file.run,
            file_type: file.file_type,
            name: file.name,
            source: file.source,
            asset: file.asset,
            content,
        };
        write_line(out, &trailer).map_err(ArtefactError::from)?;
    }
    Ok(write_line(out, &TrailerLine::End {}).map_err(ArtefactError::from)?)
}

/// Loads an export into a new, empty project. A dry run returns the uncommitted transaction.
/// Otherwise this commits, stores the files, and returns `None`.
pub(in crate::service) async fn load(
    call: &Call,
    text: TextInput,
    is_operator: bool,
    summary: &mut ImportSummary,
) -> Result<Option<WriteTx>> {
    for permission in [
        Permission::Rescope,
        Permission::Settings,
        Permission::Triage,
        Permission::Mute,
    ] {
        call.caller.require(permission)?;
    }
    let mut lines = LineReader {
        text: text.whole,
        number: 0,
    };
    let header = lines.next()?;
    if header["vedette_project"] != FORMAT_VERSION {
        return Err(Error::invalid(
            "a newer Vedette has exported this project; upgrade this one",
        ));
    }
    let header: ExportHeader = lines.deserialize(header)?;
    let (mut tx, mut project) = call.lock().await?;
    if !tx.clear_if_new(&project).await? {
        return Err(Error::new(
            Code::Conflict,
            "a whole project goes only into a new one; create one, and import it there",
        ));
    }
    project.version = header.version.min(MAX_VERSION).into();
    let mut loader = DumpLoader::default();
    let mut files =
        tempfile::tempfile_in(&call.service.config().home).map_err(ArtefactError::from)?;
    loop {
        let mut line = lines.next()?;
        summary.records += 1;
        if line.get("end").is_some() {
            break;
        } else if line.get("file").is_some() {
            write_line(&mut files, &lines.deserialize::<TrailerLine>(line)?)
                .map_err(ArtefactError::from)?;
            continue;
        }
        sanitise(&mut line);
        let row: DumpRow = lines.deserialize(line)?;
        loader
            .add(&mut tx, &project, row)
            .await
            .map_err(|error| match error {
                StoreError::Unreadable(why) => lines.error_here(&why),
                other => other.into(),
            })?;
    }
    loader.finish(&mut tx, &project).await?;
    apply_header(call, &mut tx, &mut project, header, is_operator, summary).await?;
    versions::recount(&mut tx, &project).await?;
    summary.formats = vec!["project"];
    if !summary.saved {
        return Ok(Some(tx));
    }
    tx.commit().await?;
    let lost = store_files(call, &project, files)
        .await
        .map_err(ArtefactError::from)?;
    if lost > 0 {
        summary.notes.push(format!(
            "{lost} of its files could not be stored; the log says why"
        ));
    }
    Ok(None)
}

/// Applies the header. Approvals, schedules and operator-only settings are kept only if the
/// operator is importing.
async fn apply_header(
    call: &Call,
    tx: &mut WriteTx,
    project: &mut Project,
    header: ExportHeader,
    is_operator: bool,
    summary: &mut ImportSummary,
) -> Result<()> {
    let owner = Owner::from(&*project);
    let operator_settings = OperatorSettings::from_overrides(&header.settings).into_overrides();
    let mut settings = project.settings.clone();
    settings.extend(Tuning::from_overrides(&header.settings).into_overrides());
    if is_operator {
        settings.extend(operator_settings.clone());
        providers::remember(tx, project, &header.settings).await?;
    } else {
        providers::keep_off(tx, call.service.config(), project, &mut settings).await?;
    }
    project.settings = settings;
    project.preset = clean(&header.preset, 64);
    call.service.save_settings(tx, project).await?;
    header
        .mute_rules
        .validate()
        .map_err(|why| Error::invalid(format!("line 1: {why}")))?;
    tx.put_document(&owner, "", &header.mute_rules).await?;
    let mut rows = BTreeMap::new();
    for line in header.scope {
        let request: ScopeRequest = line.entry.parse()?;
        if let ScopeRequest::Include(entry) = &request {
            entry.check_includable()?;
        }
        let (requested_by, decided_by) =
            (clean(&line.requested_by, 100), clean(&line.decided_by, 100));
        let state = if matches!(request, ScopeRequest::Exclude(_)) {
            EntryState::Approved
        } else {
            line.state
        };
        rows.insert(
            request.to_string(),
            ScopeRow {
                request,
                state,
                requested_by,
                decided_by,
            },
        );
    }
    if is_operator {
        for schedule in &header.schedules {
            tx.put_document(&owner, &schedule.id, schedule).await?;
        }
        tx.change_scope(&owner, &Vec::from_iter(rows.into_values()), &[])
            .await?;
        summary.next = "Its scope, settings and schedules are as they were.";
        return reseed(tx, call.service.config(), project).await;
    }
    let mut change = ScopeChange::default();
    for row in rows
        .into_values()
        .filter(|row| row.state != EntryState::Rejected)
    {
        match row.request {
            ScopeRequest::Include(entry) => change.add.push(entry),
            ScopeRequest::Exclude(entry) => change.exclude.push(entry),
            ScopeRequest::Lift(_) | ScopeRequest::MaxRate(_) => {}
        }
    }
    let mut skipped: Vec<&str> = operator_settings.keys().map(String::as_str).collect();
    if !header.schedules.is_empty() {
        skipped.push("schedules");
    }
    if !skipped.is_empty() {
        summary.notes.push(format!(
            "Left for the operator to set again: {}",
            skipped.join(", ")
        ));
    }
    summary.next = SCOPE_PENDING_ADVICE;
    request_scope_change(call, tx, project, &change, summary).await
}

/// Stores the files that were spooled while loading. Returns how many could not be stored.
async fn store_files(
    call: &Call,
    project: &Project,
    mut files: std::fs::File,
) -> io::Result<usize> {
    io::Seek::rewind(&mut files)?;
    let mut lost = 0;
    for line in io::BufReader::new(files).lines() {
        let TrailerLine::File {
            run,
            file_type,
            name,
            source,
            asset,
            content,
        } = serde_json::from_str(&line?)?
        else {
            continue;
        };
        let is_screenshot = file_type == NewFile::SCREENSHOT;
        let new_file = NewFile {
            file_type: if is_screenshot {
                file_type
            } else {
                "raw".to_owned()
            },
            name,
            source: clean(&source, 64),
            asset: asset.and_then(|value| AssetKey::meant_by(&clean(&value, 2500)).pop()),
            has_findings: !is_screenshot,
        };
        let sink = call.service.orchestrator.artifact_sink(&Run {
            id: DumpLoader::run_id(project, &run),
            ..Run::new(project, "")
        });
        let is_stored = match openssl::base64::decode_block(&content) {
            Ok(content) => sink.keep(new_file, content).await,
            Err(_) => false,
        };
        lost += usize::from(!is_stored);
    }
    Ok(lost)
}

/// Reads an export line by line, and tracks the line number for error messages.
struct LineReader {
    text: Box<dyn BufRead + Send>,
    number: u64,
}

impl LineReader {
    /// Parses the next line that is not blank. The end of the file is an error, because an export
    /// ends with a marker.
    fn next(&mut self) -> Result<Value> {
        let mut line = String::new();
        while line.trim().is_empty() {
            self.number += 1;
            let read = (&mut self.text).take(MAX_RECORD_BYTES).read_line(&mut line);
            if read.map_err(|error| self.error_here(&error))? == 0 {
                return Err(self.error_here(&"the file is cut short"));
            }
        }
        json::check_size(line.as_bytes(), json::RECORD).map_err(|error| self.error_here(&error))?;
        line.parse()
            .map_err(|_| self.error_here(&"the JSON is broken, cut short or too large"))
    }

    fn deserialize<T: serde::de::DeserializeOwned>(&self, line: Value) -> Result<T> {
        serde_json::from_value(line)
            .map_err(|error| self.error_here(&clean(&error.to_string(), 200)))
    }

    fn error_here(&self, why: &dyn ToString) -> Error {
        Error::invalid(format!(
            "line {}: {}. Nothing was imported",
            self.number,
            why.to_string()
        ))
    }
}

/// Cleans and truncates every string as if it came from a target, since the file may have been
/// edited.
fn sanitise(value: &mut Value) {
    match value {
        Value::String(text) => *text = clean(text, MAX_TEXT_CHARS),
        Value::Array(items) => items.iter_mut().for_each(sanitise),
        Value::Object(fields) => {
            *fields = std::mem::take(fields)
                .into_iter()
                .map(|(name, value)| (clean(&name, 300), value))
                .collect();
            fields
                .iter_mut()
                .filter(|(name, _)| *name != "tuning")
                .for_each(|(_, value)| sanitise(value));
        }
        _ => {}
    }
}

fn write_line(out: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    out.write_all(format!("{}\n", serde_json::to_string(line)?).as_bytes())
}

const FORMAT_VERSION: u32 = 1;
const MAX_VERSION: u32 = 1 << 30;
const MAX_TEXT_CHARS: usize = 2500;
