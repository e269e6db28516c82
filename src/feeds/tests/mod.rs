//! Helpers and sample feeds for the tests in `downloads`, `files` and `matching`. Every sample is
//! invented, in its publisher's format.

mod downloads;
mod files;
mod matching;

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn import(&self, bytes: impl AsRef<[u8]>) -> Result<Loaded, FeedError> {
        let path = self.0.path().join("file");
        std::fs::write(&path, bytes).unwrap();
        import(self.0.path(), &path)
    }

    fn feeds(&self) -> Feeds {
        Feeds::open(self.0.path())
    }

    /// Returns the numbers of the CVEs that match.
    fn matches(&self, product: &str, version: &str) -> Vec<u32> {
        let cpe = cpe_of(product).unwrap_or_else(|| format!("cpe:2.3:a:{product}"));
        let found = self.feeds().vulnerabilities(&cpe, version).unwrap();
        found
            .iter()
            .map(|cve| cve.id.strip_prefix("CVE-2031-").unwrap().parse().unwrap())
            .collect()
    }
}

/// Builds a vulnerable match criterion from a CPE that starts at its vendor, and bounds like
/// `EndExcluding=1.2`.
fn criterion(text: &str) -> Value {
    let mut words = text.split(' ');
    let mut attributes: Vec<&str> = words.next().unwrap().split(':').collect();
    attributes.resize(10, "*");
    let mut criterion =
        json!({ "vulnerable": true, "criteria": format!("cpe:2.3:a:{}", attributes.join(":")) });
    for (bound, version) in words.filter_map(|word| word.split_once('=')) {
        criterion[format!("version{bound}")] = version.into();
    }
    criterion
}

fn cve(number: u32, criteria: &[&str]) -> Value {
    let criteria: Vec<Value> = criteria.iter().map(|text| criterion(text)).collect();
    json!({
        "id": format!("CVE-2031-{number:04}"), "lastModified": "2031-01-02T03:04:05.678", "vulnStatus": "Analyzed",
        "descriptions": [{ "lang": "es", "value": "Un fallo" }, { "lang": "en", "value": "A\u{202e} fault\n" }],
        "metrics": { "cvssMetricV31": [
            { "type": "Secondary", "cvssData": { "baseScore": 9.8 } }, { "type": "Primary", "cvssData": { "baseScore": 7.5 } },
        ] },
        "weaknesses": [{ "description": [{ "lang": "en", "value": "CWE-79" }, { "lang": "en", "value": "NVD-CWE-Other" }] }],
        "configurations": [{ "nodes": [{ "operator": "OR", "negate": false, "cpeMatch": criteria }] }],
    })
}

fn page(start: usize, total: usize, cves: &[Value]) -> String {
    let items: Vec<Value> = cves.iter().map(|cve| json!({ "cve": cve })).collect();
    let timestamp = "2031-02-03T00:00:00.000";
    json!({ "startIndex": start, "totalResults": total, "format": "NVD_CVE", "timestamp": timestamp, "vulnerabilities": items }).to_string()
}

fn nvd(cves: &[Value]) -> String {
    page(0, cves.len(), cves)
}

fn advisory(id: &str, events: Value) -> Value {
    json!({
        "id": id, "modified": "2031-01-02T03:04:05Z", "summary": "Markup is not escaped", "aliases": ["CVE-2031-0001"],
        "affected": [{ "package": { "ecosystem": "npm", "name": "widget" }, "ranges": [{ "type": "SEMVER", "events": events }] }],
        "database_specific": { "severity": "LOW", "cwe_ids": ["CWE-79"] },
    })
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn zip(members: &[impl ToString]) -> Vec<u8> {
    let mut packer = ::zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (number, member) in members.iter().enumerate() {
        packer
            .start_file(
                format!("member{number}"),
                ::zip::write::SimpleFileOptions::default(),
            )
            .unwrap();
        packer.write_all(member.to_string().as_bytes()).unwrap();
    }
    packer.finish().unwrap().into_inner()
}

const KEV: &str = r#"{"catalogVersion": "2031.02.03", "dateReleased": "2031-02-03T15:00:00.1Z",
    "vulnerabilities": [{"cveID": "CVE-2031-0001", "vendorProject": "Acme"}]}"#;
const EPSS: &str = "#model_version:v2031.01.01,score_date:2031-02-03T00:00:00Z
cve,epss,percentile\nCVE-2031-0001,0.25,0.9\nCVE-2031-0002,4e-05,0.1\nCVE-2031-0003,0.5,0.95\n";
const CWE: &str = r#"<?xml version="1.0"?>
<Weakness_Catalog Name="CWE" Date="2031-02-03" xmlns="http://cwe.mitre.org/cwe-7"><Weaknesses>
<Weakness ID="79" Name="Markup &amp; scripts"><Related_Weaknesses><Related_Weakness CWE_ID="74"/></Related_Weaknesses>
</Weakness></Weaknesses><Categories><Category ID="399" Name="Resources"/></Categories></Weakness_Catalog>"#;
const CAPEC: &str = r#"<?xml version="1.0"?>
<Attack_Pattern_Catalog Name="CAPEC" Date="2031-02-03"><Attack_Patterns>
<Attack_Pattern ID="63" Name="Planting a script" Status="Stable">
<Related_Weaknesses><Related_Weakness CWE_ID="79"/><Related_Weakness CWE_ID="20"/></Related_Weaknesses></Attack_Pattern>
<Attack_Pattern ID="9" Name="Retired" Status="Deprecated"><Related_Weakness CWE_ID="79"/></Attack_Pattern>
</Attack_Patterns><Categories><Category ID="1" Name="Injecting"/></Categories></Attack_Pattern_Catalog>"#;
const SUFFIXES: &str = "// VERSION: 2031-02-03_00-00-00_UTC\n// ===BEGIN ICANN DOMAINS===\ntest\nbücher.test
// ===END ICANN DOMAINS===\n// ===BEGIN PRIVATE DOMAINS===\n\n*.pages.test\n!www.pages.test\n// ===END PRIVATE DOMAINS===\n";
const CLOUDFLARE: &str = r#"{"result": {"ipv4_cidrs": ["192.0.2.0/25"], "ipv6_cidrs": ["2001:db8:1::/48"]}, "success": true}"#;
const FASTLY: &str = r#"{"addresses": ["192.0.2.128/25"], "ipv6_addresses": []}"#;
const AWS: &str = r#"{"prefixes": [{"ip_prefix": "198.51.100.0/24", "service": "EC2"}, {"ip_prefix": "203.0.113.0/24",
    "service": "CLOUDFRONT"}], "ipv6_prefixes": [{"ipv6_prefix": "2001:db8:2::/48", "service": "CLOUDFRONT"}]}"#;
