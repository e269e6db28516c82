//! Builds a new local copy beside the old one. Rows are spilled to a temporary file, and only their
//! locations are kept in memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::copy::{self, CopyHeader, FORMAT, LocalCopy, Row, SHARDS};
use super::{Feed, FeedError};

/// One entry of a feed. A record with the same id and the same or a newer stamp replaces it
/// completely.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FeedRecord {
    pub(super) id: String,
    /// When the publisher last changed the record, in Unix milliseconds, or zero if the feed does
    /// not say.
    pub(super) stamp: i64,
    /// The value is null for a withdrawn record, which is kept so that an older file cannot bring
    /// it back.
    pub(super) value: Value,
    /// Other keys under which the record is found, such as the products that it affects.
    pub(super) links: Vec<(String, Value)>,
}

pub(super) struct Writer {
    home: PathBuf,
    spill: BufWriter<File>,
    spill_bytes: u64,
    locations: Vec<RowLocation>,
    /// The stamp and the serial number of the newest record with each id.
    newest: HashMap<Box<str>, (i64, u32)>,
    /// Whether each record has been replaced, indexed by serial number. Rows carried over from the
    /// old copy have serial number zero.
    superseded: Vec<bool>,
}

/// How the new records relate to the old copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommitMode {
    Replace,
    /// Replaces the copy, unless the new one has fewer than half as many records.
    ReplaceIfPlausible,
    Merge,
    /// Merges, and records that the copy holds every change up to this time.
    Sync(Timestamp),
}

/// Where a row is in the spill file.
struct RowLocation {
    offset: u64,
    length: u32,
    shard: u32,
    serial: u32,
    /// Whether this is the main row of a record that was not withdrawn.
    is_counted: bool,
}

impl FeedRecord {
    pub(super) fn new(id: String, value: impl Serialize) -> Result<Self, FeedError> {
        Ok(Self {
            id,
            stamp: 0,
            value: serde_json::to_value(value)?,
            links: Vec::new(),
        })
    }
}

impl Writer {
    pub(super) fn new(home: &Path) -> Result<Self, FeedError> {
        let folder = copy::folder(home);
        let spill = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
        let spill = BufWriter::new(
            spill.map_err(|error| FeedError::from(error).context(&folder.to_string_lossy()))?,
        );
        Ok(Self {
            home: home.to_owned(),
            spill,
            spill_bytes: 0,
            locations: Vec::new(),
            newest: HashMap::new(),
            superseded: vec![false],
        })
    }

    pub(super) fn put(&mut self, record: &FeedRecord) -> Result<(), FeedError> {
        let FeedRecord {
            id,
            stamp,
            value,
            links,
        } = record;
        if self
            .newest
            .get(id.as_str())
            .is_some_and(|(newest, _)| newest > stamp)
        {
            return Ok(());
        }
        let serial = self.superseded.len() as u32;
        self.superseded.push(false);
        if let Some((_, older)) = self.newest.insert(id.as_str().into(), (*stamp, serial)) {
            self.superseded[older as usize] = true;
        }
        for (key, value) in links
            .iter()
            .map(|(key, value)| (key, value))
            .chain([(id, value)])
        {
            self.spill(
                &Row {
                    key,
                    id,
                    stamp: *stamp,
                    json: &value.to_string(),
                },
                serial,
            )?;
        }
        Ok(())
    }

