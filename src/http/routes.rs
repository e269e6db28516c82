//! Every route but `/mcp` and the dashboard's files. The router, the OpenAPI document and the access test are all made
//! from this table.
//!
//! A tool is served without a line here. One in `PLACES` gives it a better path, and one in `own` adds any other handler.

use std::sync::{Arc, LazyLock};

use axum::handler::Handler;
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Extension, Json};
use http::Method;
use serde_json::Value;

use super::{auth, files, monitor, rest};
use crate::service::{Service, Tool, tools};

pub struct Route {
    pub method: Method,
    pub path: String,
    /// That of its tool, if it has one.
    pub name: &'static str,
    pub access: Access,
    pub(super) target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Open,
    /// The handler finds the [`Caller`](crate::service::Caller) in the request's extensions.
    Token,
}

#[expect(
    clippy::large_enum_variant,
    reason = "there is one list of them, made once"
)]
pub(super) enum Target {
    /// Each part of the path but `{org}` is an argument.
    Tool(&'static Tool),
    Own {
        summary: &'static str,
        /// The media type of its answer.
        gives: &'static str,
        handler: MethodRouter<Arc<Service>>,
    },
}

/// Gives the OpenAPI document. That is made from this table, so the router hands it in.
#[derive(Clone, Copy)]
pub(super) struct Description(pub(super) fn() -> &'static Value);

pub fn all() -> &'static [Route] {
    static ALL: LazyLock<Vec<Route>> =
        LazyLock::new(|| own().into_iter().chain(of_tools()).collect());
    &ALL
}

impl Route {
    pub(super) fn handler(&self) -> MethodRouter<Arc<Service>> {
        match &self.target {
            Target::Own { handler, .. } => handler.clone(),
            &Target::Tool(tool) => on(filter(&self.method), move |service, caller, request| {
                rest::call(tool, service, caller, request)
            }),
        }
    }
}

/// The routes that have a handler of their own.
fn own() -> Vec<Route> {
    use Access::{Open, Token};
    let (issuer, of_mcp) = ("Name the OAuth issuer", format!("{}/mcp", auth::METADATA));
    vec![
        route(
            Open,
            Method::GET,
            "/healthz",
            "health",
            "Say that the process is up",
            JSON,
            monitor::health,
        ),
        route(
            Open,
            Method::GET,
            "/readyz",
            "readiness",
            "Say whether it can serve",
            JSON,
            monitor::readiness,
        ),
        route(
            Token,
            Method::GET,
            "/metrics",
            "metrics",
            "Give an admin the metrics",
            "text/plain",
            monitor::metrics,
        ),
        route(
            Open,
            Method::GET,
            auth::METADATA,
            "resource_metadata",
            issuer,
            JSON,
            auth::metadata,
        ),
        route(
            Open,
            Method::GET,
            &of_mcp,
            "mcp_resource_metadata",
            issuer,
            JSON,
            auth::metadata,
        ),
        route(
            Open,
            Method::GET,
            "/api/v1/openapi.json",
            "openapi",
            "Give this document",
            JSON,
            describe,
        ),
        route(
            Open,
            Method::POST,
            "/api/v1/auth/login",
            "sign_in",
            "Sign in",
            JSON,
            auth::sign_in,
        ),
        route(
            Open,
            Method::GET,
            files::CONTENT,
            "download_file",
            "Follow a signed link",
            BYTES,
            files::download,
        ),
    ]
}

async fn describe(
    Extension(Description(document)): Extension<Description>,
) -> Json<&'static Value> {
    Json(document())
}

fn route<T: 'static>(
    access: Access,
    method: Method,
    path: &str,
    name: &'static str,
    summary: &'static str,
    gives: &'static str,
    handler: impl Handler<T, Arc<Service>>,
) -> Route {
    let target = Target::Own {
        summary,
        gives,
        handler: on(filter(&method), handler),
    };
    Route {
        method,
        path: path.to_owned(),
        name,
        access,
        target,
    }
}

fn filter(method: &Method) -> MethodFilter {
    MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::POST)
}

/// A tool that [`PLACES`] does not name is served under `tools/`, so that REST lacks none.
fn of_tools() -> impl Iterator<Item = Route> {
    tools::all().iter().chain(tools::team::all()).map(|tool| {
        let place = PLACES.iter().find(|(name, ..)| *name == tool.name);
        let (method, path) = place.map_or_else(
            || (Method::POST, format!("ORG/tools/{}", tool.name)),
            |(_, method, path)| (method.clone(), (*path).to_owned()),
        );
        let path = path
            .replace("PROJECT", "ORG/projects/{project}")
            .replace("ORG", "organizations/{org}");
        Route {
            method,
            path: format!("/api/v1/{path}"),
            name: tool.name,
            access: Access::Token,
            target: Target::Tool(tool),
        }
    })
}

