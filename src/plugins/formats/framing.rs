//! Finds the objects of a JSON file one by one: on lines, in an array, indented, or with masscan's stray commas.

use std::io::{BufRead, Read};
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use super::{Fault, MAX_RECORD_BYTES};
use crate::model::json;

pub(super) fn each_object(
    text: &mut dyn BufRead,
    mut visit: impl FnMut(Value) -> Result<(), String>,
) -> Result<(), Fault> {
    let (mut line, mut began, mut has_records) = (1, 1, false);
    let (mut piece, mut state) = (Vec::new(), State::Between);
    // The last line is ended too.
    for byte in text.bytes().chain([Ok(b'\n')]) {
        let fault = |why: &dyn ToString| Fault { line: began, why: why.to_string() };
        let byte = byte.map_err(|error| fault(&error))?;
        if piece.len() as u64 > MAX_RECORD_BYTES {
            return Err(fault(&format!("the record is larger than {} MB", MAX_RECORD_BYTES >> 20)));
        }
        piece.push(byte);
        state = match (state, byte) {
            (State::Between, b' ' | b'\t' | b'\r' | b'\n' | b',' | b'[' | b']') => State::Between,
            (State::Between, b'{') => State::Object(1),
            (State::Prose, b'\r' | b'\n')
                if has_records && !REMARKS.iter().any(|start| piece.starts_with(start.as_bytes())) =>
            {
                return Err(fault(&"this is not a JSON object; mend or remove the line"));
            }
            (State::Prose, b'\r' | b'\n') => State::Between,
            (State::Between | State::Prose, _) => State::Prose,
            (State::Object(1), b'}') => {
                visit(parse(&piece, began)?).map_err(|why| fault(&why))?;
                has_records = true;
                State::Between
            }
            (State::Object(depth), b'}') => State::Object(depth - 1),
            (State::Object(depth), b'{') => State::Object(depth + 1),
            (State::Object(depth), b'"') | (State::Escape(depth), _) => State::Text(depth),
            (State::Text(depth), b'\\') => State::Escape(depth),
            (State::Text(depth), b'"') => State::Object(depth),
            (State::Text(_), b'\n') => return Err(fault(&CUT)),
            (state, _) => state,
        };
        line += u64::from(byte == b'\n');
        if matches!(state, State::Between) {
            piece.clear();
            began = line;
        }
    }
    if piece.is_empty() { Ok(()) } else { Err(Fault { line: began, why: CUT.to_owned() }) }
}

/// Inside an object, with its depth.
#[derive(Clone, Copy)]
enum State {
    Between,
    Prose,
    Object(usize),
    Text(usize),
    Escape(usize),
}

fn parse(piece: &[u8], began: u64) -> Result<Value, Fault> {
    // The oldest masscan puts no quotes around a key.
    static BARE_KEY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"([{,]\s*)([a-z_]+)\s*:").ok());
    json::check_size(piece, json::RECORD).map_err(|error| Fault { line: began, why: error.to_string() })?;
    serde_json::from_slice(piece).or_else(|error| {
        let quoted = BARE_KEY.as_ref().map(|key| key.replace_all(piece, &br#"$1"$2":"#[..])).unwrap_or_default();
        let line = began + (error.line() as u64).saturating_sub(1);
        serde_json::from_slice(&quoted)
            .map_err(|_| Fault { line, why: "the JSON is broken, or nested too deeply".to_owned() })
    })
}

const CUT: &str = "the record is cut short; remove it, or get the whole file";
/// Comments, and what tools log between their results, after the `[`.
const REMARKS: [&str; 7] = ["#", "//", "```", "INF]", "WRN]", "ERR]", "DBG]"];
