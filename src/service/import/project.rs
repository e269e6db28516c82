//! A whole project as JSON Lines: a head with its scope and settings, its history, its files, and an end.
//!
//! Sessions, tokens, proofs and the audit log stay behind.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ImportSummary, SCOPE_WAITS, request};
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

#[derive(Serialize, Deserialize)]
struct Head {
    /// The version of this format.
    vedette_project: u32,
    name: String,
    version: u32,
    preset: String,
    settings: Overrides,
    scope: Vec<Line>,
    mute_rules: MuteRules,
    schedules: Vec<Schedule>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    entry: String,
    state: EntryState,
    requested_by: String,
    decided_by: String,
}

/// The lines behind the history.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tail {
    /// Its content is in Base64.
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

pub(in crate::service) fn is_project(head: &str) -> bool {
    head.trim_start()
        .strip_prefix('{')
        .is_some_and(|rest| rest.trim_start().starts_with("\"vedette_project\""))
}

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
    let line = |row: ScopeRow| Line {
        entry: row.request.to_string(),
        state: row.state,
        requested_by: row.requested_by,
        decided_by: row.decided_by,
    };
    // Or the project would lose, in another organisation, what its own excludes.
    let rows = [
        tx.scope_rows(&owner).await?,
        tx.scope_rows(&Owner::of_org(project.org_id())).await?,
    ]
    .concat();
    let head = Head {
        vedette_project: FORMAT,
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
    put(out, &head).map_err(ArtefactError::from)?;
    tx.dump(project, |row| put(out, &row)).await?;
    let filter = FileFilter {
        project_ids: vec![project.id.clone()],
        ..FileFilter::default()
    };
    let files = tx.files(&filter, None, i32::MAX as usize).await?;
    drop(tx);
    // A run's result files only repeat its version.
    for file in files
        .into_iter()
        .rev()
        .filter(|file| file.file_type != "result")
    {
        let content = openssl::base64::encode_block(&call.service.whole_file(&file).await?);
        let tail = Tail::File {
            run: file.run,
            file_type: file.file_type,
            name: file.name,
            source: file.source,
            asset: file.asset,
            content,
        };
        put(out, &tail).map_err(ArtefactError::from)?;
    }
    Ok(put(out, &Tail::End {}).map_err(ArtefactError::from)?)
}

/// Gives the transaction if it is a dry run. Otherwise it commits, and then stores the files.
pub(in crate::service) async fn load(
    call: &Call,
    text: TextInput,
    is_operator: bool,
    imported: &mut ImportSummary,
) -> Result<Option<WriteTx>> {
    [
        Permission::Rescope,
        Permission::Settings,
        Permission::Triage,
        Permission::Mute,
    ]
    .into_iter()
    .try_for_each(|it| call.caller.require(it))?;
    let mut lines = Lines {
        text: text.whole,
        number: 0,
    };
    let head = lines.next()?;
    if head["vedette_project"] != FORMAT {
        return Err(Error::invalid(
            "a newer Vedette has exported this project; upgrade this one",
        ));
    }
    let head: Head = lines.typed(head)?;
    let (mut tx, mut project) = call.lock().await?;
    if !tx.clear_if_new(&project).await? {
        return Err(Error::new(
            Code::Conflict,
            "a whole project goes only into a new one; create one, and import it there",
        ));
    }
    project.version = head.version.min(MAX_VERSION).into();
    let (mut loader, mut files) = (
        DumpLoader::default(),
        tempfile::tempfile_in(&call.service.config().home).map_err(ArtefactError::from)?,
    );
    loop {
        let mut line = lines.next()?;
        imported.records += 1;
        if line.get("end").is_some() {
            break;
        } else if line.get("file").is_some() {
            put(&mut files, &lines.typed::<Tail>(line)?).map_err(ArtefactError::from)?;
            continue;
        }
        sanitise(&mut line);
        let row: DumpRow = lines.typed(line)?;
        loader
            .add(&mut tx, &project, row)
            .await
            .map_err(|error| match error {
                StoreError::Unreadable(why) => lines.fault(&why),
                other => other.into(),
            })?;
    }
    loader.finish(&mut tx, &project).await?;
    set_up(call, &mut tx, &mut project, head, is_operator, imported).await?;
    versions::recount(&mut tx, &project).await?;
    imported.formats = vec!["project"];
    if !imported.saved {
        return Ok(Some(tx));
    }
    tx.commit().await?;
    let lost = store_files(call, &project, files)
        .await
        .map_err(ArtefactError::from)?;
    imported.notes.extend(
        (lost > 0).then(|| format!("{lost} of its files could not be stored; the log says why")),
    );
    Ok(None)
}

