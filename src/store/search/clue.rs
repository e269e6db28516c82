//! What a search knows of the rows that it wants, and the bits that stand for it in the sieve.
//!
//! A clue may let through a row that does not match, but never holds back one that does. Case is ignored.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::{AssetStatus, Attributes};
use crate::store::sql::{Arg, bind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IndexPredicate {
    /// The asset's value contains this text.
    InValue(String),
    /// The text of some attribute contains it.
    InAttributes(String),
    /// It is the whole of a name, a text or a number, at any depth of the attributes.
    Word(String),
    /// The attribute of this name is, or lists, `true` or `false`.
    Flag(String, bool),
    Status(AssetStatus),
    /// The sieve knows nothing of these: the database tests each row.
    InHost(String),
    InSources(String),
    InNotes(String),
    FirstSeenSince(Timestamp),
}

/// A row that is wanted fits every clue of at least one of these.
#[derive(Clone, Debug)]
pub struct Alternatives(pub Vec<Vec<IndexPredicate>>);

impl IndexPredicate {
    /// Bits that are set for every row that fits, the most telling first.
    pub(super) fn bits(&self) -> Vec<usize> {
        let mut bits = Vec::new();
        let mut set = |bit| bits.push(bit);
        match self {
            Self::InValue(text) => of_value(text, &mut set),
            Self::InAttributes(text) | Self::Word(text) => {
                if matches!(self, Self::Word(_)) {
                    of_word(text, &mut set);
                }
                // The lower case of a sigma depends on what stands beside it.
                for run in text
                    .to_lowercase()
                    .split(|letter| is_escaped(letter) || matches!(letter, 'σ' | 'ς'))
                {
                    of_text(run, &mut set);
                }
            }
            Self::Flag(name, flag) => of_word(&format!("{name}={flag}"), &mut set),
            Self::Status(status) => of_word(&format!("status={status}"), &mut set),
            Self::InHost(_) | Self::InSources(_) | Self::InNotes(_) | Self::FirstSeenSince(_) => {}
        }
        bits
    }

    /// A test of the row `n`. `like` is the database's operator that ignores case, which it does only for ASCII.
    pub(super) fn sql(&self, like: &str, args: &mut Vec<Arg>) -> String {
        let plain = |text: &str| {
            let runs = text.split(|letter: char| is_escaped(letter) || !letter.is_ascii());
            runs.max_by_key(|run| run.len())
                .unwrap_or_default()
                .to_owned()
        };
        let (column, pattern) = match self {
            Self::InValue(text) => ("value", plain(text)),
            Self::InAttributes(text) | Self::Word(text) => ("attributes", plain(text)),
            Self::Flag(name, flag) => ("attributes", format!("{}%{flag}", plain(name))),
            Self::InHost(text) => ("host", plain(text)),
            Self::InSources(text) => ("sources", plain(text)),
            Self::InNotes(text) => ("notes", plain(text)),
            Self::FirstSeenSince(time) => return format!("n.first_seen >= {}", bind(args, *time)),
            Self::Status(status) => return format!("n.status = '{status}'"),
        };
        format!("n.{column} {like} {}", bind(args, format!("%{pattern}%")))
    }
}

/// Sets the bits of every clue that a state of an asset fits.
pub(super) fn sign(
    value: &str,
    status: AssetStatus,
    attributes: &Attributes,
    set: &mut impl FnMut(usize),
) {
    of_value(value, set);
    of_word(&format!("status={status}"), set);
    of_text(
        &serde_json::to_string(attributes)
            .unwrap_or_default()
            .to_lowercase(),
        set,
    );
    for (name, value) in attributes {
        of_word(name, set);
        of_member(name, value, set);
    }
}

fn of_member(attribute: &str, member: &Value, set: &mut impl FnMut(usize)) {
    let word = match member {
        Value::Array(members) => {
            return members
                .iter()
                .for_each(|member| of_member(attribute, member, set));
        }
        Value::Object(members) => {
            return members.iter().for_each(|(name, member)| {
                of_word(name, set);
                of_member(attribute, member, set);
            });
        }
        Value::String(text) => text,
        other => &other.to_string(),
    };
    of_word(word, set);
    if word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false") {
        of_word(&format!("{attribute}={word}"), set);
    }
}

/// Names are made of few runs of three letters, so runs of five tell them apart.
fn of_value(value: &str, set: &mut impl FnMut(usize)) {
    let value = value.to_lowercase();
    value
        .as_bytes()
        .windows(5)
        .chain(value.as_bytes().windows(3))
        .for_each(|run| set(hash(run) % VALUE_BITS));
}

fn of_text(lower_case: &str, set: &mut impl FnMut(usize)) {
    lower_case
        .as_bytes()
        .windows(3)
        .for_each(|run| set(VALUE_BITS + hash(run) % TEXT_BITS));
}

fn of_word(word: &str, set: &mut impl FnMut(usize)) {
    let hash = hash(word.to_lowercase().as_bytes());
    [0, 7, 14, 21]
        .into_iter()
        .for_each(|shift| set(VALUE_BITS + TEXT_BITS + (hash >> shift) % WORD_BITS));
}

/// Stored sieves depend on it: whoever changes it, or the numbers of bits, must empty `sieves` in a migration.
fn hash(bytes: &[u8]) -> usize {
    let mix = |hash: u64, byte: &u8| {
        (hash.rotate_left(23) ^ u64::from(*byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    (bytes.iter().chain(&[0]).fold(1, mix) >> 32) as usize
}

/// Whether JSON writes it otherwise.
fn is_escaped(letter: char) -> bool {
    matches!(letter, '"' | '\\') || letter.is_control()
}

/// Each sort of clue has bits of its own, so that long texts do not blur the others.
pub(super) const BITS: usize = VALUE_BITS + TEXT_BITS + WORD_BITS;
const VALUE_BITS: usize = 4096;
const TEXT_BITS: usize = 4096;
const WORD_BITS: usize = 2048;
