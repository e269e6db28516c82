//! One condition of a mute rule: its stored form, its validation, and its evaluation.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::field::{FieldType, FieldValue, words};
use super::{Facts, Field, Operator};
use crate::model::text::{glob_matches, quoted};

// The field and the operator are strings, so that an invalid one breaks only its own rule and not
// the whole document.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    #[schemars(with = "Field")]
    pub field: String,
    #[schemars(with = "Operator")]
    pub op: String,
    /// A text, a number or a list. Left out for missing, is_empty, is_true and is_false.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "value_schema")]
    pub value: Value,
}

/// A validated condition, whose operator suits its field and whose value suits its operator.
#[derive(Debug)]
pub(super) struct CompiledCondition {
    field: Field,
    op: Operator,
    operand: Operand,
}

#[derive(Debug)]
enum Operand {
    Nothing,
    Numbers(Vec<f64>),
    Texts(Vec<String>),
    Nets(Vec<IpNet>),
    Date(Timestamp),
}

impl Condition {
    /// Validates the condition. An error names the field, and says what is allowed.
    pub(super) fn compile(&self) -> Result<CompiledCondition, String> {
        let field: Field = self.field.parse().map_err(|_| {
            format!(
                "{} is not a field; the fields are {}",
                quoted(&self.field),
                words(Field::ALL).join(", ")
            )
        })?;
        let op = self
            .op
            .parse()
            .ok()
            .filter(|op| field.operators().contains(op))
            .ok_or_else(|| {
                format!(
                    "field `{field}` does not take {}; it takes {}",
                    quoted(&self.op),
                    words(field.operators()).join(", ")
                )
            })?;
        let operand = operand(field, op, &self.value)
            .map_err(|wanted| format!("field `{field}` with `{op}` needs {wanted}"))?;
        Ok(CompiledCondition { field, op, operand })
    }
}

impl CompiledCondition {
    /// Evaluates the condition. If the finding has no value for the field, only `missing` and
    /// `is_empty` match; even a negated operator does not.
    pub(super) fn matches(&self, facts: &Facts, now: Timestamp) -> bool {
        use Operator::*;
        let Some(value) = self.field.of(facts) else {
            return matches!(self.op, Missing | IsEmpty);
        };
        let negated = matches!(
            self.op,
            NotEq | NotIn | NotContains | NotGlob | NotInCidr | NotContainsAny
        );
        let found = match (&value, &self.operand) {
            (FieldValue::List(items), Operand::Nothing) => items.is_empty(),
            (FieldValue::Bool(truth), Operand::Nothing) => {
                self.op == if *truth { IsTrue } else { IsFalse }
            }
            (FieldValue::Number(number), Operand::Numbers(given)) => {
                match (self.op, given.as_slice()) {
                    (Lt, [bound]) => number < bound,
                    (Lte, [bound]) => number <= bound,
                    (Gt, [bound]) => number > bound,
                    (Gte, [bound]) => number >= bound,
                    (Between, [low, high]) => (low..=high).contains(&number),
                    _ => given.contains(number),
                }
            }
            (FieldValue::Text(text), Operand::Texts(given)) => {
                given.iter().any(|given| match self.op {
                    Contains | NotContains => text.contains(given),
                    StartsWith => text.starts_with(given),
                    EndsWith => text.ends_with(given),
                    Glob | NotGlob => glob_matches(given, text),
                    _ => text == given,
                })
            }
            (FieldValue::List(items), Operand::Texts(given)) if self.op == ContainsAll => {
                given.iter().all(|given| items.contains(given))
            }
            (FieldValue::List(items), Operand::Texts(given)) => {
                given.iter().any(|given| items.contains(given))
            }
            (FieldValue::Addresses(addresses), Operand::Nets(nets)) => addresses
                .iter()
                .any(|address| nets.iter().any(|net| net.contains(&address.to_canonical()))),
            (FieldValue::Date(date), Operand::Date(given)) => {
                if self.op == Before {
                    date < given
                } else {
                    date > given
                }
            }
            (FieldValue::Date(date), Operand::Numbers(days)) => {
                let age = now.duration_since(*date).as_secs_f64() / 86_400.0;
                days.iter().any(|days| {
                    if self.op == OlderThanDays {
                        age > *days
                    } else {
                        age < *days
                    }
                })
            }
            _ => false,
        };
        found != negated
    }
}

