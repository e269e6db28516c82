//! The report's section on open findings. Findings that share a check, a title and a severity are
//! grouped as one problem.

use std::collections::{BTreeMap, HashMap};

use super::ReportOptions;
use super::change::VersionComparison;
use super::document::{
    Block, Headline, ListItem, RichText, Section, Span, counted, day, label, sample, title,
};
use super::phrases::{one_line_finding, values};
use crate::checks;
use crate::feeds::Feeds;
use crate::graph::ledger;
use crate::model::{AssetStatus, Finding, FindingStatus, Severity};
use crate::store::{CHUNK, FindingFilter, FindingRecord, Project, ReadTx, Result, TrackedFinding};

#[derive(Default)]
pub(super) struct Findings {
    /// The problems, with the highest risk first.
    problems: Vec<Problem>,
    pub(super) counts: BTreeMap<Severity, usize>,
    accepted: Vec<TrackedFinding>,
    accepted_count: usize,
    muted_count: usize,
    pub(super) options: ReportOptions,
}

struct Problem {
    headline: Headline,
    /// The problem's first findings, up to the report's limit.
    listed: Vec<TrackedFinding>,
}

impl Findings {
    pub(super) async fn read(
        tx: &mut ReadTx,
        project: &Project,
        options: &ReportOptions,
    ) -> Result<Self> {
        let open = FindingFilter {
            least_severity: options.severity,
            ..FindingFilter::open(project.version)
        };
        let mut all = Self {
            options: *options,
            ..Self::default()
        };
        let mut problem_indexes = HashMap::new();
        let mut after = None;
        loop {
            let batch = tx.findings(project.id(), &open, after, CHUNK).await?;
            let Some(last) = batch.last() else { break };
            after = Some(last.record.ranking());
            for tracked in batch {
                all.add(tracked, &mut problem_indexes);
            }
        }
        let accepted = FindingFilter {
            statuses: vec![FindingStatus::AcceptedRisk],
            ..open.clone()
        };
        all.accepted = tx
            .findings(project.id(), &accepted, None, options.list_limit())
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

    /// Returns a sentence for each kind of finding that the options or the caller's role leave out.
    pub(super) fn omissions(&self) -> Vec<String> {
        let ReportOptions {
            vetted, severity, ..
        } = self.options;
        let mut omissions = Vec::new();
        if vetted {
            omissions.push(
                "This report holds only findings that have been confirmed or accepted.".to_owned(),
            );
        }
        if let Some(least) = severity {
            omissions.push(format!("Findings below {least} severity are left out."));
        }
        if self.muted_count > 0 {
            let muted = counted(self.muted_count, "muted finding");
            omissions.push(format!("It leaves out {muted}."));
        }
        omissions
    }

    pub(super) fn section(&self, change: Option<&VersionComparison>, feeds: &Feeds) -> Section {
        let opening = if self.problems.is_empty() {
            "There is no open finding to report."
        } else {
            RANKING_EXPLANATION
        };
        let mut blocks = vec![Block::Paragraph(RichText::prose(opening))];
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
                "To limit its length, this report omits the details of {} of lower risk.",
                counted(rest, "finding")
            );
            blocks.push(Block::Warning(RichText::prose(&words)));
        }
        if self.accepted_count > 0 {
            blocks.push(Block::Heading("Accepted risks".to_owned()));
            blocks.push(Block::Paragraph(RichText::prose(
                "The risk of these findings has been accepted, so they are not counted as open.",
            )));
            blocks.extend(sample(
                self.accepted
                    .iter()
                    .map(|tracked| one_line_finding(&tracked.record))
                    .collect(),
                self.accepted_count,
            ));
        }
        Section {
            title: "Findings",
            blocks,
        }
    }

    /// Counts a finding and adds it to its problem. Findings must arrive in order of falling risk.
    /// `problem_indexes` maps a problem's key to its index in `problems`.
    fn add(
        &mut self,
        tracked: TrackedFinding,
        problem_indexes: &mut HashMap<(String, String, Severity), usize>,
    ) {
        let FindingRecord { finding, risk, .. } = &tracked.record;
        *self.counts.entry(finding.severity).or_default() += 1;
        let key = (
            finding.check.clone(),
            finding.title.clone(),
            finding.severity,
        );
        if !problem_indexes.contains_key(&key) && problem_indexes.len() < MAX_PROBLEMS {
            let (number, title) = (problem_indexes.len() + 1, title(&finding.title));
            let headline = Headline {
                number,
                title,
                severity: finding.severity,
                risk: risk.score,
                count: 0,
            };
            problem_indexes.insert(key.clone(), self.problems.len());
            self.problems.push(Problem {
                headline,
                listed: Vec::new(),
            });
        }
        if let Some(problem) = problem_indexes
            .get(&key)
            .and_then(|index| self.problems.get_mut(*index))
        {
            problem.headline.count += 1;
            if problem.listed.len() < self.options.list_limit() {
                problem.listed.push(tracked);
            }
        }
    }
}

