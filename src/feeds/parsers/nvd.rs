//! Parses NVD 2.0 JSON, the format of both the API's pages and the yearly files. It streams one CVE
//! at a time, to bound memory.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufReader, Read};

use jiff::civil::Date;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::{
    FeedError, FeedRecord, RecordSink, cve_id, cwe_numbers, date_of, modified_millis, severity_of,
};
use crate::feeds::cpe::{Affected, Bounds, Cpe};
use crate::feeds::limited_reader::LimitedReader;
use crate::model::Severity;
use crate::model::text::clean;

/// A document's date, its position in the whole result, and the number of CVEs in it.
#[derive(Default)]
pub(in crate::feeds) struct PageInfo {
    pub(in crate::feeds) published: Option<Date>,
    pub(in crate::feeds) start: Option<u64>,
    pub(in crate::feeds) total: Option<u64>,
    pub(in crate::feeds) count: u64,
}

/// The value that is stored under a CVE's id. The affected versions are stored under each product's
/// key.
#[derive(Serialize, Deserialize)]
pub(in crate::feeds) struct Details {
    pub(in crate::feeds) summary: String,
    pub(in crate::feeds) cvss: Option<f64>,
    pub(in crate::feeds) severity: Severity,
    pub(in crate::feeds) cwes: Vec<u32>,
    pub(in crate::feeds) disputed: bool,
}

pub(in crate::feeds) fn read(
    text: &mut dyn Read,
    sink: &mut RecordSink,
) -> Result<PageInfo, FeedError> {
    let remaining = Cell::new(MAX_CVE_BYTES);
    let text = BufReader::new(LimitedReader {
        inner: text,
        remaining: &remaining,
        message: "one CVE is larger than 32 MiB",
    });
    let mut json = serde_json::Deserializer::from_reader(text);
    let page = json.deserialize_map(Document {
        sink,
        remaining: &remaining,
    })?;
    json.end()?;
    Ok(page)
}

struct Document<'a, 'b> {
    sink: &'a mut RecordSink<'b>,
    remaining: &'a Cell<u64>,
}

/// The document's list of CVEs.
struct CveList<'a, 'b>(Document<'a, 'b>);

#[derive(Deserialize)]
struct CveEntry {
    cve: Cve,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cve {
    id: String,
    last_modified: String,
    vuln_status: String,
    cve_tags: Vec<Tags>,
    descriptions: Vec<LocalisedText>,
    metrics: Metrics,
    weaknesses: Vec<Weakness>,
    configurations: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tags {
    tags: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LocalisedText {
    lang: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Weakness {
    description: Vec<LocalisedText>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metrics {
    cvss_metric_v40: Vec<Metric>,
    cvss_metric_v31: Vec<Metric>,
    cvss_metric_v30: Vec<Metric>,
    cvss_metric_v2: Vec<Metric>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metric {
    r#type: String,
    cvss_data: Score,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Score {
    base_score: Option<f64>,
}

/// A configuration, or one of its nodes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    operator: String,
    negate: bool,
    nodes: Vec<Node>,
    cpe_match: Vec<Match>,
}

#[derive(Deserialize)]
struct Match {
    #[serde(default)]
    vulnerable: bool,
    criteria: String,
    #[serde(flatten)]
    bounds: Bounds,
}

impl<'de> Visitor<'de> for Document<'_, '_> {
    type Value = PageInfo;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an NVD 2.0 document")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<PageInfo, A::Error> {
        let mut page = PageInfo::default();
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "timestamp" => page.published = date_of(&map.next_value::<String>()?),
                "startIndex" => page.start = map.next_value()?,
                "totalResults" => page.total = map.next_value()?,
                "vulnerabilities" => {
                    page.count = map.next_value_seed(CveList(Document {
                        sink: self.sink,
                        remaining: self.remaining,
                    }))?
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(page)
    }
}

impl<'de> DeserializeSeed<'de> for CveList<'_, '_> {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<u64, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for CveList<'_, '_> {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of CVEs")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<u64, A::Error> {
        let mut count = 0;
        while let Some(CveEntry { cve }) = items.next_element()? {
            cve.record()
                .and_then(&mut *self.0.sink)
                .map_err(A::Error::custom)?;
            self.0.remaining.set(MAX_CVE_BYTES);
            count += 1;
        }
        Ok(count)
    }
}

impl Cve {
    fn record(&self) -> Result<FeedRecord, FeedError> {
        let details = (!self.vuln_status.eq_ignore_ascii_case("rejected")).then(|| self.details());
        let mut products = BTreeMap::new();
        for configuration in self.configurations.iter().filter(|_| details.is_some()) {
            configuration.collect(&mut products);
        }
        let links = products
            .into_iter()
            .map(|(key, affected)| Ok((key, serde_json::to_value(affected)?)));
        let links = links.collect::<Result<_, FeedError>>()?;
        Ok(FeedRecord {
            stamp: modified_millis(&self.last_modified),
            links,
            ..FeedRecord::new(cve_id(&self.id)?, details)?
        })
    }

    fn details(&self) -> Details {
        let Metrics {
            cvss_metric_v40,
            cvss_metric_v31,
            cvss_metric_v30,
            cvss_metric_v2,
        } = &self.metrics;
        let modern = best_score(
            cvss_metric_v31
                .iter()
                .chain(cvss_metric_v40)
                .chain(cvss_metric_v30),
        );
        let old = best_score(cvss_metric_v2.iter());
        // CVSS 2 has no rating above high.
        let severity = modern
            .map(severity_of)
            .or(old.map(|score| severity_of(score).min(Severity::High)));
        let english = self.descriptions.iter().find(|text| text.lang == "en");
        Details {
            summary: english
                .map(|text| clean(&text.value, 300))
                .unwrap_or_default(),
            cvss: modern.or(old),
            severity: severity.unwrap_or(Severity::Medium),
            cwes: cwe_numbers(
                self.weaknesses
                    .iter()
                    .flat_map(|weakness| &weakness.description)
                    .map(|text| &text.value),
            ),
            disputed: self
                .cve_tags
                .iter()
                .flat_map(|entry| &entry.tags)
                .any(|tag| tag == "disputed"),
        }
    }
}

impl Node {
    /// Collects the products that are vulnerable on their own. An AND of several entries is
    /// skipped, because it needs a second product that a banner cannot show.
    fn collect(&self, products: &mut BTreeMap<String, Vec<Affected>>) {
        if self.negate
            || self.operator.eq_ignore_ascii_case("and")
                && self.nodes.len() + self.cpe_match.len() > 1
        {
            return;
        }
        for found in self.cpe_match.iter().filter(|found| found.vulnerable) {
            let Some(cpe) = Cpe::parse(&found.criteria) else {
                continue;
            };
            if let Some(affected) = Affected::new(&cpe, &found.bounds) {
                products.entry(cpe.key()).or_default().push(affected);
            }
        }
        for node in &self.nodes {
            node.collect(products);
        }
    }
}

/// Returns the primary score if there is one, and otherwise the first.
fn best_score<'a>(metrics: impl Iterator<Item = &'a Metric>) -> Option<f64> {
    let scores = metrics
        .filter_map(|metric| Some((metric.r#type != "Primary", metric.cvss_data.base_score?)));
    scores
        .filter(|(_, score)| (0.0..=10.0).contains(score))
        .min_by_key(|(secondary, _)| *secondary)
        .map(|(_, score)| score)
}

const MAX_CVE_BYTES: u64 = 32 << 20;
