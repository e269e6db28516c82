//! JSON Schemas in the plain form that every client takes, and errors that say what a schema wants.

use std::collections::BTreeSet;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::model::text::{clean, quoted};

pub(super) fn input<T: JsonSchema>(takes_project: bool) -> Map<String, Value> {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize(), false);
    let own = schema
        .shift_remove("properties")
        .and_then(|properties| properties.as_object().cloned())
        .unwrap_or_default();
    let project = takes_project.then(|| {
        (
            "project".to_owned(),
            json!({ "type": "string", "maxLength": 200 }),
        )
    });
    schema.insert(
        "properties".into(),
        project.into_iter().chain(own).collect(),
    );
    if let Some(required) = takes_project
        .then(|| schema.entry("required").or_insert(json!([])))
        .and_then(Value::as_array_mut)
    {
        required.insert(0, "project".into());
    }
    schema.insert("additionalProperties".into(), false.into());
    schema
}

pub(super) fn output<T: JsonSchema>() -> Map<String, Value> {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize(), true)
}

/// An input schema as a model reads it, in every conversation: each description once, and no limits on the length
/// of texts and lists, or on the fields of inner objects. Those are still enforced, and the error names them.
pub(super) fn brief(schema: &Map<String, Value>) -> Value {
    let mut said = BTreeSet::new();
    let mut shorten = RecursiveTransform(|schema: &mut Schema| {
        let Some(schema) = schema.as_object_mut() else {
            return;
        };
        schema.retain(|key, value| match key.as_str() {
            "maxLength" | "minLength" | "maxItems" => false,
            "additionalProperties" => *value != false,
            "description" => said.insert(value.to_string()),
            _ => true,
        });
    });
    let mut schema = Schema::from(schema.clone());
    shorten.transform(&mut schema);
    schema.insert("additionalProperties".into(), false.into());
    schema.into()
}

/// Names the field, and what is allowed there. It repeats no value, which could be of any size.
pub(super) fn explain(root: &Map<String, Value>, fault: &ValidationError<'_>) -> String {
    let root = Value::from(root.clone());
    let place = fault.instance_path().to_string();
    let field = clean(&place.trim_start_matches('/').replace('/', "."), 120);
    let rule = fault.schema_path().to_string();
    let schema = root
        .pointer(rule.rsplit_once('/').map_or("", |(parent, _)| parent))
        .unwrap_or(&Value::Null);
    let listed = |values: Vec<String>| values.join(", ").replace('"', "");
    let inside = |name: &str| {
        if field.is_empty() {
            name.to_owned()
        } else {
            format!("{field}.{name}")
        }
    };
    match fault.kind() {
        ValidationErrorKind::Required { property } => {
            format!(
                "`{}` is missing",
                inside(property.as_str().unwrap_or_default())
            )
        }
        ValidationErrorKind::AdditionalProperties { unexpected } => {
            let known = schema["properties"]
                .as_object()
                .map(|known| known.keys().cloned().collect())
                .unwrap_or_default();
            format!(
                "{} is not an argument; there are {}",
                quoted(&inside(unexpected.first().map_or("", String::as_str))),
                listed(known)
            )
        }
        ValidationErrorKind::Enum { options } => {
            format!(
                "`{field}` must be one of {}",
                listed(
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
        _ => format!("`{field}`: {}", clean(&fault.masked().to_string(), 200)),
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

/// Some clients refuse a whole server for a list of types, a numeric format or a `true` in place of a schema.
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
