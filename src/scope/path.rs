//! Path prefixes. Servers disagree on what a path means, so a path is judged by every reading of it.

use crate::model::text::{glob_matches, percent_decoded};

/// Whether every reading of `path` is `prefix` or lies below it.
pub(super) fn is_inside(path: &str, prefix: &str) -> bool {
    let below = |path: &str, prefix: &str| {
        let rest = path.strip_prefix(prefix.trim_end_matches('/'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let loose = loosest(prefix);
    below(path, prefix) && readings(path).iter().all(|reading| below(reading, &loose))
}

/// Whether any reading of `path` begins with `prefix`, in which `*` stands for any text.
pub(super) fn may_be_inside(path: &str, prefix: &str) -> bool {
    let glob = format!("{}*", loosest(prefix));
    readings(path).iter().any(|reading| glob_matches(&glob, &format!("{reading}/")))
}

/// The path as servers read it that decode never, once, twice or three times.
fn readings(path: &str) -> Vec<String> {
    let decodings = std::iter::successors(Some(path.to_owned()), |text| Some(percent_decoded(text))).take(4);
    // A reading that is still encoded has its dots resolved first, and is then compared in decoded form.
    let resolved = decodings.map(|text| flattened(&text));
    resolved.flat_map(|text| [fully_decoded(&text).to_lowercase(), loosest(&text)]).collect()
}

fn loosest(path: &str) -> String {
    flattened(&fully_decoded(path))
}

fn fully_decoded(path: &str) -> String {
    percent_decoded(&percent_decoded(&percent_decoded(path)))
}

/// In lower case, with backslashes as slashes, and without `;parameters`, empty segments and dot segments.
fn flattened(path: &str) -> String {
    let mut segments: Vec<&str> = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment.split(';').next().unwrap_or_default() {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    let slash = if path.ends_with('/') && !segments.is_empty() { "/" } else { "" };
    format!("/{}{slash}", segments.join("/")).to_lowercase()
}
