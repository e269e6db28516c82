//! Reports status, metrics and diagnostics pages that anyone can read.

use super::signatures::{Matcher, PHP, Signature, is_markup, match_signatures};
use crate::checks::{Check, CheckFn};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "exposed_status_page",
    title: "A status or diagnostics page is exposed",
    severity: Severity::Medium,
    cwe: 200,
    tests: "A common path returns Apache's or nginx's status, Prometheus metrics, `phpinfo()`, \
        Spring's environment, Go's profiler index, or ASP.NET's trace or error log.",
    impact: "These pages disclose internal addresses, versions and settings, and some show secrets \
        or other users' requests.",
    traffic: "GET requests go to seven paths, and to up to two more for each of Apache, PHP and \
        ASP.NET when the front page reveals it.",
    remedy: "Turn the page off, or allow it only from your own monitoring.",
    reference: "https://cwe.mitre.org/data/definitions/200.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(match_signatures(subject, SIGNATURES))),
};

const SIGNATURES: &[Signature] = &[
    Signature::new(
        "Apache server-status",
        "Apache server-status is exposed",
        Matcher::BodyContains(&["<h1>Apache Server Status for"]),
    )
    .at(&["server-status"]),
    Signature::new(
        "Apache server-info",
        "Apache server-info is exposed",
        Matcher::BodyContains(&[
            "<title>Server Information</title>",
            "Apache Server Information",
        ]),
    )
    .at(&["server-info"])
    .if_hinted(&["server: apache"]),
    Signature::new(
        "nginx status",
        "The nginx status page is exposed",
        Matcher::BodyStartsWith(b"Active connections: "),
    )
    .at(&["nginx_status"])
    .with_severity(Severity::Low),
    Signature::new(
        "Prometheus metrics",
        "Prometheus metrics are exposed",
        Matcher::Custom(|_, text| {
            !is_markup(text) && text.lines().any(|line| line.starts_with("# TYPE "))
        }),
    )
    .at(&["metrics"])
    .with_severity(Severity::Low),
    Signature::new(
        "phpinfo",
        "A phpinfo() page is exposed",
        Matcher::BodyContains(&["phpinfo()</title>", "PHP Version"]),
    )
    .at(&["phpinfo.php", "info.php"]),
    Signature::new(
        "PHP-FPM status",
        "The PHP-FPM status page is exposed",
        Matcher::Custom(|_, text| text.starts_with("pool:") && text.contains("process manager:")),
    )
    .at(&["status", "fpm-status"])
    .if_hinted(PHP)
    .with_severity(Severity::Low),
    Signature::new(
        "Spring Actuator environment",
        "Spring Boot Actuator exposes its environment",
        Matcher::Custom(|_, text| text.starts_with('{') && text.contains("\"propertySources\"")),
    )
    .at(&["actuator/env"])
    .with_severity(Severity::High),
    Signature::new(
        "Go profiler",
        "Go's pprof profiler is exposed",
        Matcher::BodyContains(&["<title>/debug/pprof/</title>", "goroutine"]),
    )
    .at(&["debug/pprof/"]),
    Signature::new(
        "ASP.NET trace",
        "The ASP.NET trace viewer is exposed",
        Matcher::BodyContains(&["<h1>Application Trace</h1>"]),
    )
    .at(&["trace.axd"])
    .if_hinted(ASP_NET)
    .with_severity(Severity::High),
    Signature::new(
        "ELMAH error log",
        "The ELMAH error log is exposed",
        Matcher::BodyContains(&["<title>Error log for", "ELMAH"]),
    )
    .at(&["elmah.axd"])
    .if_hinted(ASP_NET)
    .with_severity(Severity::High),
];

const ASP_NET: &[&str] = &["asp.net", "x-aspnet", "__viewstate", "microsoft-iis"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    #[tokio::test]
    async fn each_page_is_a_finding_of_its_own() {
        let pages = [
            (
                "/server-status",
                StubResponse::html("<h1>Apache Server Status for acme.test</h1>"),
            ),
            ("/metrics", plain("# HELP up Up\n# TYPE up gauge\nup 1\n")),
            (
                "/actuator/env",
                plain(r#"{"activeProfiles":[],"propertySources":[]}"#),
            ),
        ];
        let verdict = over_http(&CHECK, serving(pages)).await;
        let found: Vec<&str> = verdict
            .violations()
            .iter()
            .map(|violation| violation.instance.as_str())
            .collect();
        assert_eq!(
            found,
            [
                "Apache server-status",
                "Prometheus metrics",
                "Spring Actuator environment"
            ]
        );
        assert_eq!(
            verdict.violations()[0].title.as_deref(),
            Some("Apache server-status is exposed")
        );
    }

    #[tokio::test]
    async fn other_pages_at_those_paths_pass() {
        let pages = [
            (
                "/metrics",
                StubResponse::html("<pre>\n# TYPE up gauge</pre>"),
            ),
            ("/info.php", StubResponse::html("PHP Version 8")),
        ];
        assert_eq!(over_http(&CHECK, serving(pages)).await, Verdict::Pass);
    }
}
