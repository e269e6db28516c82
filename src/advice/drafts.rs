//! What a model drafts for a person to look over: a preset, and a scope.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Question;
use crate::model::text::{clean, quoted};
use crate::plugins::scope::ScopeFile;
use crate::scope::Entry;
use crate::settings::{Hook, Overrides, Settings};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ScopeDraft {
    include: Vec<String>,
    exclude: Vec<String>,
    pub max_rate: Option<u32>,
    #[serde(default)]
    other_rules: Vec<String>,
}

/// The schema holds no setting that is the operator's.
pub fn preset(description: &str) -> Question<Overrides> {
    let tuning: Map<String, Value> = Settings::split(Settings::schemas()).1;
    let schema = json!({ "type": "object", "properties": tuning, "additionalProperties": false });
    Question::new(Hook::Preset, json!({ "description": description }), schema, Overrides::new())
}

pub fn scope(document: &str) -> Question<ScopeDraft> {
    let texts = json!({ "type": "array", "maxItems": 1000, "items": { "type": "string", "maxLength": 500 } });
    let schema = json!({
        "type": "object", "required": ["include", "exclude", "other_rules"], "additionalProperties": false,
        "properties": {
            "include": texts, "exclude": texts, "other_rules": texts,
            "max_rate": { "type": "integer", "minimum": 1, "maximum": 1_000_000 },
        },
    });
    Question::new(Hook::ScopeDraft, json!({ "document": document }), schema, ScopeDraft::default())
}

impl ScopeDraft {
    /// It proposes only what the document itself names.
    pub fn held_against(&self, document: &str) -> ScopeFile {
        let lower = document.to_lowercase();
        let words = lower.split(|c: char| !c.is_alphanumeric() && !"*.-_:/".contains(c));
        let named: Vec<Entry> = words.filter_map(|word| word.trim_end_matches(['.', ':']).parse().ok()).collect();
        let is_named = |entry: &Entry| {
            let is_its_base = |word: &Entry| matches!((entry, word), (Entry::Wildcard(_), Entry::Host(_)) if word.root() == entry.root());
            named.iter().any(|word| word == entry || is_its_base(word))
        };
        let mut file = ScopeFile::default();
        for text in &self.include {
            match text.parse() {
                Ok(entry) if !is_named(&entry) => file.skipped.push(format!("{} is not in the document", quoted(text))),
                read => file.include("the draft", read.map_err(|error| error.to_string())),
            }
        }
        for text in &self.exclude {
            file.keep_out("the draft", text.parse::<Entry>().map_err(|error| error.to_string()));
        }
        file.notes.extend(self.other_rules.iter().map(|rule| format!("the draft: {}", clean(rule, 500))));
        file
    }
}

/// The most of a document that is shown to a model.
pub const MAX_DOCUMENT_BYTES: usize = 200_000;
