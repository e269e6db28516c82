//! Matches URL paths against prefixes. Servers decode and normalise paths differently, so every
//! plausible interpretation of a path is checked.

use crate::model::text::{glob_matches, percent_decoded};

/// Returns whether every interpretation of `path` is at or below `prefix`. Approvals use this.
pub(super) fn is_inside(path: &str, prefix: &str) -> bool {
    let below = |path: &str, prefix: &str| {
        let rest = path.strip_prefix(prefix.trim_end_matches('/'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let normalised_prefix = fully_normalised(prefix);
    below(path, prefix)
        && interpretations(path)
            .iter()
            .all(|interpretation| below(interpretation, &normalised_prefix))
}

/// Returns whether any interpretation of `path` starts with `prefix`, in which `*` matches any
/// text. Exclusions use this.
pub(super) fn may_be_inside(path: &str, prefix: &str) -> bool {
    let glob = format!("{}*", fully_normalised(prefix));
    interpretations(path)
        .iter()
        .any(|interpretation| glob_matches(&glob, &format!("{interpretation}/")))
}

/// Returns `path` as seen by servers that percent-decode it zero, one, two or three times.
fn interpretations(path: &str) -> Vec<String> {
    let decodings =
        std::iter::successors(Some(path.to_owned()), |text| Some(percent_decoded(text))).take(4);
    // Dot segments are resolved at each level of decoding, and the result is then compared in
    // decoded form.
    let resolved = decodings.map(|text| normalised(&text));
    resolved
        .flat_map(|text| [fully_decoded(&text).to_lowercase(), fully_normalised(&text)])
        .collect()
}

fn fully_normalised(path: &str) -> String {
    normalised(&fully_decoded(path))
}

fn fully_decoded(path: &str) -> String {
    percent_decoded(&percent_decoded(&percent_decoded(path)))
}

/// Lower-cases `path`, treats backslashes as slashes, and removes `;parameters`, empty segments and
/// dot segments.
fn normalised(path: &str) -> String {
    let mut segments: Vec<&str> = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment.split(';').next().unwrap_or_default() {
            "" | "." => {}
            ".." => {
                segments.pop();
            }
            name => segments.push(name),
        }
    }
    let slash = if path.ends_with('/') && !segments.is_empty() {
        "/"
    } else {
        ""
    };
    format!("/{}{slash}", segments.join("/")).to_lowercase()
}
