//! Parses OSV advisories for npm packages. Each advisory is one JSON document.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use jiff::civil::Date;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    FeedError, FeedRecord, RecordSink, cve_id, cwe_numbers, date_of, modified_millis, severity_of,
};
use crate::model::Severity;
use crate::model::text::clean;

/// The value that is stored under an advisory's id. Its [`VersionSpan`]s are stored under each
/// package's key.
#[derive(Serialize, Deserialize)]
pub(in crate::feeds) struct Details {
    pub(in crate::feeds) summary: String,
    pub(in crate::feeds) cves: Vec<String>,
    pub(in crate::feeds) cvss: Option<f64>,
    pub(in crate::feeds) severity: Severity,
    pub(in crate::feeds) cwes: Vec<u32>,
}

/// A range of affected versions: the first version, and how the range ends.
#[derive(Serialize, Deserialize)]
pub(in crate::feeds) struct VersionSpan(String, SpanEnd);

#[derive(Clone, Serialize, Deserialize)]
enum SpanEnd {
    Open,
    Fixed(String),
    Before(String),
    Through(String),
}

#[derive(Deserialize)]
struct OsvAdvisory {
    id: String,
    modified: String,
    withdrawn: Option<String>,
    summary: Option<String>,
    aliases: Option<Vec<String>>,
    severity: Option<Vec<Vector>>,
    affected: Option<Vec<AffectedPackage>>,
    #[serde(default)]
    database_specific: Value,
}

#[derive(Deserialize)]
struct Vector {
    score: String,
}

#[derive(Deserialize)]
struct AffectedPackage {
    package: Option<Package>,
    ranges: Option<Vec<Range>>,
    versions: Option<Vec<String>>,
    #[serde(default)]
    database_specific: Value,
}

#[derive(Deserialize)]
struct Package {
    ecosystem: String,
    name: String,
}

#[derive(Deserialize)]
struct Range {
    r#type: String,
    events: Vec<BTreeMap<String, String>>,
}

/// Reads one advisory. One that names no npm package yields no record, unless it was withdrawn.
pub(super) fn read(text: &mut dyn Read, sink: &mut RecordSink) -> Result<Option<Date>, FeedError> {
    let advisory: OsvAdvisory = serde_json::from_reader(BufReader::new(text))?;
    let mut packages: BTreeMap<String, Vec<VersionSpan>> = BTreeMap::new();
    let is_active = advisory.withdrawn.is_none();
    for affected in advisory.affected.iter().flatten().filter(|_| is_active) {
        if let Some(package) = affected
            .package
            .as_ref()
            .filter(|package| package.ecosystem == "npm")
        {
            packages
                .entry(key(&package.name))
                .or_default()
                .extend(affected.spans());
        }
    }
    if !is_active || !packages.is_empty() {
        let links = packages
            .into_iter()
            .map(|(key, spans)| Ok((key, serde_json::to_value(spans)?)));
        let links = links.collect::<Result<_, FeedError>>()?;
        let record = FeedRecord::new(
            clean(&advisory.id, 60),
            is_active.then(|| advisory.details()),
        )?;
        sink(FeedRecord {
            stamp: modified_millis(&advisory.modified),
            links,
            ..record
        })?;
    }
    Ok(date_of(&advisory.modified))
}

pub(in crate::feeds) fn key(package: &str) -> String {
    format!("npm:{}", clean(package, 214))
}

impl VersionSpan {
    pub(in crate::feeds) fn contains(&self, version: &Version) -> bool {
        let compare_to = |bound: &str| parse(bound).map(|bound| version.cmp_precedence(&bound));
        compare_to(&self.0).is_some_and(|order| order.is_ge())
            && match &self.1 {
                SpanEnd::Open => true,
                SpanEnd::Fixed(bound) | SpanEnd::Before(bound) => {
                    compare_to(bound).is_some_and(|order| order.is_lt())
                }
                SpanEnd::Through(bound) => compare_to(bound).is_some_and(|order| order.is_le()),
            }
    }

