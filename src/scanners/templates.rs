//! Selects the nuclei templates that are safe to run, by their content. nuclei's own filters are
//! not enough: `-type http` also admits a template that combines HTTP with a script, and tags are
//! only what the author chose to write.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::text::pattern;

/// Returns the paths of the templates below `folder` that only send read-only HTTP requests.
pub(super) fn select(folder: Option<&str>) -> Result<Vec<String>, String> {
    let folder = folder
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join("nuclei-templates")));
    let (mut selected, mut folders) = (
        Vec::new(),
        Vec::from_iter(folder.and_then(|path| fs::canonicalize(path).ok())),
    );
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            // nuclei would read a path with one of these characters as a list or a pattern.
            let path = entry.path();
            let Some(text) = path
                .to_str()
                .filter(|text| !text.contains([',', '*', '\n', '\r']))
            else {
                continue;
            };
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push(path),
                Ok(kind) if kind.is_file() && is_safe_template(&path) => {
                    selected.push(text.to_owned())
                }
                _ => {}
            }
        }
    }
    selected.sort();
    let none = "no template that only reads over HTTP was found; run `nuclei -update-templates`, or set nuclei_templates";
    if selected.is_empty() {
        Err(none.to_owned())
    } else {
        Ok(selected)
    }
}

fn is_safe_template(path: &Path) -> bool {
    path.extension() == Some("yaml".as_ref())
        && fs::metadata(path).is_ok_and(|file| file.len() <= MAX_BYTES)
        && fs::read_to_string(path).is_ok_and(|text| only_reads_over_http(&text))
}

/// Checks a template against an allowlist, so that anything not known to be harmless is rejected.
fn only_reads_over_http(text: &str) -> bool {
    // This matches file inclusion, out-of-band callbacks, and the helper functions that send their
    // own packets.
    static UNSAFE_FEATURES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"!include|interactsh|(?i)\b(?:resolve|jarm|public_?ip|get_?network_?port)\s*\(")
    });
    // A flow is JavaScript, unless it only chains the template's requests.
    static CHAIN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\A(?:[\s;&|]*http\(\d*\))+[\s;]*\z"));
    let Ok(Value::Object(template)) = serde_saphyr::from_str(text) else {
        return false;
    };
    let is_harmless = |(name, value): (&String, &Value)| match name.as_str() {
        "id" | "info" | "variables" | "constants" | "stop-at-first-match" => true,
        "flow" => value.as_str().is_some_and(|flow| CHAIN.is_match(flow)),
        "http" | "requests" => value
            .as_array()
            .is_some_and(|requests| requests.iter().all(is_safe_request)),
        _ => false,
    };
    let has_requests = template.contains_key("http") || template.contains_key("requests");
    has_requests && template.iter().all(is_harmless) && !UNSAFE_FEATURES.is_match(text)
}

fn is_safe_request(request: &Value) -> bool {
    let is_read_only = |method: Option<&str>| matches!(method, Some("GET" | "HEAD" | "OPTIONS"));
    let is_raw_read_only = |raw: &Value| {
        let mut lines = raw.as_str().unwrap_or_default().lines().map(str::trim);
        let first = lines.find(|line| !line.is_empty() && !line.starts_with("@timeout"));
        is_read_only(first.and_then(|line| line.split(' ').next()))
    };
    let is_safe = |(name, value): (&String, &Value)| match name.as_str() {
        "method" => is_read_only(value.as_str()),
        "raw" => value
            .as_array()
            .is_some_and(|requests| requests.iter().all(is_raw_read_only)),
        // A string instead of a list names a word list file to guess from.
        "payloads" => value
            .as_object()
            .is_some_and(|lists| lists.values().all(Value::is_array)),
        name => SAFE_FIELDS.split_whitespace().any(|known| known == name),
    };
    request
        .as_object()
        .is_some_and(|fields| fields.iter().all(is_safe))
}

/// The request fields that are allowed. `unsafe`, `pipeline` and `race` are not among them, because
/// they open their own sockets.
const SAFE_FIELDS: &str = "id name path headers attack matchers matchers-condition extractors redirects host-redirects
    max-redirects max-size read-all req-condition stop-at-first-match skip-variables-check iterate-all cookie-reuse
    disable-cookie disable-path-automerge threads";
const MAX_BYTES: u64 = 1 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str =
        "id: own\ninfo:\n  name: Own\nhttp:\n  - method: GET\n    path: ['{{BaseURL}}/status']\n";

    #[test]
    fn a_template_is_chosen_by_what_it_does() {
        let harmless = [
            "",
            "flow: http(1) && http(2)\n",
            "  - raw: [\"GET / HTTP/1.1\\nHost: {{Hostname}}\"]\n",
        ];
        assert_eq!(
            harmless
                .iter()
                .find(|more| !only_reads_over_http(&format!("{PLAIN}{more}"))),
            None
        );
        let refused = [
            "javascript:\n  - code: require('nuclei/net')\n",
            "code:\n  - engine: [sh]\n",
            "tcp:\n  - host: ['{{Hostname}}']\n",
            "flow: http(1) && require('nuclei/net').Open('tcp', 'a:1')\n",
            "self-contained: true\n",
            "# !include:other.yaml\n",
            "variables:\n  a: '{{resolve(\"a.test\")}}'\n",
            "    unsafe: true\n",
            "    payloads: {name: helpers/names.txt}\n",
            "    headers: {Referer: '{{interactsh-url}}'}\n",
            "  - method: POST\n",
            "  - raw: [\"DELETE /a HTTP/1.1\"]\n",
            "---\njavascript: []\n",
            "http: []\n",
        ];
        assert_eq!(
            refused
                .iter()
                .find(|more| only_reads_over_http(&format!("{PLAIN}{more}"))),
            None
        );
    }

    #[test]
    fn a_folder_without_a_harmless_template_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("http")).unwrap();
        fs::write(
            folder.path().join("http/script.yaml"),
            format!("{PLAIN}javascript: []"),
        )
        .unwrap();
        assert!(
            select(folder.path().to_str())
                .unwrap_err()
                .contains("nuclei_templates")
        );
        fs::write(folder.path().join("http/plain.yaml"), PLAIN).unwrap();
        assert!(
            matches!(&select(folder.path().to_str()).unwrap()[..], [only] if only.ends_with("http/plain.yaml"))
        );
    }
}
