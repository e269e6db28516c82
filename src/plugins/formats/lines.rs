//! Results with one a line: masscan's list, amass's relations, and plain names, addresses or URLs.

use std::io::{BufRead, Read};
use std::sync::LazyLock;

use regex::Regex;

use super::fields::banner;
use super::{Fault, KNOWN, MAX_RECORD_BYTES, Reading};
use crate::model::text::{pattern, quoted};
use crate::plugins::{Fact, Item, Place};

pub(super) fn read(text: &mut dyn BufRead, reading: &mut Reading<'_, '_>) -> Result<(), Fault> {
    let (mut bytes, mut title) = (Vec::new(), Vec::new());
    for number in 1.. {
        let fault = |why: &dyn ToString| Fault { line: number, why: why.to_string() };
        bytes.clear();
        match text.take(MAX_RECORD_BYTES).read_until(b'\n', &mut bytes).map_err(|error| fault(&error))? as u64 {
            0 => break,
            MAX_RECORD_BYTES => return Err(fault(&format!("the line is longer than {} MB", MAX_RECORD_BYTES >> 20))),
            _ => {}
        }
        for line in COLOURS.replace_all(&String::from_utf8_lossy(&bytes), "").split('\r') {
            let words =
                line.split(|c: char| c.is_whitespace() || c == ',' || c == ';').map(|word| word.trim_matches('"'));
            let words: Vec<&str> = words.filter(|word| !word.is_empty()).take(MAX_WORDS).collect();
            let Some(first) = words.first().filter(|first| !first.starts_with('#')) else { continue };
            match record(line.trim(), &words) {
                Some((format, item)) => reading.record(format, item).map_err(|why| fault(&why))?,
                None if reading.report.records == 0 && title.len() < MAX_TITLE_LINES => title.push(number),
                None if reading.report.records == 0 => return Err(unknown(title.first().copied())),
                None => return Err(fault(&format!("{} is not a name, an address or a URL", quoted(first)))),
            }
        }
    }
    if reading.report.records == 0 && !title.is_empty() { Err(unknown(title.first().copied())) } else { Ok(()) }
}

fn unknown(line: Option<u64>) -> Fault {
    Fault { line: line.unwrap_or(1), why: format!("this is no known format. Known are {KNOWN}") }
}

/// `None` if the line is no record.
fn record(line: &str, words: &[&str]) -> Option<(&'static str, Option<Item>)> {
    match words {
        [kind @ ("open" | "closed" | "banner"), protocol, port, address, rest @ ..] => {
            let place = Place::read(address)?.on_port(port).filter(|_| *kind != "closed" && *protocol == "tcp");
            let text = line.splitn(7, ' ').nth(6).map(str::to_owned);
            Some(("masscan", place.map(|place| banner(place, rest.get(1).map(|name| (*name).to_owned()), text))))
        }
        _ if words.contains(&"-->") => Some(("amass", relation(words))),
        // A comma can be a part of a URL.
        [first, ..] if first.contains("://") => Some((
            "list",
            Place::read(line.split_whitespace().next()?.trim_matches(['"', ',', ';'])).map(Place::exists),
        )),
        [first, rest @ ..] => match Place::read(first) {
            Some(place) => Some((
                "list",
                Some(place.at(rest.iter().map(|word| word.trim_matches(['[', ']']).to_owned())).exists()),
            )),
            // Lists of names hold mail addresses, service records and ranges too.
            None => (rest.is_empty() && first.trim_end_matches('.').contains('.')).then_some(("list", None)),
        },
        [] => None,
    }
}

fn relation(words: &[&str]) -> Option<Item> {
    let [from, "(FQDN)", "-->", relation, "-->", to, kind] = words else { return None };
    let (place, target) = (Place::read(from)?, Place::read(to).and_then(|to| to.host.name().cloned()));
    Some(match (*relation, *kind) {
        (_, "(IPAddress)") => place.at([(*to).to_owned()]).exists(),
        ("node", _) => Place::read(to)?.exists(),
        _ => Item::At(place, Fact::PointsTo(Vec::from_iter(target))),
    })
}

/// What a terminal takes for a change of colour, which tools write to a file or a pipe too.
static COLOURS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[mK]"));
/// Of one line: a name, and its addresses.
const MAX_WORDS: usize = 1000;
const MAX_TITLE_LINES: usize = 10;
