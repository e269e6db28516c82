//! Requests for drafts that a person reviews before they take effect: a preset, and a scope.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::AdviceRequest;
use crate::formats::scope::ScopeFile;
use crate::model::text::{clean, quoted};
use crate::scope::Entry;
use crate::settings::{Hook, Overrides, Settings};

/// The scope that a model extracted from a programme's rules.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ScopeDraft {
    include: Vec<String>,
    exclude: Vec<String>,
    pub max_rate: Option<u32>,
    #[serde(default)]
    other_rules: Vec<String>,
}

/// Asks for a preset that fits `description`. The schema leaves out the settings that only the
/// operator may change.
pub fn preset(description: &str) -> AdviceRequest<Overrides> {
    let tuning: Map<String, Value> = Settings::split(Settings::schemas()).1;
    let schema = json!({ "type": "object", "properties": tuning, "additionalProperties": false });
    AdviceRequest::new(
        Hook::Preset,
        json!({ "description": description }),
        schema,
        Overrides::new(),
    )
}

/// Asks for the scope that `document` describes.
pub fn scope(document: &str) -> AdviceRequest<ScopeDraft> {
    let texts = json!({ "type": "array", "maxItems": 1000, "items": { "type": "string", "maxLength": 500 } });
    let schema = json!({
        "type": "object", "required": ["include", "exclude", "other_rules"], "additionalProperties": false,
        "properties": {
            "include": texts, "exclude": texts, "other_rules": texts,
            "max_rate": { "type": "integer", "minimum": 1, "maximum": 1_000_000 },
        },
    });
    AdviceRequest::new(
        Hook::ScopeDraft,
        json!({ "document": document }),
        schema,
        ScopeDraft::default(),
    )
}

impl ScopeDraft {
    /// Converts the draft to scope entries. An inclusion is kept only if `document` itself names
    /// it, so the model cannot invent a target.
    pub fn validate_against(&self, document: &str) -> ScopeFile {
        let lower = document.to_lowercase();
        let words = lower.split(|c: char| !c.is_alphanumeric() && !"*.-_:/".contains(c));
        let named: Vec<Entry> = words
            .filter_map(|word| word.trim_end_matches(['.', ':']).parse().ok())
            .collect();
        let is_named = |entry: &Entry| {
            let is_wildcard_base = |word: &Entry| matches!((entry, word), (Entry::Wildcard(_), Entry::Host(_)) if word.root() == entry.root());
            named
                .iter()
                .any(|word| word == entry || is_wildcard_base(word))
        };
        let mut file = ScopeFile::default();
        for text in &self.include {
            match text.parse() {
                Ok(entry) if !is_named(&entry) => file
                    .skipped
                    .push(format!("{} is not in the document", quoted(text))),
                parsed => {
                    file.add_inclusion("the draft", parsed.map_err(|error| error.to_string()))
                }
            }
        }
        for text in &self.exclude {
            file.add_exclusion(
                "the draft",
                text.parse::<Entry>().map_err(|error| error.to_string()),
            );
        }
        file.notes.extend(
            self.other_rules
                .iter()
                .map(|rule| format!("the draft: {}", clean(rule, 500))),
        );
        file
    }
}

/// The size limit of a document that is sent to a model.
pub const MAX_DOCUMENT_BYTES: usize = 200_000;
