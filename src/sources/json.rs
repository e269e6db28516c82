//! Reads JSON by paths such as `data/*/id`, where `*` stands for each item of a list.

use serde_json::Value;

use super::Fault;
use crate::model::json;

pub(super) fn parse(body: &str) -> Result<Value, Fault> {
    // A tree takes several times the room of its text.
    if body.len() > MAX_BYTES || json::check_size(body.as_bytes(), json::RECORD).is_err() {
        return Err(Fault::TooLarge);
    }
    Ok(serde_json::from_str(body)?)
}

pub trait Pick {
    fn all(&self, path: &str) -> Vec<&Value>;

    /// The texts and numbers at a path. Where there are none, that is no fault.
    fn texts(&self, path: &str) -> Vec<String> {
        let text = |value: &Value| match value {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        self.all(path).into_iter().filter_map(text).collect()
    }

    fn text(&self, path: &str) -> Option<String> {
        self.texts(path).into_iter().find(|text| !text.is_empty())
    }

    fn number(&self, path: &str) -> u64 {
        self.text(path).and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    fn is_true(&self, path: &str) -> bool {
        self.all(path).contains(&&Value::Bool(true))
    }

    /// What every answer has. Without it, this is an error or a new format, and no empty result.
    fn part(&self, path: &str) -> Result<&Value, Fault> {
        self.all(path).pop().ok_or(Fault::Unreadable)
    }

    /// A list that every answer has, though it may be `null`.
    fn rows(&self, path: &str) -> Result<&[Value], Fault> {
        match self.part(path)? {
            Value::Array(rows) => Ok(rows),
            Value::Null if !path.is_empty() => Ok(&[]),
            _ => Err(Fault::Unreadable),
        }
    }

    /// The texts of such a list. If it has rows, some of them must have the field.
    fn column(&self, path: &str) -> Result<Vec<String>, Fault> {
        let rows = self.rows(path.split('*').next().unwrap_or_default())?;
        if rows.is_empty() || !self.all(path).is_empty() { Ok(self.texts(path)) } else { Err(Fault::Unreadable) }
    }
}

impl Pick for Value {
    fn all(&self, path: &str) -> Vec<&Value> {
        path.split('/').filter(|step| !step.is_empty()).fold(vec![self], |values, step| match step {
            "*" => values.into_iter().filter_map(Value::as_array).flatten().collect(),
            field => values.into_iter().filter_map(|value| value.get(field)).collect(),
        })
    }
}

/// Rows that each describe a port, as `ports` (TCP only) and `software`. `fields` are the paths, within a row,
/// of its port, its transport, its product and its version.
pub(super) fn services(listing: super::Listing, rows: &[&Value], fields: [&str; 4]) -> super::Listing {
    let [port, transport, product, version] = fields;
    let tcp = rows.iter().filter(|row| row.text(transport).is_none_or(|it| it.eq_ignore_ascii_case("tcp")));
    let software = |row: &&Value| Some(format!("{} {}", row.text(product)?, row.text(version).unwrap_or_default()));
    listing.list("ports", tcp.filter_map(|row| row.text(port))).list("software", rows.iter().filter_map(software))
}

const MAX_BYTES: usize = 32 * 1024 * 1024;
