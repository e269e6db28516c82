//! One question to an Anthropic or OpenAI-compatible endpoint.

use std::time::Duration;

use serde_json::{Value, json};

use super::Fault;
use crate::settings::{ModelApi, ModelConfig};
use crate::sources::{body_up_to, retry_after};

pub(super) struct Request<'a> {
    pub(super) instructions: &'a str,
    pub(super) facts: &'a Value,
    /// Of an object, which the answer must fit.
    pub(super) schema: &'a Value,
    pub(super) patience: Duration,
}

/// The answer as the model gave it, not yet held against the schema.
pub(super) async fn ask(client: &reqwest::Client, config: &ModelConfig, request: &Request<'_>) -> Result<Value, Fault> {
    let Request { instructions, facts, schema, patience } = *request;
    let question = json!({ "role": "user", "content": facts.to_string() });
    let (makers, path, body) = match config.api {
        ModelApi::Anthropic => (
            "https://api.anthropic.com/v1",
            "messages",
            json!({
                "model": config.name, "max_tokens": MAX_TOKENS, "system": instructions, "messages": [question],
                "tools": [{ "name": "answer", "description": "Gives the answer.", "input_schema": schema }],
                "tool_choice": { "type": "tool", "name": "answer" },
            }),
        ),
        ModelApi::Openai => (
            "https://api.openai.com/v1",
            "chat/completions",
            json!({
                "model": config.name, "messages": [{ "role": "system", "content": instructions }, question],
                "response_format": { "type": "json_schema", "json_schema": { "name": "answer", "schema": schema } },
            }),
        ),
    };
    // A server of the operator's own may need no key.
    if config.url.is_none() && config.key.is_none() {
        return Err(Fault::NoKey);
    }
    let base = config.url.as_ref().map_or(makers, |url| url.0.as_str().trim_end_matches('/'));
    let mut post = client.post(format!("{base}/{path}")).timeout(patience).header("content-type", "application/json");
    post = match (config.api, &config.key) {
        (ModelApi::Anthropic, Some(key)) => post.header("anthropic-version", VERSION).header("x-api-key", key),
        (ModelApi::Anthropic, None) => post.header("anthropic-version", VERSION),
        (ModelApi::Openai, Some(key)) => post.bearer_auth(key),
        (ModelApi::Openai, None) => post,
    };
    let reply = post.body(body.to_string()).send().await.map_err(|_| Fault::Unreachable)?;
    match reply.status().as_u16() {
        200 => {}
        401..=403 => return Err(Fault::KeyRefused),
        429 => {
            return Err(Fault::RateLimited { seconds: retry_after(&reply).map_or(2, |asked| asked.as_secs()).min(60) });
        }
        status => return Err(Fault::Status(status)),
    }
    let bytes = body_up_to(reply, MAX_BYTES).await.map_err(|_| Fault::Unreachable)?.ok_or(Fault::Unusable)?;
    answer_in(config.api, &bytes).ok_or(Fault::Unusable)
}

fn answer_in(api: ModelApi, body: &[u8]) -> Option<Value> {
    let reply: Value = serde_json::from_slice(body).ok()?;
    match api {
        ModelApi::Anthropic => {
            reply.get("content")?.as_array()?.iter().find(|block| block["type"] == "tool_use")?.get("input").cloned()
        }
        ModelApi::Openai => serde_json::from_str(reply.pointer("/choices/0/message/content")?.as_str()?).ok(),
    }
}

const VERSION: &str = "2023-06-01";
const MAX_TOKENS: u32 = 8192;
const MAX_BYTES: usize = 1024 * 1024;
