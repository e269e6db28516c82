//! The OpenAPI document, made from the route table and the tools' own schemas.

use std::sync::LazyLock;

use http::Method;
use serde_json::{Map, Value, json};

use super::routes::{self, Access, Route, RouteTarget};
use crate::service::{Code, Rank, sign_in};

/// Returns the OpenAPI 3.1 document of the REST API.
pub fn document() -> &'static Value {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
        let mut paths = json!({});
        for route in routes::all() {
            paths[&route.path][route.method.as_str().to_lowercase()] = operation(route);
        }
        let codes: Vec<&str> = Code::ALL
            .iter()
            .map(|code| code.as_str())
            .chain(["unauthorized"])
            .collect();
        let error = json!({
            "type": "object",
            "properties": {
                "code": { "type": "string", "enum": codes },
                "message": { "type": "string" },
                "display_message": {
                    "type": "string",
                    "description": "The message for a person, without the names of tools.",
                },
            },
            "required": ["code", "message"],
        });
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Vedette", "version": env!("CARGO_PKG_VERSION") },
            "paths": paths,
            "components": {
                "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } },
                "responses": {
                    "Error": {
                        "description": "What happened, and what to do next.",
                        "content": content(error),
                    },
                },
            },
        })
    });
    &DOCUMENT
}

fn operation(route: &Route) -> Value {
    let mut operation = json!({ "operationId": route.name });
    let (mut input, output) = match &route.target {
        RouteTarget::Tool(tool) => {
            let rank = match tool.rank {
                Rank::Anyone => "",
                Rank::Admin => " and an admin",
                Rank::SignedIn => " and a user who has signed in with a password",
                Rank::SignedInAdmin => " and an admin who has signed in with a password",
            };
            operation["summary"] = tool.title.into();
            operation["description"] = format!(
                "{} Needs the scope `{}`{rank}.",
                tool.description, tool.permission
            )
            .into();
            let mut output = content(tool.definition()["outputSchema"].take());
            if tool.name == "get_screenshot" {
                output[super::rest::PNG] = json!({});
            }
            (tool.input_schema().clone(), output)
        }
        RouteTarget::Custom {
            summary,
            media_type,
            ..
        } => {
            operation["summary"] = (*summary).into();
            match (route.name, sign_in::schemas()) {
                ("sign_in", [input, output]) => (input, content(output.into())),
                ("download_file", _) => (super::files::query_schema(), json!({ *media_type: {} })),
                _ if *media_type == routes::JSON => {
                    (Map::new(), content(json!({ "type": "object" })))
                }
                _ => (Map::new(), json!({ *media_type: {} })),
            }
        }
    };
    let mut properties = input
        .get("properties")
        .and_then(Value::as_object)
        .cloned()
        .unwrap_or_default();
    let mut required = input
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    let mut parameters = Vec::new();
    for name in route
        .path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
    {
        let schema = properties
            .shift_remove(name)
            .unwrap_or(json!({ "type": "string" }));
        required.retain(|other| other != name);
        parameters.push(json!({ "name": name, "in": "path", "required": true, "schema": schema }));
    }
    if route.method == Method::GET {
        parameters.extend(
            properties
                .iter()
                .map(|(name, schema)| in_query(name, schema, required.contains(&json!(name)))),
        );
    } else if !properties.is_empty() {
        let is_needed = !required.is_empty();
        input.extend([
            ("properties".to_owned(), properties.into()),
            ("required".to_owned(), required.into()),
        ]);
        operation["requestBody"] =
            json!({ "required": is_needed, "content": content(input.into()) });
    }
    operation["parameters"] = parameters.into();
    operation["security"] = if route.access == Access::Token {
        json!([{ "bearer": [] }])
    } else {
        json!([])
    };
    operation["responses"] = json!({
        "200": { "description": "It is done.", "content": output },
        "414": { "description": "The URL is longer than 64 KB." },
        "default": { "$ref": "#/components/responses/Error" },
    });
    operation
}

fn in_query(name: &str, schema: &Value, required: bool) -> Value {
    let mut schema = schema.clone();
    if schema["items"]["type"] == "object" {
        let item = schema["items"].take();
        schema["items"] = json!({
            "type": "string",
            "contentMediaType": "application/json",
            "contentSchema": item,
        });
    }
    json!({ "name": name, "in": "query", "required": required, "schema": schema })
}

fn content(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_document_is_current() {
        crate::assert_current(
            "schemas/openapi.json",
            &format!("{:#}\n", super::document()),
        );
    }
}
