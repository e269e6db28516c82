//! Tests that the tools' schemas and reference page are current, and that clients can use them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{all, named};
use crate::assert_current;
use crate::model::Permission;
use crate::service::Effect;

/// Returns a schema and every schema nested in it.
fn subschemas(schema: &Value) -> Vec<&Value> {
    let properties = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.values());
    let alternatives = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .filter_map(|key| schema[key].as_array())
        .flatten();
    let single = ["items", "additionalProperties"]
        .into_iter()
        .filter_map(|key| schema.get(key))
        .filter(|nested| **nested != false);
    properties
        .chain(alternatives)
        .chain(single)
        .flat_map(subschemas)
        .chain([schema])
        .collect()
}

#[test]
fn each_committed_schema_is_current() {
    for tool in all() {
        assert_current(
            &format!("schemas/{}.json", tool.name),
            &format!("{:#}\n", tool.definition()),
        );
    }
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas")).unwrap() {
        let path = file.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        assert!(
            named(name).is_some() || name == "openapi",
            "{name} is no tool"
        );
    }
}

#[test]
fn the_page_on_tools_is_current() {
    let mut page = include_str!("reference.md").to_owned();
    for tool in all() {
        page += &format!(
            "\n## `{}`\n\n{} Scope: `{}`.\n\n",
            tool.name, tool.description, tool.permission
        );
        page += "| Argument | Takes | Meaning |\n|---|---|---|\n";
        let schema = Value::from(tool.input_schema().clone());
        for (name, argument) in schema["properties"].as_object().unwrap() {
            let required = if schema["required"]
                .as_array()
                .is_some_and(|all| all.contains(&json!(name)))
            {
                " (required)"
            } else {
                ""
            };
            let takes = match (argument["enum"].as_array(), argument.get("maximum")) {
                (Some(words), _) => words
                    .iter()
                    .filter_map(Value::as_str)
                    .collect::<Vec<_>>()
                    .join(", "),
                (None, Some(maximum)) => format!("{} to {maximum}", argument["minimum"]),
                (None, None) => argument["type"].as_str().unwrap_or("any").to_owned(),
            };
            let meaning = argument["description"]
                .as_str()
                .unwrap_or_default()
                .replace('*', "\\*");
            page += &format!("| `{name}`{required} | {takes} | {meaning} |\n");
        }
    }
    assert_current("docs/reference/tools.md", &page);
}

#[test]
fn no_schema_holds_what_clients_reject() {
    assert!(all().len() <= 40);
    assert_eq!(
        all()
            .iter()
            .map(|tool| tool.name)
            .collect::<BTreeSet<_>>()
            .len(),
        all().len()
    );
    for tool in all() {
        for side in ["inputSchema", "outputSchema"] {
            let (root, label) = (&tool.definition()[side], format!("{} {side}", tool.name));
            assert!(jsonschema::meta::is_valid(root), "{label}");
            assert_eq!(root["type"], "object", "{label}");
            assert!(
                ["oneOf", "anyOf", "allOf"]
                    .iter()
                    .all(|key| root.get(key).is_none()),
                "{label}"
            );
            for schema in subschemas(root) {
                assert!(
                    schema.is_object() && !schema["type"].is_array(),
                    "{label}: {schema}"
                );
                assert!(
                    ["$ref", "$defs", "format", "oneOf"]
                        .iter()
                        .all(|key| schema.get(key).is_none()),
                    "{label}: {schema}"
                );
                assert!(
                    schema["type"] != "array" || schema.get("items").is_some(),
                    "{label}: {schema}"
                );
            }
        }
    }
}

#[test]
fn the_definitions_that_a_model_reads_stay_under_32_kb() {
    let read = all().iter().map(|tool| {
        let mut definition = tool.definition();
        definition.as_object_mut().unwrap().remove("outputSchema");
        definition.to_string().len()
    });
    let bytes: usize = read.sum();
    assert!(
        bytes < 31_000,
        "{bytes} leaves under 1,000 of the 32,000 bytes to spare"
    );
}

#[test]
fn only_what_reads_is_marked_read_only_and_open_to_a_reader() {
    for tool in all() {
        assert_eq!(
            tool.effect == Effect::Reads,
            tool.permission == Permission::Read,
            "{}",
            tool.name
        );
        assert_eq!(
            tool.definition()["annotations"]["readOnlyHint"],
            tool.effect == Effect::Reads
        );
    }
}

#[test]
fn an_error_names_the_field_what_is_allowed_and_the_next_step() {
    let cases = [
        ("list_assets", json!({}), "`project` is missing"),
        (
            "list_assets",
            json!({ "project": "a", "limit": 201 }),
            "`limit` must be from 1 to 200",
        ),
        (
            "list_assets",
            json!({ "project": "a", "type": "host" }),
            "`type` must be one of domain, subdomain,",
        ),
        (
            "list_assets",
            json!({ "project": "a", "where": [{ "feild": "port" }] }),
            "`where.0.feild` is not an argument; there are field, op, value",
        ),
        (
            "start_recon",
            json!({ "project": "a", "target": "x" }),
            "`target` is not an argument; there are project, mode,",
        ),
        (
            "update_scope",
            json!({ "project": "a", "add": "acme.com" }),
            "add: give a list",
        ),
        (
            "update_findings",
            json!({ "project": "a", "findings": vec!["f"; 201], "reason": "x" }),
            "findings: give at most 200 items",
        ),
        (
            "update_findings",
            json!({ "project": "a", "findings": ["f"], "reason": "" }),
            "reason: give at least 1 character",
        ),
    ];
    for (tool, arguments, expected) in cases {
        let error = named(tool)
            .unwrap()
            .validate(&arguments)
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("invalid_arguments: ") && error.contains(expected),
            "{error}"
        );
        assert!(error.ends_with(&format!("call {tool} again")), "{error}");
    }
}