impl Problem {
    fn block(&self, change: Option<&VersionComparison>, feeds: &Feeds) -> Option<Block> {
        let finding = &self.listed.first()?.record.finding;
        let check = checks::named(&finding.check);
        let mut fields = match check {
            Some(check) => vec![
                ("Why it matters", RichText::prose(check.impact)),
                ("Test", RichText::prose(first_sentence(check.tests))),
                ("Remediation", RichText::prose(check.remedy)),
            ],
            None => {
                let origin = RichText::prose("Reported by ")
                    .code(&finding.check)
                    .text(". Vedette has not checked it itself.");
                let remedy = RichText::prose("Verify it manually, and follow that tool's advice.");
                vec![("Test", origin), ("Remediation", remedy)]
            }
        };
        let references = references(finding, feeds);
        if !references.is_empty() {
            fields.push((
                "References",
                RichText::default().text(references.join("; ")),
            ));
        }
        let items = self
            .listed
            .iter()
            .map(|tracked| instance(tracked, change))
            .collect();
        let blocks = [Block::Fields(fields)]
            .into_iter()
            .chain(sample(items, self.headline.count));
        Some(Block::Problem(self.headline.clone(), blocks.collect()))
    }
}

/// Returns the first sentence of a check's description. The rest is about the cases that the check
/// ignores.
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

/// Describes one affected asset, with its status tags and evidence.
fn instance(
    TrackedFinding { record, seen }: &TrackedFinding,
    change: Option<&VersionComparison>,
) -> ListItem {
    let finding = &record.finding;
    let is_unconfirmed = *seen != Some(AssetStatus::Confirmed);
    let tags = [
        (record.status == FindingStatus::Reopened, "Reopened"),
        (
            record.status != FindingStatus::Reopened
                && change.is_some_and(|change| change.has_added(record)),
            "New",
        ),
        (record.status == FindingStatus::Confirmed, "Confirmed"),
        (
            record.status == FindingStatus::RetestRequired,
            "Awaiting retest",
        ),
        (is_unconfirmed, "Not seen by the last scan"),
        (
            finding
                .advisory
                .as_ref()
                .is_some_and(|advisory| advisory.unproven),
            "Unverified: based on the version number alone",
        ),
        (
            finding.evidence.contains_key(Finding::DOUBTED),
            "Possible false positive, according to an AI model",
        ),
    ];
    let mut line = RichText::default().code(&finding.asset.value);
    for (applies, tag) in tags {
        if applies {
            line = line.text(" ").with(Span::Tag(tag));
        }
    }
    let evidence = finding
        .evidence
        .iter()
        .filter(|(name, value)| *name != Finding::DOUBTED && !value.is_null());
    let mut details: Vec<_> = evidence
        .map(|(name, value)| (label(name), RichText::stacked(&values(value))))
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
    details.push((
        "Finding".to_owned(),
        RichText::default().text(title(&words)),
    ));
    ListItem { line, details }
}

fn references(finding: &Finding, feeds: &Feeds) -> Vec<String> {
    let advisory = finding.advisory.clone().unwrap_or_default();
    let weakness = |id: u32| {
        feeds.weakness(id).map_or(format!("CWE-{id}"), |cwe| {
            format!("CWE-{id} ({})", cwe.name)
        })
    };
    let mut references: Vec<String> = advisory.cves.into_iter().take(8).collect();
    if let Some(score) = advisory.cvss {
        references.push(format!("CVSS {score:.1}"));
    }
    if let Some(probability) = advisory.epss {
        references.push(format!("EPSS {:.1}%", probability * 100.0));
    }
    if advisory.kev == Some(true) {
        references.push("listed by CISA as exploited".to_owned());
    }
    references.extend(ledger::cwes(finding).into_iter().take(4).map(weakness));
    references
        .iter()
        .map(|reference| title(reference))
        .collect()
}

const RANKING_EXPLANATION: &str = "The highest risk comes first. Risk runs from 0 to 10, and \
     weighs severity, internet exposure and asset criticality. Each affected asset is listed \
     with its evidence, in which secrets are masked.";

const MAX_PROBLEMS: usize = 200;
