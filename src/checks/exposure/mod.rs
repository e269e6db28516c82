//! Checks for files, pages and consoles that should not be public.
//!
//! Most of them are a table of signatures, which `signatures` requests and matches. The others have
//! their own logic.

mod debug_page;
mod dev_server;
mod directory_listing;
mod exposed_backup;
mod exposed_env;
mod exposed_git;
mod exposed_status_page;
mod exposed_working_copy;
mod kubernetes_api_exposed;
mod open_console;
mod signatures;
mod unfinished_installer;

use super::Check;

pub(super) const CHECKS: &[Check] = &[
    debug_page::CHECK,
    dev_server::CHECK,
    directory_listing::CHECK,
    exposed_backup::CHECK,
    exposed_env::CHECK,
    exposed_git::CHECK,
    exposed_status_page::CHECK,
    exposed_working_copy::CHECK,
    kubernetes_api_exposed::CHECK,
    open_console::CHECK,
    unfinished_installer::CHECK,
];
