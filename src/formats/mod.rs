//! Reads the files that other tools write: scan results here, and scope files in [`scope`].
//!
//! [`read`] detects the format of scan results from their content, and streams them. `nmap` parses
//! XML and `lines` plain text, while `framing` splits JSON into objects for `records`, `nuclei`
//! and `bbot`. Every parser yields [`ReportedItem`]s, which are untrusted. A [`Recorder`] checks
//! them against the scope, and turns them into assets and findings.

mod bbot;
mod fields;
mod finding;
mod framing;
mod item;
mod lines;
mod nmap;
mod nuclei;
mod recorder;
mod records;
pub mod scope;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Cursor, Read};

pub use finding::ReportedFinding;
pub use item::{Claim, Location, ReportedItem};
pub use recorder::Recorder;

use crate::model::text::in_utf8;

/// Receives each item with the name of its format. Returning false stops the reading.
pub type ItemSink<'a> = dyn FnMut(&'static str, ReportedItem) -> bool + 'a;

/// Why a file of results could not be parsed, and at which line.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {why}")]
pub struct ParseError {
    pub line: u64,
    pub why: String,
}

/// What [`read`] found in a file.
#[derive(Debug, Default)]
pub struct ReadSummary {
    pub formats: BTreeSet<&'static str>,
    pub records: u64,
    /// The number of records that yielded no item: closed or UDP ports, failed probes, block pages
    /// and invalid names.
    pub passed_over: u64,
    /// Whether the tool was killed before it had closed its file.
    pub cut_short: bool,
}

/// A file decoded to UTF-8, with a copy of its start for format detection.
pub struct TextInput {
    pub head: String,
    /// The whole text, including `head`.
    pub whole: Box<dyn BufRead + Send>,
}

/// Passes items to the sink, and counts them.
struct ItemReader<'a, 's> {
    summary: ReadSummary,
    sink: &'a mut ItemSink<'s>,
}

impl TextInput {
    pub fn open(bytes: impl Read + Send + 'static) -> io::Result<Self> {
        let mut text = in_utf8(bytes);
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(Self {
            head: String::from_utf8_lossy(&head).into_owned(),
            whole: Box::new(BufReader::new(Cursor::new(head).chain(text))),
        })
    }
}

/// Detects the format of a file of results, and passes each item to `sink`.
pub fn read(
    TextInput { head, mut whole }: TextInput,
    sink: &mut ItemSink<'_>,
) -> Result<ReadSummary, ParseError> {
    let mut reader = ItemReader {
        summary: ReadSummary::default(),
        sink,
    };
    let mut starts = head
        .split(['\n', '\r'])
        .map(|line| line.trim_start_matches([' ', '\t', '[']));
    match starts.find_map(|line| line.chars().next().filter(|first| "{<]".contains(*first))) {
        Some('<') if head.contains("<nmaprun") => nmap::read(&mut whole, &mut reader)?,
        Some('{' | ']') => {
            framing::each_object(&mut whole, |record| records::read(record, &mut reader))?
        }
        _ => lines::read(&mut whole, &mut reader)?,
    }
    Ok(reader.summary)
}

impl ItemReader<'_, '_> {
    /// Counts one record, and passes on its items. Fails if the sink stops the reading.
    fn record(
        &mut self,
        format: &'static str,
        items: impl IntoIterator<Item = ReportedItem>,
    ) -> Result<(), String> {
        self.summary.formats.insert(format);
        self.summary.records += 1;
        let mut items = items.into_iter().peekable();
        if items.peek().is_none() {
            self.summary.passed_over += 1;
        }
        for item in items {
            if !(self.sink)(format, item) {
                return Err("the reading was stopped".to_owned());
            }
        }
        Ok(())
    }
}

/// The supported formats, as listed in error messages.
pub const KNOWN_FORMATS: &str = "nmap XML; masscan JSON or list; the JSON of subfinder, dnsx, naabu, httpx, tlsx, katana, \
    nuclei, asnmap, amass, ffuf or BBOT; amass's text; or a list of names, addresses or URLs";
/// The size limit of one line, JSON object or XML tag.
pub const MAX_RECORD_BYTES: u64 = 32 << 20;
const HEAD_BYTES: u64 = 64 << 10;
