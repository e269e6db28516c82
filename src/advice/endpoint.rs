//! Sends one request to an Anthropic or OpenAI-compatible API.

use std::time::Duration;

use serde_json::{Value, json};

use super::AdviceError;
use crate::outbound::{read_body, retry_after};
use crate::settings::{ModelApi, ModelConfig};

pub(super) struct CompletionRequest<'a> {
    pub(super) instructions: &'a str,
    pub(super) facts: &'a Value,
    /// The JSON Schema of the object that the model must return.
    pub(super) schema: &'a Value,
    pub(super) timeout: Duration,
}

/// Returns the model's answer, which has not been validated against the schema yet.
pub(super) async fn complete(
    client: &reqwest::Client,
    config: &ModelConfig,
    request: &CompletionRequest<'_>,
) -> Result<Value, AdviceError> {
    let CompletionRequest {
        instructions,
        facts,
        schema,
        timeout,
    } = *request;
    let message = json!({ "role": "user", "content": facts.to_string() });
    let (default_base, path, body) = match config.api {
        ModelApi::Anthropic => (
            "https://api.anthropic.com/v1",
            "messages",
            json!({
                "model": config.name, "max_tokens": MAX_TOKENS, "system": instructions, "messages": [message],
                "tools": [{ "name": "answer", "description": "Gives the answer.", "input_schema": schema }],
                "tool_choice": { "type": "tool", "name": "answer" },
            }),
        ),
        ModelApi::Openai => (
            "https://api.openai.com/v1",
            "chat/completions",
            json!({
                "model": config.name, "messages": [{ "role": "system", "content": instructions }, message],
                "response_format": { "type": "json_schema", "json_schema": { "name": "answer", "schema": schema } },
            }),
        ),
    };
    // A self-hosted server may need no key.
    if config.url.is_none() && config.key.is_none() {
        return Err(AdviceError::NoKey);
    }
    let base = config
        .url
        .as_ref()
        .map_or(default_base, |url| url.0.as_str().trim_end_matches('/'));
    let mut post = client
        .post(format!("{base}/{path}"))
        .timeout(timeout)
        .header("content-type", "application/json");
    post = match (config.api, &config.key) {
        (ModelApi::Anthropic, Some(key)) => post
            .header("anthropic-version", ANTHROPIC_VERSION)
            .header("x-api-key", key),
        (ModelApi::Anthropic, None) => post.header("anthropic-version", ANTHROPIC_VERSION),
        (ModelApi::Openai, Some(key)) => post.bearer_auth(key),
        (ModelApi::Openai, None) => post,
    };
    let response = post
        .body(body.to_string())
        .send()
        .await
        .map_err(|_| AdviceError::Unreachable)?;
    match response.status().as_u16() {
        200 => {}
        401..=403 => return Err(AdviceError::KeyRefused),
        429 => {
            return Err(AdviceError::RateLimited {
                seconds: retry_after(&response)
                    .map_or(2, |delay| delay.as_secs())
                    .min(60),
            });
        }
        status => return Err(AdviceError::Status(status)),
    }
    let bytes = read_body(response, MAX_RESPONSE_BYTES)
        .await
        .map_err(|_| AdviceError::Unreachable)?
        .ok_or(AdviceError::Unusable)?;
    extract_answer(config.api, &bytes).ok_or(AdviceError::Unusable)
}

fn extract_answer(api: ModelApi, body: &[u8]) -> Option<Value> {
    let response: Value = serde_json::from_slice(body).ok()?;
    match api {
        ModelApi::Anthropic => response
            .get("content")?
            .as_array()?
            .iter()
            .find(|block| block["type"] == "tool_use")?
            .get("input")
            .cloned(),
        ModelApi::Openai => {
            serde_json::from_str(response.pointer("/choices/0/message/content")?.as_str()?).ok()
        }
    }
}

const ANTHROPIC_VERSION: &str = "2023-06-01";
const MAX_TOKENS: u32 = 8192;
const MAX_RESPONSE_BYTES: usize = 1024 * 1024;
