//! Optional advice from a language model on small decisions. Every answer is validated against a
//! schema with a fixed set of choices, and can never add a target.
//!
//! [`hooks`] and [`drafts`] build an [`AdviceRequest`], and the [`Advisor`] runs it: `limiter`
//! decides whether the call is allowed, `endpoint` sends it, and `log` records the decision.

mod deprecated;
pub mod drafts;
mod endpoint;
pub mod hooks;
mod limiter;
mod log;
mod request;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

pub use deprecated::*;
use limiter::CallLimiter;
use parking_lot::Mutex;
pub use request::AdviceRequest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::inspect::secrets;
use crate::settings::{Config, Hook, HookMode, ModelConfig, Settings};

/// Calls the model on behalf of one run or one API request.
pub struct Advisor {
    config: ModelConfig,
    home: PathBuf,
    settings: Settings,
    /// The id of the run or project, which is written to the log.
    subject: String,
    limiter: Mutex<CallLimiter>,
    client: OnceLock<Option<reqwest::Client>>,
    /// The last error that no coverage gap has reported yet.
    unreported_error: Mutex<Option<AdviceError>>,
}

/// Why the model gave no usable answer. No message quotes the model's output or the key.
#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
pub enum AdviceError {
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
    #[error("the model's answer did not match its schema")]
    Unusable,
    #[error("the budget of calls to the model was used up")]
    Budget,
}

impl Advisor {
    pub fn new(config: &Config, settings: &Settings, org_id: &str, subject: &str) -> Self {
        Self {
            config: config.model.clone(),
            home: config.home.clone(),
            settings: settings.clone(),
            subject: subject.to_owned(),
            limiter: Mutex::new(CallLimiter::new(org_id, config.model.calls_per_day)),
            client: OnceLock::new(),
            unreported_error: Mutex::default(),
        }
    }

    pub fn mode(&self, hook: Hook) -> HookMode {
        self.settings.mode_of(hook)
    }

    /// Whether the hook is on, so that a caller can skip building a request that would not be sent.
    pub fn is_enabled(&self, hook: Hook) -> bool {
        self.mode(hook) != HookMode::Off
    }

    /// Returns the model's answer if the hook's mode is `act`, and the fallback otherwise or after
    /// any error.
    pub async fn decide<T: Serialize + DeserializeOwned + Sync>(
        &self,
        request: AdviceRequest<T>,
    ) -> T {
        let outcome = self
            .answer(&request, Duration::from_secs(self.config.timeout.into()))
            .await;
        match outcome {
            Ok(answer) if self.mode(request.hook) == HookMode::Act => answer,
            Ok(_) | Err(AdviceError::Off) => request.fallback,
            Err(error) => {
                *self.unreported_error.lock() = Some(error);
                request.fallback
            }
        }
    }

    /// Returns the model's answer or the error, for a person who is waiting and needs to know why
    /// there is no answer.
    pub async fn consult<T: Serialize + DeserializeOwned + Sync>(
        &self,
        request: AdviceRequest<T>,
    ) -> Result<T, AdviceError> {
        self.answer(&request, INTERACTIVE_TIMEOUT).await
    }

    /// Returns the last error of [`Self::decide`] since the previous call, and clears it.
    pub fn take_error(&self) -> Option<AdviceError> {
        self.unreported_error.lock().take()
    }

    async fn answer<T>(
        &self,
        request: &AdviceRequest<T>,
        timeout: Duration,
    ) -> Result<T, AdviceError>
    where
        T: Serialize + DeserializeOwned + Sync,
    {
        let mode = self.mode(request.hook);
        if mode == HookMode::Off {
            return Err(AdviceError::Off);
        }
        let started = Instant::now();
        self.limiter.lock().admit(request.hook, started)?;
        let outcome = self.call_model(request, timeout).await;
        self.limiter.lock().record(
            request.hook,
            outcome.as_ref().err().copied(),
            started.elapsed(),
            Instant::now(),
        );
        log::decision(&self.home, &self.subject, mode, request, &outcome);
        outcome
    }

    async fn call_model<T: DeserializeOwned + Sync>(
        &self,
        request: &AdviceRequest<T>,
        timeout: Duration,
    ) -> Result<T, AdviceError> {
        let schema = json!({
            "type": "object", "required": ["answer"], "additionalProperties": false,
            "properties": { "answer": request.schema },
        });
        let mut facts = request.facts.clone();
        secrets::mask_value(&mut facts);
        let completion = endpoint::CompletionRequest {
            instructions: &request.instructions(),
            facts: &facts,
            schema: &schema,
            timeout,
        };
        let client = self
            .client
            .get_or_init(crate::outbound::client)
            .as_ref()
            .ok_or(AdviceError::Unreachable)?;
        let mut response: Value = endpoint::complete(client, &self.config, &completion).await?;
        if !jsonschema::validator_for(&schema).is_ok_and(|validator| validator.is_valid(&response))
        {
            return Err(AdviceError::Unusable);
        }
        serde_json::from_value(response["answer"].take()).map_err(|_| AdviceError::Unusable)
    }
}

/// This is shorter than the minute for which an MCP client waits.
const INTERACTIVE_TIMEOUT: Duration = Duration::from_secs(50);
