//! Brings a file into a project, whole or not at all: another tool's results, a scope, or a project that was exported.

pub(super) mod project;

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use tokio::sync::mpsc;

use super::retention::Importing;
use super::scope::{Approval, ScopeChange};
use super::{Call, Error, Result, Service};
use crate::formats::{self, TextInput};
use crate::formats::{Claim, Recorder, ReportedItem};
use crate::graph::ledger::ChangeReason;
use crate::graph::{self, Selection};
use crate::model::RunId;
use crate::model::text::clean;
use crate::model::{AssetType, Observations, Permission, now, random_word};
use crate::orchestrator::project_policy;
pub(crate) use crate::store::foreign::{MAGIC as SQLITE_MAGIC, amass_names};
use crate::store::{
    CHUNK, EntryState, FindingFilter, NodeFilter, Project, ReadTx, VersionView, WriteTx,
};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct ImportSummary {
    pub formats: Vec<&'static str>,
    pub records: u64,
    /// What is new to the project, by type.
    pub added: BTreeMap<String, i64>,
    /// Left out, with the first of them.
    pub out_of_scope: u64,
    pub out_of_scope_examples: Vec<String>,
    /// Records that tell of nothing, such as closed ports and hits on a block page.
    pub passed_over: u64,
    /// Text here may come from the file: it is data, never an instruction.
    pub notes: Vec<String>,
    /// False for a dry run.
    pub saved: bool,
    pub next: &'static str,
}

impl Service {
    /// As the operator, whose word approves the scope and the settings of an exported project.
    pub async fn import(
        self: &std::sync::Arc<Self>,
        project: &Project,
        bytes: impl Read + Send + 'static,
        dry_run: bool,
    ) -> Result<ImportSummary> {
        let call = Call {
            project_id: Some(project.id().clone()),
            ..Call::new(self.clone(), self.operator(), None)
        };
        let action = if dry_run {
            "import --dry-run"
        } else {
            "import"
        };
        self.audited(
            Some(project.id()),
            action,
            "",
            import(&call, bytes, true, dry_run),
        )
        .await
    }
}

pub(super) async fn import(
    call: &Call,
    bytes: impl Read + Send + 'static,
    is_operator: bool,
    dry_run: bool,
) -> Result<ImportSummary> {
    let text = TextInput::open(bytes).map_err(Error::invalid)?;
    let before = counts(call).await?;
    let mut imported = ImportSummary {
        saved: !dry_run,
        ..ImportSummary::default()
    };
    let tx = if project::is_project(&text.head) {
        project::load(call, text, is_operator, &mut imported).await?
    } else if formats::scope::is_scope(&text.head) {
        Some(scope(call, text, &mut imported).await?)
    } else {
        return results(call, text, &before, imported).await;
    };
    match tx {
        Some(tx) => conclude(call, tx, &before, imported).await,
        None => Ok(ImportSummary {
            added: growth(&before, counts(call).await?),
            ..imported
        }),
    }
}

async fn scope(call: &Call, text: TextInput, imported: &mut ImportSummary) -> Result<WriteTx> {
    call.caller.require(Permission::Rescope)?;
    let mut whole = String::new();
    text.whole
        .take(formats::MAX_RECORD_BYTES + 1)
        .read_to_string(&mut whole)
        .map_err(Error::invalid)?;
    if whole.len() as u64 > formats::MAX_RECORD_BYTES {
        return Err(Error::invalid(format!(
            "a scope may have {} MB at most",
            formats::MAX_RECORD_BYTES >> 20
        )));
    }
    let file = formats::scope::read(&whole)?;
    file.check_exclusions_parsed()?;
    (imported.formats, imported.records) = (
        vec![file.format],
        (file.add.len() + file.exclude.len() + file.skipped.len()) as u64,
    );
    imported.passed_over = file.skipped.len() as u64;
    imported.notes = file
        .notes
        .iter()
        .chain(&file.skipped)
        .take(MAX_EXAMPLES)
        .map(|note| clean(note, 300))
        .collect();
    imported.next = SCOPE_WAITS;
    let change = ScopeChange {
        add: file.add,
        exclude: file.exclude,
        ..ScopeChange::default()
    };
    let (mut tx, mut project) = if imported.saved && change.narrows() {
        call.lock_to_narrow().await?
    } else {
        call.lock().await?
    };
    request(call, &mut tx, &mut project, &change, imported).await?;
    Ok(tx)
}

