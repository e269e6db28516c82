//! Parses a scope from CSV: HackerOne's export, or any table with a header.

use super::ScopeFile;
use crate::model::text::quoted;

struct Columns {
    target: usize,
    /// Every column that may name the target, the most likely first. An exclusion covers all of
    /// them.
    identifiers: Vec<usize>,
    kind: Option<usize>,
    /// The column that says whether a row is in scope, and whether "yes" in it means in scope.
    scope_column: Option<(usize, bool)>,
    count: usize,
}

/// Adds the table's rows to `file`. Returns false if the text has no header with several columns.
pub(super) fn read(text: &str, file: &mut ScopeFile) -> Result<bool, String> {
    // Even an empty cell takes about twenty bytes of memory while its row is read.
    if text
        .bytes()
        .filter(|byte| DELIMITERS.contains(byte))
        .count()
        > MAX_CELLS
    {
        return Err(format!(
            "the file has more than {MAX_CELLS} cells; save only the rows and columns that are in use"
        ));
    }
    for delimiter in DELIMITERS {
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All);
        let mut rows = reader
            .from_reader(text.as_bytes())
            .into_records()
            .flatten()
            .filter(|row| row.iter().any(|cell| !cell.is_empty()));
        let mut title = Vec::new();
        let mut header = rows
            .by_ref()
            .take(MAX_TITLE_ROWS)
            .inspect(|row| title.push(row.clone()));
        let Some(columns) = header.find_map(|row| Columns::of(&row)) else {
            continue;
        };
        file.format = if title.pop().is_some_and(|header| {
            header
                .iter()
                .any(|name| normalise(name) == "eligibleforsubmission")
        }) {
            "hackerone"
        } else {
            "csv"
        };
        for row in &title {
            let location = format!("line {}", line_of(text, row, &mut (0, 1)));
            let cells: Vec<_> = row.iter().filter(|cell| !cell.is_empty()).collect();
            if columns.scope_column.is_none() {
                check_no_exclusion_hint(row, &location)?;
            }
            if cells.len() > 1 && cells.iter().any(|cell| super::entries(cell).is_ok()) {
                return Err(format!(
                    "{location} names a target above the header; move it below"
                ));
            }
            file.notes.push(format!(
                "{location}, {}, was taken for a title",
                quoted(&cells.join(" "))
            ));
        }
        let mut counted = (0, 1);
        for row in rows {
            let location = format!("line {}", line_of(text, &row, &mut counted));
            columns.row(&row, &location, file)?;
        }
        return Ok(true);
    }
    Ok(false)
}

impl Columns {
    fn of(row: &csv::StringRecord) -> Option<Self> {
        let names: Vec<String> = row.iter().map(normalise).collect();
        let find = |known: &[&str]| {
            known
                .iter()
                .find_map(|wanted| names.iter().position(|name| name == wanted))
        };
        let target = find(&TARGET_HEADERS)?;
        let scope_column = find(&SCOPE_HEADERS)
            .filter(|column| *column != target)
            .map(|column| (column, true));
        let scope_column =
            scope_column.or_else(|| Some((find(&["outofscope", "excluded", "exclude"])?, false)));
        let is_table = names.iter().filter(|name| !name.is_empty()).count() > 1;
        let identifiers = TARGET_HEADERS
            .iter()
            .filter_map(|name| find(&[name]))
            .collect();
        is_table.then(|| Self {
            target,
            identifiers,
            kind: find(&["assettype", "type", "category"]),
            scope_column,
            count: names.len(),
        })
    }

