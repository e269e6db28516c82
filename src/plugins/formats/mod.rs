//! Reads the results of other tools as a stream. The format is told from the content.

mod bbot;
mod fields;
mod framing;
mod lines;
mod nmap;
mod nuclei;
mod records;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use super::Item;
use crate::model::text::in_utf8;

/// Takes an item with the name of its format. False ends the reading.
pub type Sink<'a> = dyn FnMut(&'static str, Item) -> bool + 'a;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {why}")]
pub struct Fault {
    pub line: u64,
    pub why: String,
}

#[derive(Debug, Default)]
pub struct Report {
    pub formats: BTreeSet<&'static str>,
    pub records: u64,
    /// Records that tell of nothing: closed or UDP ports, failed probes, block pages, names that are none.
    pub passed_over: u64,
    /// Whether the tool was killed before it had closed its file.
    pub cut_short: bool,
}

/// The text of a file, of which the beginning has been looked at.
pub struct Text {
    pub head: String,
    pub whole: Box<dyn BufRead + Send>,
}

struct Reading<'a, 's> {
    report: Report,
    sink: &'a mut Sink<'s>,
}

impl Text {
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

pub fn read(Text { head, mut whole }: Text, sink: &mut Sink<'_>) -> Result<Report, Fault> {
    let mut reading = Reading { report: Report::default(), sink };
    let mut starts = head.split(['\n', '\r']).map(|line| line.trim_start_matches([' ', '\t', '[']));
    match starts.find_map(|line| line.chars().next().filter(|first| "{<]".contains(*first))) {
        Some('<') if head.contains("<nmaprun") => nmap::read(&mut whole, &mut reading)?,
        Some('{' | ']') => framing::each_object(&mut whole, |record| records::read(record, &mut reading))?,
        _ => lines::read(&mut whole, &mut reading)?,
    }
    Ok(reading.report)
}

impl Reading<'_, '_> {
    /// Takes all that one record gave.
    fn record(&mut self, format: &'static str, items: impl IntoIterator<Item = Item>) -> Result<(), String> {
        self.report.formats.insert(format);
        self.report.records += 1;
        let mut items = items.into_iter().peekable();
        self.report.passed_over += u64::from(items.peek().is_none());
        if items.all(|item| (self.sink)(format, item)) { Ok(()) } else { Err("the reading was ended".to_owned()) }
    }
}

pub const KNOWN: &str = "nmap XML; masscan JSON or list; the JSON of subfinder, dnsx, naabu, httpx, tlsx, katana, \
    nuclei, asnmap, amass, ffuf or BBOT; amass's text; or a list of names, addresses or URLs";
/// Of one line, object or tag.
pub const MAX_RECORD_BYTES: u64 = 32 << 20;
const HEAD_BYTES: u64 = 64 << 10;
