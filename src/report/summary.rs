//! The first page, for a reader who reads no other.

use super::change::Comparison;
use super::coverage::Coverage;
use super::document::{Block, KINDS, Line, Section, counted, day, number};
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
    change: Option<&Comparison>,
    coverage: &Coverage,
) -> Section {
    let warning = match run.map(|run| run.state) {
        None => {
            Some("No full scan is on record. This report is no evidence that the estate is sound.")
        }
        Some(RunState::Completed) => None,
        Some(_) => Some("The scan did not run to its end, so this report is incomplete."),
    };
    let mut blocks = Vec::from_iter(warning.map(|words| Block::Warning(Line::prose(words))));
    let gaps = coverage.gap_count();
    let gaps =
        (gaps > 0).then(|| format!("The scan left {} in its coverage.", counted(gaps, "gap")));
    let sentences: Vec<String> = [verdict(findings)]
        .into_iter()
        .chain(change.map(trend))
        .chain(gaps)
        .collect();
    blocks.push(Block::Paragraph(Line::prose(&sentences.join(" "))));

    let shown = Severity::ALL
        .iter()
        .rev()
        .filter(|it| findings.wanted.severity.is_none_or(|least| **it >= least));
    blocks.push(Block::Severities(
        shown
            .map(|it| (*it, findings.counts.get(it).copied().unwrap_or(0)))
            .collect(),
    ));
    let omissions = findings.omissions();
    blocks.extend((!omissions.is_empty()).then(|| Block::Aside(Line::prose(&omissions.join(" ")))));

    let count = |kinds: &[AssetType]| {
        kinds
            .iter()
            .filter_map(|kind| version.counts.get(kind))
            .sum()
    };
    blocks.push(Block::Heading("The estate".to_owned()));
    blocks.push(Block::Figures(
        KINDS
            .iter()
            .map(|(name, kinds)| (*name, count(kinds)))
            .collect(),
    ));
    if findings.total() > 0 {
        blocks.extend([
            Block::Heading("What to fix, in order".to_owned()),
            Block::Contents(findings.headlines()),
        ]);
    }
    Section {
        title: "Summary",
        blocks,
    }
}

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

fn trend(change: &Comparison) -> String {
    let some = |count: usize, noun: &str| {
        if count == 0 {
            format!("no {noun}")
        } else {
            counted(count, noun)
        }
    };
    let other = |count: usize| {
        if count == 0 {
            "none".to_owned()
        } else {
            number(count)
        }
    };
    format!(
        "Since the scan of {}: {}{}, {} and {} gone.",
        day(change.since.created_at),
        some(change.new.count, "new finding"),
        change
            .fixed
            .as_ref()
            .map(|fixed| format!(" and {} fixed", other(fixed.count)))
            .unwrap_or_default(),
        some(change.assets(Change::Added), "new asset"),
        other(change.assets(Change::Removed)),
    )
}
