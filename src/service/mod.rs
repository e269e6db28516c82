//! The application layer, which the MCP server, the REST API and the command line all call.
//!
//! [`Service::call`] is the dispatcher. It checks the caller's rate limit and scopes, validates the
//! arguments against the tool's schema, finds the project among the caller's own, runs the tool,
//! and writes the audit row.
//!
//! - `tool` defines what a tool is, and [`tools`] holds the tools themselves.
//! - `schema`, `page`, `field_selection`, `lookup` and `time` handle the arguments and results
//!   that tools share.
//! - `permissions` and `tenancy` decide what a caller may do and see, and `audit` records it.
//! - `error` and `next_step` say why a call failed, and what to do about it.
//! - [`operator`], `operator_reads`, [`alerts`], [`doctor`] and `process` serve only the command
//!   line.
//! - Each of the other modules holds one use case, such as [`scope`], [`import`] or [`report`].

pub mod alerts;
mod audit;
mod cypher;
mod deprecated;
pub mod doctor;
mod error;
pub mod export;
mod field_selection;
pub mod files;
pub mod import;
mod lookup;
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
mod time;
mod timeline;
pub mod tokens;
mod tool;
pub mod tools;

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

/// An open Vedette home, with the orchestrator that runs its scans.
pub struct Service {
    pub orchestrator: Arc<Orchestrator>,
    org_id: OrgId,
    auditor: Auditor,
    /// Limits the calls of each token or user.
    rate_limiter: DefaultKeyedRateLimiter<String>,
    authenticator: Authenticator,
    metrics: Metrics,
}

impl Service {
    /// Opens the database. Fails if the configured organisation does not exist.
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
            rate_limiter: RateLimiter::keyed(Quota::per_minute(rate).allow_burst(burst)),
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

    /// Returns the organisation in which the operator acts.
    pub fn org(&self) -> &str {
        self.org_id.as_str()
    }

    /// Returns the same as [`Self::org`], as a typed id.
    pub fn org_id(&self) -> &OrgId {
        &self.org_id
    }

    /// Returns the operator, who is the person at the terminal, as a caller in that organisation.
    pub fn operator(&self) -> Caller {
        Caller {
            org_id: self.org().to_owned(),
            ..Caller::operator()
        }
    }

    /// Returns a client for the language model, restricted by the project's settings.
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

    /// Begins a read transaction that shows only the findings that this caller may see.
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
        // The call runs in its own task, so that it is audited even if the client disconnects.
        let call = Call::new(self.clone(), caller.clone(), progress);
        tokio::spawn(
            self.clone()
                .call_and_audit(call, name.to_owned(), arguments),
        )
        .await
        .map_err(Error::internal)?
    }

    /// Finds a project by name or id. A project that the caller may not see gives the same error as
    /// one that does not exist.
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

    /// Counts one call against the caller's rate limit. Callers without a token have no limit.
    pub fn count_call(&self, caller: &Caller) -> Result<()> {
        let Some(token) = &caller.token else {
            return Ok(());
        };
        let Err(refusal) = self.rate_limiter.check_key(token) else {
            return Ok(());
        };
        let limit = format!(
            "this token may make {} calls a minute",
            self.config().server.calls_per_minute
        );
        Err(Error::rate_limited(
            &limit,
            refusal.wait_time_from(self.rate_limiter.clock().now()),
        ))
    }

    /// Leaves active runs for the next process to resume, and flushes pending writes.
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
        let tool = tools::operation(&name);
        let started = Instant::now();
        let is_read = tool.is_none_or(|tool| tool.effect == Effect::Reads);
        let detail = if is_read {
            String::new()
        } else {
            audit_detail(&arguments)
        };
        let authorised = self.authorise(&mut call, &name, tool, arguments).await;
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
        let outcome = match authorised {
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
            started.elapsed(),
        );
        let needs_row = match &outcome {
            Ok(_) => is_read || change.unstored().is_some(),
            // A flood of rate-limited calls must not become a flood of audit rows.
            Err(error) => !error.skips_audit,
        };
        if needs_row {
            let written = self.auditor.record(row(outcome.as_ref().err())).await;
            if !is_read {
                written.wait().await;
            }
        }
        outcome
    }

    /// Authorises and validates a call, and sets its project. Returns the tool, and the arguments
    /// without `project`.
    async fn authorise(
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
        // The project is looked up first, so that the audit row of a refused call names it too.
        let project = match arguments.get("project") {
            Some(Value::String(text)) => Some(self.find_project(&call.caller, text).await),
            _ => None,
        };
        call.project_id = match &project {
            Some(Ok(project)) => Some(project.id().clone()),
            _ => None,
        };
        call.caller.require(tool.permission)?;
        call.caller.require_rank(tool.rank)?;
        // Models often send null for what they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        let mut arguments = Value::from(arguments);
        tool.validate(&arguments)?;
        project.transpose()?;
        if let Some(fields) = arguments.as_object_mut() {
            fields.remove("project");
        }
        if tool.name == tools::team::RETRY_JOB
            && let Some(job) = arguments["job"].as_str()
        {
            call.project_id = Some(self.project_of_job(&call.caller, job).await?.id().clone());
        }
        Ok((tool, arguments))
    }
}

/// Serialises a call's arguments for its audit row, leaving out passwords and file contents.
fn audit_detail(arguments: &Map<String, Value>) -> String {
    let audited = arguments
        .iter()
        .filter(|(name, _)| !name.contains("password") && *name != "content");
    serde_json::to_string(&audited.collect::<BTreeMap<_, _>>()).unwrap_or_default()
}
