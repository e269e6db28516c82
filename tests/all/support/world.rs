//! A service in this process, with the project `acme` and an estate for it to scan.

use std::sync::Arc;

use serde_json::{Value, json};
use vedette::scope::list;
use vedette::service::scope::ScopeChange;
use vedette::service::{self, Caller, Service, tools};
use vedette::settings::Overrides;
use vedette::store::Project;

use super::{Estate, Home, Provider, eventually};

pub(crate) struct World {
    pub estate: Estate,
    pub home: Home,
    pub service: Arc<Service>,
    pub project: Project,
}

impl World {
    /// Creates a world whose scope is `acme.test` and its subdomains, with no minimum interval
    /// between starts.
    pub(crate) async fn new(labels: &[&str]) -> Self {
        Self::with_config("start_interval = 0", labels).await
    }

    /// Creates a world with `toml` at the top of its `vedette.toml`.
    pub(crate) async fn with_config(toml: &str, labels: &[&str]) -> Self {
        let estate = Estate::new(labels).await;
        let home = Home::new(&format!("{toml}\n{}", estate.toml())).await;
        let service = Service::open(home.config()).await.unwrap();
        // The exclusions are set on the organisation, so that they bind any project that a test
        // makes.
        service
            .change_org_exclusions(
                &list::parse_all(&estate.other_port_exclusions()).unwrap(),
                &[],
            )
            .await
            .unwrap();
        let project = service
            .create_project("acme", Overrides::new())
            .await
            .unwrap();
        let change = ScopeChange {
            add: list::parse("acme.test *.acme.test").unwrap(),
            ..ScopeChange::default()
        };
        service.change_scope(&project, &change).await.unwrap();
        Self {
            estate,
            home,
            service,
            project,
        }
    }

    /// Creates a world whose only source of names blocks every run until the test releases it.
    pub(crate) async fn with_blocked_source(labels: &[&str]) -> (Self, Provider) {
        let provider = Provider::new().await;
        let world =
            Self::with_config(&format!("start_interval = 0\n{}", provider.toml()), labels).await;
        world
            .set(json!({ "sources_off": Provider::others(), "source_timeout": 1800 }))
            .await;
        (world, provider)
    }

    /// Calls a tool, on `acme` unless another project is named. Every result is validated against
    /// the tool's output schema.
    pub(crate) async fn call_as(
        &self,
        caller: &Caller,
        name: &str,
        arguments: Value,
    ) -> service::Result<Value> {
        let (tool, mut arguments) = (
            tools::named(name).unwrap(),
            arguments.as_object().unwrap().clone(),
        );
        if tool.input_schema()["properties"].get("project").is_some() {
            arguments.entry("project").or_insert("acme".into());
        }
        let result = self
            .service
            .call(caller, name, arguments, None)
            .await?
            .value;
        if let Err(error) = jsonschema::validate(&tool.definition()["outputSchema"], &result) {
            panic!(
                "{name} broke its output schema at {}: {error}",
                error.instance_path()
            );
        }
        Ok(result)
    }

    pub(crate) async fn call(&self, name: &str, arguments: Value) -> Value {
        self.call_as(&Caller::operator(), name, arguments)
            .await
            .unwrap()
    }

    /// Calls a tool that must fail, and returns the error's text, which begins with its code.
    pub(crate) async fn refusal(&self, name: &str, arguments: Value) -> String {
        self.call_as(&Caller::operator(), name, arguments)
            .await
            .unwrap_err()
            .to_string()
    }

    /// Changes any setting of `acme`, as the operator.
    pub(crate) async fn set(&self, settings: Value) {
        self.service
            .set_settings(&self.project, settings.as_object().unwrap().clone())
            .await
            .unwrap();
    }

    /// Waits for the run that `status` describes to end, and returns its final status.
    pub(crate) async fn wait(&self, status: &Value) -> Value {
        for _ in 0..6 {
            let status = self
                .call(
                    "get_recon_status",
                    json!({ "run": status["run"], "wait_seconds": 50 }),
                )
                .await;
            if !status["ended_at"].is_null() {
                return status;
            }
        }
        panic!("the run never ended");
    }

    /// Makes a full run, which must complete.
    pub(crate) async fn scan(&self) -> Value {
        let status = self.wait(&self.call("start_recon", json!({})).await).await;
        assert_eq!(status["state"], "completed", "{status:#}");
        status
    }

    /// Makes a partial run, which must complete.
    pub(crate) async fn partial_scan(&self, arguments: Value) -> Value {
        let status = self
            .wait(&self.call("start_partial_recon", arguments).await)
            .await;
        assert_eq!(status["state"], "completed", "{status:#}");
        status
    }

    /// Returns the current status of the run that `status` describes.
    pub(crate) async fn status(&self, status: &Value) -> Value {
        self.call("get_recon_status", json!({ "run": status["run"] }))
            .await
    }

    /// Waits until a field of a run's status has a value.
    pub(crate) async fn wait_for_status(&self, status: &Value, field: &str, value: &str) {
        eventually(&format!("the run's {field} is {value}"), async || {
            self.status(status).await[field] == value
        })
        .await;
    }

    /// Starts a full run in a world with a blocked source, and waits until only that source is
    /// still running.
    pub(crate) async fn start_blocked_run(&self) -> Value {
        let started = self.call("start_recon", json!({})).await;
        self.wait_until_blocked(&started).await;
        started
    }

    pub(crate) async fn wait_until_blocked(&self, status: &Value) {
        eventually("only the source is left", async || {
            let status = self.status(status).await;
            let busy = status["stages"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|job| job["status"] == "running");
            busy.map(|job| &job["stage"]).eq([&json!("sources")])
        })
        .await;
    }

    pub(crate) async fn asset(&self, value: &str) -> Value {
        self.call("get_asset", json!({ "asset": value })).await
    }

    /// Returns the id of the open `exposed_git` finding of a host.
    pub(crate) async fn git_finding(&self, host: &str) -> Value {
        let page = self
            .call(
                "list_findings",
                json!({ "check": "exposed_git", "host": host }),
            )
            .await;
        assert_eq!(page["total"], 1, "{page}");
        page["items"][0]["id"].clone()
    }

    pub(crate) async fn finding(&self, id: &Value) -> Value {
        self.call("get_finding", json!({ "finding": id })).await
    }

    /// Returns the values of the assets of one type.
    pub(crate) async fn values(&self, kind: &str) -> Vec<String> {
        super::column(
            &self
                .call("list_assets", json!({ "type": kind, "limit": 200 }))
                .await,
            "value",
        )
    }
}
