use super::signs::{Proof, Seen, Sign, look_for};
use crate::checks::{Check, Run};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "debug_page",
    title: "The application runs in debug mode",
    severity: Severity::Medium,
    cwe: 489,
    tests: "An error page is the debug page of Django, Flask, Rails, Laravel, Symfony, ASP.NET or Express, or a debugger's own page is served.",
    traffic: "GET of one made-up path, and at most one more for each framework that the front page shows. No error is provoked.",
    remedy: "Turn debug mode off in production, and replace the secrets that its pages showed.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(look_for(subject, SIGNS))),
};

const SIGNS: &[Sign] = &[
    Sign::new("Django", Proof::Says(&["<code>DEBUG = True</code>"])).on(Seen::Errors),
    Sign::new("Django traceback", Proof::Says(&["<th>Django Version:</th>", "<th>Exception Type:</th>"]))
        .on(Seen::Errors)
        .rated(Severity::High),
    Sign::new("Werkzeug debugger", Proof::Says(&["Werkzeug Debugger</title>", "__debugger__"]))
        .on(Seen::Errors)
        .at(&["console"])
        .if_hinted(&["server: werkzeug"])
        .rated(Severity::High),
    Sign::new("Rails", Proof::Says(&["<title>Action Controller: Exception caught</title>"])).on(Seen::Errors),
    Sign::new("Laravel Ignition", Proof::Says(&["\"can_execute_commands\""]))
        .at(&["_ignition/health-check"])
        .if_hinted(&["laravel"])
        .rated(Severity::High),
    Sign::new("Whoops", Proof::Says(&["class=\"Whoops container\""])).on(Seen::Errors).rated(Severity::High),
    Sign::new("Symfony profiler", Proof::Says(&["Symfony Profiler</title>"]))
        .at(&["_profiler/empty/search/results?limit=1"])
        .if_hinted(&["x-debug-token", "sf-toolbar"])
        .rated(Severity::High),
    Sign::new("ASP.NET", Proof::Says(&["<b>Stack Trace:</b>", "Server Error in"])).on(Seen::Errors),
    Sign::new("Express", Proof::Says(&["<br> &nbsp; &nbsp;at ", "node_modules"])).on(Seen::Errors).rated(Severity::Low),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    const DJANGO: &str = "<p>You have <code>DEBUG = True</code> in your settings file.</p>";

    #[tokio::test]
    async fn the_error_for_a_made_up_path_shows_debug_mode() {
        let answer =
            |asked: &Asked| if asked.path == "/" { Reply::html("Shop") } else { Reply::new(404, "text/html", DJANGO) };
        assert_eq!(only_failure(over_http(&CHECK, answer).await).instance, "Django");
    }

    #[tokio::test]
    async fn an_article_about_debug_mode_passes() {
        assert_eq!(over_http(&CHECK, serving([("/", Reply::html(DJANGO))])).await, Verdict::Pass);
    }
}
