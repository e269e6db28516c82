//! The use cases, behind one door: [`Service::call`] checks the caller's scopes and rate, holds the arguments against
//! the tool's schema, finds the project among the caller's own, and writes the audit row.

pub mod alerts;
mod audit;
mod cypher;
mod deprecated;
pub mod doctor;
mod error;
pub mod export;
pub mod files;
pub mod import;
mod listed;
mod monitoring;
mod next_step;
pub mod operator;
mod operator_reads;
mod page;
mod permissions;
mod process;
pub mod release;
mod removals;
pub mod report;
mod retention;
mod schema;
pub mod scope;
pub mod sign_in;
pub mod team;
mod tenancy;
mod timeline;
pub mod tokens;
mod tool;
pub mod tools;
mod view;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Instant;

use crate::auth::Authenticator;
pub use crate::auth::{Caller, Person, Rank};
use crate::metrics::Metrics;
use crate::model::OrgId;
use audit::Auditor;
#[allow(deprecated)]
pub use deprecated::*;
pub use error::{Code, Error, Result};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
pub(crate) use next_step::Audience;
use next_step::NextStep;
use serde_json::{Map, Value};
pub use tool::{Call, Effect, Progress, Tool, ToolResult};

use crate::feeds::{FeedError, Feeds};
use crate::model::text::quoted;
use crate::orchestrator::Orchestrator;
use crate::settings::Config;
use crate::store::{ChangeAudit, DEFAULT_ORG, Project, ReadTx, Store};

pub struct Service {
    pub orchestrator: Arc<Orchestrator>,
    org_id: OrgId,
    auditor: Auditor,
    calls: DefaultKeyedRateLimiter<String>,
    authenticator: Authenticator,
    metrics: Metrics,
}

impl Service {
    pub async fn open(config: Config) -> Result<Arc<Self>> {
        let store = Store::open(&config).await?;
        if let Some(org) = &config.org
            && !store.begin_read().await?.has_org(&OrgId::new(org)).await?
        {
            let message = format!(
                "there is no organisation {}; `vedette org list` gives the names",
                quoted(org)
            );
            return Err(Error::new(Code::NotFound, message));
        }
        if let Err(error) = Feeds::open(&config.home).install_suffix_list()
            && !matches!(error, FeedError::Missing(..))
        {
            tracing::warn!(%error, "the built-in suffix list is used");
        }
        let rate = config.server.calls_per_minute;
        let burst = NonZeroU32::new(rate.get() / 2).unwrap_or(rate);
        Ok(Arc::new(Self {
            org_id: OrgId::new(config.org.as_deref().unwrap_or(DEFAULT_ORG)),
            auditor: Auditor::start(store.clone()),
            calls: RateLimiter::keyed(Quota::per_minute(rate).allow_burst(burst)),
            authenticator: Authenticator::new(store.clone(), config.clone()),
            metrics: Metrics::default(),
            orchestrator: Orchestrator::new(store, config),
        }))
    }

    pub fn store(&self) -> &Store {
        &self.orchestrator.store
    }

    pub fn config(&self) -> &Config {
        &self.orchestrator.config
    }

    /// The organisation in which the operator acts.
    pub fn org(&self) -> &str {
        self.org_id.as_str()
    }

    /// The same as [`Self::org`], as a typed id.
    pub fn org_id(&self) -> &OrgId {
        &self.org_id
    }

    /// The person at the terminal, in that organisation.
    pub fn operator(&self) -> Caller {
        Caller {
            org_id: self.org().to_owned(),
            ..Caller::operator()
        }
    }

    /// The model, as far as a project's settings let it be asked.
    pub fn advisor(&self, project: &Project) -> Result<crate::advice::Advisor> {
        let settings =
            crate::settings::Settings::layered(&[&self.config().defaults, &project.settings])?;
        Ok(crate::advice::Advisor::new(
            self.config(),
            &settings,
            &project.org_id,
            &project.id,
        ))
    }

    /// A snapshot that holds only the findings that this caller may see.
    pub async fn begin_read_as(&self, caller: &Caller) -> Result<ReadTx> {
        let tx = self.store().begin_read().await?;
        Ok(if caller.sees_unvetted() {
            tx
        } else {
            tx.vetted()
        })
    }

    /// Calls a tool, or an operation that only REST offers, by its name.
    pub async fn call(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        arguments: Map<String, Value>,
        progress: Option<Progress>,
    ) -> Result<ToolResult> {
        // In a task of its own, so that a client which hangs up still leaves its row.
        let call = Call::new(self.clone(), caller.clone(), progress);
        tokio::spawn(
            self.clone()
                .call_and_audit(call, name.to_owned(), arguments),
        )
        .await
        .map_err(Error::internal)?
    }

