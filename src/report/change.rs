//! The report's section on what has changed since an earlier version.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use super::ReportOptions;
use super::document::{
    ASSET_GROUPS, Block, ListItem, RichText, Section, day, label, number, sample,
};
use super::phrases::{one_line_finding, values};
use super::{ReportError, kept_version};
use crate::graph::diff::{self, Difference};
use crate::model::AssetType;
use crate::model::VersionId;
use crate::store::{CHUNK, Change, FindingRecord, Project, ReadTx, Version};

/// The differences between the current version and an earlier one.
pub(super) struct VersionComparison {
    pub(super) since: Version,
    pub(super) new: Sample<FindingRecord>,
    /// The fixed findings. It is `None` in a report of vetted findings only, because a fixed
    /// finding is not among those.
    pub(super) fixed: Option<Sample<FindingRecord>>,
    /// The changed assets, by kind of change and by index into [`ASSET_GROUPS`].
    assets: BTreeMap<(Change, usize), Sample<Difference>>,
    added: BTreeSet<i64>,
}

/// The first few items of a list, and the length of the whole list.
pub(super) struct Sample<T> {
    first: Vec<T>,
    pub(super) count: usize,
}

impl VersionComparison {
    /// Compares with the requested or the previous version. Returns `None` if no earlier version is
    /// kept.
    pub(super) async fn read(
        tx: &mut ReadTx,
        project: &Project,
        options: &ReportOptions,
    ) -> Result<Option<Self>, ReportError> {
        let since = match options.since {
            Some(number) if number >= project.version => {
                return Err(ReportError::SinceIsNotOlder {
                    current: project.version(),
                });
            }
            Some(number) => VersionId(number),
            None => tx.version_before(project.id(), project.version()).await?,
        };
        if since == VersionId(0) {
            return Ok(None);
        }
        let version = kept_version(tx, project, since).await?;
        let mut assets = BTreeMap::<_, Sample<_>>::new();
        let classify = |difference: Difference| {
            let index = ASSET_GROUPS
                .iter()
                .position(|(_, kinds)| kinds.contains(&difference.kind));
            match (difference.kind, difference.change, index) {
                // Findings are listed separately. Certificates are left out, because each renewal
                // would show as one added and one removed, named only by a digest.
                (AssetType::Finding | AssetType::Certificate, ..) => {}
                (_, change, Some(index)) => {
                    let sample = assets.entry((change, index)).or_default();
                    sample.count += 1;
                    if sample.first.len() < options.list_limit() {
                        sample.first.push(difference);
                    }
                }
                _ => {}
            }
            ControlFlow::Continue(())
        };
        diff::each_difference(
            tx,
            project.id(),
            (since, project.version()),
            false,
            None,
            classify,
        )
        .await?;
        let findings = tx
            .finding_changes_since(project.id(), &version, project.version())
            .await?;
        Ok(Some(Self {
            since: version,
            new: highest_risk(tx, project, &findings.new, options).await?,
            fixed: if options.vetted {
                None
            } else {
                Some(highest_risk(tx, project, &findings.fixed, options).await?)
            },
            assets,
            added: findings.new,
        }))
    }

    pub(super) fn has_added(&self, record: &FindingRecord) -> bool {
        self.added.contains(&record.asset_id)
    }

    /// Returns how many assets had this kind of change.
    pub(super) fn assets(&self, kind: Change) -> usize {
        self.assets
            .iter()
            .filter(|((change, _), _)| *change == kind)
            .map(|(_, sample)| sample.count)
            .sum()
    }
}

impl<T> Sample<T> {
    fn blocks(&self, heading: &str, item: impl Fn(&T) -> ListItem) -> Vec<Block> {
        if self.count == 0 {
            return Vec::new();
        }
        let heading = Block::Heading(format!("{heading} ({})", number(self.count)));
        [heading]
            .into_iter()
            .chain(sample(self.first.iter().map(item).collect(), self.count))
            .collect()
    }
}

