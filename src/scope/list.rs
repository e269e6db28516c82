//! Parses lists of scope entries, in the forms in which people paste or save them.

use super::{Entry, EntryError};
use crate::model::Host;
use crate::model::text::quoted;

/// The maximum number of entries in one list, and in one project.
pub const MAX_ENTRIES: usize = 10_000;

/// Parses entries that are separated by newlines, commas, semicolons or spaces.
///
/// Blank lines, `#` and `//` comments, bullets, quotes and title lines above the first entry are
/// skipped. Anything else that is not an entry fails the whole list, because a guess could widen a
/// scope or lose an exclusion.
pub fn parse(text: &str) -> Result<Vec<Entry>, EntryError> {
    let has_several_lines = lines(text).nth(1).is_some();
    let start = count_titles(text);
    let mut entries = Vec::new();
    for (index, (number, cells)) in lines(text).enumerate() {
        let at_line = |reason: String| {
            EntryError::Invalid(if has_several_lines {
                format!("line {number}: {reason}")
            } else {
                reason
            })
        };
        if index < start {
            if cells.iter().any(|cell| {
                NEGATIONS
                    .iter()
                    .any(|word| cell.to_lowercase().starts_with(word))
            }) {
                return Err(at_line(
                    "this heading may mean that what follows is out of scope; remove it, or make it a `#` comment"
                        .into(),
                ));
            }
            continue;
        }
        for cell in &cells {
            match cell.parse() {
                Ok(entry) if is_word(&entry) => {
                    return Err(at_line(format!(
                        "`{entry}` in {} is not a full name. Write a port as `port:22` and a \
                         path as `/admin`, put `#` before a note, and leave out other columns, \
                         since they may say that an entry is out of scope",
                        quoted(&cells.join(" "))
                    )));
                }
                Ok(entry) => entries.push(entry),
                Err(error) => return Err(at_line(error.to_string())),
            }
        }
        if entries.len() > MAX_ENTRIES {
            return Err(EntryError::Invalid(format!(
                "the list has more than {MAX_ENTRIES} entries; use wildcards and ranges"
            )));
        }
    }
    Ok(entries)
}

/// Parses several arguments, each of which may be a list, and removes duplicates.
pub fn parse_all(texts: &[String]) -> Result<Vec<Entry>, EntryError> {
    let mut seen = std::collections::HashSet::new();
    let mut entries = Vec::new();
    for text in texts {
        entries.extend(
            parse(text)?
                .into_iter()
                .filter(|entry| seen.insert(entry.clone())),
        );
    }
    Ok(entries)
}

/// Returns a warning for each line that [`parse`] skips as a title or header. Such a line may have
/// been meant as an entry, so callers show these warnings to the list's author.
pub(crate) fn titles(text: &str) -> Vec<String> {
    let warning = |(number, cells): (usize, Vec<&str>)| {
        format!(
            "line {number}, {}, was taken for a title and not for an entry",
            quoted(&cells.join(" "))
        )
    };
    lines(text)
        .take(count_titles(text).min(MAX_TITLES))
        .map(warning)
        .collect()
}

/// Counts the title lines. Prose counts as a title only if an entry follows it within `MAX_TITLES`
/// lines.
fn count_titles(text: &str) -> usize {
    lines(text)
        .take(MAX_TITLES + 1)
        .position(|(_, cells)| !is_prose(&cells))
        .unwrap_or(0)
}

/// Yields the line number and the cells of each line that has any.
fn lines(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    let lines = text
        .split('\n')
        .flat_map(|line| line.trim_end_matches('\r').split('\r'));
    (1..)
        .zip(lines.map(cells))
        .filter(|(_, cells)| !cells.is_empty())
}

