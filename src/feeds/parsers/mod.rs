//! Parsers for the publishers' file formats. [`recognise`] detects the format, and the file for
//! that format streams its records to a [`RecordSink`].

mod cdn;
mod kev;
mod mitre;
pub(super) mod nvd;
pub(super) mod osv;
pub(super) mod suffixes;
mod table;

use std::io::Read;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};

use super::writer::FeedRecord;
use super::{Feed, FeedError};
use crate::model::Severity;
use crate::model::text::quoted;

pub(super) type RecordSink<'a> = dyn FnMut(FeedRecord) -> Result<(), FeedError> + 'a;

pub(super) enum Format {
    Nvd,
    Kev,
    Osv,
    Cdn,
    Suffixes,
    Mitre(Feed),
    Table(table::Layout),
}

/// Detects the format from the first few kilobytes. Returns `None` for an unknown format, and an
/// error for one that is known but unsupported.
pub(super) fn recognise(head: &str) -> Result<Option<Format>, FeedError> {
    let has = |names: &[&str]| {
        names
            .iter()
            .any(|name| head.contains(&format!("\"{name}\"")))
    };
    Ok(match head.trim_start().chars().next() {
        Some('{') if has(&["CVE_Items"]) => {
            return Err(FeedError::Content(
                "it is in the NVD's retired 1.1 format; use the nvdcve-2.0 files".into(),
            ));
        }
        Some('{') if has(&["catalogVersion", "cveID"]) => Some(Format::Kev),
        Some('{') if has(&["NVD_CVE"]) || has(&["vulnerabilities"]) && has(&["cve"]) => {
            Some(Format::Nvd)
        }
        Some('{') if has(&["ipv4_cidrs", "ipv6_addresses", "ip_prefix"]) => Some(Format::Cdn),
        Some('{') if has(&["affected"]) || has(&["id"]) && has(&["modified"]) => Some(Format::Osv),
        Some('<') if head.contains("<Weakness_Catalog") => Some(Format::Mitre(Feed::Cwe)),
        Some('<') if head.contains("<Attack_Pattern_Catalog") => Some(Format::Mitre(Feed::Capec)),
        Some('{' | '<') => None,
        _ if head.contains("===BEGIN ICANN DOMAINS===") => Some(Format::Suffixes),
        _ => table::Layout::find(head).map(Format::Table),
    })
}

impl Format {
    pub(super) fn feed(&self) -> Feed {
        match self {
            Self::Nvd => Feed::Nvd,
            Self::Kev => Feed::Kev,
            Self::Osv => Feed::Osv,
            Self::Cdn => Feed::Cdn,
            Self::Suffixes => Feed::Suffixes,
            Self::Mitre(feed) => *feed,
            Self::Table(layout) => layout.feed,
        }
    }

    /// Passes each record to `sink`, and returns the date of publication if the document has one.
    pub(super) fn read(
        &self,
        text: &mut dyn Read,
        sink: &mut RecordSink,
    ) -> Result<Option<Date>, FeedError> {
        match self {
            Self::Nvd => nvd::read(text, sink).map(|page| page.published),
            Self::Kev => kev::read(text, sink),
            Self::Osv => osv::read(text, sink),
            Self::Cdn => cdn::read(text, sink).map(|()| None),
            Self::Suffixes => suffixes::read(text, sink),
            Self::Mitre(_) => mitre::read(text, sink),
            Self::Table(layout) => layout.read(text, sink),
        }
    }
}

/// Returns the qualitative rating that CVSS 3 and 4 assign to a score.
fn severity_of(score: f64) -> Severity {
    match score {
        9.0.. => Severity::Critical,
        7.0.. => Severity::High,
        4.0.. => Severity::Medium,
        0.1.. => Severity::Low,
        _ => Severity::Info,
    }
}

fn cve_id(text: &str) -> Result<String, FeedError> {
    let id = text.trim().to_ascii_uppercase();
    let digits = |part: &str, max_length: usize| {
        (4..=max_length).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
    };
    match id
        .strip_prefix("CVE-")
        .and_then(|rest| rest.split_once('-'))
    {
        Some((year, number)) if digits(year, 4) && digits(number, 19) => Ok(id),
        _ => Err(FeedError::Content(format!(
            "{} is not a CVE id",
            quoted(text)
        ))),
    }
}

/// Returns the numbers of ids like `CWE-79`, and skips the NVD's placeholders for "unknown".
fn cwe_numbers<'a>(ids: impl IntoIterator<Item = &'a String>) -> Vec<u32> {
    let mut numbers: Vec<u32> = ids
        .into_iter()
        .filter_map(|id| id.strip_prefix("CWE-")?.parse().ok())
        .take(20)
        .collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// Parses the date at the start of a text.
fn date_of(text: &str) -> Option<Date> {
    text.trim_start().get(..10)?.parse().ok()
}

/// Parses a time into Unix milliseconds, or returns zero. The NVD's times are in UTC but carry no
/// offset.
fn modified_millis(text: &str) -> i64 {
    let in_utc = || {
        Some(
            text.parse::<DateTime>()
                .ok()?
                .in_tz("UTC")
                .ok()?
                .timestamp(),
        )
    };
    text.parse()
        .ok()
        .or_else(in_utc)
        .map_or(0, Timestamp::as_millisecond)
}