    pub(in crate::feeds) fn fixed_in(&self) -> Option<String> {
        if let SpanEnd::Fixed(version) = &self.1 {
            Some(clean(version, 60))
        } else {
            None
        }
    }
}

impl OsvAdvisory {
    fn details(&self) -> Details {
        let cvss = self
            .severity
            .iter()
            .flatten()
            .find_map(|vector| vector.score.parse::<cvss::Cvss>().ok())
            .map(|cvss| cvss.score());
        let rated = self.database_specific["severity"]
            .as_str()
            .and_then(|word| word.parse().ok());
        let unrated = if self.id.starts_with("MAL-") {
            Severity::Critical
        } else {
            Severity::Medium
        };
        let cwes =
            Vec::<String>::deserialize(&self.database_specific["cwe_ids"]).unwrap_or_default();
        Details {
            summary: clean(self.summary.as_deref().unwrap_or_default(), 300),
            cves: self
                .aliases
                .iter()
                .flatten()
                .chain([&self.id])
                .filter_map(|id| cve_id(id).ok())
                .take(20)
                .collect(),
            cvss,
            // GitHub's "moderate" is the only rating that does not parse, and it equals the
            // default.
            severity: cvss.map(severity_of).or(rated).unwrap_or(unrated),
            cwes: cwe_numbers(&cwes),
        }
    }
}

impl AffectedPackage {
    fn spans(&self) -> Vec<VersionSpan> {
        // If no fix was published on npm, GitHub leaves the range open and gives its end in this
        // field.
        let last_known = self.database_specific["last_known_affected_version_range"].as_str();
        let open_end = match last_known.and_then(|range| range.split_once(' ')) {
            Some(("<", version)) => SpanEnd::Before(version.to_owned()),
            Some(("<=", version)) => SpanEnd::Through(version.to_owned()),
            _ => SpanEnd::Open,
        };
        let ranges = self
            .ranges
            .iter()
            .flatten()
            .filter(|range| range.r#type != "GIT");
        let listed = self
            .versions
            .iter()
            .flatten()
            .map(|version| VersionSpan(version.clone(), SpanEnd::Through(version.clone())));
        ranges
            .filter_map(|range| range.spans(&open_end))
            .flatten()
            .chain(listed)
            .collect()
    }
}

impl Range {
    /// Returns `None` if any version does not parse, because the remaining events could then cover
    /// too much.
    fn spans(&self, open_end: &SpanEnd) -> Option<Vec<VersionSpan>> {
        let events = self
            .events
            .iter()
            .flatten()
            .filter(|(_, text)| *text != "*");
        let mut events: Vec<_> = events
            .map(|(kind, text)| Some((parse(text)?, kind.as_str(), text)))
            .collect::<Option<_>>()?;
        // Events at the same version sort as: the fix of the previous range, an introduction, and
        // the end of a single-version range.
        events.sort_by_key(|(version, kind, _)| {
            (
                version.clone(),
                ["introduced", "last_affected"]
                    .iter()
                    .position(|late| late == kind),
            )
        });
        let (mut spans, mut from) = (Vec::new(), None);
        for (_, kind, text) in events {
            let end = match kind {
                "introduced" => {
                    from.get_or_insert(text.clone());
                    continue;
                }
                "fixed" => SpanEnd::Fixed(text.clone()),
                "last_affected" => SpanEnd::Through(text.clone()),
                _ => SpanEnd::Before(text.clone()),
            };
            if let Some(from) = from.take() {
                spans.push(VersionSpan(from, end));
            }
        }
        // If an end event closed no range, as when a fix equals the introduction, the open range
        // that is left cannot be trusted.
        let end_events = self
            .events
            .iter()
            .filter(|event| !event.contains_key("introduced") && !event.contains_key("limit"))
            .count();
        if let Some(from) = from
            && end_events <= spans.len()
        {
            spans.push(VersionSpan(from, open_end.clone()));
        }
        Some(spans)
    }
}

/// Parses a version. In OSV, `0` sorts before every version.
fn parse(text: &str) -> Option<Version> {
    Version::parse(if text == "0" { "0.0.0-0" } else { text }).ok()
}
