//! The MCP tools.
//!
//! Each tool is one file, or shares a file with closely related tools, and is one line in [`all`].
//! Such a file declares the tool's metadata, its `Input` and `Output` types, and its handler. The
//! doc comments on those types become the schema descriptions that agents read. [`team`] holds the
//! operations that only REST offers.

mod compare_versions;
mod control;
mod create_project;
mod export_project;
mod get_asset;
mod get_finding;
mod get_project;
mod get_recon_status;
mod get_screenshot;
mod graph_summary;
mod import_results;
mod list_assets;
mod list_changes;
mod list_files;
mod list_findings;
mod list_projects;
mod list_runs;
mod preflight;
mod presets;
mod query_graph;
mod schedule_recon;
mod set_mute_rules;
mod settings;
mod start_partial_recon;
mod start_recon;
pub mod team;
#[cfg(test)]
mod tests;
mod update_assets;
mod update_findings;
mod update_scope;
mod verify_scope;
mod versions;

use std::sync::LazyLock;

use super::Tool;

/// Returns every MCP tool, in the order in which they are listed.
pub fn all() -> &'static [Tool] {
    static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| {
        vec![
            list_projects::tool(),
            create_project::tool(),
            get_project::tool(),
            update_scope::tool(),
            verify_scope::tool(),
            preflight::tool(),
            start_recon::tool(),
            start_partial_recon::tool(),
            get_recon_status::tool(),
            control::stop(),
            control::pause(),
            control::resume(),
            list_runs::tool(),
            schedule_recon::tool(),
            graph_summary::tool(),
            list_assets::tool(),
            get_asset::tool(),
            update_assets::tool(),
            query_graph::tool(),
            list_findings::tool(),
            get_finding::tool(),
            update_findings::tool(),
            set_mute_rules::tool(),
            versions::list(),
            versions::manage(),
            compare_versions::tool(),
            list_changes::tool(),
            list_files::tool(),
            get_screenshot::tool(),
            import_results::tool(),
            export_project::tool(),
            presets::list(),
            presets::apply(),
            presets::save(),
            settings::get(),
            settings::update(),
        ]
    });
    &ALL
}

/// Finds an MCP tool by name.
pub fn named(name: &str) -> Option<&'static Tool> {
    all().iter().find(|tool| tool.name == name)
}

/// Finds an MCP tool or a REST-only operation by name.
pub fn operation(name: &str) -> Option<&'static Tool> {
    all()
        .iter()
        .chain(team::all())
        .find(|tool| tool.name == name)
}

/// The imports that every tool's file needs.
mod prelude {
    pub(super) use schemars::JsonSchema;
    pub(super) use serde::{Deserialize, Serialize};

    pub(super) use crate::model::Permission;
    pub(super) use crate::service::lookup::{self, VersionSelector};
    pub(super) use crate::service::page::{
        PAGE_BUDGET, Page, PageWithAdvice, Paging, json_size, take_within,
    };
    pub(super) use crate::service::tool::ToolMetadata;
    pub(super) use crate::service::{Call, Code, Effect, Error, Result, Tool};
}
