//! Parses source maps, which map a JavaScript bundle back to its original source files.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::Deserialize;

/// The parts of a source map that a scan uses.
#[derive(Debug, Default)]
pub struct SourceMap {
    /// The names of the site's own source files, without those of third-party packages.
    pub own_files: Vec<String>,
    /// All the source code that is embedded in the map.
    pub code: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    sources: Vec<Option<String>>,
    sources_content: Option<Vec<Option<String>>>,
}

impl SourceMap {
    /// Returns whether the body starts like a source map.
    pub fn has_signature(body: &[u8]) -> bool {
        static START: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#"(?s-u)\A(?:\)\]\}'?)?\s*\{(?:.{0,400}"version"\s*:\s*3\b.{0,400}"(?:sources|mappings|names)"|\s*"(?:mappings|sources)"\s*:)"#).ok()
        });
        START
            .as_ref()
            .is_some_and(|start| start.is_match(body.get(..1024).unwrap_or(body)))
    }

    /// Parses a source map, or returns `None` if the text is not one. A truncated map is parsed as
    /// far as it goes.
    pub fn read(text: &str) -> Option<Self> {
        if !Self::has_signature(text.as_bytes()) {
            return None;
        }
        let json = text.get(text.find('{')?..)?;
        let (sources, code) = match serde_json::from_str::<Document>(json) {
            Ok(map) if json.contains("\"mappings\"") => (
                map.sources,
                map.sources_content
                    .into_iter()
                    .flatten()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join("\n"),
            ),
            Err(error) if error.is_eof() => {
                let after =
                    |key: &str| Some(json.split_once(key)?.1.trim_start_matches([' ', ':']));
                let listed = after("\"sources\"").and_then(|rest| {
                    serde_json::Deserializer::from_str(rest)
                        .into_iter::<Vec<Option<String>>>()
                        .next()?
                        .ok()
                });
                let code = after("\"sourcesContent\"").unwrap_or_default();
                (
                    listed.unwrap_or_default(),
                    code.replace("\\n", "\n").replace("\\\"", "\""),
                )
            }
            _ => return None,
        };
        let is_own = |file: &String| {
            !["node_modules/", "webpack/", "bower_components/"]
                .iter()
                .any(|part| file.contains(part))
        };
        Some(Self {
            own_files: sources.into_iter().flatten().filter(is_own).collect(),
            code,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MAP: &str = r#"{"version":3,"sources":["src/a.ts","node_modules/b/c.js"],"sourcesContent":["get(\"/x\")",null],"mappings":"AAAA"}"#;

    #[test]
    fn own_files_and_code_are_read() {
        let map = SourceMap::read(&format!(")]}}'\n{MAP}")).unwrap();
        assert_eq!(
            (map.own_files, map.code.as_str()),
            (vec!["src/a.ts".to_owned()], "get(\"/x\")")
        );
        assert!(SourceMap::read(r#"{"version":3,"sources":["news"]}"#).is_none());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_map_that_is_cut_anywhere_after_its_list_still_gives_it(end in 60..MAP.len()) {
            prop_assert_eq!(SourceMap::read(&MAP[..end]).unwrap().own_files, ["src/a.ts"]);
        }
    }
}