impl<T> Default for Sample<T> {
    fn default() -> Self {
        Self {
            first: Vec::new(),
            count: 0,
        }
    }
}

pub(super) fn section(comparison: Option<&VersionComparison>) -> Section {
    let section = |blocks| Section {
        title: "What changed",
        blocks,
    };
    let Some(
        comparison @ VersionComparison {
            since,
            new,
            fixed,
            assets,
            ..
        },
    ) = comparison
    else {
        return section(vec![Block::Paragraph(RichText::prose(
            "There is no earlier scan to compare with.",
        ))]);
    };
    let assets_with = |kind: Change| {
        assets
            .iter()
            .filter(move |((change, _), _)| *change == kind)
            .map(|((_, index), sample)| (ASSET_GROUPS[*index].0, sample))
    };
    let mut blocks = new.blocks("New findings", one_line_finding);
    blocks.extend(
        fixed
            .iter()
            .flat_map(|fixed| fixed.blocks("Fixed findings", one_line_finding)),
    );
    for (change, heading) in [
        (Change::Added, "New assets"),
        (Change::Removed, "Assets that are gone"),
    ] {
        let named = |sample: &Sample<Difference>| {
            RichText::some_of(
                sample.first.iter().map(|difference| &difference.value),
                sample.count,
            )
        };
        let fields: Vec<_> = assets_with(change)
            .map(|(kind, sample)| (kind, named(sample)))
            .collect();
        if !fields.is_empty() {
            blocks.push(Block::Heading(format!(
                "{heading} ({})",
                number(comparison.assets(change))
            )));
            blocks.push(Block::Fields(fields));
        }
    }
    blocks.extend(
        assets_with(Change::Changed).flat_map(|(kind, sample)| {
            sample.blocks(&format!("{kind} that changed"), changed_asset)
        }),
    );
    let verdict = match fixed {
        None => "Findings that were fixed are not shown.",
        Some(_) if blocks.is_empty() => "Nothing that this report covers has changed.",
        Some(_) => FIX_CRITERIA,
    };
    let opening = format!(
        "Compared with version {}, of {}. {verdict}",
        since.number,
        day(since.created_at)
    );
    blocks.insert(0, Block::Paragraph(RichText::prose(&opening)));
    section(blocks)
}

/// Loads the findings that meet the severity threshold, and keeps those with the highest risk.
async fn highest_risk(
    tx: &mut ReadTx,
    project: &Project,
    ids: &BTreeSet<i64>,
    options: &ReportOptions,
) -> Result<Sample<FindingRecord>, ReportError> {
    let is_severe_enough = |record: &FindingRecord| {
        options
            .severity
            .is_none_or(|least| record.finding.severity >= least)
    };
    let mut sample = Sample::default();
    for chunk in Vec::from_iter(ids.iter().copied()).chunks(CHUNK) {
        let before = sample.first.len();
        sample.first.extend(
            tx.findings_by_id(project, chunk)
                .await?
                .into_iter()
                .map(|tracked| tracked.record)
                .filter(is_severe_enough),
        );
        sample.count += sample.first.len() - before;
        sample.first.sort_by_cached_key(FindingRecord::ranking);
        sample.first.truncate(options.list_limit());
    }
    Ok(sample)
}

fn changed_asset(difference: &Difference) -> ListItem {
    let details = difference.fields.iter().map(|(name, field)| {
        let [from, to] = ["from", "to"].map(|side| values(&field[side]).join(", "));
        (
            label(name),
            RichText::prose("from ").code(&from).text(" to ").code(&to),
        )
    });
    ListItem {
        line: RichText::default().code(&difference.value),
        details: details.collect(),
    }
}

const FIX_CRITERIA: &str = "A finding counts as fixed only when its check has passed, its asset \
     is shown to be gone, or a person has accepted its removal.";
