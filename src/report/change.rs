//! What has changed since an earlier version.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use super::ReportOptions;
use super::document::{Block, Item, KINDS, Line, Section, day, label, number, sample};
use super::phrases::{brief, values};
use super::{ReportError, kept_version};
use crate::graph::diff::{self, Difference};
use crate::model::AssetType;
use crate::model::VersionId;
use crate::store::{CHUNK, Change, FindingRecord, Project, ReadTx, Version};

pub(super) struct Comparison {
    pub(super) since: Version,
    pub(super) new: Sample<FindingRecord>,
    /// `None` where only vetted findings are seen, since a fixed one is not among them.
    pub(super) fixed: Option<Sample<FindingRecord>>,
    /// By what happened, and by the place in [`KINDS`].
    assets: BTreeMap<(Change, usize), Sample<Difference>>,
    added: BTreeSet<i64>,
}

/// The first few of a count.
pub(super) struct Sample<T> {
    first: Vec<T>,
    pub(super) count: usize,
}

impl Comparison {
    /// `None` if no earlier version is kept.
    pub(super) async fn read(
        tx: &mut ReadTx,
        project: &Project,
        wanted: &ReportOptions,
    ) -> Result<Option<Self>, ReportError> {
        let since = match wanted.since {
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
        let sort = |difference: Difference| {
            let place = KINDS
                .iter()
                .position(|(_, kinds)| kinds.contains(&difference.kind));
            match (difference.kind, difference.change, place) {
                // Each renewal of a certificate would be one new and one gone, named by a digest.
                (AssetType::Finding | AssetType::Certificate, ..) => {}
                (_, change, Some(place)) => {
                    let sample = assets.entry((change, place)).or_default();
                    sample.count += 1;
                    sample
                        .first
                        .extend((sample.first.len() < wanted.listed()).then_some(difference));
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
            sort,
        )
        .await?;
        let findings = tx
            .finding_changes_since(project.id(), &version, project.version())
            .await?;
        Ok(Some(Self {
            since: version,
            new: worst(tx, project, &findings.new, wanted).await?,
            fixed: Some(worst(tx, project, &findings.fixed, wanted).await?)
                .filter(|_| !wanted.vetted),
            assets,
            added: findings.new,
        }))
    }

    pub(super) fn has_added(&self, record: &FindingRecord) -> bool {
        self.added.contains(&record.asset_id)
    }

    /// How many assets had this change.
    pub(super) fn assets(&self, wanted: Change) -> usize {
        self.assets
            .iter()
            .filter(|((change, _), _)| *change == wanted)
            .map(|(_, sample)| sample.count)
            .sum()
    }
}

impl<T> Sample<T> {
    fn blocks(&self, heading: &str, item: impl Fn(&T) -> Item) -> Vec<Block> {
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

pub(super) fn section(comparison: Option<&Comparison>) -> Section {
    let section = |blocks| Section {
        title: "What changed",
        blocks,
    };
    let Some(
        comparison @ Comparison {
            since,
            new,
            fixed,
            assets,
            ..
        },
    ) = comparison
    else {
        return section(vec![Block::Paragraph(Line::prose(
            "There is no earlier scan to compare with.",
        ))]);
    };
    let of = |wanted: Change| {
        assets
            .iter()
            .filter(move |((change, _), _)| *change == wanted)
            .map(|((_, place), it)| (KINDS[*place].0, it))
    };
    let mut blocks = new.blocks("New findings", brief);
    blocks.extend(
        fixed
            .iter()
            .flat_map(|fixed| fixed.blocks("Fixed findings", brief)),
    );
    for (change, heading) in [
        (Change::Added, "New assets"),
        (Change::Removed, "Assets that are gone"),
    ] {
        let named = |sample: &Sample<Difference>| {
            Line::some_of(sample.first.iter().map(|it| &it.value), sample.count)
        };
        let fields: Vec<_> = of(change)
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
        of(Change::Changed)
            .flat_map(|(kind, sample)| sample.blocks(&format!("{kind} that changed"), asset)),
    );
    let verdict = match fixed {
        None => "Findings that were fixed are not shown.",
        Some(_) if blocks.is_empty() => "Nothing that this report covers has changed.",
        Some(_) => RULE,
    };
    let opening = format!(
        "Compared with version {}, of {}. {verdict}",
        since.number,
        day(since.created_at)
    );
    blocks.insert(0, Block::Paragraph(Line::prose(&opening)));
    section(blocks)
}

/// Those of these findings that are severe enough, the highest risk first.
async fn worst(
    tx: &mut ReadTx,
    project: &Project,
    ids: &BTreeSet<i64>,
    wanted: &ReportOptions,
) -> Result<Sample<FindingRecord>, ReportError> {
    let counts = |record: &FindingRecord| {
        wanted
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
                .map(|it| it.record)
                .filter(counts),
        );
        sample.count += sample.first.len() - before;
        sample.first.sort_by_cached_key(FindingRecord::ranking);
        sample.first.truncate(wanted.listed());
    }
    Ok(sample)
}

fn asset(difference: &Difference) -> Item {
    let details = difference.fields.iter().map(|(name, field)| {
        let [from, to] = ["from", "to"].map(|side| values(&field[side]).join(", "));
        (
            label(name),
            Line::prose("from ").code(&from).text(" to ").code(&to),
        )
    });
    Item {
        line: Line::default().code(&difference.value),
        details: details.collect(),
    }
}

const RULE: &str = "A finding counts as fixed only when its check has passed, its asset is shown to be gone, or a person has accepted its loss.";
