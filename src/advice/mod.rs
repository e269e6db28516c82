//! A language model's advice on small decisions. An answer is held to a schema and a closed list, and never adds a target.

mod allowance;
pub mod drafts;
mod endpoint;
pub mod hooks;
mod log;
mod question;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use allowance::Allowance;
use parking_lot::Mutex;
pub use question::Question;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::inspect::secrets;
use crate::settings::{Config, Hook, HookMode, ModelConfig, Settings};

/// Serves one run, or one request.
pub struct Advisor {
    config: ModelConfig,
    home: PathBuf,
    settings: Settings,
    /// The run or project, for the log.
    subject: String,
    allowance: Mutex<Allowance>,
    client: OnceLock<Option<reqwest::Client>>,
    /// The last fault that no coverage gap has told of.
    untold: Mutex<Option<Fault>>,
}

/// Why the fallback stood in. None of these repeats the model's words, or the key.
#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
pub enum Fault {
    #[error("the model is switched off; the operator can set use_model=true")]
    Off,
    #[error("the model has no key; the operator can set VEDETTE_MODEL_KEY")]
    NoKey,
    #[error("the model refused its key")]
    KeyRefused,
    #[error("the model could not be reached in time")]
    Unreachable,
    #[error("the model's rate limit was reached")]
    RateLimited { seconds: u64 },
    #[error("the model answered with HTTP status {0}")]
    Status(u16),
    #[error("the model's answer did not fit its schema")]
    Unusable,
    #[error("the budget of questions to the model was used up")]
    Budget,
}

impl Advisor {
    pub fn new(config: &Config, settings: &Settings, org_id: &str, subject: &str) -> Self {
        Self {
            config: config.model.clone(),
            home: config.home.clone(),
            settings: settings.clone(),
            subject: subject.to_owned(),
            allowance: Mutex::new(Allowance::new(org_id, config.model.calls_per_day)),
            client: OnceLock::new(),
            untold: Mutex::default(),
        }
    }

    pub fn mode(&self, hook: Hook) -> HookMode {
        self.settings.mode_of(hook)
    }

    /// Whether a question of this hook is worth putting together.
    pub fn is_asked(&self, hook: Hook) -> bool {
        self.mode(hook) != HookMode::Off
    }

    /// The model's answer if its hook acts, and otherwise the fallback. It never fails.
    pub async fn decide<T: Serialize + DeserializeOwned + Sync>(&self, question: Question<T>) -> T {
        let outcome = self.answer(&question, Duration::from_secs(self.config.timeout.into())).await;
        match outcome {
            Ok(answer) if self.mode(question.hook) == HookMode::Act => answer,
            Ok(_) | Err(Fault::Off) => question.fallback,
            Err(fault) => {
                *self.untold.lock() = Some(fault);
                question.fallback
            }
        }
    }

    /// For a person who waits for the answer, and so is told why there is none.
    pub async fn consult<T: Serialize + DeserializeOwned + Sync>(&self, question: Question<T>) -> Result<T, Fault> {
        self.answer(&question, PERSONS_PATIENCE).await
    }

    /// The last fault since this was called before.
    pub fn take_fault(&self) -> Option<Fault> {
        self.untold.lock().take()
    }

    async fn answer<T>(&self, question: &Question<T>, patience: Duration) -> Result<T, Fault>
    where
        T: Serialize + DeserializeOwned + Sync,
    {
        let mode = self.mode(question.hook);
        if mode == HookMode::Off {
            return Err(Fault::Off);
        }
        let began = Instant::now();
        self.allowance.lock().admit(question.hook, began)?;
        let outcome = self.ask(question, patience).await;
        self.allowance.lock().record(question.hook, outcome.as_ref().err().copied(), began.elapsed(), Instant::now());
        log::decision(&self.home, &self.subject, mode, question, &outcome);
        outcome
    }

    async fn ask<T: DeserializeOwned + Sync>(&self, question: &Question<T>, patience: Duration) -> Result<T, Fault> {
        let schema = json!({
            "type": "object", "required": ["answer"], "additionalProperties": false,
            "properties": { "answer": question.schema },
        });
        let mut facts = question.facts.clone();
        secrets::mask_value(&mut facts);
        let request =
            endpoint::Request { instructions: &question.instructions(), facts: &facts, schema: &schema, patience };
        let client = self.client.get_or_init(crate::sources::client).as_ref().ok_or(Fault::Unreachable)?;
        let mut reply: Value = endpoint::ask(client, &self.config, &request).await?;
        if !jsonschema::validator_for(&schema).is_ok_and(|validator| validator.is_valid(&reply)) {
            return Err(Fault::Unusable);
        }
        serde_json::from_value(reply["answer"].take()).map_err(|_| Fault::Unusable)
    }
}

/// Under the minute that an MCP client waits.
const PERSONS_PATIENCE: Duration = Duration::from_secs(50);
