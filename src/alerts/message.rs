//! Builds the body of an alert, as webhook JSON or as a Slack message.

use serde_json::{Value, json};

use super::{Exposure, Format};
use crate::model::text::clean;
use crate::model::{FindingStatus, now};
use crate::store::{Project, Run};

pub(super) fn exposure(
    format: Format,
    project: &Project,
    run: &Run,
    exposure: &Exposure,
) -> String {
    if format == Format::Slack {
        return slack_summary(&project.name, exposure);
    }
    let mut data = json!(exposure);
    data["organization"] = project.org_id.as_str().into();
    data["project"] = json!({ "id": project.id, "name": project.name });
    (data["run"], data["version"]) = (run.id.as_str().into(), project.version.into());
    webhook("exposure.new", &data)
}

pub(super) fn test_message(format: Format) -> String {
    match format {
        Format::Webhook => webhook("channel.test", &json!({})),
        Format::Slack => slack("Vedette can reach this channel.", &[]),
    }
}

fn webhook(event: &str, data: &Value) -> String {
    json!({ "type": event, "timestamp": now(), "data": data }).to_string()
}

fn slack_summary(
    project: &str,
    Exposure {
        finding_counts,
        findings,
        asset_counts,
        assets,
    }: &Exposure,
) -> String {
    let severities: Vec<String> = finding_counts
        .iter()
        .rev()
        .map(|(it, count)| format!("{count} {it}"))
        .collect();
    let (all_findings, all_assets): (i64, i64) =
        (finding_counts.values().sum(), asset_counts.values().sum());
    let plural = |count: i64| if count == 1 { "" } else { "s" };
    let mut totals = Vec::new();
    if all_findings > 0 {
        totals.push(format!(
            "{all_findings} finding{} ({})",
            plural(all_findings),
            severities.join(", ")
        ));
    }
    if all_assets > 0 {
        totals.push(format!("{all_assets} asset{}", plural(all_assets)));
    }
    let headline = format!("New in {}: {}", clean(project, 64), totals.join(" and "));

    let mut paragraphs = Vec::new();
    for finding in findings.iter().take(MAX_SHOWN) {
        let again = if finding.status == FindingStatus::Reopened {
            " (reopened)"
        } else {
            ""
        };
        let (severity, title) = (
            finding.severity.as_str().to_uppercase(),
            clean(&finding.title, 200),
        );
        paragraphs.push(format!(
            "{severity}: {title}{again}\n{}\n{}",
            clean(&finding.asset, 200),
            clean(&finding.id, 40)
        ));
    }
    paragraphs.extend(
        assets
            .iter()
            .take(MAX_SHOWN)
            .map(|asset| format!("New {}: {}", asset.kind, clean(&asset.value, 200))),
    );
    let rest = all_findings + all_assets - paragraphs.len() as i64;
    if rest > 0 {
        paragraphs.push(format!("And {rest} more."));
    }
    slack(&headline, &paragraphs)
}

/// Builds a Slack message. All text is plain, with Slack's three special characters escaped, so
/// that scanned content cannot mention anyone or disguise a link.
fn slack(headline: &str, paragraphs: &[String]) -> String {
    let section = |text: &str| {
        json!({
            "type": "section",
            "text": {
                "type": "plain_text",
                "text": html_escape::encode_text(text),
                "emoji": false,
            },
        })
    };
    let blocks: Value = [headline]
        .into_iter()
        .chain(paragraphs.iter().map(String::as_str))
        .map(section)
        .collect();
    let text = html_escape::encode_text(headline);
    json!({
        "text": text,
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": blocks,
    })
    .to_string()
}

/// A Slack message lists at most this many findings, and as many assets.
const MAX_SHOWN: usize = 10;

#[cfg(test)]
mod tests {
    use super::super::exposure::NewFinding;
    use super::*;
    use crate::model::{AssetKey, AssetType, Severity};

    #[test]
    fn a_slack_message_is_plain_text_within_slacks_limits() {
        let hostile = format!(
            "<!channel> <https://evil.test|here>\n\u{202e}{}",
            "&".repeat(5000)
        );
        let finding = NewFinding {
            id: hostile.clone(),
            check: hostile.clone(),
            title: hostile.clone(),
            severity: Severity::High,
            risk: 8.5,
            status: FindingStatus::New,
            host: hostile.clone(),
            asset: hostile.clone(),
        };
        let exposure = Exposure {
            finding_counts: [(Severity::High, 500)].into(),
            findings: vec![finding; 100],
            asset_counts: [(AssetType::Url, 100)].into(),
            assets: vec![AssetKey::new(AssetType::Url, &hostile); 100],
        };
        let body = slack_summary("<@U1>", &exposure);
        assert!(
            !body.contains(['<', '>', '\u{202e}']) && body.contains("&lt;!channel&gt;"),
            "{body}"
        );
        let message: Value = body.parse().unwrap();
        assert_eq!(
            message["text"],
            "New in &lt;@U1&gt;: 500 findings (500 high) and 100 assets"
        );
        let blocks = message["blocks"].as_array().unwrap();
        assert!(blocks.len() <= 50);
        assert_eq!(blocks.last().unwrap()["text"]["text"], "And 580 more.");
        for text in blocks.iter().map(|block| &block["text"]) {
            assert!(
                text["type"] == "plain_text" && text["text"].as_str().unwrap().len() <= 3000,
                "{text}"
            );
        }
    }
}