/// Splits a line into cells, without its comment, bullet and quotes.
fn cells(line: &str) -> Vec<&str> {
    let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let comment = line.char_indices().find(|(at, c)| {
        let (before, rest) = line.split_at(*at);
        (*c == '#' || rest.starts_with("//"))
            && (before.is_empty() || before.ends_with([' ', '\t', ',', ';', '"']))
    });
    let line = comment.map_or(line, |(at, _)| line.split_at(at).0);
    let line = ["- ", "* ", "• "]
        .iter()
        .find_map(|bullet| line.strip_prefix(bullet))
        .unwrap_or(line);
    let unquoted =
        |cell| str::trim_matches(cell, |c: char| c.is_whitespace() || "\"'`“”<>".contains(c));
    let is_org = |cell: &str| {
        cell.get(..4)
            .is_some_and(|start| start.eq_ignore_ascii_case("org:"))
    };
    if is_org(unquoted(line)) {
        return vec![unquoted(line.trim_end_matches([',', ';']))];
    }
    // Spreadsheets may start a CSV file with a line that names the separator.
    if line.to_ascii_lowercase().starts_with("sep=") {
        return Vec::new();
    }
    line.split(|c: char| c.is_whitespace() || ",;|".contains(c))
        .map(unquoted)
        .filter(|cell| !cell.is_empty())
        .collect()
}

/// Returns whether a line is only words, none of which is an entry or looks like a mistyped one.
fn is_prose(cells: &[&str]) -> bool {
    let is_plain_word = |cell: &&str| match cell.parse::<Entry>() {
        Ok(entry) => is_word(&entry),
        Err(_) => {
            !cell.trim_end_matches('.').contains(['.', '*'])
                && !cell.contains("::")
                && !cell.to_lowercase().starts_with("port:")
        }
    };
    let names_port = |pair: &[&str]| match pair {
        [word, number] => {
            word.to_lowercase().starts_with("port") && number.starts_with(char::is_numeric)
        }
        _ => false,
    };
    cells
        .iter()
        .all(|cell| is_plain_word(cell) && !cell.ends_with('/'))
        && !cells.windows(2).any(names_port)
}

/// Returns whether `entry` is a single label, which is more likely a word than a host.
fn is_word(entry: &Entry) -> bool {
    matches!(entry, Entry::Host(Host::Name(name)) if name.parent().is_none() && name.as_str() != "localhost")
}

const MAX_TITLES: usize = 10;
const NEGATIONS: [&str; 4] = ["out", "exclu", "not", "ineligible"];

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        parse(text).unwrap().iter().map(Entry::to_string).collect()
    }

    #[test]
    fn a_pasted_list_reads_like_a_clean_one() {
        let pasted = "\u{feff}Scope for 2026, second half\r\nTarget;;\r\n\r\n# web\r\n- \"Acme.com.\" # apex\r\n\
            *.acme.com; 192.0.2.0/28,\r\n;;\r\n// partners\r\norg:Acme Holdings, Inc.\r\nhttps://a.acme.com/x#top";
        assert_eq!(
            read(pasted),
            [
                "acme.com",
                "*.acme.com",
                "192.0.2.0/28",
                "org:Acme Holdings, Inc.",
                "https://a.acme.com/x"
            ]
        );
    }

    #[test]
    fn a_note_among_entries_names_its_line() {
        let error = parse("acme.com\n\nOut of scope\npay.acme.com")
            .unwrap_err()
            .to_string();
        assert!(error.starts_with("line 3:"), "{error}");
    }

    #[test]
    fn a_heading_that_negates_is_not_skipped() {
        assert!(parse("Out of scope:\npay.acme.com").is_err());
    }

    #[test]
    fn a_mistyped_first_entry_is_not_taken_for_a_title() {
        assert!(parse("acme..com\nacme.org").is_err());
        assert!(parse("acme").is_err());
        for first in ["port 22", "Ports 8000-8100", "admin/"] {
            assert!(
                parse(&format!("{first}\nacme.org"))
                    .unwrap_err()
                    .to_string()
                    .starts_with("line 1:"),
                "{first}"
            );
        }
    }

    #[test]
    fn a_title_is_named() {
        let [warning] = titles("# web\npayroll\nacme.org").try_into().unwrap();
        assert!(warning.starts_with("line 2, `payroll`,"), "{warning}");
        assert!(titles("acme.org\nacme.com").is_empty());
    }
}
