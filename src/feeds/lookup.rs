//! Queries the local copies of the feeds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ipnet::IpNet;
use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::copy::LocalCopy;
use super::cpe::{Affected, Cpe};
use super::parsers::{nvd, osv, suffixes};
use super::version::SoftwareVersion;
use super::{Feed, FeedError, products};
use crate::model::text::clean;
use crate::model::{DomainName, Severity};

/// A read handle on all feeds. Each copy is opened on first use and then stays at that version, so
/// open a new handle to see an update.
#[derive(Debug)]
pub struct Feeds {
    home: PathBuf,
    copies: [OnceLock<Result<LocalCopy, FeedError>>; Feed::ALL.len()],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct FeedStatus {
    pub feed: Feed,
    pub present: bool,
    pub count: usize,
    /// The publisher's date, where the feed has one.
    #[schemars(with = "Option<String>")]
    pub published: Option<Date>,
    /// When the copy was written.
    #[schemars(with = "Option<String>")]
    pub updated: Option<Timestamp>,
    /// Why a copy that exists cannot be used.
    pub problem: Option<String>,
}

/// A CVE that affects the queried version.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Vulnerability {
    pub id: String,
    pub summary: String,
    pub cvss: Option<f64>,
    /// A CVE that has no score yet counts as medium.
    pub severity: Severity,
    pub cwes: Vec<u32>,
    /// Whether the vendor or another party disputes the CVE.
    pub disputed: bool,
    pub fixed_in: Option<String>,
    #[serde(flatten)]
    pub exploitation: Exploitation,
}

