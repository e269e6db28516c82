//! Builds a new local copy beside the old one. Rows wait on disk, and only their places are held in memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::copy::{self, FORMAT, Header, LocalCopy, Row, SHARDS};
use super::{Feed, FeedError};

/// One entry of a feed. It is replaced as a whole, by one with the same id and no older stamp.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub id: String,
    /// When its publisher last changed it, in milliseconds. Zero if the feed does not say.
    pub stamp: i64,
    /// Null for one that was withdrawn, which is kept so that an older file cannot bring it back.
    pub value: Value,
    /// Other keys under which it is found, such as the products that it affects.
    pub links: Vec<(String, Value)>,
}

pub(super) struct Writer {
    home: PathBuf,
    spill: BufWriter<File>,
    spilt: u64,
    places: Vec<Place>,
    /// The stamp and the serial number of the newest record with each id.
    newest: HashMap<Box<str>, (i64, u32)>,
    /// By serial number. Rows carried over from the old copy have number zero.
    superseded: Vec<bool>,
}

/// How the new records relate to the old copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commit {
    Replace,
    /// Replace, unless less than half would be left.
    ReplaceIfPlausible,
    Merge,
    /// Merge, and note that every change up to this time is now held.
    Sync(Timestamp),
}

struct Place {
    offset: u64,
    length: u32,
    shard: u32,
    serial: u32,
    counts: bool,
}

impl Record {
    pub(super) fn new(id: String, value: impl Serialize) -> Result<Self, FeedError> {
        Ok(Self { id, stamp: 0, value: serde_json::to_value(value)?, links: Vec::new() })
    }
}

impl Writer {
    pub(super) fn new(home: &Path) -> Result<Self, FeedError> {
        let folder = copy::folder(home);
        let spill = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
        let spill = BufWriter::new(spill.map_err(|error| FeedError::from(error).within(&folder.to_string_lossy()))?);
        let (places, newest) = Default::default();
        Ok(Self { home: home.to_owned(), spill, spilt: 0, places, newest, superseded: vec![false] })
    }

    pub(super) fn put(&mut self, record: &Record) -> Result<(), FeedError> {
        let Record { id, stamp, value, links } = record;
        if self.newest.get(id.as_str()).is_some_and(|(newest, _)| newest > stamp) {
            return Ok(());
        }
        let serial = self.superseded.len() as u32;
        self.superseded.push(false);
        if let Some((_, older)) = self.newest.insert(id.as_str().into(), (*stamp, serial)) {
            self.superseded[older as usize] = true;
        }
        for (key, value) in links.iter().map(|(key, value)| (key, value)).chain([(id, value)]) {
            self.spill(&Row { key, id, stamp: *stamp, json: &value.to_string() }, serial)?;
        }
        Ok(())
    }

    /// Puts the new copy in place in one step. On any error the old one is as it was.
    pub(super) fn commit(mut self, feed: Feed, mut published: Option<Date>, how: Commit) -> Result<Header, FeedError> {
        // Two merges at once would each lose the other's records.
        let lock = File::create(copy::folder(&self.home).join(format!("{feed}.lock")))?;
        lock.lock()?;
        let old = match LocalCopy::open(&self.home, feed) {
            Err(error @ FeedError::Io(_)) => return Err(error),
            opened => opened.ok(),
        };
        let mut synced = if let Commit::Sync(time) = how { Some(time) } else { None };
        if let (Some(old), Commit::Merge | Commit::Sync(_)) = (&old, how) {
            if let Err(error) = self.carry_over(old) {
                return Err(self.discard_if_damaged(error));
            }
            published = published.max(old.header.published);
            synced = synced.or(old.header.synced);
        }
        self.places.retain(|place| !self.superseded[place.serial as usize]);
        let count = self.places.iter().filter(|place| place.counts).count();
        let before = old.map_or(0, |old| old.header.count);
        if how == Commit::ReplaceIfPlausible && count * 2 < before {
            return Err(FeedError::Content(format!(
                "the download has {count} {} and the local copy {before}; if that is right, load the file with --from",
                feed.unit()
            )));
        }
        let bytes = self.places.iter().map(|place| u64::from(place.length)).sum();
        let header = Header { count, published, updated: Timestamp::now(), synced, bytes };
        // The lock makes this name ours, and a fixed name leaves no litter after a kill.
        let path = copy::path(&self.home, feed);
        let draft = path.with_extension("new");
        self.write(&header, File::create(&draft)?)?;
        std::fs::rename(draft, path)?;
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

    /// A copy with unreadable rows can never be merged into, so the next update must start afresh.
    fn discard_if_damaged(&self, error: FeedError) -> FeedError {
        match error {
            FeedError::Damaged(feed) => {
                std::fs::remove_file(copy::path(&self.home, feed)).map_or_else(FeedError::from, |()| error)
            }
            other => other,
        }
    }

    fn spill(&mut self, row: &Row, serial: u32) -> Result<(), FeedError> {
        let line = format!("{}\t{}\t{}\t{}\n", row.key, row.id, row.stamp, row.json);
        if self.places.len() >= MAX_ROWS || line.len() > MAX_ROW_BYTES {
            return Err(FeedError::Content(format!("it needs more than {MAX_ROWS} rows, or a row of over 8 MiB")));
        }
        self.spill.write_all(line.as_bytes())?;
        let counts = row.key == row.id && row.json != "null";
        self.places.push(Place {
            offset: self.spilt,
            length: line.len() as u32,
            shard: copy::shard(row.key),
            serial,
            counts,
        });
        self.spilt += line.len() as u64;
        Ok(())
    }

    fn write(&mut self, header: &Header, file: File) -> Result<(), FeedError> {
        self.places.sort_unstable_by_key(|place| (place.shard, place.offset));
        let mut out = BufWriter::new(file);
        writeln!(out, "{FORMAT}{}", serde_json::to_string(header)?)?;
        let (mut places, mut offset) = (self.places.iter().peekable(), 0u64);
        for shard in 0..=SHARDS {
            out.write_all(&offset.to_le_bytes())?;
            while let Some(place) = places.next_if(|place| place.shard == shard) {
                offset += u64::from(place.length);
            }
        }
        self.spill.flush()?;
        let (spill, mut line) = (self.spill.get_mut(), Vec::new());
        for place in &self.places {
            line.resize(place.length as usize, 0);
            spill.seek(SeekFrom::Start(place.offset))?;
            spill.read_exact(&mut line)?;
            out.write_all(&line)?;
        }
        out.flush()?;
        Ok(out.get_ref().sync_all()?)
    }
}

const MAX_ROWS: usize = 8_000_000;
const MAX_ROW_BYTES: usize = 8 << 20;
