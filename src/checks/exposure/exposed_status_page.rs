use super::signs::{PHP, Proof, Sign, is_markup, look_for};
use crate::checks::{Check, Run};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "exposed_status_page",
    title: "A status or diagnostics page is public",
    severity: Severity::Medium,
    cwe: 200,
    tests: "A usual path gives Apache's or nginx's status, Prometheus metrics, `phpinfo()`, Spring's environment, Go's profiler index, or ASP.NET's trace or error log.",
    traffic: "GET of seven paths, and of up to two more for each of Apache, PHP and ASP.NET when the front page shows it.",
    remedy: "Turn the page off, or allow it only from your own monitoring.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(look_for(subject, SIGNS))),
};

const SIGNS: &[Sign] = &[
    Sign::new("Apache server-status", Proof::Says(&["<h1>Apache Server Status for"])).at(&["server-status"]),
    Sign::new("Apache server-info", Proof::Says(&["<title>Server Information</title>", "Apache Server Information"]))
        .at(&["server-info"])
        .if_hinted(&["server: apache"]),
    Sign::new("nginx status", Proof::Begins(b"Active connections: ")).at(&["nginx_status"]).rated(Severity::Low),
    Sign::new(
        "Prometheus metrics",
        Proof::Test(|_, text| !is_markup(text) && text.lines().any(|line| line.starts_with("# TYPE "))),
    )
    .at(&["metrics"])
    .rated(Severity::Low),
    Sign::new("phpinfo", Proof::Says(&["phpinfo()</title>", "PHP Version"])).at(&["phpinfo.php", "info.php"]),
    Sign::new("PHP-FPM status", Proof::Test(|_, text| text.starts_with("pool:") && text.contains("process manager:")))
        .at(&["status", "fpm-status"])
        .if_hinted(PHP)
        .rated(Severity::Low),
    Sign::new(
        "Spring Actuator environment",
        Proof::Test(|_, text| text.starts_with('{') && text.contains("\"propertySources\"")),
    )
    .at(&["actuator/env"])
    .rated(Severity::High),
    Sign::new("Go profiler", Proof::Says(&["<title>/debug/pprof/</title>", "goroutine"])).at(&["debug/pprof/"]),
    Sign::new("ASP.NET trace", Proof::Says(&["<h1>Application Trace</h1>"]))
        .at(&["trace.axd"])
        .if_hinted(ASP_NET)
        .rated(Severity::High),
    Sign::new("ELMAH error log", Proof::Says(&["<title>Error log for", "ELMAH"]))
        .at(&["elmah.axd"])
        .if_hinted(ASP_NET)
        .rated(Severity::High),
];

const ASP_NET: &[&str] = &["asp.net", "x-aspnet", "__viewstate", "microsoft-iis"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    #[tokio::test]
    async fn each_page_is_a_finding_of_its_own() {
        let pages = [
            ("/server-status", Reply::html("<h1>Apache Server Status for acme.test</h1>")),
            ("/metrics", plain("# HELP up Up\n# TYPE up gauge\nup 1\n")),
            ("/actuator/env", plain(r#"{"activeProfiles":[],"propertySources":[]}"#)),
        ];
        let verdict = over_http(&CHECK, serving(pages)).await;
        let found: Vec<&str> = verdict.failures().iter().map(|failure| failure.instance.as_str()).collect();
        assert_eq!(found, ["Apache server-status", "Prometheus metrics", "Spring Actuator environment"]);
    }

    #[tokio::test]
    async fn other_pages_at_those_paths_pass() {
        let pages =
            [("/metrics", Reply::html("<pre>\n# TYPE up gauge</pre>")), ("/info.php", Reply::html("PHP Version 8"))];
        assert_eq!(over_http(&CHECK, serving(pages)).await, Verdict::Pass);
    }
}
