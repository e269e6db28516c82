//! Serves the dashboard's files, which are embedded in the binary. They hold no data: the page
//! fetches that from the REST API with its user's token.

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::get;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};

pub(super) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let path = if name == INDEX {
            "/".to_owned()
        } else {
            format!("/dashboard/{name}")
        };
        router.route(&path, get(move || async move { file(name, text) }))
    })
}

fn file(name: &str, text: &'static str) -> impl IntoResponse + use<> {
    let media = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    (
        [
            (CONTENT_TYPE, media),
            (CONTENT_SECURITY_POLICY, POLICY),
            (REFERRER_POLICY, "same-origin"),
        ],
        text,
    )
}

/// With Trusted Types required and none allowed, the browser refuses to parse any string as HTML or
/// script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const INDEX: &str = "index.html";

macro_rules! embedded {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../../dashboard/", $name)))),*] };
}

static FILES: &[(&str, &str)] = embedded![
    "index.html",
    "icon.svg",
    "lib/dom.js",
    "lib/format.js",
    "lib/icons.js",
    "lib/table.js",
    "lib/widgets.js",
    "pages/asset.js",
    "pages/changes.js",
    "pages/finding.js",
    "pages/findings.js",
    "pages/graph.js",
    "pages/inventory.js",
    "pages/overview.js",
    "pages/pending-removals.js",
    "pages/projects.js",
    "pages/report.js",
    "pages/runs.js",
    "pages/scope.js",
    "pages/sign-in.js",
    "pages/start-run.js",
    "pages/tokens.js",
    "pages/triage.js",
    "styles/base.css",
    "styles/pages.css",
    "styles/shell.css",
    "styles/views.css",
    "styles/widgets.css",
    "views/columns.js",
    "views/coverage.js",
    "views/graph-diagram.js",
    "views/graph-grouping.js",
    "views/graph-loader.js",
    "views/graph-queries.js",
    "views/graph.js",
    "views/summary.js",
    "views/trend.js",
    "web/api.js",
    "web/forms.js",
    "web/layout.js",
    "web/main.js",
    "web/routes.js",
    "web/screenshot.js",
    "web/session.js",
    "web/shortcuts.js",
    "web/sidebar.js",
    "web/theme.js",
];

#[cfg(test)]
mod tests {
    use std::path::Path;

    #[test]
    fn every_file_of_the_dashboard_is_served() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("dashboard");
        for folder in ["lib", "pages", "styles", "views", "web"] {
            for entry in root.join(folder).read_dir().unwrap() {
                let name = format!("{folder}/{}", entry.unwrap().file_name().display());
                assert!(
                    super::FILES.iter().any(|(served, _)| *served == name),
                    "add {name} to FILES"
                );
            }
        }
    }
}
