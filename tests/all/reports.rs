//! The report, from the command line, over REST and as a resource.

use serde_json::json;
use vedette::loopback::StubResponse;
use vedette::report::{Format, ReportOptions};

use crate::support::{Mcp, World};

async fn markdown(world: &World, flags: &[&str]) -> String {
    world
        .home
        .cli(&[&["report", "acme", "--format", "markdown"], flags].concat())
        .await
}

/// Returns the text from a heading to the next heading of the same or a higher level.
fn section<'a>(report: &'a str, heading: &str) -> &'a str {
    let rest = report
        .split_once(heading)
        .unwrap_or_else(|| panic!("there is no `{heading}` in\n{report}"))
        .1;
    rest.split(if heading.starts_with("## ") {
        "\n## "
    } else {
        "\n##"
    })
    .next()
    .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_report_ranks_findings_and_tells_what_changed_and_what_was_missed() {
    let world = World::new(&["www", "dev", "old"]).await;
    let unscanned = markdown(&world, &[]).await;
    assert!(
        section(&unscanned, "## Summary").contains("no evidence that the estate is sound"),
        "{unscanned}"
    );

    world.estate.expose_git("www.acme.test", true);
    world.estate.expose_git("dev.acme.test", true);
    world.scan().await;
    let first = markdown(&world, &[]).await;
    let total = world.call("list_findings", json!({})).await["total"].take();
    assert!(
        first.contains(&format!(
            "There are {total} open findings, of which 2 are of high"
        )),
        "{first}"
    );
    let worst = section(&first, "### 1. A Git repository can be downloaded");
    let remedy = vedette::checks::named("exposed_git").unwrap().remedy;
    for expected in [
        remedy,
        &format!("`{}/.git/HEAD`", world.estate.site("www.acme.test")),
        "dev.acme.test",
        "CWE-",
    ] {
        assert!(worst.contains(expected), "{expected}: {worst}");
    }
    assert!(section(&first, "## What changed").contains("no earlier scan"));
    assert!(
        section(&first, "## What was not covered")
            .contains("Vulnerability data that was missing (1)")
    );
    assert!(
        !first.contains("vedette feeds update") && !first.contains("port:1-"),
        "{first}"
    );
    assert!(
        section(&markdown(&world, &["--max-listed", "1"]).await, "### 1. ").contains("And 1 more.")
    );

    world.estate.set_names(&["www", "dev", "api"], "");
    world.estate.expose_git("www.acme.test", false);
    world.estate.expose_git("api.acme.test", true);
    world.scan().await;
    let second = markdown(&world, &["--severity", "HIGH"]).await;
    for (heading, host) in [
        ("### New findings (1)", "api"),
        ("### Fixed findings (1)", "www"),
        ("### New assets (2)", "api"),
        ("### Assets that are gone (2)", "old"),
    ] {
        assert!(
            section(&second, heading).contains(&format!("{host}.acme.test")),
            "{heading}: {second}"
        );
    }
    assert_eq!(
        section(&second, "## Findings").matches("*(New)*").count(),
        1
    );
    assert!(
        second.contains("below high severity are left out") && !second.contains("### 2. "),
        "{second}"
    );

    let vetted = markdown(&world, &["--vetted"]).await;
    assert!(
        vetted.contains("were fixed are not shown") && !vetted.contains("none fixed"),
        "{vetted}"
    );

    world.scan().await;
    assert!(
        markdown(&world, &[])
            .await
            .contains("Nothing that this report covers has changed")
    );
    assert!(
        markdown(&world, &["--since", "1"])
            .await
            .contains("### Assets that are gone (2)")
    );
    assert_eq!(
        world
            .home
            .try_cli(&["report", "acme", "--since", "3"])
            .await
            .status
            .code(),
        Some(2)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_report_follows_triage_and_says_what_it_leaves_out() {
    let labels = ["www", "dev", "api", "app"];
    let world = World::new(&labels).await;
    labels
        .iter()
        .for_each(|label| world.estate.expose_git(&format!("{label}.acme.test"), true));
    world.scan().await;
    for (label, field, value) in [
        ("www", "status", json!("confirmed")),
        ("dev", "status", json!("confirmed")),
        ("api", "status", json!("false_positive")),
        ("app", "mute", json!(true)),
    ] {
        let finding = world.git_finding(&format!("{label}.acme.test")).await;
        world
            .call(
                "update_findings",
                json!({ "findings": [finding], field: value, "reason": "private remark" }),
            )
            .await;
    }
    let accepted = json!({
        "findings": [world.git_finding("dev.acme.test").await],
        "status": "accepted_risk",
        "reason": "r"
    });
    world.call("update_findings", accepted).await;

    let report = markdown(&world, &[]).await;
    let hosts = |text: &str| {
        Vec::from_iter(
            labels
                .into_iter()
                .filter(|label| text.contains(&format!("{label}.acme.test"))),
        )
    };
    assert_eq!(
        (
            hosts(section(&report, "### 1. ")),
            hosts(section(&report, "### Accepted risks"))
        ),
        (vec!["www"], vec!["dev"])
    );
    assert!(
        report.contains("It leaves out 1 muted finding.") && !report.contains("private remark"),
        "{report}"
    );
    let vetted = markdown(&world, &["--vetted"]).await;
    assert!(
        vetted.contains("There is 1 open finding") && vetted.contains("confirmed or accepted"),
        "{vetted}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn hostile_text_is_escaped_in_both_formats() {
    let world = World::new(&["www"]).await;
    world.scan().await;
    let title = "&lt;/code&gt;&lt;script&gt;alert(1)&lt;/script&gt; ` \
        ![x](https://evil.test/a.png) \u{202e}";
    world.estate.set_page(
        "www.acme.test/",
        Some(StubResponse::html(format!("<title>{title}</title>"))),
    );
    world.scan().await;
    let nuclei_result = json!({
        "template-id": "odd", "type": "http", "matched-at": world.estate.site("www.acme.test"),
        "info": {
            "name": "<img src=x onerror=alert(2)>\n# [go](javascript:alert(3)) | `",
            "severity": "critical"
        },
    });
    world
        .call(
            "import_results",
            json!({ "content": nuclei_result.to_string() }),
        )
        .await;

    let file = world.home.path().join("report.HTML");
    world
        .home
        .cli(&["report", "acme", file.to_str().unwrap()])
        .await;
    let html = std::fs::read_to_string(file).unwrap();
    assert!(
        html.contains("&lt;script&gt;alert(1)")
            && html.contains("&lt;img src=x onerror=alert(2)&gt;"),
        "{html}"
    );
    assert!(
        !html.contains('\u{202e}') && !html.contains("url(") && html.contains("default-src 'none'")
    );
    let tags = regex::Regex::new(r#"<(script|img|link|iframe)|<[^<>]*(src=|href="[^#])"#).unwrap();
    assert_eq!(tags.find(&html).map(|tag| tag.as_str()), None);

    let report = markdown(&world, &[]).await;
    assert!(
        report.contains("`` </code><script>alert(1)</script> ` ![x](https://evil.test/a.png) ``"),
        "{report}"
    );
    let outside_code = regex::Regex::new(r"`` .*? ``|`[^`\n]*`|\\.")
        .unwrap()
        .replace_all(&report, "");
    assert!(
        !outside_code.contains(['<', '[', '`']) && report.contains("alert(2)"),
        "{outside_code}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_reads_the_report_only_with_the_read_scope() {
    let world = World::new(&["www"]).await;
    world.estate.expose_git("www.acme.test", true);
    world.scan().await;
    let mut mcp = Mcp::start(&world.home, &["--read-only"]).await;
    let templates =
        mcp.request("resources/templates/list", json!({})).await["result"]["resourceTemplates"]
            .to_string();
    for (name, format) in [("report", Format::Markdown), ("report.html", Format::Html)] {
        assert!(
            templates.contains(&format!("\"vedette://projects/{{project}}/{name}\"")),
            "{templates}"
        );
        let read = mcp
            .request(
                "resources/read",
                json!({ "uri": format!("vedette://projects/acme/{name}") }),
            )
            .await;
        let operator = world.service.operator();
        let report = world
            .service
            .report(
                &operator,
                "acme",
                ReportOptions {
                    format,
                    ..ReportOptions::default()
                },
            )
            .await
            .unwrap();
        let content = &read["result"]["contents"][0];
        assert_eq!(
            (&content["mimeType"], &content["text"]),
            (&json!(report.media_type), &json!(report.content))
        );
    }
    let mut without_read_scope = Mcp::start(&world.home, &["--scopes", "recon:scan"]).await;
    let refusal = without_read_scope
        .request(
            "resources/read",
            json!({ "uri": "vedette://projects/acme/report" }),
        )
        .await;
    assert!(
        refusal["error"]["message"]
            .as_str()
            .unwrap()
            .starts_with("forbidden"),
        "{refusal}"
    );
}
