//! Synchronises with the NVD API: all CVEs the first time, and afterwards only those that changed.
//!
//! Pages are collected in a journal, so an interrupted update resumes where it stopped. The local
//! copy changes only at the end.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::copy::{self, CopyHeader, FORMAT, LocalCopy};
use super::parsers::nvd;
use super::writer::{CommitMode, FeedRecord, Writer};
use super::{Feed, FeedError};

/// A file of JSON lines, which holds each page's records and then the [`Cursor`] after that page.
pub(super) struct Journal {
    home: PathBuf,
    file: File,
    pub(super) cursor: Cursor,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cursor {
    format: String,
    /// The time up to which the copy was synchronised when this update began. It is `None` for a
    /// first download.
    base: Option<Timestamp>,
    /// The start of the window of changes that is being read.
    from: Option<Timestamp>,
    /// When this update began.
    until: Timestamp,
    pub(super) index: u64,
    pub(super) total: u64,
    pub(super) done: bool,
}

impl Journal {
    /// Opens the journal. It resumes an interrupted update if the copy has not changed since that
    /// update began.
    pub(super) fn open(home: &Path) -> Result<Self, FeedError> {
        std::fs::create_dir_all(copy::folder(home))?;
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(copy::folder(home).join("nvd.journal"))?;
        file.try_lock()
            .map_err(|_| FeedError::Io("another update of nvd is running".into()))?;
        let base = LocalCopy::open(home, Feed::Nvd)
            .ok()
            .and_then(|copy| copy.header.synced);
        let until = Timestamp::now();
        let from = base.and_then(|synced| synced.min(until).checked_sub(OVERLAP).ok());
        let mut cursor = Cursor {
            format: FORMAT.into(),
            base,
            from,
            until,
            index: 0,
            total: 0,
            done: false,
        };
        let (mut read_bytes, mut valid_bytes) = (0, 0);
        for line in BufReader::new(&file).split(b'\n') {
            let line = line?;
            read_bytes += line.len() as u64 + 1;
            match serde_json::from_slice::<Cursor>(&line) {
                Ok(saved)
                    if saved.format == FORMAT
                        && saved.base == base
                        && read_bytes <= file.metadata()?.len() =>
                {
                    cursor = saved;
                    valid_bytes = read_bytes;
                }
                Err(_) if serde_json::from_slice::<FeedRecord>(&line).is_ok() => {}
                _ => break,
            }
        }
        file.set_len(valid_bytes)?;
        file.seek(std::io::SeekFrom::End(0))?;
        Ok(Self {
            home: home.to_owned(),
            file,
            cursor,
        })
    }

    /// Returns the path and query of the next page.
    pub(super) fn request(&self) -> String {
        let format_time = |time: Timestamp| time.strftime("%Y-%m-%dT%H:%M:%S.000%%2B00:00");
        let window = self.cursor.window().map(|(from, to)| {
            format!(
                "&lastModStartDate={}&lastModEndDate={}",
                format_time(from),
                format_time(to)
            )
        });
        format!(
            "/rest/json/cves/2.0?resultsPerPage={PAGE_SIZE}&startIndex={}{}",
            self.cursor.index,
            window.unwrap_or_default()
        )
    }

    pub(super) fn add(mut self, mut page: File) -> Result<Self, FeedError> {
        let mut lines = std::io::BufWriter::new(&self.file);
        let page = nvd::read(&mut page, &mut |record| {
            Ok(writeln!(lines, "{}", serde_json::to_string(&record)?)?)
        })?;
        self.cursor.advance(&page)?;
        writeln!(lines, "{}", serde_json::to_string(&self.cursor)?)?;
        lines.flush()?;
        drop(lines);
        Ok(self)
    }

    /// Merges the journal into the local copy, and empties the journal.
    pub(super) fn commit(mut self) -> Result<CopyHeader, FeedError> {
        let mut writer = Writer::new(&self.home)?;
        self.file.rewind()?;
        for line in BufReader::new(&self.file).lines() {
            // The other lines are cursors.
            if let Ok(record) = serde_json::from_str(&line?) {
                writer.put(&record)?;
            }
        }
        let until = self.cursor.until;
        let header = writer.commit(
            Feed::Nvd,
            until.in_tz("UTC").ok().map(|time| time.date()),
            CommitMode::Sync(until),
        )?;
        self.file.set_len(0)?;
        Ok(header)
    }
}

impl Cursor {
    fn window(&self) -> Option<(Timestamp, Timestamp)> {
        self.from.map(|from| {
            (
                from,
                from.checked_add(MAX_WINDOW)
                    .map_or(self.until, |end| end.min(self.until)),
            )
        })
    }

    fn advance(&mut self, page: &nvd::PageInfo) -> Result<(), FeedError> {
        let is_requested_page = page.start == Some(self.index);
        // A page may be empty only within a window of changes, and only past that window's end.
        let plausible = |total: &u64| {
            *total <= MAX_TOTAL && (page.count > 0 || self.from.is_some() && *total <= self.index)
        };
        let Some(total) = page
            .total
            .filter(|total| is_requested_page && plausible(total))
        else {
            return Err(FeedError::Content(
                "the response is not the page of CVEs that was requested".into(),
            ));
        };
        // A CVE that changes again leaves the window, which shifts later CVEs back past the cursor.
        // The cursor steps back by as many, so that none is missed.
        self.index = match self.total.saturating_sub(total) {
            0 => self.index + page.count,
            removed => self.index.saturating_sub(removed),
        };
        self.total = total;
        if self.index >= total {
            match self.window().filter(|(_, end)| *end < self.until) {
                Some((_, end)) => (self.from, self.index, self.total) = (Some(end), 0, 0),
                None => self.done = true,
            }
        }
        Ok(())
    }
}

const PAGE_SIZE: u64 = 2000;
const MAX_TOTAL: u64 = 4_000_000;
/// The API refuses a window of more than 120 days.
const MAX_WINDOW: SignedDuration = SignedDuration::from_hours(119 * 24);
/// Each update starts this much before the last one ended. That allows for a clock that is ahead of
/// the NVD's, and for changes that reach the API late.
const OVERLAP: SignedDuration = SignedDuration::from_hours(6);
