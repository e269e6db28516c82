//! The report's executive summary, which must make sense to someone who reads nothing else.

use super::change::VersionComparison;
use super::coverage::Coverage;
use super::document::{ASSET_GROUPS, Block, RichText, Section, counted, day, number};
use super::findings::Findings;
use crate::model::{AssetType, RunState, Severity, now};
use crate::store::{Change, Run, Version};

pub(super) fn facts(version: &Version, run: Option<&Run>) -> Vec<(&'static str, String)> {
    let scanned = run
        .and_then(|run| run.ended_at)
        .map(|end| format!("{}, {} UTC", day(end), end.strftime("%H:%M")));
    vec![
        (
            "Scanned",
            scanned.unwrap_or_else(|| "no scan on record".to_owned()),
        ),
        ("Version", version.number.to_string()),
        ("Written", day(now())),
    ]
}

pub(super) fn section(
    version: &Version,
    run: Option<&Run>,
    findings: &Findings,
    change: Option<&VersionComparison>,
    coverage: &Coverage,
) -> Section {
    let warning = match run.map(|run| run.state) {
        None => {
            Some("No full scan is on record. This report is no evidence that the estate is sound.")
        }
        Some(RunState::Completed) => None,
        Some(_) => Some("The scan did not run to its end, so this report is incomplete."),
    };
    let mut blocks = Vec::from_iter(warning.map(|words| Block::Warning(RichText::prose(words))));
    let mut sentences = vec![verdict(findings)];
    if let Some(change) = change {
        sentences.push(trend(change));
    }
    let gaps = coverage.gap_count();
    if gaps > 0 {
        sentences.push(format!(
            "The scan left {} in its coverage.",
            counted(gaps, "gap")
        ));
    }
    blocks.push(Block::Paragraph(RichText::prose(&sentences.join(" "))));

    let shown = Severity::ALL.iter().rev().filter(|severity| {
        findings
            .options
            .severity
            .is_none_or(|least| **severity >= least)
    });
    blocks.push(Block::Severities(
        shown
            .map(|severity| {
                (
                    *severity,
                    findings.counts.get(severity).copied().unwrap_or(0),
                )
            })
            .collect(),
    ));
    let omissions = findings.omissions();
    if !omissions.is_empty() {
        blocks.push(Block::Aside(RichText::prose(&omissions.join(" "))));
    }

    let count = |kinds: &[AssetType]| {
        kinds
            .iter()
            .filter_map(|kind| version.counts.get(kind))
            .sum()
    };
    blocks.push(Block::Heading("Asset inventory".to_owned()));
    blocks.push(Block::Figures(
        ASSET_GROUPS
            .iter()
            .map(|(name, kinds)| (*name, count(kinds)))
            .collect(),
    ));
    if findings.total() > 0 {
        blocks.extend([
            Block::Heading("Remediation priorities".to_owned()),
            Block::Contents(findings.headlines()),
        ]);
    }
    Section {
        title: "Summary",
        blocks,
    }
}

/// States how many findings are open, and how many of those are high or critical.
fn verdict(findings: &Findings) -> String {
    let total = findings.total();
    let urgent: usize = findings
        .counts
        .range(Severity::High..)
        .map(|(_, count)| count)
        .sum();
    let is = |count: usize| if count == 1 { "is" } else { "are" };
    let open = format!("There {} {}", is(total), counted(total, "open finding"));
    match urgent {
        _ if total == 0 => "There is no open finding to report.".to_owned(),
        0 => format!("{open}, and none is of high or critical severity."),
        _ => format!(
            "{open}, of which {} {} of high or critical severity.",
            number(urgent),
            is(urgent)
        ),
    }
}

/// States in one sentence what has changed since the earlier scan.
fn trend(change: &VersionComparison) -> String {
    let count_or_no = |count: usize, noun: &str| {
        if count == 0 {
            format!("no {noun}")
        } else {
            counted(count, noun)
        }
    };
    let count_or_none = |count: usize| {
        if count == 0 {
            "none".to_owned()
        } else {
            number(count)
        }
    };
    format!(
        "Since the scan of {}: {}{}, {} and {} gone.",
        day(change.since.created_at),
        count_or_no(change.new.count, "new finding"),
        change
            .fixed
            .as_ref()
            .map(|fixed| format!(" and {} fixed", count_or_none(fixed.count)))
            .unwrap_or_default(),
        count_or_no(change.assets(Change::Added), "new asset"),
        count_or_none(change.assets(Change::Removed)),
    )
}