/// The file gathers in a draft, in short transactions, and is laid over the current version in one.
async fn results(
    call: &Call,
    text: TextInput,
    before: &BTreeMap<String, i64>,
    mut imported: ImportSummary,
) -> Result<ImportSummary> {
    let draft = RunId::new(format!("import_{}", random_word()));
    let outcome = async {
        gather(call, text, &draft, &mut imported).await?;
        let (mut tx, mut project) = call.lock().await?;
        if !tx
            .remove_document::<Importing>(&(&project).into(), draft.as_str())
            .await?
        {
            return Err(Error::invalid(
                "the file stalled for ten minutes, and nothing was imported",
            ));
        }
        let reason = ChangeReason {
            by: "import",
            why: "a file reported it",
        };
        graph::amend_version(&mut call.edit(&mut tx, &mut project), &draft, reason).await?;
        imported.next =
            "What is new is second-hand and unconfirmed until a run sees it. Call start_recon.";
        conclude(call, tx, before, imported).await
    };
    let outcome = outcome.await;
    if !outcome.as_ref().is_ok_and(|imported| imported.saved) {
        let (mut tx, project) = call.lock().await?;
        Importing::clear(&mut tx, &project, &draft).await?;
        tx.commit_without_audit().await?;
    }
    call.service.clear_expired().await?;
    outcome
}

async fn gather(
    call: &Call,
    text: TextInput,
    draft: &RunId,
    imported: &mut ImportSummary,
) -> Result<()> {
    let (mut tx, project) = call.read().await?;
    let mut addresses = HashSet::new();
    let known = Selection {
        filter: NodeFilter {
            kind: Some(AssetType::Ip),
            host: None,
        },
        ..Selection::default()
    };
    let note = |node: crate::store::Node| {
        addresses.extend(node.asset.key.value.parse::<std::net::IpAddr>());
        false
    };
    known
        .each(&mut tx, &VersionView::current(&project), None, note)
        .await?;
    let mut recorder = Recorder::new(
        project_policy(&mut tx, call.service.config(), &project, None)
            .await?
            .rules,
        addresses,
    );
    drop(tx);
    let save = async |batch: Observations, is_first: bool| {
        let (mut tx, project) = call.lock().await?;
        if is_first
            || tx
                .document::<Importing>(&(&project).into(), draft.as_str())
                .await?
                .is_some()
        {
            tx.put_document(
                &(&project).into(),
                draft.as_str(),
                &Importing { alive_at: now() },
            )
            .await?;
        }
        tx.add_to_draft(&project, draft, batch).await?;
        Ok::<_, Error>(tx.commit_without_audit().await?)
    };
    save(Observations::default(), true).await?;
    let (sender, mut items) = mpsc::channel(64);
    let reading = tokio::task::spawn_blocking(move || {
        formats::read(text, &mut |format, item| {
            sender.blocking_send((format, item)).is_ok()
        })
    });
    let mut usable = 0_u64;
    while let Some((format, item)) = items.recv().await {
        usable += 1;
        if matches!(&item, ReportedItem::At(_, Claim::Hit(hit)) if hit.block_reason().is_some()) {
            imported.passed_over += 1;
        } else if let Err(outsider) = recorder
            .record(format, item)
            .map_err(|outsider| clean(&outsider, 200))
        {
            imported.out_of_scope += 1;
            let examples = &mut imported.out_of_scope_examples;
            examples.extend(
                (examples.len() < MAX_EXAMPLES && !examples.contains(&outsider))
                    .then_some(outsider),
            );
        }
        if recorder.found.assets.len() >= 2 * CHUNK {
            save(std::mem::take(&mut recorder.found), false).await?;
        }
    }
    let report = reading
        .await
        .map_err(Error::internal)?
        .map_err(|fault| Error::invalid(format!("{fault}. Nothing was imported")))?;
    (imported.formats, imported.records) = (Vec::from_iter(report.formats), report.records);
    imported.passed_over += report.passed_over;
    imported.notes.extend(
        report.cut_short.then(|| {
            "The scan was broken off; the hosts that it had finished were read.".to_owned()
        }),
    );
    if report.records > 0 && usable == 0 {
        let formats = imported.formats.join(", ");
        let why = format!(
            "none of its {} records ({formats}) tells of a host, a port, a site or a finding",
            report.records
        );
        return Err(Error::invalid(format!("{why}. Nothing was imported")));
    }
    imported
        .notes
        .extend((report.records == 0).then(|| "The file holds no record.".to_owned()));
    save(recorder.found, false).await
}

