//! The operations that REST offers and MCP does not: administration, and views of a whole
//! organisation.
//!
//! They are declared like MCP tools, and go through the same dispatcher. Each is one line in
//! [`all`].

mod accept_removals;
mod account;
mod audit_log;
mod decide_scope;
mod get_report;
mod limits;
mod organisation;
mod retry_job;
mod tokens;
mod users;

use std::sync::LazyLock;

use super::prelude::{Deserialize, Effect, JsonSchema, Permission, Tool, ToolMetadata};

/// The one operation whose project is found from a job id, which the dispatcher must know.
pub const RETRY_JOB: &str = "retry_job";

pub fn all() -> &'static [Tool] {
    static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| {
        vec![
            account::me(),
            account::sign_out(),
            account::change_password(),
            account::check_update(),
            tokens::list(),
            tokens::create(),
            tokens::revoke(),
            limits::show(),
            limits::update(),
            limits::rules(),
            users::create_organization(),
            organisation::scans(),
            organisation::changes(),
            organisation::files(),
            organisation::file(),
            get_report::tool(),
            retry_job::tool(),
            decide_scope::tool(),
            accept_removals::tool(),
            audit_log::tool(),
            users::list(),
            users::create(),
            users::update(),
            users::remove(),
            users::members(),
            users::set_member(),
            users::remove_member(),
        ]
    });
    &ALL
}

#[derive(Deserialize, JsonSchema)]
struct NoInput {}

/// Builds the metadata of an operation that needs only the scope `recon:read`.
fn metadata(
    name: &'static str,
    title: &'static str,
    description: &'static str,
    effect: Effect,
) -> ToolMetadata {
    ToolMetadata {
        name,
        title,
        description,
        permission: Permission::Read,
        effect,
    }
}
