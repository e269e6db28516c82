//! Generates JSON Schemas in the subset that every MCP client accepts, and words validation errors.

use std::collections::BTreeSet;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::model::text::{clean, quoted};

/// Generates a tool's input schema. With `takes_project`, `project` is its first, required
/// property.
pub(super) fn input<T: JsonSchema>(takes_project: bool) -> Map<String, Value> {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize(), false);
    let mut properties = Map::new();
    if takes_project {
        properties.insert(
            "project".to_owned(),
            json!({ "type": "string", "maxLength": 200 }),
        );
    }
    if let Some(Value::Object(own)) = schema.shift_remove("properties") {
        properties.extend(own);
    }
    schema.insert("properties".into(), properties.into());
    if takes_project && let Value::Array(required) = schema.entry("required").or_insert(json!([])) {
        required.insert(0, "project".into());
    }
    schema.insert("additionalProperties".into(), false.into());
    schema
}

pub(super) fn output<T: JsonSchema>() -> Map<String, Value> {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize(), true)
}

/// Shortens an input schema, because a model reads it in every conversation. Each description
/// appears once. Limits on the length of strings and lists, and on the fields of nested objects,
/// are left out. They are still enforced, and the error states them.
pub(super) fn shorten_for_model(schema: &Map<String, Value>) -> Value {
    let mut seen_descriptions = BTreeSet::new();
    let mut shorten = RecursiveTransform(|schema: &mut Schema| {
        let Some(schema) = schema.as_object_mut() else {
            return;
        };
        schema.retain(|key, value| match key.as_str() {
            "maxLength" | "minLength" | "maxItems" => false,
            "additionalProperties" => *value != false,
            "description" => seen_descriptions.insert(value.to_string()),
            _ => true,
        });
    });
    let mut schema = Schema::from(schema.clone());
    shorten.transform(&mut schema);
    schema.insert("additionalProperties".into(), false.into());
    schema.into()
}

/// Words a validation error so that it names the field and what is allowed there. It never repeats
/// the value, which could be of any size.
pub(super) fn explain(root: &Map<String, Value>, error: &ValidationError<'_>) -> String {
    let root = Value::from(root.clone());
    let path = error.instance_path().to_string();
    let field = clean(&path.trim_start_matches('/').replace('/', "."), 120);
    let rule = error.schema_path().to_string();
    let schema = root
        .pointer(rule.rsplit_once('/').map_or("", |(parent, _)| parent))
        .unwrap_or(&Value::Null);
    let comma_separated = |values: Vec<String>| values.join(", ").replace('"', "");
    let nested = |name: &str| {
        if field.is_empty() {
            name.to_owned()
        } else {
            format!("{field}.{name}")
        }
    };
    match error.kind() {
        ValidationErrorKind::Required { property } => {
            format!(
                "`{}` is missing",
                nested(property.as_str().unwrap_or_default())
            )
        }
        ValidationErrorKind::AdditionalProperties { unexpected } => {
            let known = schema["properties"]
                .as_object()
                .map(|known| known.keys().cloned().collect())
                .unwrap_or_default();
            format!(
                "{} is not an argument; there are {}",
                quoted(&nested(unexpected.first().map_or("", String::as_str))),
                comma_separated(known)
            )
        }
        ValidationErrorKind::Enum { options } => {
            format!(
                "`{field}` must be one of {}",
                comma_separated(
                    options
                        .as_array()
                        .into_iter()
                        .flatten()
                        .map(Value::to_string)
                        .collect()
                )
            )
        }
        ValidationErrorKind::Minimum { .. } | ValidationErrorKind::Maximum { .. }
            if !schema["maximum"].is_null() =>
        {
            format!(
                "`{field}` must be from {} to {}",
                schema.get("minimum").unwrap_or(&0.into()),
                schema["maximum"]
            )
        }
        kind => match requirement(kind, schema) {
            Some(requirement) => format!("{field}: give {requirement}"),
            None => format!("{field}: {}", clean(&error.masked().to_string(), 200)),
        },
    }
}

/// Describes the value that a failed rule of `schema` asks for, such as "at most 200 items".
fn requirement(kind: &ValidationErrorKind, schema: &Value) -> Option<String> {
    let counted = |count: u64, noun: &str| match count {
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    };
    let requirement = match kind {
        ValidationErrorKind::MaxItems { limit } => format!("at most {}", counted(*limit, "item")),
        ValidationErrorKind::MinItems { limit } => format!("at least {}", counted(*limit, "item")),
        ValidationErrorKind::MaxLength { limit } => {
            format!("at most {}", counted(*limit, "character"))
        }
        ValidationErrorKind::MinLength { limit } => {
            format!("at least {}", counted(*limit, "character"))
        }
        ValidationErrorKind::Minimum { limit } => format!("at least {limit}"),
        ValidationErrorKind::Pattern { pattern } => format!("a string that matches `{pattern}`"),
        ValidationErrorKind::Type { .. } => type_in_words(schema["type"].as_str()?)?.to_owned(),
        _ => return None,
    };
    Some(requirement)
}

fn type_in_words(json_type: &str) -> Option<&'static str> {
    match json_type {
        "array" => Some("a list"),
        "boolean" => Some("true or false"),
        "integer" => Some("a whole number"),
        "number" => Some("a number"),
        "object" => Some("an object"),
        "string" => Some("a string"),
        _ => None,
    }
}

fn generate<T: JsonSchema>(settings: SchemaSettings, keeps_null: bool) -> Map<String, Value> {
    let settings =
        settings.with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let generator = settings
        .with_transform(RecursiveTransform(move |schema: &mut Schema| {
            simplify(schema, keeps_null)
        }))
        .into_generator();
    let mut schema = generator
        .into_root_schema_for::<T>()
        .as_object()
        .cloned()
        .unwrap_or_default();
    schema.retain(|key, _| key != "title" && key != "description");
    schema
}

/// Removes what makes some clients reject the whole server: a list of types, a numeric format, or
/// `true` in place of a schema.
fn simplify(schema: &mut Schema, keeps_null: bool) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    schema.shift_remove("format");
    schema.retain(|key, value| {
        !(key == "default" && (value.is_null() || *value == json!([]) || *value == false))
    });
    if schema.get("additionalProperties") == Some(&Value::Bool(true)) {
        schema.shift_remove("additionalProperties");
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    let Some(Value::Array(types)) = schema.get("type").cloned() else {
        return;
    };
    schema.insert(
        "type".into(),
        types
            .into_iter()
            .find(|kind| kind != "null")
            .unwrap_or_default(),
    );
    if let Some(Value::Array(options)) = schema.get_mut("enum") {
        options.retain(|option| !option.is_null());
    }
    if keeps_null {
        let description = schema
            .shift_remove("description")
            .map(|text| ("description".to_owned(), text));
        let either = json!([std::mem::take(schema), { "type": "null" }]);
        schema.extend(
            description
                .into_iter()
                .chain([("anyOf".to_owned(), either)]),
        );
    }
}
