//! The predicates by which a search narrows its rows, and the bits that stand for them in the Bloom
//! index.
//!
//! A predicate may let through a row that does not match, but never rejects one that does. Letter
//! case is ignored.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::{AssetStatus, Attributes};
use crate::store::sql::{Arg, bind};

/// A property that every wanted row has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IndexPredicate {
    /// The asset's value contains this text.
    InValue(String),
    /// The text of some attribute contains this text.
    InAttributes(String),
    /// This is the whole of a name, a string or a number, at any depth of the attributes.
    Word(String),
    /// The attribute of this name is, or lists, `true` or `false`.
    Flag(String, bool),
    Status(AssetStatus),
    /// The Bloom index does not cover this variant or the following ones, so the database tests
    /// each row.
    InHost(String),
    InSources(String),
    InNotes(String),
    FirstSeenSince(Timestamp),
}

/// A disjunction: a wanted row satisfies every predicate of at least one of these lists.
#[derive(Clone, Debug)]
pub struct Alternatives(pub Vec<Vec<IndexPredicate>>);

impl IndexPredicate {
    /// Returns the bits that are set for every matching row, the most selective first.
    pub(super) fn bits(&self) -> Vec<usize> {
        let mut bits = Vec::new();
        let mut set = |bit| bits.push(bit);
        match self {
            Self::InValue(text) => set_value_bits(text, &mut set),
            Self::InAttributes(text) | Self::Word(text) => {
                if matches!(self, Self::Word(_)) {
                    set_word_bits(text, &mut set);
                }
                // The text is also split at a sigma, whose lower case depends on its neighbours.
                for run in text
                    .to_lowercase()
                    .split(|letter| is_escaped(letter) || matches!(letter, 'σ' | 'ς'))
                {
                    set_text_bits(run, &mut set);
                }
            }
            Self::Flag(name, flag) => set_word_bits(&format!("{name}={flag}"), &mut set),
            Self::Status(status) => set_word_bits(&format!("status={status}"), &mut set),
            Self::InHost(_) | Self::InSources(_) | Self::InNotes(_) | Self::FirstSeenSince(_) => {}
        }
        bits
    }

    /// Returns an SQL condition on the row `n`. `like` is the database's case-insensitive operator,
    /// which ignores case only for ASCII.
    pub(super) fn sql(&self, like: &str, args: &mut Vec<Arg>) -> String {
        let longest_plain_part = |text: &str| {
            let runs = text.split(|letter: char| is_escaped(letter) || !letter.is_ascii());
            runs.max_by_key(|run| run.len())
                .unwrap_or_default()
                .to_owned()
        };
        let (column, pattern) = match self {
            Self::InValue(text) => ("value", longest_plain_part(text)),
            Self::InAttributes(text) | Self::Word(text) => ("attributes", longest_plain_part(text)),
            Self::Flag(name, flag) => {
                ("attributes", format!("{}%{flag}", longest_plain_part(name)))
            }
            Self::InHost(text) => ("host", longest_plain_part(text)),
            Self::InSources(text) => ("sources", longest_plain_part(text)),
            Self::InNotes(text) => ("notes", longest_plain_part(text)),
            Self::FirstSeenSince(time) => return format!("n.first_seen >= {}", bind(args, *time)),
            Self::Status(status) => return format!("n.status = '{status}'"),
        };
        format!("n.{column} {like} {}", bind(args, format!("%{pattern}%")))
    }
}

/// Sets the bits of every predicate that this state of an asset satisfies.
pub(super) fn set_bits_for_state(
    value: &str,
    status: AssetStatus,
    attributes: &Attributes,
    set: &mut impl FnMut(usize),
) {
    set_value_bits(value, set);
    set_word_bits(&format!("status={status}"), set);
    set_text_bits(
        &serde_json::to_string(attributes)
            .unwrap_or_default()
            .to_lowercase(),
        set,
    );
    for (name, value) in attributes {
        set_word_bits(name, set);
        set_member_bits(name, value, set);
    }
}

fn set_member_bits(attribute: &str, member: &Value, set: &mut impl FnMut(usize)) {
    let word = match member {
        Value::Array(members) => {
            for member in members {
                set_member_bits(attribute, member, set);
            }
            return;
        }
        Value::Object(members) => {
            for (name, member) in members {
                set_word_bits(name, set);
                set_member_bits(attribute, member, set);
            }
            return;
        }
        Value::String(text) => text,
        other => &other.to_string(),
    };
    set_word_bits(word, set);
    if word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false") {
        set_word_bits(&format!("{attribute}={word}"), set);
    }
}

/// Sets a bit for each 5-gram and each trigram of a value. Names share few distinct trigrams, so
/// the 5-grams are needed to tell them apart.
fn set_value_bits(value: &str, set: &mut impl FnMut(usize)) {
    let value = value.to_lowercase();
    let bytes = value.as_bytes();
    for ngram in bytes.windows(5).chain(bytes.windows(3)) {
        set(hash(ngram) % VALUE_BITS);
    }
}

fn set_text_bits(lower_case: &str, set: &mut impl FnMut(usize)) {
    for trigram in lower_case.as_bytes().windows(3) {
        set(VALUE_BITS + hash(trigram) % TEXT_BITS);
    }
}

fn set_word_bits(word: &str, set: &mut impl FnMut(usize)) {
    let hash = hash(word.to_lowercase().as_bytes());
    for shift in [0, 7, 14, 21] {
        set(VALUE_BITS + TEXT_BITS + (hash >> shift) % WORD_BITS);
    }
}

/// Stored indexes depend on this hash. A change to it, or to the numbers of bits, needs a migration
/// that empties the table `sieves`.
fn hash(bytes: &[u8]) -> usize {
    let mix = |hash: u64, byte: &u8| {
        (hash.rotate_left(23) ^ u64::from(*byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    (bytes.iter().chain(&[0]).fold(1, mix) >> 32) as usize
}

/// Returns whether JSON escapes this character.
fn is_escaped(letter: char) -> bool {
    matches!(letter, '"' | '\\') || letter.is_control()
}

/// Each kind of predicate has its own range of bits, so that long texts do not saturate the others.
pub(super) const BITS: usize = VALUE_BITS + TEXT_BITS + WORD_BITS;
const VALUE_BITS: usize = 4096;
const TEXT_BITS: usize = 4096;
const WORD_BITS: usize = 2048;