    /// Replaces the local copy atomically. After an error the old copy is unchanged, unless it was
    /// damaged.
    pub(super) fn commit(
        mut self,
        feed: Feed,
        mut published: Option<Date>,
        mode: CommitMode,
    ) -> Result<CopyHeader, FeedError> {
        // Without the lock, two concurrent merges would each lose the other's records.
        let lock = File::create(copy::folder(&self.home).join(format!("{feed}.lock")))?;
        lock.lock()?;
        let old = match LocalCopy::open(&self.home, feed) {
            Err(error @ FeedError::Io(_)) => return Err(error),
            opened => opened.ok(),
        };
        let mut synced = if let CommitMode::Sync(time) = mode {
            Some(time)
        } else {
            None
        };
        if let (Some(old), CommitMode::Merge | CommitMode::Sync(_)) = (&old, mode) {
            if let Err(error) = self.carry_over(old) {
                return Err(self.discard_if_damaged(error));
            }
            published = published.max(old.header.published);
            synced = synced.or(old.header.synced);
        }
        self.locations
            .retain(|location| !self.superseded[location.serial as usize]);
        let count = self
            .locations
            .iter()
            .filter(|location| location.is_counted)
            .count();
        let before = old.map_or(0, |old| old.header.count);
        if mode == CommitMode::ReplaceIfPlausible && count * 2 < before {
            return Err(FeedError::Content(format!(
                "the download has {count} {} and the local copy {before}; if that is right, load the file with --from",
                feed.unit()
            )));
        }
        let bytes = self
            .locations
            .iter()
            .map(|location| u64::from(location.length))
            .sum();
        let header = CopyHeader {
            count,
            published,
            updated: Timestamp::now(),
            synced,
            bytes,
        };
        // The lock makes a fixed name safe, and with a fixed name, killed updates do not pile up
        // temporary files.
        let path = copy::path(&self.home, feed);
        let temporary = path.with_extension("new");
        self.write(&header, File::create(&temporary)?)?;
        std::fs::rename(temporary, path)?;
        Ok(header)
    }

    fn carry_over(&mut self, old: &LocalCopy) -> Result<(), FeedError> {
        old.visit(0, old.header.bytes, |row| {
            match self.newest.get(row.id) {
                Some((stamp, _)) if *stamp >= row.stamp => return Ok(()),
                Some((_, serial)) => self.superseded[*serial as usize] = true,
                None => {}
            }
            self.spill(&row, 0)
        })
    }

    /// Deletes a copy with unreadable rows. Nothing can be merged into it, so the next update must
    /// start afresh.
    fn discard_if_damaged(&self, error: FeedError) -> FeedError {
        match error {
            FeedError::Damaged(feed) => std::fs::remove_file(copy::path(&self.home, feed))
                .map_or_else(FeedError::from, |()| error),
            other => other,
        }
    }

    fn spill(&mut self, row: &Row, serial: u32) -> Result<(), FeedError> {
        let line = format!("{}\t{}\t{}\t{}\n", row.key, row.id, row.stamp, row.json);
        if self.locations.len() >= MAX_ROWS || line.len() > MAX_ROW_BYTES {
            return Err(FeedError::Content(format!(
                "it needs more than {MAX_ROWS} rows, or a row of over 8 MiB"
            )));
        }
        self.spill.write_all(line.as_bytes())?;
        let is_counted = row.key == row.id && row.json != "null";
        self.locations.push(RowLocation {
            offset: self.spill_bytes,
            length: line.len() as u32,
            shard: copy::shard(row.key),
            serial,
            is_counted,
        });
        self.spill_bytes += line.len() as u64;
        Ok(())
    }

    fn write(&mut self, header: &CopyHeader, file: File) -> Result<(), FeedError> {
        self.locations
            .sort_unstable_by_key(|location| (location.shard, location.offset));
        let mut out = BufWriter::new(file);
        writeln!(out, "{FORMAT}{}", serde_json::to_string(header)?)?;
        let (mut locations, mut offset) = (self.locations.iter().peekable(), 0u64);
        for shard in 0..=SHARDS {
            out.write_all(&offset.to_le_bytes())?;
            while let Some(location) = locations.next_if(|location| location.shard == shard) {
                offset += u64::from(location.length);
            }
        }
        self.spill.flush()?;
        let (spill, mut line) = (self.spill.get_mut(), Vec::new());
        for location in &self.locations {
            line.resize(location.length as usize, 0);
            spill.seek(SeekFrom::Start(location.offset))?;
            spill.read_exact(&mut line)?;
            out.write_all(&line)?;
        }
        out.flush()?;
        Ok(out.get_ref().sync_all()?)
    }
}

const MAX_ROWS: usize = 8_000_000;
const MAX_ROW_BYTES: usize = 8 << 20;
