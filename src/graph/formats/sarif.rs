//! Findings as SARIF 2.1.0.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};

use crate::checks;
use crate::graph::export::each_finding;
use crate::graph::ledger;
use crate::model::{Finding, FindingStatus, Severity};
use crate::store::{ArtefactError, Tx};

/// The rules are written last, when it is known which were met.
pub(super) async fn write(
    tx: &mut Tx,
    project_id: &str,
    version: i64,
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
        let is_settled = !FindingStatus::OPEN.contains(&record.status);
        let result = json!({
            "ruleId": finding.check,
            "level": level(finding.severity),
            "message": { "text": format!("{} on {}", finding.title, finding.host).replace('[', "\\[").replace(']', "\\]") },
            "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri(finding) } } }],
            "partialFingerprints": { "vedette/v1": record.id },
            "rank": (record.risk.score * 10.0).round(),
            "suppressions": Vec::from_iter(is_settled.then(|| json!({ "kind": "external", "justification": record.status }))),
            "properties": { "severity": finding.severity, "status": record.status, "evidence": finding.evidence, "advisory": finding.advisory },
        });
        let comma = if rules.is_empty() { "" } else { "," };
        rules.entry(finding.check.clone()).or_insert_with(|| rule(finding));
        write!(out, "{comma}\n{result}")
    })
    .await?;
    let driver = json!({ "name": "Vedette", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules.into_values()) });
    Ok(writeln!(out, "\n],\"tool\":{}}}]}}", json!({ "driver": driver }))?)
}

fn rule(finding: &Finding) -> Value {
    let Some(check) = checks::named(&finding.check) else { return json!({ "id": finding.check }) };
    let weaknesses = ledger::cwes(finding).into_iter().take(1).map(|id| format!("external/cwe/cwe-{id}"));
    let tags: Vec<String> = weaknesses.chain(["security".to_owned()]).collect();
    json!({
        "id": check.id,
        "shortDescription": { "text": check.title },
        "fullDescription": { "text": check.tests },
        "help": { "text": check.remedy },
        "properties": { "tags": tags, "security-severity": check.severity.base_score().to_string() },
    })
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Info | Severity::Low => "note",
        Severity::Medium => "warning",
        Severity::High | Severity::Critical => "error",
    }
}

fn uri(finding: &Finding) -> String {
    match (finding.asset.socket(), url::Url::parse(&finding.asset.value)) {
        (Some(socket), _) => format!("tcp://{socket}"),
        (None, Ok(url)) if url.has_host() => url.into(),
        _ => format!("//{}", finding.host.in_url()),
    }
}
