//! The on-disk format of a feed's local copy. It is a single file, so a rename replaces it
//! atomically and an open handle always sees one complete version.
//!
//! The file holds a line that names the format, a line of JSON for the [`Header`], a table with the
//! offset of each shard, and the rows. A row is the line `key TAB id TAB stamp TAB JSON`, and a
//! hash of its key selects its shard.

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
    pub(super) header: CopyHeader,
    feed: Feed,
    file: Mutex<File>,
    /// The offset at which the table of shards begins.
    table_offset: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct CopyHeader {
    pub(super) count: usize,
    pub(super) published: Option<Date>,
    pub(super) updated: Timestamp,
    /// Every change up to this time has been fetched.
    pub(super) synced: Option<Timestamp>,
    /// The total size of the rows.
    pub(super) bytes: u64,
}

pub(super) struct Row<'a> {
    pub(super) key: &'a str,
    /// The id of the record that the row belongs to.
    pub(super) id: &'a str,
    pub(super) stamp: i64,
    pub(super) json: &'a str,
}

impl LocalCopy {
    /// Opens the copy, and reads only its header.
    pub(super) fn open(home: &Path, feed: Feed) -> Result<Self, FeedError> {
        let file = match File::open(path(home, feed)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(FeedError::Missing(feed));
            }
            opened => opened?,
        };
        let mut start = Vec::new();
        (&file).take(1024).read_to_end(&mut start)?;
        let mut lines = start.split_inclusive(|byte| *byte == b'\n');
        let (format, json) = (
            lines.next().unwrap_or_default(),
            lines.next().unwrap_or_default(),
        );
        if format != FORMAT.as_bytes() {
            let is_feed_file = format.starts_with(b"vedette-feed ");
            return Err(if is_feed_file {
                FeedError::OtherFormat(feed)
            } else {
                FeedError::Damaged(feed)
            });
        }
        let header: CopyHeader =
            serde_json::from_slice(json).map_err(|_| FeedError::Damaged(feed))?;
        let table_offset = (format.len() + json.len()) as u64;
        if header.bytes.checked_add(table_offset + TABLE_BYTES) != Some(file.metadata()?.len()) {
            return Err(FeedError::Damaged(feed));
        }
        Ok(Self {
            header,
            feed,
            file: Mutex::new(file),
            table_offset,
        })
    }

    /// Returns the record id and the value of each row with this key. It reads a single shard.
    pub(super) fn find<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Vec<(String, T)>, FeedError> {
        let (mut from, mut to) = ([0; 8], [0; 8]);
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(
            self.table_offset + 8 * u64::from(shard(key)),
        ))?;
        file.read_exact(&mut from)?;
        file.read_exact(&mut to)?;
        drop(file);
        self.values(u64::from_le_bytes(from), u64::from_le_bytes(to), |found| {
            found == key
        })
    }

    /// Returns a record's own value, or `None` if the record is unknown or was withdrawn.
    pub(super) fn record<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>, FeedError> {
        Ok(self
            .find::<Option<T>>(id)?
            .pop()
            .and_then(|(_, value)| value))
    }

    /// Returns every row, which suits only a small feed.
    pub(super) fn all<T: DeserializeOwned>(&self) -> Result<Vec<(String, T)>, FeedError> {
        self.values(0, self.header.bytes, |_| true)
    }

    /// Visits the rows between two offsets.
    pub(super) fn visit(
        &self,
        from: u64,
        to: u64,
        mut visitor: impl FnMut(Row) -> Result<(), FeedError>,
    ) -> Result<(), FeedError> {
        let damaged = || FeedError::Damaged(self.feed);
        let length = to
            .checked_sub(from)
            .filter(|_| to <= self.header.bytes)
            .ok_or_else(damaged)?;
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.table_offset + TABLE_BYTES + from))?;
        for line in BufReader::new((&*file).take(length)).split(b'\n') {
            visitor(
                std::str::from_utf8(&line?)
                    .ok()
                    .and_then(Row::parse)
                    .ok_or_else(damaged)?,
            )?;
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
                let value =
                    serde_json::from_str(row.json).map_err(|_| FeedError::Damaged(self.feed))?;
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
        Some(Self {
            key: cells.next()?,
            id: cells.next()?,
            stamp: cells.next()?.parse().ok()?,
            json: cells.next()?,
        })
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
