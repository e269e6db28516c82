//! Reads JSON values by slash-separated paths such as `data/*/id`, where `*` selects every element
//! of an array and the empty path selects the value itself.
//!
//! Providers and other tools change their JSON often, so a missing field is never an error here.

use serde_json::Value;

pub(crate) trait JsonPath {
    /// Returns every value at `path`.
    fn all(&self, path: &str) -> Vec<&Value>;

    /// Returns the strings and numbers at `path`, as text.
    fn texts(&self, path: &str) -> Vec<String> {
        let text = |value: &Value| match value {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        self.all(path).into_iter().filter_map(text).collect()
    }

    /// Returns the first text at `path` that is not empty.
    fn text(&self, path: &str) -> Option<String> {
        self.texts(path).into_iter().find(|text| !text.is_empty())
    }

    /// Returns the number at `path`, which may be written as a string, or zero if there is none.
    fn number(&self, path: &str) -> u64 {
        self.text(path)
            .and_then(|text| text.parse().ok())
            .unwrap_or_default()
    }

    /// Whether any value at `path` is `true`.
    fn is_true(&self, path: &str) -> bool {
        self.all(path).contains(&&Value::Bool(true))
    }
}

impl JsonPath for Value {
    fn all(&self, path: &str) -> Vec<&Value> {
        let mut values = vec![self];
        for segment in path.split('/').filter(|segment| !segment.is_empty()) {
            values = match segment {
                "*" => values
                    .into_iter()
                    .filter_map(Value::as_array)
                    .flatten()
                    .collect(),
                field => values
                    .into_iter()
                    .filter_map(|value| value.get(field))
                    .collect(),
            };
        }
        values
    }
}
