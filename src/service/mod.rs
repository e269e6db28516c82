//! The use cases, behind one door: [`Service::call`] checks the caller's scopes and rate, holds the arguments against
//! the tool's schema, finds the project among the caller's own, and writes the audit row.

mod audit;
mod caller;
mod error;
pub mod operator;
mod page;
mod schema;
pub mod scope;
pub mod tokens;
mod tool;
pub mod tools;
mod view;

use std::num::NonZeroU32;
use std::sync::Arc;

use audit::Auditor;
pub use caller::Caller;
pub use error::{Code, Error, Result};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use serde_json::{Map, Value};
pub use tool::{Answer, Call, Effect, Progress, Tool};

use crate::feeds::{FeedError, Feeds};
use crate::model::text::quoted;
use crate::orchestrator::Orchestrator;
use crate::settings::Config;
use crate::store::{Project, Store};

pub struct Service {
    pub orchestrator: Arc<Orchestrator>,
    auditor: Auditor,
    calls: DefaultKeyedRateLimiter<String>,
}

impl Service {
    pub async fn open(config: Config) -> Result<Arc<Self>> {
        let store = Store::open(&config).await?;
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
            orchestrator: Orchestrator::new(store, config),
        }))
    }

    pub fn store(&self) -> &Store {
        &self.orchestrator.store
    }

    pub fn config(&self) -> &Config {
        &self.orchestrator.config
    }

    /// Calls a tool by its name.
    pub async fn call(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        arguments: Map<String, Value>,
        progress: Option<Progress>,
    ) -> Result<Answer> {
        let mut call = Call::new(self.clone(), caller.clone(), progress);
        let tool = tools::named(name);
        let is_read = tool.is_none_or(|tool| tool.effect == Effect::Reads);
        let detail = if is_read { String::new() } else { Value::from(arguments.clone()).to_string() };
        let outcome = self.attempt(&mut call, name, tool, arguments).await;
        // A flood that is refused must not become a flood of rows.
        if !outcome.as_ref().is_err_and(|error| error.is_flood) {
            let written = self.auditor.record(caller, &call.project_id, name, outcome.as_ref().err(), &detail).await;
            if !is_read {
                written.wait().await;
            }
        }
        outcome
    }

    /// A project of the caller's own, by name or id. Another's is as unknown as one that does not exist.
    pub async fn find_project(&self, caller: &Caller, text: &str) -> Result<Project> {
        let found = self.store().read().await?.find_project(&caller.org_id, text.trim()).await?;
        let unknown = || {
            Error::new(Code::NotFound, format!("there is no project {}; list_projects gives the names", quoted(text)))
        };
        found.filter(|project| caller.may_see(project)).ok_or_else(unknown)
    }

    /// Leaves runs under way to the next process, and writes what is still to be written.
    pub async fn close(&self) {
        self.orchestrator.close().await;
        self.auditor.flush().await;
        self.store().close().await;
    }

    async fn attempt(
        &self,
        call: &mut Call,
        name: &str,
        tool: Option<&'static Tool>,
        mut arguments: Map<String, Value>,
    ) -> Result<Answer> {
        if let Some(Err(refusal)) = call.caller.token.as_ref().map(|token| self.calls.check_key(token)) {
            let seconds = refusal.wait_time_from(self.calls.clock().now()).as_secs() + 1;
            let message = format!(
                "this token may make {} calls a minute; wait {seconds} seconds",
                self.config().server.calls_per_minute
            );
            return Err(Error { is_flood: true, ..Error::new(Code::RateLimited, message) });
        }
        let tool = tool.ok_or_else(|| {
            Error::new(Code::NotFound, format!("there is no tool {}; tools/list gives the names", quoted(name)))
        })?;
        call.caller.require(tool.permission)?;
        // Models often send null for what they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        let mut arguments = Value::from(arguments);
        tool.validate(&arguments)?;
        if let Some(Value::String(project)) =
            arguments.as_object_mut().and_then(|arguments| arguments.remove("project"))
        {
            call.project_id = self.find_project(&call.caller, &project).await?.id;
        }
        tool.run(call.clone(), arguments).await
    }
}
