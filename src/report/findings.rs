//! The open findings, as one problem for all that share a check, a title and a severity.

use std::collections::{BTreeMap, HashMap};

use super::ReportOptions;
use super::change::Comparison;
use super::document::{
    Block, Headline, Item, Line, Section, Span, counted, day, label, sample, title,
};
use super::phrases::{brief, values};
use crate::checks;
use crate::feeds::Feeds;
use crate::graph::ledger;
use crate::model::{AssetStatus, Finding, FindingStatus, Severity};
use crate::store::{CHUNK, FindingFilter, FindingRecord, Project, ReadTx, Result, TrackedFinding};

#[derive(Default)]
pub(super) struct Findings {
    /// The highest risk first.
    problems: Vec<Problem>,
    pub(super) counts: BTreeMap<Severity, usize>,
    accepted: Vec<TrackedFinding>,
    accepted_count: usize,
    muted_count: usize,
    pub(super) wanted: ReportOptions,
}

struct Problem {
    headline: Headline,
    /// The first of its findings.
    listed: Vec<TrackedFinding>,
}

impl Findings {
    pub(super) async fn read(
        tx: &mut ReadTx,
        project: &Project,
        wanted: &ReportOptions,
    ) -> Result<Self> {
        let open = FindingFilter {
            least_severity: wanted.severity,
            ..FindingFilter::open(project.version)
        };
        let (mut all, mut places, mut after) = (
            Self {
                wanted: *wanted,
                ..Self::default()
            },
            HashMap::new(),
            None,
        );
        loop {
            let standings = tx.findings(project.id(), &open, after, CHUNK).await?;
            let Some(last) = standings.last() else { break };
            after = Some(last.record.ranking());
            standings
                .into_iter()
                .for_each(|standing| all.add(standing, &mut places));
        }
        let accepted = FindingFilter {
            statuses: vec![FindingStatus::AcceptedRisk],
            ..open.clone()
        };
        all.accepted = tx
            .findings(project.id(), &accepted, None, wanted.listed())
            .await?;
        all.accepted_count = count(tx, project, &accepted).await?;
        let with_muted = count(
            tx,
            project,
            &FindingFilter {
                with_muted: true,
                ..open
            },
        )
        .await?;
        all.muted_count = with_muted.saturating_sub(all.total());
        Ok(all)
    }

    pub(super) fn total(&self) -> usize {
        self.counts.values().sum()
    }

    pub(super) fn headlines(&self) -> Vec<Headline> {
        self.problems
            .iter()
            .map(|problem| problem.headline.clone())
            .collect()
    }

    /// What the report was told to leave out, or was not allowed to see.
    pub(super) fn omissions(&self) -> Vec<String> {
        let ReportOptions {
            vetted, severity, ..
        } = self.wanted;
        let omissions = [
            vetted.then(|| {
                "This report holds only findings that have been confirmed or accepted.".to_owned()
            }),
            severity.map(|least| format!("Findings below {least} severity are left out.")),
            (self.muted_count > 0).then(|| {
                format!(
                    "It leaves out {}.",
                    counted(self.muted_count, "muted finding")
                )
            }),
        ];
        omissions.into_iter().flatten().collect()
    }

    pub(super) fn section(&self, change: Option<&Comparison>, feeds: &Feeds) -> Section {
        let opening = if self.problems.is_empty() {
            "There is no open finding to report."
        } else {
            RANKING
        };
        let mut blocks = vec![Block::Paragraph(Line::prose(opening))];
        blocks.extend(
            self.problems
                .iter()
                .filter_map(|problem| problem.block(change, feeds)),
        );
        let rest = self.total()
            - self
                .problems
                .iter()
                .map(|problem| problem.headline.count)
                .sum::<usize>();
        if rest > 0 {
            let words = format!(
                "For its length, this report does not describe {} of lower risk.",
                counted(rest, "finding")
            );
            blocks.push(Block::Warning(Line::prose(&words)));
        }
        if self.accepted_count > 0 {
            blocks.push(Block::Heading("Accepted risks".to_owned()));
            blocks.push(Block::Paragraph(Line::prose(
                "These remain by decision, and are not counted as open.",
            )));
            blocks.extend(sample(
                self.accepted.iter().map(|it| brief(&it.record)).collect(),
                self.accepted_count,
            ));
        }
        Section {
            title: "Findings",
            blocks,
        }
    }

    fn add(
        &mut self,
        standing: TrackedFinding,
        places: &mut HashMap<(String, String, Severity), usize>,
    ) {
        let FindingRecord { finding, risk, .. } = &standing.record;
        *self.counts.entry(finding.severity).or_default() += 1;
        let key = (
            finding.check.clone(),
            finding.title.clone(),
            finding.severity,
        );
        if !places.contains_key(&key) && places.len() < MAX_PROBLEMS {
            let (number, title) = (places.len() + 1, title(&finding.title));
            let headline = Headline {
                number,
                title,
                severity: finding.severity,
                risk: risk.score,
                count: 0,
            };
            places.insert(key.clone(), self.problems.len());
            self.problems.push(Problem {
                headline,
                listed: Vec::new(),
            });
        }
        if let Some(problem) = places
            .get(&key)
            .and_then(|place| self.problems.get_mut(*place))
        {
            problem.headline.count += 1;
            problem
                .listed
                .extend((problem.listed.len() < self.wanted.listed()).then_some(standing));
        }
    }
}

