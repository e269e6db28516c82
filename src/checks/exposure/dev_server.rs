use super::signs::{Proof, Seen, Sign, look_for};
use crate::checks::{Check, Run};
use crate::model::Severity;
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "dev_server",
    title: "A development server is public",
    severity: Severity::Medium,
    cwe: 489,
    tests: "The `Server` header names a server that is made for development only, or the site serves the live-reload client of Vite, webpack, Next.js or Browsersync.",
    traffic: "One GET for each such tool that the front page shows.",
    remedy: "Serve a production build from a production server, and bind development servers to loopback.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(look_for(subject, SIGNS))),
};

fn is_script(answer: &Response) -> bool {
    answer.media_type().contains("javascript")
}

const SIGNS: &[Sign] = &[
    Sign::new("Werkzeug", Proof::Server("Werkzeug/")).on(Seen::Front),
    Sign::new("Python WSGIServer", Proof::Server("WSGIServer/")).on(Seen::Front),
    Sign::new("Python http.server", Proof::Server("SimpleHTTP/")).on(Seen::Front),
    Sign::new("Vite", Proof::Test(|answer, text| is_script(answer) && text.contains("vite")))
        .at(&["@vite/client"])
        .if_hinted(&["/@vite/client"])
        .rated(Severity::High),
    Sign::new("webpack-dev-server", Proof::Test(|answer, text| is_script(answer) && text.contains("webpack")))
        .at(&["webpack-dev-server.js"])
        .if_hinted(&["/webpack-dev-server.js"]),
    Sign::new("Next.js", Proof::Begins(b"{\"pages\":"))
        .at(&["_next/static/development/_devPagesManifest.json"])
        .if_hinted(&["/_next/static/development/", "\"buildid\":\"development\""]),
    Sign::new("Browsersync", Proof::Test(|answer, _| is_script(answer)))
        .at(&["browser-sync/browser-sync-client.js"])
        .if_hinted(&["browser-sync-client"]),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    #[tokio::test]
    async fn the_server_header_shows_one() {
        let answer = |_: &Asked| Reply::html("Shop").header("server", "Werkzeug/3.0.1 Python/3.12.1");
        assert_eq!(only_failure(over_http(&CHECK, answer).await).instance, "Werkzeug");
    }

    #[tokio::test]
    async fn a_reload_client_counts_only_if_it_is_served() {
        let front = || ("/", Reply::html("<script type=module src=/@vite/client></script>"));
        let client =
            ("/@vite/client", Reply::new(200, "text/javascript", "import '/node_modules/vite/dist/client/env.mjs'"));
        assert_eq!(only_failure(over_http(&CHECK, serving([front(), client])).await).instance, "Vite");
        assert_eq!(over_http(&CHECK, serving([front()])).await, Verdict::Pass);
    }
}
