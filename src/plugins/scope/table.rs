//! A scope as CSV: HackerOne's, or anyone's with a header.

use super::ScopeFile;
use crate::model::text::quoted;

struct Columns {
    target: usize,
    /// Every column that may name the target, the likeliest first. An exclusion covers them all.
    spellings: Vec<usize>,
    kind: Option<usize>,
    /// With whether a yes in it means "in scope".
    verdict: Option<(usize, bool)>,
    count: usize,
}

/// False if the text has no header of several columns.
pub(super) fn read(text: &str, file: &mut ScopeFile) -> Result<bool, String> {
    // Even an empty cell takes some twenty bytes while its row is read.
    if text.bytes().filter(|byte| DELIMITERS.contains(byte)).count() > MAX_CELLS {
        return Err(format!(
            "the file has more than {MAX_CELLS} cells; save only the rows and columns that are in use"
        ));
    }
    for delimiter in DELIMITERS {
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut rows = reader
            .from_reader(text.as_bytes())
            .into_records()
            .flatten()
            .filter(|row| row.iter().any(|cell| !cell.is_empty()));
        let mut title = Vec::new();
        let mut header = rows.by_ref().take(MAX_TITLE_ROWS).inspect(|row| title.push(row.clone()));
        let Some(columns) = header.find_map(|row| Columns::of(&row)) else { continue };
        file.format =
            if title.pop().is_some_and(|header| header.iter().any(|name| plain(name) == "eligibleforsubmission")) {
                "hackerone"
            } else {
                "csv"
            };
        for row in &title {
            let (place, cells) = (place(text, row), row.iter().filter(|cell| !cell.is_empty()).collect::<Vec<_>>());
            if columns.verdict.is_none() {
                check_unsaid(row, &place)?;
            }
            if cells.len() > 1 && cells.iter().any(|cell| super::entries(cell).is_ok()) {
                return Err(format!("{place} names a target above the header; move it below"));
            }
            file.notes.push(format!("{place}, {}, was taken for a title", quoted(&cells.join(" "))));
        }
        let mut counted = (0, 1);
        return rows
            .try_for_each(|row| columns.row(&row, &format!("line {}", line_of(text, &row, &mut counted)), file))
            .map(|()| true);
    }
    Ok(false)
}

impl Columns {
    fn of(row: &csv::StringRecord) -> Option<Self> {
        let names: Vec<String> = row.iter().map(plain).collect();
        let find = |known: &[&str]| known.iter().find_map(|wanted| names.iter().position(|name| name == wanted));
        let target = find(&TARGETS)?;
        let verdict = find(&VERDICTS).filter(|column| *column != target).map(|column| (column, true));
        let verdict = verdict.or_else(|| Some((find(&["outofscope", "excluded", "exclude"])?, false)));
        let is_table = names.iter().filter(|name| !name.is_empty()).count() > 1;
        let spellings = TARGETS.iter().filter_map(|name| find(&[name])).collect();
        is_table.then(|| Self {
            target,
            spellings,
            kind: find(&["assettype", "type", "category"]),
            verdict,
            count: names.len(),
        })
    }

    fn row(&self, row: &csv::StringRecord, place: &str, file: &mut ScopeFile) -> Result<(), String> {
        let cell = |column: usize| row.get(column).unwrap_or_default();
        if cell(0).starts_with(['#', '`']) && row.iter().skip(1).all(str::is_empty)
            || Self::of(row).is_some_and(|again| again.target == self.target && again.count == self.count)
        {
            return Ok(());
        }
        if row.iter().skip(self.count).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "{place} has more cells than the header; put quotes around a cell that holds the separator"
            ));
        }
        let is_in = match self.verdict {
            Some((column, yes_is_in)) => match plain(cell(column)).as_str() {
                "in" | "inscope" | "include" | "included" => true,
                "out" | "outofscope" | "oos" | "exclude" | "excluded" => false,
                "true" | "yes" | "y" | "1" | "x" | "wahr" | "vrai" | "verdadero" => yes_is_in,
                "false" | "no" | "n" | "0" | "falsch" | "faux" | "falso" => !yes_is_in,
                _ => {
                    return Err(format!(
                        "{place}: {} does not say whether it is in scope; write yes or no",
                        quoted(cell(column))
                    ));
                }
            },
            None => {
                check_unsaid(row, place)?;
                super::entries(cell(self.target)).map_err(|why| format!("{place}: {why}"))?;
                true
            }
        };
        let others = row
            .iter()
            .enumerate()
            .filter(|(column, _)| *column != self.target && Some(*column) != self.verdict.map(|it| it.0));
        others.for_each(|(_, text)| file.remark(place, text));
        let kind = self.kind.map_or("", cell);
        if is_in {
            file.include_target(place, cell(self.target), kind);
        } else {
            let spellings = self.spellings.iter().map(|column| cell(*column)).filter(|text| !text.is_empty());
            file.exclude_target(place, &spellings.map(str::to_owned).collect::<Vec<_>>(), kind);
        }
        Ok(())
    }
}

/// Where no column gives the verdict, no other may seem to.
fn check_unsaid(row: &csv::StringRecord, place: &str) -> Result<(), String> {
    let is_denial = |cell: &&str| {
        let cell = plain(cell);
        ["no", "n", "false", "out", "oos"].contains(&cell.as_str()) || DENIALS.iter().any(|words| cell.contains(words))
    };
    row.iter().find(is_denial).map_or(Ok(()), |cell| {
        Err(format!("{place}: {} may mean out of scope; add a column `in_scope` that holds yes or no", quoted(cell)))
    })
}

fn place(text: &str, row: &csv::StringRecord) -> String {
    format!("line {}", line_of(text, row, &mut (0, 1)))
}

/// A row's own position lies before any blank lines. `counted` is a byte and its line, from which counting goes on.
fn line_of(text: &str, row: &csv::StringRecord, counted: &mut (usize, usize)) -> usize {
    let bytes = text.as_bytes();
    let start = row.position().map_or(0, |position| position.byte() as usize);
    let start = start + bytes.iter().skip(start).take_while(|byte| b"\r\n".contains(byte)).count();
    *counted = (
        start,
        counted.1 + bytes.get(counted.0..start).unwrap_or_default().iter().filter(|byte| **byte == b'\n').count(),
    );
    counted.1
}

fn plain(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
}

/// The likelier first.
const TARGETS: [&str; 13] = [
    "identifier",
    "assetidentifier",
    "target",
    "entry",
    "asset",
    "host",
    "hostname",
    "domain",
    "url",
    "cidr",
    "ip",
    "address",
    "name",
];
const VERDICTS: [&str; 7] = ["eligibleforsubmission", "inscope", "scope", "included", "include", "allowed", "status"];
const DENIALS: [&str; 5] = ["outofscope", "notinscope", "exclu", "ineligible", "donot"];
const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_CELLS: usize = 4_000_000;
const MAX_TITLE_ROWS: usize = 10;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn millions_of_empty_cells_are_refused_before_they_are_read() {
        let text = format!("host,in_scope\n{}", ",".repeat(MAX_CELLS));
        assert!(read(&text, &mut ScopeFile::default()).unwrap_err().contains("cells"));
    }
}