    fn row(
        &self,
        row: &csv::StringRecord,
        location: &str,
        file: &mut ScopeFile,
    ) -> Result<(), String> {
        let cell = |column: usize| row.get(column).unwrap_or_default();
        if cell(0).starts_with(['#', '`']) && row.iter().skip(1).all(str::is_empty)
            || Self::of(row)
                .is_some_and(|again| again.target == self.target && again.count == self.count)
        {
            return Ok(());
        }
        if row.iter().skip(self.count).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "{location} has more cells than the header; put quotes around a cell that holds the separator"
            ));
        }
        let is_in_scope = match self.scope_column {
            Some((column, yes_means_in_scope)) => match normalise(cell(column)).as_str() {
                "in" | "inscope" | "include" | "included" => true,
                "out" | "outofscope" | "oos" | "exclude" | "excluded" => false,
                "true" | "yes" | "y" | "1" | "x" | "wahr" | "vrai" | "verdadero" => {
                    yes_means_in_scope
                }
                "false" | "no" | "n" | "0" | "falsch" | "faux" | "falso" => !yes_means_in_scope,
                _ => {
                    return Err(format!(
                        "{location}: {} does not say whether it is in scope; write yes or no",
                        quoted(cell(column))
                    ));
                }
            },
            None => {
                check_no_exclusion_hint(row, location)?;
                super::entries(cell(self.target)).map_err(|why| format!("{location}: {why}"))?;
                true
            }
        };
        let scope_column = self.scope_column.map(|(column, _)| column);
        for (column, text) in row.iter().enumerate() {
            if column != self.target && Some(column) != scope_column {
                file.note_restrictions(location, text);
            }
        }
        let kind = self.kind.map_or("", cell);
        if is_in_scope {
            file.include_target(location, cell(self.target), kind);
        } else {
            let identifiers = self
                .identifiers
                .iter()
                .map(|column| cell(*column))
                .filter(|text| !text.is_empty());
            file.exclude_target(
                location,
                &identifiers.map(str::to_owned).collect::<Vec<_>>(),
                kind,
            );
        }
        Ok(())
    }
}

/// Fails if a cell seems to say "out of scope". It is used when the table has no scope column,
/// where every row would otherwise be included.
fn check_no_exclusion_hint(row: &csv::StringRecord, location: &str) -> Result<(), String> {
    let hints_at_exclusion = |cell: &&str| {
        let cell = normalise(cell);
        ["no", "n", "false", "out", "oos"].contains(&cell.as_str())
            || EXCLUSION_HINTS.iter().any(|words| cell.contains(words))
    };
    row.iter().find(hints_at_exclusion).map_or(Ok(()), |cell| {
        Err(format!(
            "{location}: {} may mean out of scope; add a column `in_scope` that holds yes or no",
            quoted(cell)
        ))
    })
}

/// Returns a row's line number. The CSV reader's position lies before any blank lines, so those
/// are skipped. `counted` holds the byte offset and line of the last call, to count on from there.
fn line_of(text: &str, row: &csv::StringRecord, counted: &mut (usize, usize)) -> usize {
    let bytes = text.as_bytes();
    let start = row
        .position()
        .map_or(0, |position| position.byte() as usize);
    let start = start
        + bytes
            .iter()
            .skip(start)
            .take_while(|byte| b"\r\n".contains(byte))
            .count();
    let newlines = bytes
        .get(counted.0..start)
        .unwrap_or_default()
        .iter()
        .filter(|byte| **byte == b'\n')
        .count();
    *counted = (start, counted.1 + newlines);
    counted.1
}

fn normalise(text: &str) -> String {
    text.chars()
        .filter(|c| c.is_alphanumeric())
        .collect::<String>()
        .to_lowercase()
}

/// The headers of columns that may name a target, the most likely first.
const TARGET_HEADERS: [&str; 13] = [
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
const SCOPE_HEADERS: [&str; 7] = [
    "eligibleforsubmission",
    "inscope",
    "scope",
    "included",
    "include",
    "allowed",
    "status",
];
const EXCLUSION_HINTS: [&str; 5] = ["outofscope", "notinscope", "exclu", "ineligible", "donot"];
const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_CELLS: usize = 4_000_000;
const MAX_TITLE_ROWS: usize = 10;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn millions_of_empty_cells_are_refused_before_they_are_read() {
        let text = format!("host,in_scope\n{}", ",".repeat(MAX_CELLS));
        assert!(
            read(&text, &mut ScopeFile::default())
                .unwrap_err()
                .contains("cells")
        );
    }
}