/// Parses a condition's value. An error is the rest of a sentence that ends in "needs …".
fn operand(field: Field, op: Operator, value: &Value) -> Result<Operand, String> {
    use Operator::*;
    if matches!(op, Missing | IsEmpty | IsTrue | IsFalse) {
        return if value.is_null() {
            Ok(Operand::Nothing)
        } else {
            Err("no value".into())
        };
    }
    let values = texts(value)?;
    match (op, values.len()) {
        (Between, 2) => {}
        (Between, _) => return Err("two numbers, as in [4, 7]".into()),
        (Lt | Lte | Gt | Gte | Before | After | OlderThanDays | NewerThanDays, 2..) => {
            return Err("one value, not a list".into());
        }
        _ => {}
    }
    let number = |text: &str| {
        text.parse()
            .ok()
            .filter(|number: &f64| number.is_finite() && *number >= 0.0)
    };
    match field.field_type() {
        FieldType::Date if matches!(op, Before | After) => {
            let dates = parse_each(
                &values,
                "a date, as in 2030-01-31 or 2030-01-31T09:00:00Z",
                date,
            )?;
            Ok(dates
                .first()
                .copied()
                .map_or(Operand::Nothing, Operand::Date))
        }
        FieldType::Number | FieldType::Date => {
            let numbers = parse_each(&values, "a number from 0 up", number)?;
            if op == Between && !numbers.is_sorted() {
                return Err("the lower number first".into());
            }
            Ok(Operand::Numbers(numbers))
        }
        FieldType::Ordinal(words) | FieldType::Enum(words) => {
            let index = |text: &str| {
                words
                    .iter()
                    .position(|word| *word == text)
                    .map(|index| index as f64)
            };
            parse_each(&values, &format!("one of {}", words.join(", ")), index)
                .map(Operand::Numbers)
        }
        FieldType::Ip => {
            let net = |text: &str| {
                text.parse()
                    .ok()
                    .or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
            };
            parse_each(&values, "a CIDR or an address, as in 192.0.2.0/24", net).map(Operand::Nets)
        }
        FieldType::List if field == Field::Cwe => {
            let id = |text: &str| {
                text.trim_start_matches("cwe-")
                    .parse::<u32>()
                    .ok()
                    .map(|id| id.to_string())
            };
            parse_each(&values, "a CWE id, as in CWE-79", id).map(Operand::Texts)
        }
        _ if matches!(op, Glob | NotGlob)
            && values
                .iter()
                .any(|glob| glob.matches('*').count() > MAX_STARS) =>
        {
            Err(format!("a glob with at most {MAX_STARS} stars"))
        }
        _ => Ok(Operand::Texts(values)),
    }
}

/// Converts a value or a list of values to lower-case strings.
fn texts(value: &Value) -> Result<Vec<String>, String> {
    let values = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    if !(1..=MAX_VALUES).contains(&values.len()) {
        return Err(format!("from 1 to {MAX_VALUES} values"));
    }
    let text = |value: &Value| match value {
        Value::String(text) if (1..=MAX_CHARACTERS).contains(&text.chars().count()) => {
            Ok(text.to_lowercase())
        }
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(format!(
            "a value: a number, or a text of 1 to {MAX_CHARACTERS} characters"
        )),
    };
    values.iter().map(text).collect()
}

fn parse_each<T>(
    values: &[String],
    wanted: &str,
    read: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, String> {
    values
        .iter()
        .map(|text| read(text.trim()).ok_or_else(|| format!("{wanted}, not {}", quoted(text))))
        .collect()
}

/// Parses a timestamp. A date without a time means midnight UTC.
fn date(text: &str) -> Option<Timestamp> {
    text.parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .ok()
}

fn value_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let list = serde_json::json!({ "type": "array", "items": { "anyOf": [{ "type": "string" }, { "type": "number" }] } });
    schemars::json_schema!({ "anyOf": [{ "type": "string" }, { "type": "number" }, list] })
}

const MAX_VALUES: usize = 200;
const MAX_CHARACTERS: usize = 256;
const MAX_STARS: usize = 16;
