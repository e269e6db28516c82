//! The table of every route except `/mcp` and the dashboard's files. The router, the OpenAPI
//! document and the access test are all built from it.
//!
//! A new tool is served without an entry here. An entry in `TOOL_PATHS` gives it a better path, and
//! one in `custom_routes` adds any other handler.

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
    /// The operation's id. For a tool, it is the tool's name.
    pub name: &'static str,
    pub access: Access,
    pub(super) target: RouteTarget,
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
pub(super) enum RouteTarget {
    /// Every path parameter except `{org}` is an argument of the tool.
    Tool(&'static Tool),
    Custom {
        summary: &'static str,
        /// The media type of the response.
        media_type: &'static str,
        handler: MethodRouter<Arc<Service>>,
    },
}

/// Returns the OpenAPI document. The router injects it, because the document is built from this
/// table.
#[derive(Clone, Copy)]
pub(super) struct OpenApiSource(pub(super) fn() -> &'static Value);

pub fn all() -> &'static [Route] {
    static ALL: LazyLock<Vec<Route>> =
        LazyLock::new(|| custom_routes().into_iter().chain(tool_routes()).collect());
    &ALL
}

impl Route {
    pub(super) fn handler(&self) -> MethodRouter<Arc<Service>> {
        match &self.target {
            RouteTarget::Custom { handler, .. } => handler.clone(),
            &RouteTarget::Tool(tool) => {
                on(filter(&self.method), move |service, caller, request| {
                    rest::call(tool, service, caller, request)
                })
            }
        }
    }
}

/// Returns the routes that have their own handler instead of a tool.
fn custom_routes() -> Vec<Route> {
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
    Extension(OpenApiSource(document)): Extension<OpenApiSource>,
) -> Json<&'static Value> {
    Json(document())
}

fn route<T: 'static>(
    access: Access,
    method: Method,
    path: &str,
    name: &'static str,
    summary: &'static str,
    media_type: &'static str,
    handler: impl Handler<T, Arc<Service>>,
) -> Route {
    let target = RouteTarget::Custom {
        summary,
        media_type,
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

/// Returns a route for each tool. One that [`TOOL_PATHS`] does not list is served under `tools/`.
fn tool_routes() -> impl Iterator<Item = Route> {
    tools::all().iter().chain(tools::team::all()).map(|tool| {
        let listed = TOOL_PATHS.iter().find(|(name, ..)| *name == tool.name);
        let (method, path) = listed.map_or_else(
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
            target: RouteTarget::Tool(tool),
        }
    })
}

pub(super) const JSON: &str = "application/json";
const BYTES: &str = "application/octet-stream";

static TOOL_PATHS: &[(&str, Method, &str)] = &[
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
