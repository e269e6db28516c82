//! The use cases, behind one door: [`Service::call`] checks the caller's scopes and rate, holds the arguments against
//! the tool's schema, finds the project among the caller's own, and writes the audit row.

pub mod alerts;
mod audit;
mod caller;
mod cypher;
pub mod doctor;
mod error;
pub mod export;
mod fetch;
pub mod files;
mod identity;
pub mod import;
mod imported;
mod jwt;
mod listed;
mod metrics;
mod oauth;
pub mod operator;
mod page;
mod password;
pub mod release;
mod removals;
pub mod report;
mod retention;
mod schema;
pub mod scope;
pub mod sign_in;
pub mod team;
mod timeline;
pub mod tokens;
mod tool;
pub mod tools;
mod view;
mod whole;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Instant;

use audit::Auditor;
pub use caller::{Caller, Person, Rank};
pub use error::{Code, Error, Result};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use metrics::Metrics;
use oauth::Issuer;
use serde_json::{Map, Value};
use sign_in::Doorway;
pub use tool::{Answer, Call, Effect, Progress, Tool};

use crate::feeds::{FeedError, Feeds};
use crate::model::text::quoted;
use crate::orchestrator::Orchestrator;
use crate::settings::Config;
use crate::store::{ChangeAudit, DEFAULT_ORG, Project, Store, Tx};

pub struct Service {
    pub orchestrator: Arc<Orchestrator>,
    auditor: Auditor,
    calls: DefaultKeyedRateLimiter<String>,
    doorway: Doorway,
    issuer: Option<Issuer>,
    metrics: Metrics,
}

impl Service {
    pub async fn open(config: Config) -> Result<Arc<Self>> {
        let store = Store::open(&config).await?;
        if let Some(org) = &config.org
            && !store.read().await?.has_org(org).await?
        {
            let message = format!("there is no organisation {}; `vedette org list` gives the names", quoted(org));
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
            auditor: Auditor::start(store.clone()),
            calls: RateLimiter::keyed(Quota::per_minute(rate).allow_burst(burst)),
            doorway: Doorway::new(),
            issuer: config.server.oauth.clone().map(Issuer::new),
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
        self.config().org.as_deref().unwrap_or(DEFAULT_ORG)
    }

    /// The person at the terminal, in that organisation.
    pub fn operator(&self) -> Caller {
        Caller { org_id: self.org().to_owned(), ..Caller::operator() }
    }

    /// The model, as far as a project's settings let it be asked.
    pub fn advisor(&self, project: &Project) -> Result<crate::advice::Advisor> {
        let settings = crate::settings::Settings::layered(&[&self.config().defaults, &project.settings])?;
        Ok(crate::advice::Advisor::new(self.config(), &settings, &project.org_id, &project.id))
    }

    /// A snapshot that holds only the findings that this caller may see.
    pub async fn read_as(&self, caller: &Caller) -> Result<Tx> {
        let tx = self.store().read().await?;
        Ok(if caller.sees_unvetted() { tx } else { tx.vetted() })
    }

    /// Calls a tool, or an operation that only REST offers, by its name.
    pub async fn call(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        arguments: Map<String, Value>,
        progress: Option<Progress>,
    ) -> Result<Answer> {
        // In a task of its own, so that a client which hangs up still leaves its row.
        let call = Call::new(self.clone(), caller.clone(), progress);
        tokio::spawn(self.clone().call_and_audit(call, name.to_owned(), arguments)).await.map_err(Error::internal)?
    }

    /// A project of the caller's own, by name or id. Another's is as unknown as one that does not exist.
    pub async fn find_project(&self, caller: &Caller, text: &str) -> Result<Project> {
        let found = self.store().read().await?.find_project(&caller.org_id, text.trim()).await?;
        let unknown = || {
            Error::new(Code::NotFound, format!("there is no project {}; list_projects gives the names", quoted(text)))
        };
        found.filter(|project| caller.may_see(project)).ok_or_else(unknown)
    }

    /// Takes one call from the caller's allowance.
    pub fn count_call(&self, caller: &Caller) -> Result<()> {
        let Some(Err(refusal)) = caller.token.as_ref().map(|token| self.calls.check_key(token)) else { return Ok(()) };
        let limit = format!("this token may make {} calls a minute", self.config().server.calls_per_minute);
        Err(Error::flood(&limit, refusal.wait_time_from(self.calls.clock().now())))
    }

    /// Returns once the audit rows so far are stored, unless a long write keeps the store.
    pub(crate) async fn flush_audit(&self) {
        self.auditor.flush().await;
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
    ) -> Result<Answer> {
        let (tool, began) = (tools::operation(&name), Instant::now());
        let is_read = tool.is_none_or(|tool| tool.effect == Effect::Reads);
        let detail = if is_read { String::new() } else { described(&arguments) };
        let admitted = self.admit(&mut call, &name, tool, arguments).await;
        let row = |error| audit::row(&call.caller, &call.project_id, &name, error, &detail);
        let change = ChangeAudit::new((!is_read).then(|| row(None)));
        let outcome = match admitted {
            Ok((tool, arguments)) => tool.run(call.clone(), arguments, change.clone()).await,
            Err(refusal) => Err(refusal),
        };
        self.metrics.count(tool.map_or("unknown", |tool| tool.name), outcome.as_ref().err(), began.elapsed());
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
            Error::new(Code::NotFound, format!("there is no tool {}; tools/list gives the names", quoted(name)))
        })?;
        // Looked up first, so that the audit row of a refusal names the project too.
        let project = match arguments.get("project") {
            Some(Value::String(text)) => Some(self.find_project(&call.caller, text).await),
            _ => None,
        };
        call.project_id = project.iter().flatten().map(|project| project.id.as_str()).collect();
        call.caller.require(tool.permission)?;
        call.caller.require_rank(tool.rank)?;
        // Models often send null for what they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        let mut arguments = Value::from(arguments);
        tool.validate(&arguments)?;
        project.transpose()?;
        arguments.as_object_mut().and_then(|arguments| arguments.remove("project"));
        if let Some(job) = arguments["job"].as_str().filter(|_| tool.name == tools::team::RETRY_JOB) {
            call.project_id = self.project_of_job(&call.caller, job).await?.id;
        }
        Ok((tool, arguments))
    }
}

/// The arguments of a change as its audit row shows them, without passwords and files.
fn described(arguments: &Map<String, Value>) -> String {
    let told = arguments.iter().filter(|(name, _)| !name.contains("password") && *name != "content");
    serde_json::to_string(&told.collect::<BTreeMap<_, _>>()).unwrap_or_default()
}
