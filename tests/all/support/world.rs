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
    /// The scope is `acme.test` and all below it. Starts are not spaced.
    pub(crate) async fn new(labels: &[&str]) -> Self {
        Self::with_config("start_interval = 0", labels).await
    }

    /// `toml` stands at the top of `vedette.toml`.
    pub(crate) async fn with_config(toml: &str, labels: &[&str]) -> Self {
        let estate = Estate::new(labels).await;
        let home = Home::new(&format!("{toml}\n{}", estate.toml())).await;
        let service = Service::open(home.config()).await.unwrap();
        // On the organisation, so that it binds any project that a test makes.
        service
            .change_org_exclusions(&list::parse_all(&estate.fence()).unwrap(), &[])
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

    /// A world whose one source of names keeps every run under way until it is let go.
    pub(crate) async fn held(labels: &[&str]) -> (Self, Provider) {
        let provider = Provider::new().await;
        let world =
            Self::with_config(&format!("start_interval = 0\n{}", provider.toml()), labels).await;
        world
            .set(json!({ "sources_off": Provider::others(), "source_timeout": 1800 }))
            .await;
        (world, provider)
    }

    /// Calls a tool, on `acme` unless another project is named. Every answer is held against the tool's output schema.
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
        let answer = self
            .service
            .call(caller, name, arguments, None)
            .await?
            .value;
        if let Err(fault) = jsonschema::validate(&tool.definition()["outputSchema"], &answer) {
            panic!(
                "{name} broke its output schema at {}: {fault}",
                fault.instance_path()
            );
        }
        Ok(answer)
    }

    pub(crate) async fn call(&self, name: &str, arguments: Value) -> Value {
        self.call_as(&Caller::operator(), name, arguments)
            .await
            .unwrap()
    }

    /// The error's text, which begins with its code.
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

    /// The last status of the run that this status is about.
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

    /// A full run, which must complete.
    pub(crate) async fn scan(&self) -> Value {
        let status = self.wait(&self.call("start_recon", json!({})).await).await;
        assert_eq!(status["state"], "completed", "{status:#}");
        status
    }

    /// A partial run, which must complete.
    pub(crate) async fn partial(&self, arguments: Value) -> Value {
        let status = self
            .wait(&self.call("start_partial_recon", arguments).await)
            .await;
        assert_eq!(status["state"], "completed", "{status:#}");
        status
    }

    /// The present status of the run that this status is about.
    pub(crate) async fn status(&self, status: &Value) -> Value {
        self.call("get_recon_status", json!({ "run": status["run"] }))
            .await
    }

    /// Waits until a field of a run's status has a value.
    pub(crate) async fn until(&self, status: &Value, field: &str, value: &str) {
        eventually(&format!("the run's {field} is {value}"), async || {
            self.status(status).await[field] == value
        })
        .await;
    }

    /// Starts a full run in a held world, and waits until nothing but its source is left to do.
    pub(crate) async fn start_held(&self) -> Value {
        let started = self.call("start_recon", json!({})).await;
        self.until_held(&started).await;
        started
    }

    pub(crate) async fn until_held(&self, status: &Value) {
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

    /// The open `exposed_git` finding of a host, as `get_finding` takes it.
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

    /// The values of the assets of one type.
    pub(crate) async fn values(&self, kind: &str) -> Vec<String> {
        super::column(
            &self
                .call("list_assets", json!({ "type": kind, "limit": 200 }))
                .await,
            "value",
        )
    }
}
