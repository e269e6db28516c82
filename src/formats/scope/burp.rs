//! Parses Burp Suite's target scope. Its rules are regular expressions, and only their common
//! shapes can be converted to entries.

use serde_json::Value;

use super::ScopeFile;
use crate::json_path::JsonPath;
use crate::model::text::quoted;
use crate::scope::Entry;

/// A rule whose expressions have been reduced to literal text. An empty field matches anything.
#[derive(Clone, Default)]
struct BurpRule {
    protocol: String,
    /// This holds `*.acme.com`, `acme.com` or both.
    hosts: Vec<String>,
    port: String,
    path: String,
    /// Whether the rule matches one exact path instead of a prefix.
    is_exact_path: bool,
    /// Whether the expression lacks its `^`, so that it also matches in the middle of a host name.
    is_host_unanchored: bool,
    /// Whether the expression lacks its `^`, so that it also matches in the middle of a path.
    is_path_unanchored: bool,
}

pub(super) fn read(scope: &Value, file: &mut ScopeFile) -> Result<(), String> {
    file.format = "burp";
    for (list, is_in_scope) in [("include", true), ("exclude", false)] {
        if !scope[list].is_array() && !scope[list].is_null() {
            return Err(format!("`{list}` is not a list"));
        }
        for (number, rule) in (1..)
            .zip(scope.all(&format!("{list}/*")))
            .filter(|(_, rule)| rule["enabled"] != false)
        {
            let location = format!("{list} {number}");
            let texts = BurpRule::read(rule).and_then(|rule| {
                if is_in_scope {
                    rule.included()
                } else {
                    rule.excluded()
                }
            });
            let entries = texts.map(|texts| {
                texts
                    .iter()
                    .map(|text| text.parse::<Entry>().map_err(|error| error.to_string()))
                    .collect()
            });
            for entry in entries.unwrap_or_else(|why| vec![Err(why)]) {
                if is_in_scope {
                    file.add_inclusion(&location, entry)
                } else {
                    file.add_exclusion(&location, entry)
                }
            }
        }
    }
    if file
        .add
        .iter()
        .any(|entry| matches!(entry, Entry::Wildcard(_)))
    {
        file.notes.push(
            "A wildcard covers every port here. To scan only web ports, exclude the others."
                .to_owned(),
        );
    }
    Ok(())
}

impl BurpRule {
    fn read(rule: &Value) -> Result<Self, String> {
        let field = |name: &str| rule.text(name).unwrap_or_default().trim().to_owned();
        let unsupported = |name: &str| {
            format!(
                "the {name} {} cannot be converted to a scope entry",
                quoted(&field(name))
            )
        };
        if rule.get("prefix").is_some() {
            return Self::simple(&field("prefix"), rule.is_true("include_subdomains"))
                .ok_or_else(|| unsupported("prefix"));
        }
        let path = strip_anchors(&field("file"));
        Ok(Self {
            protocol: Some(field("protocol").to_lowercase())
                .filter(|text| text != "any")
                .unwrap_or_default(),
            hosts: hosts(&strip_anchors(&field("host"))).ok_or_else(|| unsupported("host"))?,
            port: Some(strip_anchors(&field("port")).replace(".*", ""))
                .filter(|text| text.is_empty() || text.parse::<u16>().is_ok())
                .ok_or_else(|| unsupported("port"))?,
            is_host_unanchored: field("host").starts_with(char::is_alphabetic),
            is_path_unanchored: !field("file").starts_with('^'),
            is_exact_path: field("file").ends_with('$') && !path.ends_with(".*"),
            path: literal(path.trim_end_matches(".*"))
                .filter(|text| text.is_empty() || text.starts_with('/'))
                .ok_or_else(|| unsupported("file"))?,
        })
    }

    fn simple(prefix: &str, with_subdomains: bool) -> Option<Self> {
        let (protocol, rest) = prefix.split_once("://").unwrap_or(("", prefix));
        let url = url::Url::parse(&format!("any://{rest}")).ok()?;
        let host = url.host_str()?.to_owned();
        Some(Self {
            protocol: protocol.to_lowercase(),
            hosts: with_subdomains
                .then(|| format!("*.{host}"))
                .into_iter()
                .chain([host])
                .collect(),
            port: url.port().map(|port| port.to_string()).unwrap_or_default(),
            path: url.path().to_owned(),
            ..Self::default()
        })
    }