/// Only the operator's import keeps approvals, schedules and the operator's settings.
async fn set_up(
    call: &Call,
    tx: &mut WriteTx,
    project: &mut Project,
    head: Head,
    is_operator: bool,
    imported: &mut ImportSummary,
) -> Result<()> {
    let owner = Owner::from(&*project);
    let operators = OperatorSettings::from_overrides(&head.settings).into_overrides();
    let mut settings = project.settings.clone();
    settings.extend(Tuning::from_overrides(&head.settings).into_overrides());
    if is_operator {
        settings.extend(operators.clone());
        providers::remember(tx, project, &head.settings).await?;
    } else {
        providers::keep_off(tx, call.service.config(), project, &mut settings).await?;
    }
    project.settings = settings;
    project.preset = clean(&head.preset, 64);
    call.service.save_settings(tx, project).await?;
    head.mute_rules
        .validate()
        .map_err(|why| Error::invalid(format!("line 1: {why}")))?;
    tx.put_document(&owner, "", &head.mute_rules).await?;
    let mut rows = BTreeMap::new();
    for line in head.scope {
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
        for schedule in &head.schedules {
            tx.put_document(&owner, &schedule.id, schedule).await?;
        }
        tx.change_scope(&owner, &Vec::from_iter(rows.into_values()), &[])
            .await?;
        imported.next = "Its scope, settings and schedules are as they were.";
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
    let left: Vec<&str> = operators
        .keys()
        .map(String::as_str)
        .chain((!head.schedules.is_empty()).then_some("schedules"))
        .collect();
    imported.notes.extend(
        (!left.is_empty())
            .then(|| format!("Left for the operator to set again: {}", left.join(", "))),
    );
    imported.next = SCOPE_WAITS;
    request(call, tx, project, &change, imported).await
}

/// Gives how many could not be stored.
async fn store_files(
    call: &Call,
    project: &Project,
    mut files: std::fs::File,
) -> io::Result<usize> {
    io::Seek::rewind(&mut files)?;
    let mut lost = 0;
    for line in io::BufReader::new(files).lines() {
        let Tail::File {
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
        let is_picture = file_type == NewFile::SCREENSHOT;
        let about = NewFile {
            file_type: if is_picture {
                file_type
            } else {
                "raw".to_owned()
            },
            name,
            source: clean(&source, 64),
            asset: asset.and_then(|value| AssetKey::meant_by(&clean(&value, 2500)).pop()),
            has_findings: !is_picture,
        };
        let shelf = call.service.orchestrator.artifact_sink(&Run {
            id: DumpLoader::run_id(project, &run),
            ..Run::new(project, "")
        });
        let is_kept = match openssl::base64::decode_block(&content) {
            Ok(content) => shelf.keep(about, content).await,
            Err(_) => false,
        };
        lost += usize::from(!is_kept);
    }
    Ok(lost)
}

struct Lines {
    text: Box<dyn BufRead + Send>,
    number: u64,
}

impl Lines {
    fn next(&mut self) -> Result<Value> {
        let mut line = String::new();
        while line.trim().is_empty() {
            self.number += 1;
            let read = (&mut self.text).take(MAX_RECORD_BYTES).read_line(&mut line);
            if read.map_err(|error| self.fault(&error))? == 0 {
                return Err(self.fault(&"the file is cut short"));
            }
        }
        json::check_size(line.as_bytes(), json::RECORD).map_err(|error| self.fault(&error))?;
        line.parse()
            .map_err(|_| self.fault(&"the JSON is broken, cut short or too large"))
    }

    fn typed<T: serde::de::DeserializeOwned>(&self, line: Value) -> Result<T> {
        serde_json::from_value(line).map_err(|error| self.fault(&clean(&error.to_string(), 200)))
    }

    fn fault(&self, why: &dyn ToString) -> Error {
        Error::invalid(format!(
            "line {}: {}. Nothing was imported",
            self.number,
            why.to_string()
        ))
    }
}

/// The file may have been edited, so its texts are cleaned and capped as a target's are.
fn sanitise(value: &mut Value) {
    match value {
        Value::String(text) => *text = clean(text, MAX_TEXT),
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

fn put(out: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    out.write_all(format!("{}\n", serde_json::to_string(line)?).as_bytes())
}

const FORMAT: u32 = 1;
const MAX_VERSION: u32 = 1 << 30;
const MAX_TEXT: usize = 2500;