impl Problem {
    fn block(&self, change: Option<&Comparison>, feeds: &Feeds) -> Option<Block> {
        let finding = &self.listed.first()?.record.finding;
        let check = checks::named(&finding.check);
        let foreign = || {
            Line::prose("Reported by ")
                .code(&finding.check)
                .text(". Vedette has not checked it itself.")
        };
        let mut fields = vec![
            (
                "Test",
                check.map_or_else(foreign, |check| Line::prose(first_sentence(check.tests))),
            ),
            (
                "Remedy",
                Line::prose(
                    check.map_or("Confirm it by hand, and follow that tool's advice.", |it| {
                        it.remedy
                    }),
                ),
            ),
        ];
        if let Some(check) = check {
            fields.insert(0, ("Why it matters", Line::prose(check.impact)));
        }
        let references = references(finding, feeds);
        fields.extend(
            (!references.is_empty())
                .then(|| ("References", Line::default().text(references.join("; ")))),
        );
        let items = self
            .listed
            .iter()
            .map(|standing| instance(standing, change))
            .collect();
        let blocks = [Block::Fields(fields)]
            .into_iter()
            .chain(sample(items, self.headline.count));
        Some(Block::Problem(self.headline.clone(), blocks.collect()))
    }
}

/// The rest of a check's description is about the cases that it passes over.
fn first_sentence(text: &str) -> &str {
    text.split_inclusive(". ").next().unwrap_or(text).trim_end()
}

async fn count(tx: &mut ReadTx, project: &Project, filter: &FindingFilter) -> Result<usize> {
    Ok(tx
        .count_findings(project.id(), filter)
        .await?
        .iter()
        .map(|(_, count)| *count as usize)
        .sum())
}

fn instance(TrackedFinding { record, seen }: &TrackedFinding, change: Option<&Comparison>) -> Item {
    let finding = &record.finding;
    let is_unconfirmed = *seen != Some(AssetStatus::Confirmed);
    let tags = [
        (record.status == FindingStatus::Reopened, "Reopened"),
        (
            record.status != FindingStatus::Reopened
                && change.is_some_and(|it| it.has_added(record)),
            "New",
        ),
        (record.status == FindingStatus::Confirmed, "Confirmed"),
        (
            record.status == FindingStatus::RetestRequired,
            "Awaits a retest",
        ),
        (is_unconfirmed, "Not seen by the last scan"),
        (
            finding.advisory.as_ref().is_some_and(|it| it.unproven),
            "Unproven: rests on a version number",
        ),
        (
            finding.evidence.contains_key(Finding::DOUBTED),
            "Doubted by a model",
        ),
    ];
    let tags = tags
        .into_iter()
        .filter_map(|(holds, tag)| holds.then_some(Span::Tag(tag)));
    let line = tags.fold(Line::default().code(&finding.asset.value), |line, tag| {
        line.text(" ").with(tag)
    });
    let evidence = finding
        .evidence
        .iter()
        .filter(|(name, value)| *name != Finding::DOUBTED && !value.is_null());
    let mut details: Vec<_> = evidence
        .map(|(name, value)| (label(name), Line::stacked(&values(value))))
        .collect();
    let last = if is_unconfirmed {
        format!(", last seen {}", day(record.last_seen))
    } else {
        String::new()
    };
    let words = format!(
        "{}, risk {:.1}, first seen {}{last}",
        record.id,
        record.risk.score,
        day(record.first_seen)
    );
    details.push(("Record".to_owned(), Line::default().text(title(&words))));
    Item { line, details }
}

fn references(finding: &Finding, feeds: &Feeds) -> Vec<String> {
    let advisory = finding.advisory.clone().unwrap_or_default();
    let weakness = |id: u32| {
        feeds
            .weakness(id)
            .map_or(format!("CWE-{id}"), |it| format!("CWE-{id} ({})", it.name))
    };
    let references = (advisory.cves.into_iter().take(8))
        .chain(advisory.cvss.map(|score| format!("CVSS {score:.1}")))
        .chain(
            advisory
                .epss
                .map(|chance| format!("EPSS {:.1}%", chance * 100.0)),
        )
        .chain((advisory.kev == Some(true)).then(|| "listed by CISA as exploited".to_owned()))
        .chain(ledger::cwes(finding).into_iter().take(4).map(weakness));
    references.map(|reference| title(&reference)).collect()
}

const RANKING: &str = "The highest risk comes first. Risk runs from 0 to 10, and weighs severity, whether the asset \
    faces the internet, and how much it matters. Each affected asset is listed with its evidence, in which secrets are masked.";

const MAX_PROBLEMS: usize = 200;
