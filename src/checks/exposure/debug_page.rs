//! Reports web frameworks that run in debug mode.

use super::signatures::{Matcher, PageKind, Signature, match_signatures};
use crate::checks::{Check, CheckFn};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "debug_page",
    title: "The application runs in debug mode",
    severity: Severity::Medium,
    cwe: 489,
    tests: "An error page is the debug page of Django, Flask, Rails, Laravel, Symfony, ASP.NET or \
        Express, or a debugger's own page is served.",
    impact: "Debug pages disclose source code, settings and secrets, and some debuggers let a \
        visitor run code.",
    traffic: "One GET request goes to a random path, and at most one more is sent for each \
        framework that the front page reveals. No error is provoked.",
    remedy: "Turn debug mode off in production, and replace the secrets that its pages showed.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Error_Handling_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(match_signatures(subject, SIGNATURES))),
};

const SIGNATURES: &[Signature] = &[
    Signature::new(
        "Django",
        "Django runs in debug mode",
        Matcher::BodyContains(&["<code>DEBUG = True</code>"]),
    )
    .on(PageKind::ErrorPages),
    Signature::new(
        "Django traceback",
        "Django shows debug tracebacks",
        Matcher::BodyContains(&["<th>Django Version:</th>", "<th>Exception Type:</th>"]),
    )
    .on(PageKind::ErrorPages)
    .with_severity(Severity::High),
    Signature::new(
        "Werkzeug debugger",
        "The Werkzeug debugger is exposed",
        Matcher::BodyContains(&["Werkzeug Debugger</title>", "__debugger__"]),
    )
    .on(PageKind::ErrorPages)
    .at(&["console"])
    .if_hinted(&["server: werkzeug"])
    .with_severity(Severity::High),
    Signature::new(
        "Rails",
        "Rails shows detailed exception pages",
        Matcher::BodyContains(&["<title>Action Controller: Exception caught</title>"]),
    )
    .on(PageKind::ErrorPages),
    Signature::new(
        "Laravel Ignition",
        "Laravel Ignition is exposed",
        Matcher::BodyContains(&["\"can_execute_commands\""]),
    )
    .at(&["_ignition/health-check"])
    .if_hinted(&["laravel"])
    .with_severity(Severity::High),
    Signature::new(
        "Whoops",
        "Whoops shows PHP debug pages",
        Matcher::BodyContains(&["class=\"Whoops container\""]),
    )
    .on(PageKind::ErrorPages)
    .with_severity(Severity::High),
    Signature::new(
        "Symfony profiler",
        "The Symfony profiler is exposed",
        Matcher::BodyContains(&["Symfony Profiler</title>"]),
    )
    .at(&["_profiler/empty/search/results?limit=1"])
    .if_hinted(&["x-debug-token", "sf-toolbar"])
    .with_severity(Severity::High),
    Signature::new(
        "ASP.NET",
        "ASP.NET shows stack traces",
        Matcher::BodyContains(&["<b>Stack Trace:</b>", "Server Error in"]),
    )
    .on(PageKind::ErrorPages),
    Signature::new(
        "Express",
        "Express shows stack traces",
        Matcher::BodyContains(&["<br> &nbsp; &nbsp;at ", "node_modules"]),
    )
    .on(PageKind::ErrorPages)
    .with_severity(Severity::Low),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    const DJANGO: &str = "<p>You have <code>DEBUG = True</code> in your settings file.</p>";

    #[tokio::test]
    async fn the_error_for_a_random_path_shows_debug_mode() {
        let handler = |request: &RecordedRequest| {
            if request.path == "/" {
                StubResponse::html("Shop")
            } else {
                StubResponse::new(404, "text/html", DJANGO)
            }
        };
        assert_eq!(
            only_violation(over_http(&CHECK, handler).await).instance,
            "Django"
        );
    }

    #[tokio::test]
    async fn an_article_about_debug_mode_passes() {
        assert_eq!(
            over_http(&CHECK, serving([("/", StubResponse::html(DJANGO))])).await,
            Verdict::Pass
        );
    }
}