pub(super) const JSON: &str = "application/json";
const BYTES: &str = "application/octet-stream";

static PLACES: &[(&str, Method, &str)] = &[
    ("get_me", Method::GET, "me"),
    ("sign_out", Method::POST, "auth/logout"),
    ("change_password", Method::PUT, "me/password"),
    ("check_update", Method::GET, "updates"),
    ("list_users", Method::GET, "users"),
    ("create_user", Method::POST, "users"),
    ("update_user", Method::PATCH, "users/{user}"),
    ("remove_user", Method::DELETE, "users/{user}"),
    ("retry_job", Method::POST, "scan-jobs/{job}/retry"),
    ("create_organization", Method::POST, "organizations"),
    ("get_limits", Method::GET, "ORG/limits"),
    ("update_limits", Method::PATCH, "ORG/limits"),
    ("list_tokens", Method::GET, "ORG/tokens"),
    ("create_token", Method::POST, "ORG/tokens"),
    ("revoke_token", Method::DELETE, "ORG/tokens/{token}"),
    ("list_members", Method::GET, "ORG/members"),
    ("set_member", Method::PUT, "ORG/members/{user}"),
    ("remove_member", Method::DELETE, "ORG/members/{user}"),
    ("list_audit", Method::GET, "ORG/audit"),
    ("list_scans", Method::GET, "ORG/scans"),
    ("start_recon", Method::POST, "ORG/scans"),
    ("list_exposure_changes", Method::GET, "ORG/changes"),
    ("list_org_files", Method::GET, "ORG/files"),
    ("get_file", Method::GET, "ORG/files/{file}"),
    ("list_presets", Method::GET, "ORG/presets"),
    ("list_projects", Method::GET, "ORG/projects"),
    ("create_project", Method::POST, "ORG/projects"),
    ("get_project", Method::GET, "PROJECT"),
    ("update_scope", Method::PATCH, "PROJECT/scope"),
    ("decide_scope", Method::POST, "PROJECT/scope/decisions"),
    ("verify_scope", Method::POST, "PROJECT/scope/proofs"),
    ("preflight", Method::GET, "PROJECT/preflight"),
    ("list_runs", Method::GET, "PROJECT/scans"),
    ("start_partial_recon", Method::POST, "PROJECT/partial-scans"),
    ("get_recon_status", Method::GET, "PROJECT/scans/{run}"),
    ("stop_recon", Method::POST, "PROJECT/scans/{run}/stop"),
    ("pause_recon", Method::POST, "PROJECT/scans/{run}/pause"),
    ("resume_recon", Method::POST, "PROJECT/scans/{run}/resume"),
    (
        "accept_removals",
        Method::POST,
        "PROJECT/scans/{run}/accepted-removals",
    ),
    ("schedule_recon", Method::POST, "PROJECT/schedules"),
    ("graph_summary", Method::GET, "PROJECT/summary"),
    ("list_assets", Method::GET, "PROJECT/assets"),
    ("update_assets", Method::PATCH, "PROJECT/assets"),
    ("get_asset", Method::GET, "PROJECT/assets/{asset}"),
    ("query_graph", Method::POST, "PROJECT/graph/queries"),
    ("list_findings", Method::GET, "PROJECT/findings"),
    ("update_findings", Method::PATCH, "PROJECT/findings"),
    ("get_finding", Method::GET, "PROJECT/findings/{finding}"),
    ("set_mute_rules", Method::POST, "PROJECT/mute-rules"),
    ("list_versions", Method::GET, "PROJECT/versions"),
    ("manage_version", Method::POST, "PROJECT/versions/{version}"),
    ("compare_versions", Method::GET, "PROJECT/differences"),
    ("list_changes", Method::GET, "PROJECT/changes"),
    ("list_files", Method::GET, "PROJECT/files"),
    ("get_screenshot", Method::GET, "PROJECT/screenshot"),
    ("import_results", Method::POST, "PROJECT/imports"),
    ("export_project", Method::GET, "PROJECT/export"),
    ("get_report", Method::GET, "PROJECT/report"),
    ("get_settings", Method::GET, "PROJECT/settings"),
    ("update_settings", Method::PATCH, "PROJECT/settings"),
    ("update_rules", Method::PATCH, "PROJECT/rules"),
    ("apply_preset", Method::PUT, "PROJECT/preset"),
    ("save_preset", Method::POST, "PROJECT/presets"),
];
