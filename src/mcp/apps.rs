//! MCP Apps: the dashboard's summary and graph, as one page that a client shows beside a tool's
//! result.

use std::sync::LazyLock;

use regex::Regex;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use serde_json::{Value, json};

/// Links the page from the definition of a tool whose result it shows, if the client renders such
/// pages.
pub(super) fn linked(mut definition: Value, context: &RequestContext<RoleServer>) -> Value {
    if TOOLS.iter().any(|name| definition["name"] == *name) && renders(context) {
        definition["_meta"]["ui"] = json!({ "resourceUri": URI });
    }
    definition
}

/// Returns the page if `uri` names it. The page holds no data and declares no origin, so it reaches
/// the server only through the tool calls that its host allows.
pub(super) fn read(uri: &str) -> Option<Value> {
    let meta = json!({ "ui": { "prefersBorder": true } });
    (uri == URI).then(|| json!([{ "uri": URI, "mimeType": MEDIA, "text": *PAGE, "_meta": meta }]))
}

fn renders(context: &RequestContext<RoleServer>) -> bool {
    let declared = context
        .client_capabilities()
        .and_then(|capabilities| capabilities.extensions?.remove(EXTENSION));
    let media = declared
        .as_ref()
        .and_then(|declared| declared.get("mimeTypes")?.as_array());
    media.is_some_and(|media| media.contains(&MEDIA.into()))
}

/// A host accepts a single document, so the modules are concatenated and their imports removed.
static PAGE: LazyLock<String> = LazyLock::new(|| {
    let joined = MODULES.concat();
    let script = Regex::new(r"(?m)^import [^;]+;\n")
        .map(|imports| imports.replace_all(&joined, "").into_owned());
    let (script, style, version) = (
        script.unwrap_or_default(),
        STYLES.concat(),
        env!("CARGO_PKG_VERSION"),
    );
    format!(
        "<!doctype html><html lang=\"en\" data-version=\"{version}\"><head><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <title>Vedette</title>\
         <style>{style}</style></head><body class=\"app\">\
         <script type=\"module\">{script}</script></body></html>"
    )
});

const EXTENSION: &str = "io.modelcontextprotocol/ui";
const MEDIA: &str = "text/html;profile=mcp-app";
const URI: &str = "ui://vedette/estate";
const TOOLS: [&str; 2] = ["graph_summary", "query_graph"];

const STYLES: &[&str] = &[
    include_str!("../../dashboard/styles/base.css"),
    include_str!("../../dashboard/styles/widgets.css"),
    include_str!("../../dashboard/styles/views.css"),
];

/// Each module comes after those that it imports, and no two may declare the same name.
const MODULES: &[&str] = &[
    include_str!("../../dashboard/lib/dom.js"),
    include_str!("../../dashboard/lib/format.js"),
    include_str!("../../dashboard/lib/icons.js"),
    include_str!("../../dashboard/lib/widgets.js"),
    include_str!("../../dashboard/lib/table.js"),
    include_str!("../../dashboard/views/columns.js"),
    include_str!("../../dashboard/views/coverage.js"),
    include_str!("../../dashboard/views/trend.js"),
    include_str!("../../dashboard/views/summary.js"),
    include_str!("../../dashboard/views/graph-grouping.js"),
    include_str!("../../dashboard/views/graph-queries.js"),
    include_str!("../../dashboard/views/graph-loader.js"),
    include_str!("../../dashboard/views/graph-diagram.js"),
    include_str!("../../dashboard/views/graph.js"),
    include_str!("../../dashboard/app/host.js"),
    include_str!("../../dashboard/app/main.js"),
];
