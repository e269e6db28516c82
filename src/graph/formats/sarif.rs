//! Writes findings as SARIF 2.1.0, in the form that GitHub's code scanning accepts.

use std::collections::BTreeMap;
use std::io::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::checks;
use crate::graph::export::each_finding;
use crate::graph::ledger;
use crate::model::{Finding, FindingStatus, ProjectId, Severity, VersionId};
use crate::store::{ArtefactError, ReadTx};

/// Streams the results first and the rules last, because only then is it known which rules were
/// used.
pub(super) async fn write(
    tx: &mut ReadTx,
    project_id: &ProjectId,
    version: VersionId,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    write!(
        out,
        r#"{{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[{{"results":["#
    )?;
    let mut rules = BTreeMap::new();
    each_finding(tx, project_id, version, |record| {
        let finding = &record.finding;
        if record.status == FindingStatus::Fixed {
            return Ok(());
        }
        let mut suppressions = Vec::new();
        if !FindingStatus::OPEN.contains(&record.status) {
            suppressions.push(json!({ "kind": "external", "justification": record.status }));
        }
        // SARIF reads square brackets in a message as a link.
        let message = format!("{} on {}", finding.title, finding.host)
            .replace('[', "\\[")
            .replace(']', "\\]");
        let result = json!({
            "ruleId": rule_id(finding),
            "level": level(finding.severity),
            "message": { "text": message },
            "locations": [{
                "physicalLocation": {
                    "artifactLocation": { "uri": relative_uri(finding) },
                    "region": { "startLine": 1 },
                },
                "logicalLocations": [{ "fullyQualifiedName": finding.asset.value }],
            }],
            "partialFingerprints": { "vedette/v1": record.id },
            "rank": (record.risk.score * 10.0).round(),
            "suppressions": suppressions,
            "properties": {
                "check": finding.check,
                "severity": finding.severity,
                "status": record.status,
                "evidence": finding.evidence,
                "advisory": finding.advisory,
            },
        });
        let comma = if rules.is_empty() { "" } else { "," };
        rules
            .entry(rule_id(finding))
            .or_insert_with(|| rule(finding));
        write!(out, "{comma}\n{result}")
    })
    .await?;
    let driver = json!({
        "name": "Vedette",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Vec::from_iter(rules.into_values()),
    });
    Ok(writeln!(
        out,
        "\n],\"tool\":{}}}]}}",
        json!({ "driver": driver })
    )?)
}

/// Returns a finding's rule id. GitHub reads the severity from the rule, so a finding whose
/// severity differs from its check's gets a rule of its own.
fn rule_id(finding: &Finding) -> String {
    match checks::named(&finding.check) {
        Some(check) if check.severity == finding.severity => finding.check.clone(),
        _ => format!("{}/{}", finding.check, finding.severity),
    }
}

fn rule(finding: &Finding) -> Value {
    let imported = format!("A finding of {}", finding.check);
    let (title, tests, remedy) = checks::named(&finding.check).map_or(
        (
            imported.as_str(),
            "Another tool reported it.",
            "See that tool's advice.",
        ),
        |check| (check.title, check.tests, check.remedy),
    );
    let weaknesses = ledger::cwes(finding)
        .into_iter()
        .take(1)
        .map(|id| format!("external/cwe/cwe-{id}"));
    let tags: Vec<String> = weaknesses.chain(["security".to_owned()]).collect();
    json!({
        "id": rule_id(finding),
        "shortDescription": { "text": title },
        "fullDescription": { "text": tests },
        "help": { "text": remedy },
        "defaultConfiguration": { "level": level(finding.severity) },
        "properties": {
            "tags": tags,
            "security-severity": finding.severity.base_score().to_string(),
        },
    })
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Info | Severity::Low => "note",
        Severity::Medium => "warning",
        Severity::High | Severity::Critical => "error",
    }
}

/// Returns a location such as `acme.com/443`. GitHub rejects a whole file if one location has a
/// scheme, and it reads the host in `host:port` as a scheme.
fn relative_uri(finding: &Finding) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    let host = utf8_percent_encode(&finding.host.to_string(), ESCAPED).to_string();
    let of_site = || {
        url::Url::parse(&finding.asset.value)
            .ok()?
            .port_or_known_default()
    };
    match finding
        .asset
        .socket()
        .map(|socket| socket.port())
        .or_else(of_site)
    {
        Some(port) => format!("{host}/{port}"),
        None => host,
    }
}
