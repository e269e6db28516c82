//! Evaluates a condition on a field or an attribute of an asset.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::{Span, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields;
use crate::model::text::{glob_matches, quoted};
use crate::model::{AssetStatus, AssetType, vocabulary};
use crate::store::Node;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// As value, host, first_seen, tags, a, cname, port, protocol, title, status_code, technologies, versions.nginx, headers.server, issuer, not_after. A wrong one is answered with all.
    #[schemars(length(max = 100))]
    pub field: String,
    /// Case is ignored, a list matches by any member, and lt and gt know versions and dates.
    #[serde(default)]
    pub op: Operator,
    /// A list means any of them. A time may be now+30d or now-12h.
    #[serde(default)]
    #[schemars(schema_with = "scalars")]
    pub value: Value,
}

vocabulary! {
    #[derive(Default)]
    pub enum Operator {
        #[default] Eq, Ne, Contains, Glob, Lt, Lte, Gt, Gte, InCidr, Exists, Missing,
    }
}

impl Condition {
    pub fn new(field: &str, op: Operator, value: impl ToString) -> Self {
        Self {
            field: field.to_owned(),
            op,
            value: value.to_string().into(),
        }
    }

    /// Validates the condition for assets of one type, or of any, and resolves relative times. The
    /// error says why the condition could never match.
    pub fn prepare(&mut self, kind: Option<AssetType>) -> Result<(), String> {
        fields::check(kind, &self.field)?;
        let wanted: Vec<String> = members(&self.value).iter().map(text).collect();
        let is_time = matches!(
            self.field.as_str(),
            "first_seen" | "last_seen" | "not_before" | "not_after"
        );
        match self.op {
            Operator::Exists | Operator::Missing => Ok(()),
            op if wanted.is_empty() => Err(format!(
                "the condition on {} needs a `value` for `{op}`",
                quoted(&self.field)
            )),
            Operator::InCidr if wanted.iter().any(|net| net.parse::<IpNet>().is_err()) => {
                Err("`in_cidr` needs a value such as 192.0.2.0/24".into())
            }
            Operator::Eq | Operator::Ne
                if self.field == "status"
                    && wanted
                        .iter()
                        .any(|word| word.parse::<AssetStatus>().is_err()) =>
            {
                Err(
                    "`status` is confirmed, unconfirmed or stale. The HTTP status is `status_code`, \
                     and the list of findings has its own `status` filter"
                        .into(),
                )
            }
            _ if is_time && self.is_ordering() => {
                let invalid_time = || {
                    format!(
                        "{} needs a time such as 2030-01-31 or now+30d",
                        quoted(&self.field)
                    )
                };
                self.value = wanted
                    .into_iter()
                    .map(normalize_time)
                    .collect::<Option<_>>()
                    .ok_or_else(invalid_time)?;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Returns whether the condition compares versions by order, and so skips software that does
    /// not reveal its version.
    pub fn orders_versions(&self) -> bool {
        self.is_ordering()
            && self
                .field
                .trim_start_matches("attributes.")
                .starts_with("version")
    }

    /// Returns whether a node meets the condition.
    pub fn holds(&self, node: &Node) -> bool {
        let found = field(node, &self.field);
        let test = |found: &Value, value: &str, wanted: &str| {
            // Numbers are compared as numbers: a score of 0.123 is less than 0.5, although version
            // 0.123 is later than version 0.5.
            let order = || match found.as_f64().zip(wanted.parse().ok()) {
                Some((number, wanted)) => number.total_cmp(&wanted),
                None => compare(value, wanted),
            };
            match self.op {
                Operator::Eq | Operator::Ne => value == wanted,
                Operator::Contains => value.contains(wanted),
                Operator::Glob => glob_matches(wanted, value),
                Operator::Lt => order().is_lt(),
                Operator::Lte => order().is_le(),
                Operator::Gt => order().is_gt(),
                Operator::Gte => order().is_ge(),
                Operator::InCidr => match (wanted.parse::<IpNet>(), value.parse::<IpAddr>()) {
                    (Ok(network), Ok(address)) => network.contains(&address),
                    _ => false,
                },
                Operator::Exists | Operator::Missing => true,
            }
        };
        let matches = members(&found).iter().any(|found| {
            let value = text(found).to_lowercase();
            matches!(self.op, Operator::Exists | Operator::Missing)
                || members(&self.value)
                    .iter()
                    .any(|wanted| test(found, &value, &text(wanted).to_lowercase()))
        });
        let is_negated = matches!(self.op, Operator::Ne | Operator::Missing);
        if is_negated { !matches } else { matches }
    }

    fn is_ordering(&self) -> bool {
        matches!(
            self.op,
            Operator::Lt | Operator::Lte | Operator::Gt | Operator::Gte
        )
    }
}

/// Returns the value of a field. A member of an attribute is named by a dotted path, in any letter
/// case.
pub fn field(node: &Node, field: &str) -> Value {
    let asset = &node.asset;
    match field {
        "value" => json!(asset.key.value),
        "type" => json!(asset.key.kind),
        "host" => json!(Some(&node.host).filter(|host| !host.is_empty())),
        "status" => json!(asset.status),
        "sources" => json!(asset.sources),
        "confidence" => json!(asset.confidence),
        "first_seen" => json!(asset.first_seen),
        "last_seen" => json!(asset.last_seen),
        "criticality" => json!(node.notes.criticality.unwrap_or_default()),
        "tags" => json!(node.notes.tags),
        "note" => json!(node.notes.note),
        path => {
            let path = path.trim_start_matches("attributes.");
            let (name, inner) = path
                .split_once('.')
                .map_or((path, None), |(name, inner)| (name, Some(inner)));
            let attribute = |name: &str| asset.attributes.get(name);
            // One field name serves sites, paths and services alike, although they store the value
            // under different names. Each such field must be listed in `predicates::RENAMED`.
            let outer = match (asset.key.kind, name) {
                (AssetType::Path, "status_code") => attribute("status").map(Cow::Borrowed),
                (AssetType::Service, "technologies") => attribute("product").map(Cow::Borrowed),
                (AssetType::Service, "versions") => attribute("product")
                    .zip(attribute("version"))
                    .map(|(product, version)| Cow::Owned(json!({ text(product): version }))),
                _ => attribute(name).map(Cow::Borrowed),
            };
            let outer = outer.as_deref();
            let member = |inner: &str| {
                outer?
                    .as_object()?
                    .iter()
                    .find(|(key, _)| key.eq_ignore_ascii_case(inner))
                    .map(|(_, value)| value)
            };
            inner.map_or(outer, member).cloned().unwrap_or_default()
        }
    }
}

/// Returns the members of an array, nothing for null, and any other value as its only member.
pub(super) fn members(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(members) => members,
        single => std::slice::from_ref(single),
    }
}

pub(super) fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// Compares texts with runs of digits read as numbers, so that 1.9 comes before 1.24. Trailing zero
/// parts are ignored, so 1.24 equals 1.24.0.
pub(super) fn compare(one: &str, other: &str) -> Ordering {
    fn parts(text: &str) -> Vec<(usize, &[u8])> {
        let runs = text
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
            .filter(|run| *run != b".");
        let mut parts: Vec<_> = runs
            .map(|run| match run.iter().position(|byte| *byte != b'0') {
                _ if !run.iter().all(u8::is_ascii_digit) => (0, run),
                Some(first) => (run.len() - first, &run[first..]),
                None => (0, &run[..0]),
            })
            .collect();
        while parts.pop_if(|(_, run)| run.is_empty()).is_some() {}
        parts
    }
    parts(one).cmp(&parts(other))
}

/// Converts a time to the UTC text with which it is compared. It accepts a text that begins with a
/// year, or `now` with an optional offset such as `+30d`.
fn normalize_time(text: String) -> Option<String> {
    if let Ok(moment) = text.parse::<Timestamp>() {
        return Some(moment.to_string());
    }
    let Some(span) = text.strip_prefix("now") else {
        return text
            .get(..4)
            .is_some_and(|year| year.parse::<u16>().is_ok())
            .then_some(text);
    };
    let span = if span.is_empty() {
        Span::new()
    } else {
        span.replace(' ', "").parse().ok()?
    };
    Some(
        Timestamp::now()
            .to_zoned_datetime(jiff::tz::TimeZone::UTC)
            .checked_add(span)
            .ok()?
            .timestamp()
            .to_string(),
    )
}

fn scalars(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let (text, number) = (
        json!({ "type": "string", "maxLength": 300 }),
        json!({ "type": "number" }),
    );
    let list = json!({ "type": "array", "items": { "anyOf": [text, number] }, "maxItems": 50 });
    schemars::json_schema!({ "anyOf": [text, number, { "type": "boolean" }, list] })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::AssetKey;

    #[test]
    fn versions_numbers_and_dates_compare_as_people_mean_them() {
        for (lower, higher) in [
            ("1.9.15", "1.24"),
            ("1.22.1", "1.24"),
            ("9.2p1", "9.10"),
            ("80", "443"),
            ("2026-09-30T23:00:00Z", "2026-10-01"),
        ] {
            assert_eq!(compare(lower, higher), Ordering::Less, "{lower} {higher}");
        }
        assert_eq!(compare("1.24.0", "1.24"), Ordering::Equal);
    }

    #[test]
    fn scores_are_numbers_and_times_are_in_utc() {
        let seen = "2030-01-31T08:00:00Z".parse().unwrap();
        let asset = crate::model::Asset {
            key: AssetKey::new(AssetType::Finding, "fnd_1"),
            attributes: json!({ "advisory": { "epss": 0.123 } })
                .as_object()
                .unwrap()
                .clone(),
            sources: Vec::new(),
            confidence: 1.0,
            status: AssetStatus::Confirmed,
            first_seen: seen,
            last_seen: seen,
        };
        let node = Node {
            id: 1,
            asset,
            notes: Default::default(),
            host: String::new(),
            origin: None,
        };
        for (field, op, value) in [
            ("advisory.epss", Operator::Lt, "0.5"),
            ("first_seen", Operator::Gt, "2030-01-31T09:00:00+02:00"),
        ] {
            let mut condition = Condition::new(field, op, value);
            condition.prepare(None).unwrap();
            assert!(condition.holds(&node), "{field}");
        }
    }

    #[test]
    fn a_condition_that_could_never_hold_is_refused() {
        for (condition, expected) in [
            (json!({ "field": "status", "value": 401 }), "status_code"),
            (json!({ "field": "title", "value": [] }), "needs a `value`"),
            (
                json!({ "field": "host", "op": "in_cidr", "value": ["192.0.2.0/24", "x"] }),
                "192.0.2.0/24",
            ),
            (
                json!({ "field": "first_seen", "op": "gt", "value": "now-soon" }),
                "now+30d",
            ),
            (
                json!({ "field": "first_seen", "op": "gt", "value": "Monday" }),
                "now+30d",
            ),
            (
                json!({ "field": "first_seen", "op": "gt", "value": "now+19000y" }),
                "now+30d",
            ),
        ] {
            let error = serde_json::from_value::<Condition>(condition)
                .unwrap()
                .prepare(None)
                .unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
