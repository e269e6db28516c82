//! Reports development servers and their live-reload clients.

use super::signatures::{Matcher, PageKind, Signature, match_signatures};
use crate::checks::{Check, CheckFn};
use crate::model::Severity;
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "dev_server",
    title: "A development server is exposed",
    severity: Severity::Medium,
    cwe: 489,
    tests: "The `Server` header names a server that is meant only for development, or the site \
        serves the live-reload client of Vite, webpack, Next.js or Browsersync.",
    impact: "Development servers are not hardened. They often serve source code, and some let an \
        attacker read other files on the host.",
    traffic: "One GET request is sent for each such tool that the front page reveals.",
    remedy: "Serve a production build from a production server, and bind development servers to \
        loopback.",
    reference: "https://cwe.mitre.org/data/definitions/489.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(match_signatures(subject, SIGNATURES))),
};

fn is_script(response: &Response) -> bool {
    response.media_type().contains("javascript")
}

const SIGNATURES: &[Signature] = &[
    Signature::new(
        "Werkzeug",
        "The Werkzeug development server is exposed",
        Matcher::ServerHeader("Werkzeug/"),
    )
    .on(PageKind::FrontPage),
    Signature::new(
        "Python WSGIServer",
        "Python's WSGIServer development server is exposed",
        Matcher::ServerHeader("WSGIServer/"),
    )
    .on(PageKind::FrontPage),
    Signature::new(
        "Python http.server",
        "Python's http.server is exposed",
        Matcher::ServerHeader("SimpleHTTP/"),
    )
    .on(PageKind::FrontPage),
    Signature::new(
        "Vite",
        "The Vite development server is exposed",
        Matcher::Custom(|response, text| is_script(response) && text.contains("vite")),
    )
    .at(&["@vite/client"])
    .if_hinted(&["/@vite/client"])
    .with_severity(Severity::High),
    Signature::new(
        "webpack-dev-server",
        "webpack-dev-server is exposed",
        Matcher::Custom(|response, text| is_script(response) && text.contains("webpack")),
    )
    .at(&["webpack-dev-server.js"])
    .if_hinted(&["/webpack-dev-server.js"]),
    Signature::new(
        "Next.js",
        "The Next.js development server is exposed",
        Matcher::BodyStartsWith(b"{\"pages\":"),
    )
    .at(&["_next/static/development/_devPagesManifest.json"])
    .if_hinted(&["/_next/static/development/", "\"buildid\":\"development\""]),
    Signature::new(
        "Browsersync",
        "The Browsersync development server is exposed",
        Matcher::Custom(|response, _| is_script(response)),
    )
    .at(&["browser-sync/browser-sync-client.js"])
    .if_hinted(&["browser-sync-client"]),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    #[tokio::test]
    async fn the_server_header_reveals_a_development_server() {
        let handler = |_: &RecordedRequest| {
            StubResponse::html("Shop").header("server", "Werkzeug/3.0.1 Python/3.12.1")
        };
        assert_eq!(
            only_violation(over_http(&CHECK, handler).await).instance,
            "Werkzeug"
        );
    }

    #[tokio::test]
    async fn a_reload_client_counts_only_if_it_is_served() {
        let front = || {
            (
                "/",
                StubResponse::html("<script type=module src=/@vite/client></script>"),
            )
        };
        let client = (
            "/@vite/client",
            StubResponse::new(
                200,
                "text/javascript",
                "import '/node_modules/vite/dist/client/env.mjs'",
            ),
        );
        assert_eq!(
            only_violation(over_http(&CHECK, serving([front(), client])).await).instance,
            "Vite"
        );
        assert_eq!(over_http(&CHECK, serving([front()])).await, Verdict::Pass);
    }
}
