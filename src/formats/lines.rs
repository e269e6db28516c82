//! Parses results with one record per line: masscan's list, amass's relations, and plain names,
//! addresses or URLs.

use std::io::{BufRead, Read};
use std::sync::LazyLock;

use regex::Regex;

use super::fields::banner;
use super::{
    Claim, ItemReader, KNOWN_FORMATS, Location, MAX_RECORD_BYTES, ParseError, ReportedItem,
};
use crate::model::text::{pattern, quoted};

pub(super) fn read(
    text: &mut dyn BufRead,
    reader: &mut ItemReader<'_, '_>,
) -> Result<(), ParseError> {
    let (mut bytes, mut title_lines) = (Vec::new(), Vec::new());
    for number in 1.. {
        let error_at = |why: &dyn ToString| ParseError {
            line: number,
            why: why.to_string(),
        };
        bytes.clear();
        match text
            .take(MAX_RECORD_BYTES)
            .read_until(b'\n', &mut bytes)
            .map_err(|error| error_at(&error))? as u64
        {
            0 => break,
            MAX_RECORD_BYTES => {
                return Err(error_at(&format!(
                    "the line is longer than {} MB",
                    MAX_RECORD_BYTES >> 20
                )));
            }
            _ => {}
        }
        for line in COLOURS
            .replace_all(&String::from_utf8_lossy(&bytes), "")
            .split('\r')
        {
            let words = line
                .split(|c: char| c.is_whitespace() || c == ',' || c == ';')
                .map(|word| word.trim_matches('"'));
            let words: Vec<&str> = words
                .filter(|word| !word.is_empty())
                .take(MAX_WORDS)
                .collect();
            let Some(first) = words.first().filter(|first| !first.starts_with('#')) else {
                continue;
            };
            match record(line.trim(), &words) {
                Some((format, item)) => {
                    reader.record(format, item).map_err(|why| error_at(&why))?
                }
                None if reader.summary.records == 0 && title_lines.len() < MAX_TITLE_LINES => {
                    title_lines.push(number)
                }
                None if reader.summary.records == 0 => {
                    return Err(unknown_format(title_lines.first().copied()));
                }
                None => {
                    return Err(error_at(&format!(
                        "{} is not a name, an address or a URL",
                        quoted(first)
                    )));
                }
            }
        }
    }
    if reader.summary.records == 0 && !title_lines.is_empty() {
        Err(unknown_format(title_lines.first().copied()))
    } else {
        Ok(())
    }
}

fn unknown_format(line: Option<u64>) -> ParseError {
    ParseError {
        line: line.unwrap_or(1),
        why: format!("this is no known format. The known formats are {KNOWN_FORMATS}"),
    }
}

/// Parses a line into its format's name and its item, if it has one. Returns `None` if the line is
/// not a record.
fn record(line: &str, words: &[&str]) -> Option<(&'static str, Option<ReportedItem>)> {
    match words {
        [
            kind @ ("open" | "closed" | "banner"),
            protocol,
            port,
            address,
            rest @ ..,
        ] => {
            let location = Location::parse(address)?
                .with_port(port)
                .filter(|_| *kind != "closed" && *protocol == "tcp");
            let text = line.splitn(7, ' ').nth(6).map(str::to_owned);
            Some((
                "masscan",
                location.map(|location| {
                    banner(location, rest.get(1).map(|name| (*name).to_owned()), text)
                }),
            ))
        }
        _ if words.contains(&"-->") => Some(("amass", amass_relation(words))),
        // A URL can contain a comma, so this splits the line at whitespace only.
        [first, ..] if first.contains("://") => Some((
            "list",
            Location::parse(
                line.split_whitespace()
                    .next()?
                    .trim_matches(['"', ',', ';']),
            )
            .map(Location::into_item),
        )),
        [first, rest @ ..] => match Location::parse(first) {
            Some(location) => Some((
                "list",
                Some(
                    location
                        .with_addresses(
                            rest.iter()
                                .map(|word| word.trim_matches(['[', ']']).to_owned()),
                        )
                        .into_item(),
                ),
            )),
            // Lists of names also hold email addresses, SRV names and ranges, which are skipped.
            None => (rest.is_empty() && first.trim_end_matches('.').contains('.'))
                .then_some(("list", None)),
        },
        [] => None,
    }
}

fn amass_relation(words: &[&str]) -> Option<ReportedItem> {
    let [from, "(FQDN)", "-->", label, "-->", to, kind] = words else {
        return None;
    };
    let (location, target) = (
        Location::parse(from)?,
        Location::parse(to).and_then(|to| to.host.name().cloned()),
    );
    Some(match (*label, *kind) {
        (_, "(IPAddress)") => location.with_addresses([(*to).to_owned()]).into_item(),
        ("node", _) => Location::parse(to)?.into_item(),
        _ => ReportedItem::At(location, Claim::PointsTo(Vec::from_iter(target))),
    })
}

/// Matches ANSI colour codes, which some tools write even to a file or a pipe.
static COLOURS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[mK]"));
/// The limit on the words of one line, which are a name and its addresses.
const MAX_WORDS: usize = 1000;
const MAX_TITLE_LINES: usize = 10;
