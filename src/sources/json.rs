//! Parses a provider's JSON response, and reads the fields that it must have.

use serde_json::Value;

use super::ProviderError;
use crate::json_path::JsonPath;
use crate::model::json;

pub(super) fn parse(body: &str) -> Result<Value, ProviderError> {
    // A parsed tree takes several times the memory of its text.
    if body.len() > MAX_BYTES || json::check_size(body.as_bytes(), json::RECORD).is_err() {
        return Err(ProviderError::TooLarge);
    }
    Ok(serde_json::from_str(body)?)
}

/// Reads fields that every valid response has. If one is missing, the response is an error page or
/// a new format, and must not be mistaken for an empty result.
pub(super) trait RequiredFields: JsonPath {
    /// Returns the last value at `path`.
    fn required(&self, path: &str) -> Result<&Value, ProviderError> {
        self.all(path).pop().ok_or(ProviderError::Unreadable)
    }

    /// Returns the array at `path`. A field that is `null` counts as an empty array.
    fn rows(&self, path: &str) -> Result<&[Value], ProviderError> {
        match self.required(path)? {
            Value::Array(rows) => Ok(rows),
            Value::Null if !path.is_empty() => Ok(&[]),
            _ => Err(ProviderError::Unreadable),
        }
    }

    /// Returns one field of each row, for a path like `rows/*/field`. Fails if the array has rows
    /// and none of them has the field.
    fn column(&self, path: &str) -> Result<Vec<String>, ProviderError> {
        let rows = self.rows(path.split('*').next().unwrap_or_default())?;
        if !rows.is_empty() && self.all(path).is_empty() {
            return Err(ProviderError::Unreadable);
        }
        Ok(self.texts(path))
    }
}

impl<T: JsonPath + ?Sized> RequiredFields for T {}

/// Adds the lists `ports` (TCP only) and `software`, from rows that each describe a port. `fields`
/// holds the paths, within a row, of the port, the transport, the product and the version.
pub(super) fn services(
    listing: super::Listing,
    rows: &[&Value],
    fields: [&str; 4],
) -> super::Listing {
    let [port, transport, product, version] = fields;
    let tcp = rows.iter().filter(|row| {
        row.text(transport)
            .is_none_or(|name| name.eq_ignore_ascii_case("tcp"))
    });
    let software = |row: &&Value| {
        Some(format!(
            "{} {}",
            row.text(product)?,
            row.text(version).unwrap_or_default()
        ))
    };
    listing
        .list("ports", tcp.filter_map(|row| row.text(port)))
        .list("software", rows.iter().filter_map(software))
}

const MAX_BYTES: usize = 32 * 1024 * 1024;