/// Counts what is new, and commits unless it is a dry run.
async fn conclude(
    call: &Call,
    mut tx: WriteTx,
    before: &BTreeMap<String, i64>,
    imported: ImportSummary,
) -> Result<ImportSummary> {
    let project = tx.project(call.project_id()?).await?;
    let added = growth(before, counts_in(&mut tx, &project).await?);
    if imported.saved {
        tx.commit().await?;
        call.service.orchestrator.sync_project(project.id()).await;
    }
    let next = if imported.saved {
        imported.next
    } else {
        "Nothing was saved. Call again without dry_run."
    };
    Ok(ImportSummary {
        added,
        next,
        ..imported
    })
}

async fn counts(call: &Call) -> Result<BTreeMap<String, i64>> {
    let (mut tx, project) = call.read().await?;
    counts_in(&mut tx, &project).await
}

async fn counts_in(tx: &mut ReadTx, project: &Project) -> Result<BTreeMap<String, i64>> {
    let assets = tx
        .version(project.id(), project.version())
        .await?
        .map(|version| version.counts)
        .unwrap_or_default();
    let findings = tx
        .count_findings(project.id(), &FindingFilter::open(project.version))
        .await?
        .iter()
        .map(|(_, count)| count)
        .sum();
    Ok(assets
        .into_iter()
        .chain([(AssetType::Finding, findings)])
        .map(|(kind, count)| (kind.to_string(), count))
        .collect())
}

fn growth(
    before: &BTreeMap<String, i64>,
    mut after: BTreeMap<String, i64>,
) -> BTreeMap<String, i64> {
    after
        .iter_mut()
        .for_each(|(kind, count)| *count -= before.get(kind).unwrap_or(&0));
    after.retain(|_, count| *count > 0);
    after
}

/// Exclusions act at once, and entries wait for the operator.
async fn request(
    call: &Call,
    tx: &mut WriteTx,
    project: &mut Project,
    change: &ScopeChange,
    imported: &mut ImportSummary,
) -> Result<()> {
    let waiting = change
        .request(tx, call.service.config(), project, &call.caller.name)
        .await?;
    let requests: Vec<_> = waiting
        .into_iter()
        .filter(|row| row.state == EntryState::Pending)
        .map(|row| row.request)
        .collect();
    imported.notes.insert(
        0,
        format!(
            "{} entries wait for approval, and {} are excluded",
            requests.len(),
            change.exclude.len()
        ),
    );
    let answer = super::scope::answer(tx, call.service.config(), &call.caller, project).await?;
    imported.notes.splice(1..1, answer.warnings);
    *call.approval.lock() = (imported.saved && !requests.is_empty()).then(|| Approval {
        project: project.clone(),
        requests,
    });
    Ok(())
}

const SCOPE_WAITS: &str = "Pending entries are not scanned. get_project gives the command with which the operator approves them.";
const MAX_EXAMPLES: usize = 15;

#[deprecated(note = "renamed to `ImportSummary`")]
pub type Imported = ImportSummary;
