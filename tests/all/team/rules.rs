//! The table of who may call each tool and route. It is written independently of the product, and a
//! tool or route without a line here fails the tests.

use serde_json::{Value, json};
use vedette::model::{AssetKey, AssetType, NewFile, Role};
use vedette::service::tools;
use vedette::store::Run;

use super::issuer::Issuer;
use super::server::{Client, PASSWORD, Server};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Who {
    /// Any caller, even without a token.
    Anyone,
    /// Any role that has the scope.
    Member,
    /// Any role but client.
    Staff,
    Admin,
    /// Any role, signed in with a password.
    Person,
    /// Any role but client, signed in with a password.
    StaffPerson,
    /// An admin signed in with a password, who acts as the operator.
    Operator,
}

pub(super) struct Rule {
    pub name: &'static str,
    pub who: Who,
    pub scope: &'static str,
    /// Valid arguments. A `$word` is a placeholder for one of [`Fixture::ids`], and `project` is
    /// added where a tool takes it.
    arguments: Value,
}

/// Returns the rules, in an order in which an admin can really make all these calls.
pub(super) fn all() -> Vec<Rule> {
    use Who::{Admin, Anyone, Member, Operator, Person, Staff, StaffPerson};
    let (read, none) = ("recon:read", || json!({}));
    let rules = [
        ("health", Anyone, "", none()),
        ("readiness", Anyone, "", none()),
        ("resource_metadata", Anyone, "", none()),
        ("mcp_resource_metadata", Anyone, "", none()),
        ("openapi", Anyone, "", none()),
        ("sign_in", Anyone, "", none()),
        ("download_file", Anyone, "", json!({ "file": "$file" })),
        ("get_me", Member, read, none()),
        ("get_limits", Member, read, none()),
        ("list_projects", Member, read, none()),
        ("list_presets", Member, read, none()),
        ("list_scans", Member, read, none()),
        ("list_exposure_changes", Member, read, none()),
        ("get_project", Member, read, none()),
        ("get_settings", Member, read, none()),
        ("preflight", Member, read, none()),
        ("list_runs", Member, read, none()),
        ("get_recon_status", Member, read, json!({ "run": "$run" })),
        ("graph_summary", Member, read, none()),
        ("list_assets", Member, read, none()),
        ("get_asset", Member, read, json!({ "asset": "$asset" })),
        (
            "query_graph",
            Member,
            read,
            json!({ "start": { "type": "subdomain" } }),
        ),
        ("list_findings", Member, read, none()),
        (
            "get_finding",
            Member,
            read,
            json!({ "finding": "$finding" }),
        ),
        ("list_versions", Member, read, none()),
        ("compare_versions", Member, read, json!({ "from": 0 })),
        ("list_changes", Member, read, none()),
        ("list_files", Member, read, none()),
        ("list_org_files", Member, read, none()),
        ("get_file", Member, read, json!({ "file": "$file" })),
        (
            "get_screenshot",
            Member,
            read,
            json!({ "site": "https://$asset" }),
        ),
        ("export_project", Member, read, json!({ "format": "jsonl" })),
        ("get_report", Member, read, none()),
        (
            "import_results",
            Staff,
            "recon:import",
            json!({ "content": "new.acme.test", "dry_run": true }),
        ),
        (
            "create_project",
            Staff,
            "project:create",
            json!({ "name": "another" }),
        ),
        (
            "update_scope",
            Staff,
            "project:rescope",
            json!({ "add": ["later.test"] }),
        ),
        ("verify_scope", Staff, "project:rescope", none()),
        (
            "update_assets",
            Staff,
            "triage:write",
            json!({ "assets": ["$asset"], "note": "seen" }),
        ),
        (
            "update_findings",
            Staff,
            "triage:write",
            json!({ "findings": ["$finding"], "mute": false, "reason": "seen" }),
        ),
        ("set_mute_rules", Staff, "triage:mute", none()),
        (
            "schedule_recon",
            Staff,
            "recon:schedule",
            json!({ "remove": "$schedule" }),
        ),
        (
            "update_settings",
            Staff,
            "recon:settings",
            json!({ "settings": { "max_pages": 5 } }),
        ),
        (
            "save_preset",
            Staff,
            "recon:settings",
            json!({ "name": "ours" }),
        ),
        (
            "apply_preset",
            Staff,
            "recon:settings",
            json!({ "preset": "$preset", "dry_run": true }),
        ),
        (
            "manage_version",
            Admin,
            "recon:overwrite",
            json!({ "version": 1, "action": "pin" }),
        ),
        ("pause_recon", Staff, "recon:scan", json!({ "run": "$run" })),
        (
            "resume_recon",
            Staff,
            "recon:scan",
            json!({ "run": "$run" }),
        ),
        ("stop_recon", Staff, "recon:scan", json!({ "run": "$run" })),
        (
            "retry_job",
            Staff,
            "recon:partial",
            json!({ "job": "$run.ports" }),
        ),
        (
            "start_partial_recon",
            Staff,
            "recon:partial",
            json!({ "findings": ["$finding"] }),
        ),
        (
            "start_recon",
            Staff,
            "recon:scan",
            json!({ "project": "$project", "preset": "$preset", "queue": true }),
        ),
        ("metrics", Admin, read, none()),
        (
            "list_audit",
            Admin,
            read,
            json!({ "in_project": "$project" }),
        ),
        ("check_update", Admin, read, none()),
        (
            "decide_scope",
            Operator,
            "project:rescope",
            json!({ "entries": ["later.test"], "state": "rejected" }),
        ),
        (
            "update_rules",
            Operator,
            "recon:settings",
            json!({ "settings": { "max_rate": 900 } }),
        ),
        ("update_limits", Operator, read, json!({ "max_rate": 900 })),
        (
            "create_organization",
            Operator,
            read,
            json!({ "name": "third" }),
        ),
        ("list_users", Operator, read, none()),
        ("create_user", Operator, read, json!({ "user": "nils" })),
        (
            "update_user",
            Operator,
            read,
            json!({ "user": "nils", "subject": "n" }),
        ),
        ("list_members", Operator, read, none()),
        (
            "set_member",
            Operator,
            read,
            json!({ "user": "nils", "role": "client" }),
        ),
        ("remove_member", Operator, read, json!({ "user": "nils" })),
        ("remove_user", Operator, read, json!({ "user": "nils" })),
        (
            "accept_removals",
            StaffPerson,
            "triage:write",
            json!({ "run": "$run", "reason": "moved out" }),
        ),
        ("list_tokens", Person, read, none()),
        (
            "create_token",
            Person,
            read,
            json!({ "scopes": [read], "projects": ["$project"] }),
        ),
        ("revoke_token", Person, read, json!({ "token": "$token" })),
        (
            "change_password",
            Person,
            read,
            json!({ "current_password": PASSWORD, "password": PASSWORD }),
        ),
        ("sign_out", Person, read, none()),
    ];
    rules
        .into_iter()
        .map(|(name, who, scope, arguments)| Rule {
            name,
            who,
            scope,
            arguments,
        })
        .collect()
}

