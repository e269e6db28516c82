//! What a client can attach to a conversation, and the completion of names. A project's data comes through its tools.

use percent_encoding::percent_decode_str;
use rmcp::ErrorData;
use serde_json::{Map, Value, json};

use super::McpServer;
use crate::checks;
use crate::model::Stage;
use crate::model::text::quoted;
use crate::service::{self, Caller, Code};

pub(super) fn list() -> Value {
    json!([
        { "uri": GRAPH, "name": "graph", "description": "The types, attributes and relations of the graph.", "mimeType": MARKDOWN },
        { "uri": CHECKS, "name": "checks", "description": "Every check, with its severity and what it tests.", "mimeType": MARKDOWN },
    ])
}

pub(super) fn templates() -> Value {
    let uri = "vedette://projects/{project}/summary";
    let summary = json!({ "uriTemplate": uri, "name": "summary", "description": "A project's counts, top risks and change.", "mimeType": JSON });
    [summary].into_iter().chain(super::reports::templates()).collect()
}

impl McpServer {
    pub(super) async fn read(&self, caller: &Caller, uri: &str) -> Result<Value, ErrorData> {
        if let Some(report) = self.report(caller, uri).await.transpose().map_err(|error| refusal(&error))? {
            return Ok(json!([{ "uri": uri, "mimeType": report.media_type, "text": report.content }]));
        }
        let project = uri.strip_prefix("vedette://projects/").and_then(|rest| rest.strip_suffix("/summary"));
        let (media, text) = match (uri, project) {
            (GRAPH, _) => (MARKDOWN, include_str!("../../prompts/graph.md").to_owned()),
            (CHECKS, _) => {
                let lines = checks::all()
                    .iter()
                    .map(|check| format!("- `{}` ({}): {}\n", check.id, check.severity, check.tests));
                (MARKDOWN, lines.collect())
            }
            (_, Some(project)) => {
                let summary = self.ask(
                    caller,
                    "graph_summary",
                    ("project", percent_decode_str(project).decode_utf8_lossy().into()),
                );
                (JSON, summary.await.map_err(|error| refusal(&error))?.to_string())
            }
            _ => return Err(ErrorData::resource_not_found(format!("there is no resource {}", quoted(uri)), None)),
        };
        Ok(json!([{ "uri": uri, "mimeType": media, "text": text }]))
    }

    /// The names that begin with what has been typed, of those that the caller may list.
    pub(super) async fn completions(&self, caller: &Caller, argument: &str, typed: &str) -> Value {
        let listed = async |tool| {
            let page = self.ask(caller, tool, ("limit", 200.into())).await.unwrap_or_default();
            page["items"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|item| item["name"].as_str().map(str::to_owned))
                .collect()
        };
        let mut names: Vec<String> = match argument {
            "project" => listed("list_projects").await,
            "preset" => listed("list_presets").await,
            "stage" => Stage::ALL.iter().map(Stage::to_string).collect(),
            _ => Vec::new(),
        };
        names.retain(|name| name.to_lowercase().starts_with(&typed.to_lowercase()));
        let total = names.len();
        names.truncate(MAX_COMPLETIONS);
        json!({ "values": names, "total": total, "hasMore": total > MAX_COMPLETIONS })
    }

    async fn ask(&self, caller: &Caller, tool: &str, (name, value): (&str, Value)) -> service::Result<Value> {
        Ok(self.service.call(caller, tool, Map::from_iter([(name.to_owned(), value)]), None).await?.value)
    }
}

fn refusal(error: &service::Error) -> ErrorData {
    match error.code {
        Code::NotFound => ErrorData::resource_not_found(error.to_string(), None),
        Code::Internal | Code::Unavailable => ErrorData::internal_error(error.to_string(), None),
        _ => ErrorData::invalid_request(error.to_string(), None),
    }
}

const GRAPH: &str = "vedette://graph";
const CHECKS: &str = "vedette://checks";
const MARKDOWN: &str = "text/markdown";
const JSON: &str = "application/json";
/// The protocol's limit.
const MAX_COMPLETIONS: usize = 100;
