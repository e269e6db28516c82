//! Splits a stream of JSON into its top-level objects. It accepts JSON Lines, an array, indented
//! JSON and masscan's stray commas.

use std::io::{BufRead, Read};
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use super::{MAX_RECORD_BYTES, ParseError};
use crate::model::json;

pub(super) fn each_object(
    text: &mut dyn BufRead,
    mut visit: impl FnMut(Value) -> Result<(), String>,
) -> Result<(), ParseError> {
    let (mut line, mut start_line, mut has_records) = (1, 1, false);
    let (mut buffer, mut state) = (Vec::new(), FramingState::Between);
    // The extra newline ends a last line that has none.
    for byte in text.bytes().chain([Ok(b'\n')]) {
        let error_at = |why: &dyn ToString| ParseError {
            line: start_line,
            why: why.to_string(),
        };
        let byte = byte.map_err(|error| error_at(&error))?;
        if buffer.len() as u64 > MAX_RECORD_BYTES {
            return Err(error_at(&format!(
                "the record is larger than {} MB",
                MAX_RECORD_BYTES >> 20
            )));
        }
        buffer.push(byte);
        state = match (state, byte) {
            (FramingState::Between, b' ' | b'\t' | b'\r' | b'\n' | b',' | b'[' | b']') => {
                FramingState::Between
            }
            (FramingState::Between, b'{') => FramingState::Object(1),
            (FramingState::Prose, b'\r' | b'\n')
                if has_records
                    && !IGNORED_PREFIXES
                        .iter()
                        .any(|start| buffer.starts_with(start.as_bytes())) =>
            {
                return Err(error_at(
                    &"this is not a JSON object; fix or remove the line",
                ));
            }
            (FramingState::Prose, b'\r' | b'\n') => FramingState::Between,
            (FramingState::Between | FramingState::Prose, _) => FramingState::Prose,
            (FramingState::Object(1), b'}') => {
                visit(parse(&buffer, start_line)?).map_err(|why| error_at(&why))?;
                has_records = true;
                FramingState::Between
            }
            (FramingState::Object(depth), b'}') => FramingState::Object(depth - 1),
            (FramingState::Object(depth), b'{') => FramingState::Object(depth + 1),
            (FramingState::Object(depth), b'"') | (FramingState::Escape(depth), _) => {
                FramingState::InString(depth)
            }
            (FramingState::InString(depth), b'\\') => FramingState::Escape(depth),
            (FramingState::InString(depth), b'"') => FramingState::Object(depth),
            (FramingState::InString(_), b'\n') => return Err(error_at(&TRUNCATED)),
            (state, _) => state,
        };
        line += u64::from(byte == b'\n');
        if matches!(state, FramingState::Between) {
            buffer.clear();
            start_line = line;
        }
    }
    if buffer.is_empty() {
        Ok(())
    } else {
        Err(ParseError {
            line: start_line,
            why: TRUNCATED.to_owned(),
        })
    }
}

/// Where the splitter is in the stream. The numbers are the nesting depth of the current object.
#[derive(Clone, Copy)]
enum FramingState {
    Between,
    /// The splitter is in a line of text outside any object.
    Prose,
    Object(usize),
    InString(usize),
    Escape(usize),
}

fn parse(buffer: &[u8], start_line: u64) -> Result<Value, ParseError> {
    // The oldest versions of masscan do not quote keys.
    static BARE_KEY: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"([{,]\s*)([a-z_]+)\s*:").ok());
    json::check_size(buffer, json::RECORD).map_err(|error| ParseError {
        line: start_line,
        why: error.to_string(),
    })?;
    serde_json::from_slice(buffer).or_else(|error| {
        let quoted = BARE_KEY
            .as_ref()
            .map(|key| key.replace_all(buffer, &br#"$1"$2":"#[..]))
            .unwrap_or_default();
        let line = start_line + (error.line() as u64).saturating_sub(1);
        serde_json::from_slice(&quoted).map_err(|_| ParseError {
            line,
            why: "the JSON is broken, or nested too deeply".to_owned(),
        })
    })
}

const TRUNCATED: &str = "the record is cut short; remove it, or get the whole file";
/// Lines that start like this are comments, or log lines between a tool's results. The opening `[`
/// of a log level has already been consumed.
const IGNORED_PREFIXES: [&str; 7] = ["#", "//", "```", "INF]", "WRN]", "ERR]", "DBG]"];
