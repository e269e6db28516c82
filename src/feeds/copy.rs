//! A feed's local copy: one file, so that a rename replaces it and an open handle sees one whole version.
//!
//! The file is a line that names the format, a line of JSON for the [`Header`], a table of the offsets at which the
//! shards begin, and the rows. A row is the line `key TAB id TAB stamp TAB JSON`, in the shard of its key.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Feed, FeedError};

#[derive(Debug)]
pub(super) struct LocalCopy {
    pub header: Header,
    feed: Feed,
    file: Mutex<File>,
    /// Where the table of shards begins.
    table: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub count: usize,
    pub published: Option<Date>,
    pub updated: Timestamp,
    /// Every change up to this time has been fetched.
    pub synced: Option<Timestamp>,
    /// The length of all rows.
    pub bytes: u64,
}

pub(super) struct Row<'a> {
    pub key: &'a str,
    /// Of the record to which the row belongs.
    pub id: &'a str,
    pub stamp: i64,
    pub json: &'a str,
}

impl LocalCopy {
    /// Reads the header and no more.
    pub(super) fn open(home: &Path, feed: Feed) -> Result<Self, FeedError> {
        let file = match File::open(path(home, feed)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(FeedError::Missing(feed)),
            opened => opened?,
        };
        let mut start = Vec::new();
        (&file).take(1024).read_to_end(&mut start)?;
        let mut lines = start.split_inclusive(|byte| *byte == b'\n');
        let (format, json) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        if format != FORMAT.as_bytes() {
            let ours = format.starts_with(b"vedette-feed ");
            return Err(if ours { FeedError::OtherFormat(feed) } else { FeedError::Damaged(feed) });
        }
        let header: Header = serde_json::from_slice(json).map_err(|_| FeedError::Damaged(feed))?;
        let table = (format.len() + json.len()) as u64;
        if header.bytes.checked_add(table + TABLE_BYTES) != Some(file.metadata()?.len()) {
            return Err(FeedError::Damaged(feed));
        }
        Ok(Self { header, feed, file: Mutex::new(file), table })
    }

    /// The rows under a key, each as its record's id and its value. Reads one shard.
    pub(super) fn find<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<(String, T)>, FeedError> {
        let (mut from, mut to) = ([0; 8], [0; 8]);
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.table + 8 * u64::from(shard(key))))?;
        file.read_exact(&mut from)?;
        file.read_exact(&mut to)?;
        drop(file);
        self.values(u64::from_le_bytes(from), u64::from_le_bytes(to), |found| found == key)
    }

    /// A record's own value, unless it is unknown or was withdrawn.
    pub(super) fn record<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>, FeedError> {
        Ok(self.find::<Option<T>>(id)?.pop().and_then(|(_, value)| value))
    }

    /// Every row of a small feed.
    pub(super) fn all<T: DeserializeOwned>(&self) -> Result<Vec<(String, T)>, FeedError> {
        self.values(0, self.header.bytes, |_| true)
    }

    /// Visits the rows between two offsets.
    pub(super) fn visit(
        &self,
        from: u64,
        to: u64,
        mut each: impl FnMut(Row) -> Result<(), FeedError>,
    ) -> Result<(), FeedError> {
        let damaged = || FeedError::Damaged(self.feed);
        let length = to.checked_sub(from).filter(|_| to <= self.header.bytes).ok_or_else(damaged)?;
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.table + TABLE_BYTES + from))?;
        for line in BufReader::new((&*file).take(length)).split(b'\n') {
            each(std::str::from_utf8(&line?).ok().and_then(Row::parse).ok_or_else(damaged)?)?;
        }
        Ok(())
    }

    fn values<T: DeserializeOwned>(
        &self,
        from: u64,
        to: u64,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, T)>, FeedError> {
        let mut values = Vec::new();
        self.visit(from, to, |row| {
            if wanted(row.key) {
                let value = serde_json::from_str(row.json).map_err(|_| FeedError::Damaged(self.feed))?;
                values.push((row.id.to_owned(), value));
            }
            Ok(())
        })?;
        Ok(values)
    }
}

impl<'a> Row<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut cells = line.splitn(4, '\t');
        Some(Self { key: cells.next()?, id: cells.next()?, stamp: cells.next()?.parse().ok()?, json: cells.next()? })
    }
}

pub(super) fn folder(home: &Path) -> PathBuf {
    home.join("feeds")
}

pub(super) fn path(home: &Path, feed: Feed) -> PathBuf {
    folder(home).join(format!("{feed}.feed"))
}

pub(super) fn shard(key: &str) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(key.as_bytes());
    crc.sum() % SHARDS
}

/// Raise the number whenever the layout, or the value of any row, changes.
pub(super) const FORMAT: &str = "vedette-feed 1\n";
pub(super) const SHARDS: u32 = 4096;
const TABLE_BYTES: u64 = 8 * (SHARDS as u64 + 1);