    /// A project of the caller's own, by name or id. Another's is as unknown as one that does not exist.
    pub async fn find_project(&self, caller: &Caller, text: &str) -> Result<Project> {
        let found = self
            .store()
            .begin_read()
            .await?
            .find_project(caller.org_id(), text.trim())
            .await?;
        let unknown = || {
            Error::new(
                Code::NotFound,
                format!("there is no project {}", quoted(text)),
            )
            .then(NextStep::LIST_PROJECTS)
        };
        found
            .filter(|project| caller.may_see(project))
            .ok_or_else(unknown)
    }

    /// Takes one call from the caller's allowance.
    pub fn count_call(&self, caller: &Caller) -> Result<()> {
        let Some(Err(refusal)) = caller
            .token
            .as_ref()
            .map(|token| self.calls.check_key(token))
        else {
            return Ok(());
        };
        let limit = format!(
            "this token may make {} calls a minute",
            self.config().server.calls_per_minute
        );
        Err(Error::flood(
            &limit,
            refusal.wait_time_from(self.calls.clock().now()),
        ))
    }

    /// Leaves runs under way to the next process, and writes what is still to be written.
    pub async fn close(&self) {
        self.orchestrator.close().await;
        if let Some(mirror) = &self.orchestrator.mirror {
            mirror.flush().await;
        }
        self.auditor.flush().await;
        self.store().close().await;
    }

    async fn call_and_audit(
        self: Arc<Self>,
        mut call: Call,
        name: String,
        arguments: Map<String, Value>,
    ) -> Result<ToolResult> {
        let (tool, began) = (tools::operation(&name), Instant::now());
        let is_read = tool.is_none_or(|tool| tool.effect == Effect::Reads);
        let detail = if is_read {
            String::new()
        } else {
            described(&arguments)
        };
        let admitted = self.admit(&mut call, &name, tool, arguments).await;
        let row = |error| {
            audit::row(
                &call.caller,
                call.project_id.as_ref(),
                &name,
                error,
                &detail,
            )
        };
        let change = ChangeAudit::new((!is_read).then(|| row(None)));
        let outcome = match admitted {
            Ok((tool, arguments)) => tool.run(call.clone(), arguments, change.clone()).await,
            Err(refusal) => Err(refusal),
        };
        let label = outcome
            .as_ref()
            .err()
            .map_or("ok", |error| error.code.as_str());
        self.metrics.count_call(
            tool.map_or("unknown", |tool| tool.name),
            label,
            began.elapsed(),
        );
        let needs_row = match &outcome {
            Ok(_) => is_read || change.unstored().is_some(),
            // A flood that is refused must not become a flood of rows.
            Err(error) => !error.is_flood,
        };
        if needs_row {
            let written = self.auditor.record(row(outcome.as_ref().err())).await;
            if !is_read {
                written.wait().await;
            }
        }
        outcome
    }

    /// Gives the tool and its arguments, if the caller may call it with them.
    async fn admit(
        &self,
        call: &mut Call,
        name: &str,
        tool: Option<&'static Tool>,
        mut arguments: Map<String, Value>,
    ) -> Result<(&'static Tool, Value)> {
        self.count_call(&call.caller)?;
        let tool = tool.ok_or_else(|| {
            Error::new(Code::NotFound, format!("there is no tool {}", quoted(name)))
                .then(NextStep::LIST_TOOLS)
        })?;
        // Looked up first, so that the audit row of a refusal names the project too.
        let project = match arguments.get("project") {
            Some(Value::String(text)) => Some(self.find_project(&call.caller, text).await),
            _ => None,
        };
        call.project_id = project
            .iter()
            .flatten()
            .map(|project| project.id().clone())
            .next();
        call.caller.require(tool.permission)?;
        call.caller.require_rank(tool.rank)?;
        // Models often send null for what they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        let mut arguments = Value::from(arguments);
        tool.validate(&arguments)?;
        project.transpose()?;
        arguments
            .as_object_mut()
            .and_then(|arguments| arguments.remove("project"));
        if let Some(job) = arguments["job"]
            .as_str()
            .filter(|_| tool.name == tools::team::RETRY_JOB)
        {
            call.project_id = Some(self.project_of_job(&call.caller, job).await?.id().clone());
        }
        Ok((tool, arguments))
    }
}

/// The arguments of a change as its audit row shows them, without passwords and files.
fn described(arguments: &Map<String, Value>) -> String {
    let told = arguments
        .iter()
        .filter(|(name, _)| !name.contains("password") && *name != "content");
    serde_json::to_string(&told.collect::<BTreeMap<_, _>>()).unwrap_or_default()
}
