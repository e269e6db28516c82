//! Parses the feeds that come as CSV: EPSS, and the CSV editions of KEV, CWE and CAPEC. Columns are
//! found by name.

use std::io::{self, Read};

use csv::StringRecord;
use jiff::civil::Date;

use super::{Feed, FeedError, FeedRecord, RecordSink, cve_id, date_of, mitre};
use crate::model::text::quoted;

pub(in crate::feeds) struct Layout {
    pub(in crate::feeds) feed: Feed,
    delimiter: u8,
    /// The number of rows above the header.
    title_rows: usize,
    header: Vec<String>,
    /// The index of each column that [`TABLES`] lists for this feed.
    columns: Vec<usize>,
    published: Option<Date>,
}

impl Layout {
    pub(super) fn find(head: &str) -> Option<Self> {
        let published = head
            .split_once("score_date:")
            .and_then(|(_, date)| date_of(date));
        [b',', b';', b'\t', b'|'].into_iter().find_map(|delimiter| {
            rows(head.as_bytes(), delimiter)
                .take(MAX_TITLE_ROWS)
                .enumerate()
                .find_map(|(title_rows, row)| {
                    let header = column_names(&row.ok()?);
                    let position = |name: &&str| header.iter().position(|found| found == name);
                    let match_table = |(feed, wanted): &(Feed, &[&str])| {
                        Some((*feed, wanted.iter().map(position).collect::<Option<_>>()?))
                    };
                    let (feed, columns) = TABLES.iter().find_map(match_table)?;
                    Some(Self {
                        feed,
                        delimiter,
                        title_rows,
                        header,
                        columns,
                        published,
                    })
                })
        })
    }

    pub(super) fn read(
        &self,
        text: &mut dyn Read,
        sink: &mut RecordSink,
    ) -> Result<Option<Date>, FeedError> {
        for (index, row) in rows(text, self.delimiter).enumerate() {
            let row = row.map_err(FeedError::content)?;
            let first = row.iter().find(|cell| !cell.is_empty());
            if index <= self.title_rows || first.is_none_or(|cell| cell.starts_with('#')) {
                continue;
            }
            match self.record(&row) {
                Ok(Some(record)) => sink(record)?,
                Ok(None) => {}
                Err(_) if column_names(&row) == self.header => {}
                Err(error) => {
                    return Err(error.context(&format!(
                        "line {}",
                        row.position().map_or(0, csv::Position::line)
                    )));
                }
            }
        }
        Ok(self.published)
    }

    fn record(&self, row: &StringRecord) -> Result<Option<FeedRecord>, FeedError> {
        // A short row may have been cut inside a number, and a long one split at a decimal comma.
        let width = self
            .header
            .iter()
            .rposition(|name| !name.is_empty())
            .map_or(0, |last| last + 1);
        if self.feed == Feed::Epss
            && (row.len() < width || row.iter().skip(width).any(|cell| !cell.is_empty()))
        {
            return Err(FeedError::Content(format!(
                "it has {} cells, and the header {width}",
                row.len()
            )));
        }
        let cell = |column: usize| {
            self.columns
                .get(column)
                .and_then(|position| row.get(*position))
                .unwrap_or_default()
        };
        Ok(match self.feed {
            Feed::Epss => Some(FeedRecord::new(cve_id(cell(0))?, probability(cell(1))?)?),
            Feed::Cwe => Some(mitre::entry("CWE", cell(0), cell(1))?),
            Feed::Capec if !mitre::is_current(cell(2)) => None,
            Feed::Capec => {
                let mut pattern = mitre::entry("CAPEC", cell(0), cell(1))?;
                for cwe in cell(3).split("::").filter(|cwe| !cwe.is_empty()) {
                    mitre::relate(&mut pattern, cwe)?;
                }
                Some(pattern)
            }
            _ => Some(FeedRecord::new(cve_id(cell(0))?, true)?),
        })
    }
}

/// Iterates over the rows. A row that is too long yields an error, and ends the iteration.
fn rows(text: impl Read, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All);
    let mut records = builder.from_reader(text.take(0)).into_records();
    std::iter::from_fn(move || {
        records.reader_mut().get_mut().set_limit(MAX_ROW_BYTES);
        let row = records.next()?;
        let is_cut = records.reader().get_ref().limit() == 0;
        Some(if is_cut {
            Err(io::Error::other("a row is longer than 1 MB").into())
        } else {
            row
        })
    })
}

/// Normalises a header's cells to lower-case letters only.
fn column_names(row: &StringRecord) -> Vec<String> {
    row.iter()
        .map(|cell| {
            cell.to_lowercase()
                .replace(|c: char| !c.is_alphabetic(), "")
        })
        .collect()
}

/// Parses a number from 0 to 1. In that range, a comma can only be a decimal separator.
fn probability(text: &str) -> Result<f64, FeedError> {
    let number = text
        .replace(',', ".")
        .parse()
        .ok()
        .filter(|number| (0.0..=1.0).contains(number));
    number.ok_or_else(|| {
        FeedError::Content(format!(
            "{} is not an EPSS score; write a number from 0 to 1",
            quoted(text)
        ))
    })
}

const TABLES: &[(Feed, &[&str])] = &[
    (Feed::Epss, &["cve", "epss"]),
    (Feed::Kev, &["cveid", "vendorproject"]),
    (Feed::Cwe, &["cweid", "name"]),
    (Feed::Capec, &["id", "name", "status", "relatedweaknesses"]),
];
const MAX_TITLE_ROWS: usize = 30;
const MAX_ROW_BYTES: u64 = 1 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_row_is_limited_and_not_the_file() {
        assert_eq!(
            rows("a,b\n".repeat(300_000).as_bytes(), b',')
                .flatten()
                .count(),
            300_000
        );
        let endless = rows(io::repeat(b','), b',').next().unwrap();
        assert!(
            endless
                .unwrap_err()
                .to_string()
                .contains("longer than 1 MB")
        );
    }
}