    fn is_whole_site(&self) -> bool {
        self.path.len() <= 1
    }

    fn url(&self, scheme: &str, host: &str) -> String {
        let colon = if self.port.is_empty() { "" } else { ":" };
        format!("{scheme}://{host}{colon}{}{}", self.port, self.path)
    }

    fn included(self) -> Result<Vec<String>, String> {
        if self.hosts.is_empty() || self.is_exact_path {
            return Err(
                "a rule for any host, or for one exact path, cannot be converted to a scope entry"
                    .to_owned(),
            );
        }
        let is_web = matches!(self.port.as_str(), "" | "80" | "443");
        let schemes = match (self.protocol.as_str(), self.port.as_str()) {
            ("", "80") => vec!["http"],
            ("", "443") => vec!["https"],
            ("", _) => vec!["http", "https"],
            (scheme, _) => vec![scheme],
        };
        let mut texts = Vec::new();
        for host in &self.hosts {
            let is_broad = host.contains(['*', '/']) || !matches!(host.parse(), Ok(Entry::Host(_)));
            if !is_broad {
                texts.extend(schemes.iter().map(|scheme| self.url(scheme, host)));
            } else if is_web && self.is_whole_site() {
                texts.push(host.clone());
            } else {
                return Err(format!(
                    "{} cannot be limited to a port or a path",
                    quoted(host)
                ));
            }
        }
        Ok(texts)
    }

    /// Converts the rule to exclusions. If no entry matches it exactly, a wider one is used, since
    /// excluding too much is the safe mistake.
    fn excluded(mut self) -> Result<Vec<String>, String> {
        if self.is_host_unanchored
            && let Some(host) = self.hosts.first()
        {
            self.hosts.push(format!("*{host}"));
        }
        let inner_path = self
            .path
            .strip_prefix('/')
            .filter(|rest| self.is_path_unanchored && !rest.is_empty());
        let inner = inner_path.map(|rest| Self {
            path: format!("/*/{rest}"),
            ..self.clone()
        });
        Ok([
            self.excluded_at_start()?,
            inner.map_or(Ok(Vec::new()), Self::excluded_at_start)?,
        ]
        .concat())
    }

    fn excluded_at_start(self) -> Result<Vec<String>, String> {
        let is_one_host =
            matches!(self.hosts.as_slice(), [host] if matches!(host.parse(), Ok(Entry::Host(_))));
        match (self.hosts.first(), self.is_whole_site()) {
            (Some(host), _) if is_one_host && !(self.is_whole_site() && self.port.is_empty()) => {
                Ok(vec![self.url(
                    if self.protocol == "http" || self.port == "80" {
                        "http"
                    } else {
                        "https"
                    },
                    host,
                )])
            }
            (_, false) => Ok(vec![self.path]),
            (Some(_), true) => Ok(self.hosts),
            (None, true) if !self.port.is_empty() => Ok(vec![format!("port:{}", self.port)]),
            (None, true) => Err("it excludes everything".to_owned()),
        }
    }
}

fn strip_anchors(expression: &str) -> String {
    expression
        .trim()
        .trim_start_matches('^')
        .trim_end_matches('$')
        .to_owned()
}

/// Returns the literal text that an expression matches, or `None` if it has an operator. An
/// unescaped dot is read as a literal dot.
fn literal(expression: &str) -> Option<String> {
    let text = expression
        .replace("\\.", ".")
        .replace("\\-", "-")
        .replace("\\/", "/");
    (!text.contains(|c| "\\^$*+?()[]{}|".contains(c))).then_some(text)
}

fn hosts(expression: &str) -> Option<Vec<String>> {
    let after = |starts: &[&str]| {
        starts
            .iter()
            .find_map(|start| expression.strip_prefix(start))
    };
    let name = |rest: &str| literal(rest).filter(|name| name.contains(['.', ':']));
    if matches!(expression, "" | ".*") {
        Some(Vec::new())
    } else if let Some(rest) = after(&["(.*\\.)?", "(.+\\.)?", "(.*\\.)*", "(?:.*\\.)?", "(^|\\.)"])
    {
        name(rest).map(|name| vec![format!("*.{name}"), name])
    } else if let Some(rest) = after(&[".*\\.", ".+\\.", "\\."]) {
        name(rest).map(|name| vec![format!("*.{name}")])
    } else {
        name(expression).map(|name| vec![name])
    }
}
