//! Recognises model APIs, MCP servers and vector stores by their response to a harmless GET.

mod deprecated;

use serde_json::Value;

pub use self::deprecated::*;
use crate::net::http::Response;

/// One path to request, and how to recognise the product from the response.
pub struct AiProbe {
    pub path: &'static str,
    /// The kind of service: `llm_api`, `mcp_server` or `vector_store`.
    pub kind: &'static str,
    pub product: &'static str,
    /// Whether the probe is sent only after an earlier one has identified the same product.
    pub follows: bool,
    read: fn(&Response, &Value) -> Option<Access>,
}

/// How much an anonymous client can do with an AI service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The service returned its models, its collections or a session without credentials.
    Open,
    /// The service exists, but nothing shows that it can be used without credentials.
    Present,
}

impl AiProbe {
    /// Returns the access that the response shows, or `None` if it is not from this product.
    pub fn read(&self, response: &Response) -> Option<Access> {
        let access = (self.read)(
            response,
            &crate::model::json::from_target(&response.body).unwrap_or_default(),
        )?;
        Some(if response.is_success() {
            access
        } else {
            Access::Present
        })
    }

    const fn new(
        path: &'static str,
        kind: &'static str,
        product: &'static str,
        read: fn(&Response, &Value) -> Option<Access>,
    ) -> Self {
        Self {
            path,
            kind,
            product,
            follows: false,
            read,
        }
    }
}

/// Every probe, in the order in which they are sent.
pub const PROBES: &[AiProbe] = &[
    AiProbe::new(
        "/v1/models",
        "llm_api",
        "OpenAI-compatible API",
        |_, json| {
            if json["data"][0]["object"] == "model" {
                return Some(Access::Open);
            }
            (json["error"]["code"] == "invalid_api_key").then_some(Access::Present)
        },
    ),
    AiProbe::new("/api/tags", "llm_api", "Ollama", |_, json| {
        let models = json["models"]
            .as_array()
            .filter(|_| json.as_object().is_some_and(|fields| fields.len() == 1))?;
        let is_model = |model: &Value| {
            ["digest", "modified_at", "details"]
                .iter()
                .any(|key| model.get(key).is_some())
        };
        models.iter().all(is_model).then_some(Access::Open)
    }),
    AiProbe::new("/mcp", "mcp_server", "MCP", mcp),
    AiProbe::new("/sse", "mcp_server", "MCP", mcp),
    AiProbe::new("/collections", "vector_store", "Qdrant", |_, json| {
        (json["result"]["collections"].is_array() && json["status"] == "ok").then_some(Access::Open)
    }),
    AiProbe::new("/v1/meta", "vector_store", "Weaviate", |_, json| {
        (json["hostname"].is_string() && json["modules"].is_object() && json["version"].is_string())
            .then_some(Access::Present)
    }),
    AiProbe {
        follows: true,
        ..AiProbe::new("/v1/schema", "vector_store", "Weaviate", |_, json| {
            json["classes"].is_array().then_some(Access::Open)
        })
    },
    AiProbe::new("/api/v2/heartbeat", "vector_store", "Chroma", |_, json| {
        json["nanosecond heartbeat"]
            .is_number()
            .then_some(Access::Present)
    }),
    AiProbe {
        follows: true,
        ..AiProbe::new(CHROMA_COLLECTIONS, "vector_store", "Chroma", |_, json| {
            json.is_array().then_some(Access::Open)
        })
    },
];

/// Recognises an MCP server. The older SSE transport opens a session in response to a GET, while
/// the newer Streamable HTTP transport only returns an error.
fn mcp(response: &Response, json: &Value) -> Option<Access> {
    if response.media_type() == "text/event-stream" {
        let first = response.text();
        let mut names = first.lines().filter_map(|line| line.strip_prefix("event:"));
        return (names.next().map(str::trim) == Some("endpoint")).then_some(Access::Open);
    }
    let wants_token = response
        .header("www-authenticate")
        .is_some_and(|value| value.contains("resource_metadata"));
    let is_jsonrpc_error = json["jsonrpc"] == "2.0" && json["error"].is_object();
    (wants_token || is_jsonrpc_error || response.header("mcp-session-id").is_some())
        .then_some(Access::Present)
}

const CHROMA_COLLECTIONS: &str =
    "/api/v2/tenants/default_tenant/databases/default_database/collections";

#[cfg(test)]
mod tests {
    use super::*;

    fn read(path: &str, status: u16, media: &str, body: &str) -> Option<Access> {
        let response = Response::made_up(
            "https://acme.test",
            status,
            &[("content-type", media)],
            body,
        );
        PROBES
            .iter()
            .find(|probe| probe.path == path)
            .unwrap()
            .read(&response)
    }

    #[test]
    fn only_a_response_with_content_is_open() {
        let json = |path, status, body| read(path, status, "application/json", body);
        assert_eq!(
            json(
                "/v1/models",
                200,
                r#"{"data":[{"id":"m","object":"model"}]}"#
            ),
            Some(Access::Open)
        );
        assert_eq!(
            json("/v1/models", 401, r#"{"error":{"code":"invalid_api_key"}}"#),
            Some(Access::Present)
        );
        assert_eq!(
            json("/mcp", 406, r#"{"jsonrpc":"2.0","error":{"code":-32600}}"#),
            Some(Access::Present)
        );
        assert_eq!(
            read(
                "/sse",
                200,
                "text/event-stream",
                "event: endpoint\r\ndata: /m\r\n\r\n"
            ),
            Some(Access::Open)
        );
    }

    #[test]
    fn other_apis_at_these_paths_are_not_recognised() {
        for body in [
            r#"{"data":[{"id":"coupe"}]}"#,
            r#"{"models":[{"name":"coupe"}]}"#,
            "event: price",
            "{}",
        ] {
            for probe in PROBES {
                assert_eq!(
                    read(probe.path, 200, "text/event-stream", body),
                    None,
                    "{} {body}",
                    probe.path
                );
            }
        }
    }
}
