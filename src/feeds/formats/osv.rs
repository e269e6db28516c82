//! OSV advisories for npm packages: one JSON document each.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use jiff::civil::Date;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FeedError, Record, Sink, cve_id, cwe_numbers, date_of, severity_of, stamp_of};
use crate::model::Severity;
use crate::model::text::clean;

/// What is stored under an advisory's id. Under each package's key go its [`Span`]s.
#[derive(Serialize, Deserialize)]
pub(in crate::feeds) struct Details {
    pub summary: String,
    pub cves: Vec<String>,
    pub cvss: Option<f64>,
    pub severity: Severity,
    pub cwes: Vec<u32>,
}

/// A run of affected versions, from the first of them.
#[derive(Serialize, Deserialize)]
pub(in crate::feeds) struct Span(String, End);

#[derive(Clone, Serialize, Deserialize)]
enum End {
    Open,
    Fixed(String),
    Before(String),
    Through(String),
}

#[derive(Deserialize)]
struct Advisory {
    id: String,
    modified: String,
    withdrawn: Option<String>,
    summary: Option<String>,
    aliases: Option<Vec<String>>,
    severity: Option<Vec<Vector>>,
    affected: Option<Vec<Affected>>,
    #[serde(default)]
    database_specific: Value,
}

#[derive(Deserialize)]
struct Vector {
    score: String,
}

#[derive(Deserialize)]
struct Affected {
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

/// An advisory that names no npm package gives no record, unless it was withdrawn.
pub(super) fn read(text: &mut dyn Read, sink: &mut Sink) -> Result<Option<Date>, FeedError> {
    let advisory: Advisory = serde_json::from_reader(BufReader::new(text))?;
    let mut packages: BTreeMap<String, Vec<Span>> = BTreeMap::new();
    let standing = advisory.withdrawn.is_none();
    for affected in advisory.affected.iter().flatten().filter(|_| standing) {
        if let Some(package) = affected.package.as_ref().filter(|package| package.ecosystem == "npm") {
            packages.entry(key(&package.name)).or_default().extend(affected.spans());
        }
    }
    if !standing || !packages.is_empty() {
        let links = packages.into_iter().map(|(key, spans)| Ok((key, serde_json::to_value(spans)?)));
        let links = links.collect::<Result<_, FeedError>>()?;
        let record = Record::new(clean(&advisory.id, 60), standing.then(|| advisory.details()))?;
        sink(Record { stamp: stamp_of(&advisory.modified), links, ..record })?;
    }
    Ok(date_of(&advisory.modified))
}

pub(in crate::feeds) fn key(package: &str) -> String {
    format!("npm:{}", clean(package, 214))
}

impl Span {
    pub(in crate::feeds) fn contains(&self, version: &Version) -> bool {
        let against = |bound: &str| parse(bound).map(|bound| version.cmp_precedence(&bound));
        against(&self.0).is_some_and(|order| order.is_ge())
            && match &self.1 {
                End::Open => true,
                End::Fixed(bound) | End::Before(bound) => against(bound).is_some_and(|order| order.is_lt()),
                End::Through(bound) => against(bound).is_some_and(|order| order.is_le()),
            }
    }

    pub(in crate::feeds) fn fixed_in(&self) -> Option<String> {
        if let End::Fixed(version) = &self.1 { Some(clean(version, 60)) } else { None }
    }
}

impl Advisory {
    fn details(&self) -> Details {
        let cvss = self
            .severity
            .iter()
            .flatten()
            .find_map(|vector| vector.score.parse::<cvss::Cvss>().ok())
            .map(|cvss| cvss.score());
        let rated = self.database_specific["severity"].as_str().and_then(|word| word.parse().ok());
        let unrated = if self.id.starts_with("MAL-") { Severity::Critical } else { Severity::Medium };
        let cwes = Vec::<String>::deserialize(&self.database_specific["cwe_ids"]).unwrap_or_default();
        Details {
            summary: clean(self.summary.as_deref().unwrap_or_default(), 300),
            cves: self.aliases.iter().flatten().chain([&self.id]).filter_map(|id| cve_id(id).ok()).take(20).collect(),
            cvss,
            // GitHub's one word that is not ours, "moderate", is also the default.
            severity: cvss.map(severity_of).or(rated).unwrap_or(unrated),
            cwes: cwe_numbers(&cwes),
        }
    }
}

impl Affected {
    fn spans(&self) -> Vec<Span> {
        // Where no fix was published on npm, GitHub leaves the range open and gives its end here.
        let last_known = self.database_specific["last_known_affected_version_range"].as_str();
        let open_end = match last_known.and_then(|range| range.split_once(' ')) {
            Some(("<", version)) => End::Before(version.to_owned()),
            Some(("<=", version)) => End::Through(version.to_owned()),
            _ => End::Open,
        };
        let ranges = self.ranges.iter().flatten().filter(|range| range.r#type != "GIT");
        let listed = self.versions.iter().flatten().map(|version| Span(version.clone(), End::Through(version.clone())));
        ranges.filter_map(|range| range.spans(&open_end)).flatten().chain(listed).collect()
    }
}

impl Range {
    /// `None` if a version cannot be read, since the rest could then take in too much.
    fn spans(&self, open_end: &End) -> Option<Vec<Span>> {
        let events = self.events.iter().flatten().filter(|(_, text)| *text != "*");
        let mut events: Vec<_> =
            events.map(|(kind, text)| Some((parse(text)?, kind.as_str(), text))).collect::<Option<_>>()?;
        // At one version: the fix of the run before, then an introduction, then the end of a run of one.
        events.sort_by_key(|(version, kind, _)| {
            (version.clone(), ["introduced", "last_affected"].iter().position(|late| late == kind))
        });
        let (mut spans, mut from) = (Vec::new(), None);
        for (_, kind, text) in events {
            let end = match kind {
                "introduced" => {
                    from.get_or_insert(text.clone());
                    continue;
                }
                "fixed" => End::Fixed(text.clone()),
                "last_affected" => End::Through(text.clone()),
                _ => End::Before(text.clone()),
            };
            spans.extend(from.take().map(|from| Span(from, end)));
        }
        // With events that close nothing, as when a fix equals the introduction, an open end is not to be trusted.
        let closings = self
            .events
            .iter()
            .filter(|event| !event.contains_key("introduced") && !event.contains_key("limit"))
            .count();
        spans.extend(from.filter(|_| closings <= spans.len()).map(|from| Span(from, open_end.clone())));
        Some(spans)
    }
}

/// `0` stands before every version.
fn parse(text: &str) -> Option<Version> {
    Version::parse(if text == "0" { "0.0.0-0" } else { text }).ok()
}