impl Rule {
    pub(super) fn takes(&self, argument: &str) -> bool {
        tools::operation(self.name)
            .is_some_and(|tool| tool.input_schema()["properties"].get(argument).is_some())
    }

    /// Returns the arguments, with each `$word` placeholder still in place.
    pub(super) fn template(&self) -> Value {
        let mut arguments = self.arguments.clone();
        if self.takes("project") {
            arguments["project"] = "$project".into();
        }
        arguments
    }
}

/// Replaces the placeholders with their ids.
pub(super) fn fill(template: &Value, ids: &[(&str, String)]) -> Value {
    ids.iter()
        .fold(template.to_string(), |text, (word, id)| {
            text.replace(word, id)
        })
        .parse()
        .unwrap()
}

/// A server whose project `acme` has one of everything.
pub(super) struct Fixture {
    pub server: Server,
    pub issuer: Issuer,
    /// The admin `ada`, signed in.
    pub admin: Client,
    /// Each placeholder, and the id that replaces it.
    pub ids: Vec<(&'static str, String)>,
}

impl Fixture {
    pub(super) async fn new() -> Self {
        let issuer = Issuer::new().await;
        let server = Server::new(&issuer.toml(), &["www", "api"]).await;
        let world = &server.world;
        world.estate.expose_git("www.acme.test", true);
        world.scan().await;
        let run = world.scan().await;
        let finding = world
            .call("list_findings", json!({ "check": "exposed_git" }))
            .await["items"][0]["id"]
            .take();
        // The finding is confirmed so that a client sees it too.
        world
            .call(
                "update_findings",
                json!({ "findings": [finding], "status": "confirmed", "reason": "real" }),
            )
            .await;
        world
            .call("save_preset", json!({ "name": "house-style" }))
            .await;
        world
            .call("schedule_recon", json!({ "at": "2999-01-01" }))
            .await;
        let schedule = world.call("get_project", json!({})).await["schedules"][0]["id"].take();
        let asset = Some(AssetKey::new(AssetType::Url, "https://www.acme.test"));
        let (file_type, name) = (NewFile::SCREENSHOT.into(), "front.png".into());
        let picture = NewFile {
            file_type,
            name,
            source: "test".into(),
            asset,
            has_findings: false,
        };
        assert!(
            world
                .service
                .orchestrator
                .artifact_sink(&Run::new(&world.project, "test"))
                .keep(picture, vec![1])
                .await
        );
        // This file has no findings, so a client may read it too.
        let files = world.call("list_files", json!({})).await["items"].take();
        let file = files
            .as_array()
            .unwrap()
            .iter()
            .find(|file| file["has_findings"] == false)
            .unwrap()["id"]
            .clone();
        let admin = server.user("ada", "default", Role::Admin).await;
        let token = admin
            .rest("create_token", json!({ "scopes": ["recon:read"] }))
            .await
            .ok();
        let ids = [
            ("$project", &json!(world.project.id)),
            ("$run", &run["run"]),
            ("$finding", &finding),
            ("$file", &file),
            ("$asset", &json!("www.acme.test")),
            ("$preset", &json!("house-style")),
            ("$schedule", &schedule),
            ("$token", &token["id"]),
        ];
        let ids = ids
            .into_iter()
            .map(|(word, id)| (word, id.as_str().expect(word).to_owned()))
            .collect();
        Self {
            server,
            issuer,
            admin,
            ids,
        }
    }
}
