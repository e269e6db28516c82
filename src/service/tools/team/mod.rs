//! Operations that REST offers and MCP does not: an admin's, and the views of a whole organisation.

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

use super::prelude::{About, Deserialize, Effect, JsonSchema, Permission, Tool};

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
struct Nothing {}

/// For an operation that needs no scope but `recon:read`.
fn about(
    name: &'static str,
    title: &'static str,
    description: &'static str,
    effect: Effect,
) -> About {
    About {
        name,
        title,
        description,
        permission: Permission::Read,
        effect,
    }
}
