//! Groups of tools, so that a client need not load tools that it does not use.

use crate::model::vocabulary;

vocabulary! {
    pub enum Toolset { Scope, Scans, Graph, Findings, History, Files, Settings }
}

/// The toolsets that a server offers. An empty list means all of them.
#[derive(Clone, Debug, Default)]
pub struct Toolsets(pub Vec<Toolset>);

impl Toolset {
    /// Returns the names of the set's tools, separated by spaces.
    fn tools(self) -> &'static str {
        match self {
            Self::Scope => "create_project get_project update_scope verify_scope preflight",
            Self::Scans => {
                "preflight start_recon start_partial_recon get_recon_status stop_recon \
                 pause_recon resume_recon list_runs schedule_recon list_presets"
            }
            Self::Graph => "list_assets get_asset update_assets query_graph get_screenshot",
            Self::Findings => "list_findings get_finding update_findings set_mute_rules",
            Self::History => "list_versions manage_version compare_versions list_changes",
            Self::Files => "list_files import_results export_project",
            Self::Settings => "list_presets apply_preset save_preset get_settings update_settings",
        }
    }

    fn holds(self, tool: &str) -> bool {
        self.tools()
            .split(' ')
            .chain(COMMON_TOOLS)
            .any(|own| own == tool)
    }
}

impl Toolsets {
    pub(super) fn offer(&self, tool: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|set| set.holds(tool))
    }
}

/// These tools are in every set, because every conversation begins with them.
const COMMON_TOOLS: [&str; 2] = ["list_projects", "graph_summary"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::tools;

    #[test]
    fn the_toolsets_hold_every_tool_and_the_manual_lists_them() {
        for tool in tools::all() {
            assert!(
                Toolsets(Toolset::ALL.to_vec()).offer(tool.name),
                "{} is in no toolset",
                tool.name
            );
        }
        for set in Toolset::ALL {
            assert!(
                set.tools()
                    .split(' ')
                    .all(|name| tools::named(name).is_some()),
                "{set}"
            );
            let row = format!("| `{set}` | {} |", set.tools().replace(' ', ", "));
            assert!(
                include_str!("../../docs/reference/mcp.md").contains(&row),
                "docs/reference/mcp.md lacks {row}"
            );
        }
    }
}
