//! Completes the arguments of prompts and resources.

use serde_json::{Value, json};

use super::McpServer;
use crate::checks;
use crate::model::Stage;
use crate::service::Caller;

impl McpServer {
    /// Returns the names that begin with `typed`, among those that the caller may list. `project`
    /// is the value of that argument, if it has already been filled in.
    pub(super) async fn completions(
        &self,
        caller: &Caller,
        argument: &str,
        typed: &str,
        project: Option<&str>,
    ) -> Value {
        let mut names: Vec<String> = match (argument, project) {
            ("project", _) => self.names(caller, "list_projects", json!({}), "name").await,
            ("preset", _) => self.names(caller, "list_presets", json!({}), "name").await,
            ("finding", Some(project)) => {
                self.names(caller, "list_findings", json!({ "project": project }), "id")
                    .await
            }
            ("stage", _) => Stage::ALL.iter().map(Stage::to_string).collect(),
            ("check", _) => checks::all()
                .iter()
                .map(|check| check.id.to_owned())
                .collect(),
            _ => Vec::new(),
        };
        names.retain(|name| name.to_lowercase().starts_with(&typed.to_lowercase()));
        let total = names.len();
        names.truncate(MAX_COMPLETIONS);
        json!({ "values": names, "total": total, "hasMore": total > MAX_COMPLETIONS })
    }

    /// Returns one field of the items on a list's first pages. The result is empty if the caller
    /// may not read the list.
    pub(super) async fn names(
        &self,
        caller: &Caller,
        tool: &str,
        mut arguments: Value,
        field: &str,
    ) -> Vec<String> {
        let mut names = Vec::new();
        arguments["limit"] = 200.into();
        for _ in 0..MAX_PAGES {
            let Ok(page) = self.call_for_value(caller, tool, arguments.clone()).await else {
                break;
            };
            let items = page["items"].as_array().into_iter().flatten();
            names.extend(items.filter_map(|item| item[field].as_str().map(str::to_owned)));
            arguments["cursor"] = page["next_cursor"].clone();
            if arguments["cursor"].is_null() {
                break;
            }
        }
        names
    }
}

/// The protocol's limit.
const MAX_COMPLETIONS: usize = 100;
const MAX_PAGES: usize = 10;