/// An advisory, from OSV or converted from a CVE, that affects the queried version.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct FeedAdvisory {
    pub id: String,
    pub summary: String,
    pub cves: Vec<String>,
    pub cvss: Option<f64>,
    pub severity: Severity,
    pub cwes: Vec<u32>,
    pub fixed_in: Option<String>,
    /// The worst values among its CVEs.
    #[serde(flatten)]
    pub exploitation: Exploitation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exploitation {
    /// Whether CISA lists it. Absent without that catalogue.
    pub known_exploited: Option<bool>,
    /// The chance of exploitation within 30 days, from 0 to 1.
    pub epss: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Weakness {
    pub id: u32,
    pub name: String,
    /// Empty without the CAPEC feed.
    pub attack_patterns: Vec<AttackPattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct AttackPattern {
    pub id: u32,
    pub name: String,
}

impl Feeds {
    /// Creates the handle without opening any file.
    pub fn open(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            copies: Default::default(),
        }
    }

    pub fn status(&self) -> Vec<FeedStatus> {
        let status = |&feed: &Feed| {
            let copy = self.copy(feed);
            let header = copy.as_ref().ok().map(|copy| &copy.header);
            FeedStatus {
                feed,
                present: header.is_some(),
                count: header.map_or(0, |header| header.count),
                published: header.and_then(|header| header.published),
                updated: header.map(|header| header.updated),
                problem: copy
                    .err()
                    .filter(|error| *error != FeedError::Missing(feed))
                    .map(|error| error.to_string()),
            }
        };
        Feed::ALL.iter().map(status).collect()
    }

    /// Returns the feeds that a scan must do without, because there is neither a usable copy nor a
    /// built-in one.
    pub fn missing(&self) -> Vec<Feed> {
        Feed::ALL
            .iter()
            .copied()
            .filter(|feed| !feed.is_built_in() && self.copy(*feed).is_err())
            .collect()
    }

    /// Returns the CVEs of one version of a product, sorted by id. An error means "could not tell",
    /// never "none".
    pub fn vulnerabilities(
        &self,
        cpe: &str,
        version: &str,
    ) -> Result<Vec<Vulnerability>, FeedError> {
        let copy = self.copy(Feed::Nvd)?;
        let product = Cpe::parse(cpe).ok_or_else(|| unmatchable(cpe, "CPE"))?;
        let seen = SoftwareVersion::parse(version)
            .ok_or_else(|| unmatchable(version, "version number"))?;
        let mut fixes = BTreeMap::new();
        for key in products::aliases(&product.key()) {
            for (id, ranges) in copy.find::<Vec<Affected>>(key)? {
                if let Some(range) = ranges.iter().find(|range| range.covers(&product, &seen)) {
                    fixes
                        .entry(id)
                        .or_insert_with(|| range.fixed_in().map(|version| clean(version, 60)));
                }
            }
        }
        let vulnerability = |(id, fixed_in): (String, _)| {
            let nvd::Details {
                summary,
                cvss,
                severity,
                cwes,
                disputed,
            } = copy.record(&id)?.ok_or(FeedError::Damaged(Feed::Nvd))?;
            Ok(Vulnerability {
                exploitation: self.exploitation(&id),
                id,
                summary,
                cvss,
                severity,
                cwes,
                disputed,
                fixed_in,
            })
        };
        fixes.into_iter().map(vulnerability).collect()
    }

    /// Returns the advisories for one version of an npm package, sorted by id. An error means
    /// "could not tell", never "none".
    pub fn advisories(
        &self,
        npm_package: &str,
        version: &str,
    ) -> Result<Vec<FeedAdvisory>, FeedError> {
        let copy = self.copy(Feed::Osv)?;
        let seen = npm_version(version)?;
        let mut advisories = Vec::new();
        for (id, spans) in copy.find::<Vec<osv::VersionSpan>>(&osv::key(npm_package))? {
            let Some(span) = spans.iter().find(|span| span.contains(&seen)) else {
                continue;
            };
            let osv::Details {
                summary,
                cves,
                cvss,
                severity,
                cwes,
            } = copy.record(&id)?.ok_or(FeedError::Damaged(Feed::Osv))?;
            let exploitation = cves
                .iter()
                .map(|cve| self.exploitation(cve))
                .fold(Exploitation::default(), Exploitation::worst);
            advisories.push(FeedAdvisory {
                id,
                summary,
                cves,
                cvss,
                severity,
                cwes,
                fixed_in: span.fixed_in(),
                exploitation,
            });
        }
        advisories.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(advisories)
    }

    /// Whether the feed lists the CVE's affected versions of this product, and `version` is
    /// certainly not among them.
    pub fn rules_out_cve(&self, cpe: &str, version: &str, cve: &str) -> bool {
        let (Ok(copy), Some(product), Some(seen)) = (
            self.copy(Feed::Nvd),
            Cpe::parse(cpe),
            SoftwareVersion::parse(version),
        ) else {
            return false;
        };
        let mut ranges = Vec::new();
        for key in products::aliases(&product.key()) {
            let Ok(rows) = copy.find::<Vec<Affected>>(key) else {
                return false;
            };
            ranges.extend(
                rows.into_iter()
                    .filter(|(id, _)| id == cve)
                    .flat_map(|(_, ranges)| ranges),
            );
        }
        !ranges.is_empty() && ranges.iter().all(|range| range.rules_out(&product, &seen))
    }

    /// Whether the feed lists the advisory's affected versions of this package, and `version` is
    /// not among them.
    pub fn rules_out_advisory(&self, npm_package: &str, version: &str, advisory: &str) -> bool {
        let rows = self
            .copy(Feed::Osv)
            .and_then(|copy| copy.find::<Vec<osv::VersionSpan>>(&osv::key(npm_package)));
        let (Ok(rows), Ok(seen)) = (rows, npm_version(version)) else {
            return false;
        };
        rows.iter().any(|(id, spans)| {
            id == advisory && !spans.is_empty() && !spans.iter().any(|span| span.contains(&seen))
        })
    }

    pub fn exploitation(&self, cve: &str) -> Exploitation {
        let id = cve.trim().to_ascii_uppercase();
        let listed = self
            .copy(Feed::Kev)
            .and_then(|copy| copy.record::<bool>(&id));
        let epss = self.copy(Feed::Epss).and_then(|copy| copy.record(&id));
        Exploitation {
            known_exploited: listed.ok().map(|entry| entry.is_some()),
            epss: epss.ok().flatten(),
        }
    }

    /// Returns a weakness with its attack patterns, or `None` if the CWE feed is missing or lacks
    /// the number.
    pub fn weakness(&self, cwe: u32) -> Option<Weakness> {
        let key = format!("CWE-{cwe}");
        let name = self.copy(Feed::Cwe).ok()?.record(&key).ok()??;
        let related = self
            .copy(Feed::Capec)
            .and_then(|copy| copy.find(&key))
            .unwrap_or_default();
        let pattern = |(id, name): (String, String)| {
            Some(AttackPattern {
                id: id.strip_prefix("CAPEC-")?.parse().ok()?,
                name,
            })
        };
        let mut attack_patterns: Vec<_> = related.into_iter().filter_map(pattern).collect();
        attack_patterns.sort();
        Some(Weakness {
            id: cwe,
            name,
            attack_patterns,
        })
    }

    /// Returns lines of `CIDR provider` for `CdnRanges::extend`, or an empty string if there is no
    /// copy.
    pub fn cdn_table(&self) -> String {
        let providers = self
            .copy(Feed::Cdn)
            .and_then(LocalCopy::all::<Vec<IpNet>>)
            .unwrap_or_default();
        providers
            .iter()
            .flat_map(|(provider, nets)| nets.iter().map(move |net| format!("{net} {provider}\n")))
            .collect()
    }

    /// Makes [`DomainName::registrable`] use the local Public Suffix List in the whole process.
    /// After an error, the current list stays in use.
    pub fn install_suffix_list(&self) -> Result<(), FeedError> {
        let rules = self.copy(Feed::Suffixes)?.all::<bool>()?;
        DomainName::use_suffix_list(suffixes::compile(
            rules.iter().map(|(rule, _)| rule.as_str()),
        )?);
        Ok(())
    }

    fn copy(&self, feed: Feed) -> Result<&LocalCopy, FeedError> {
        self.copies[feed as usize]
            .get_or_init(|| LocalCopy::open(&self.home, feed))
            .as_ref()
            .map_err(FeedError::clone)
    }
}

impl Exploitation {
    /// Returns the worse of the two values for each field.
    #[must_use]
    pub fn worst(self, other: Self) -> Self {
        let epss = self.epss.into_iter().chain(other.epss).reduce(f64::max);
        Self {
            known_exploited: self.known_exploited.max(other.known_exploited),
            epss,
        }
    }
}

impl From<Vulnerability> for FeedAdvisory {
    fn from(cve: Vulnerability) -> Self {
        let Vulnerability {
            id,
            summary,
            cvss,
            severity,
            cwes,
            fixed_in,
            exploitation,
            ..
        } = cve;
        Self {
            cves: vec![id.clone()],
            id,
            summary,
            cvss,
            severity,
            cwes,
            fixed_in,
            exploitation,
        }
    }
}

fn npm_version(text: &str) -> Result<semver::Version, FeedError> {
    let parsed = semver::Version::parse(text.trim().trim_start_matches('v'));
    parsed.map_err(|_| unmatchable(text, "full version number, like 3.5.1"))
}

fn unmatchable(text: &str, expected: &'static str) -> FeedError {
    FeedError::Unmatchable {
        text: text.to_owned(),
        expected,
    }
}
