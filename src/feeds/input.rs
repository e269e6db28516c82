//! Reads a feed file as its publisher ships it: plain, gzip or zip.

use std::cell::Cell;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};

use flate2::bufread::MultiGzDecoder;
use jiff::civil::Date;

use super::limited_reader::LimitedReader;
use super::parsers::{self, RecordSink};
use super::{Feed, FeedError};
use crate::model::text::{self, quoted};

/// The feed that a file was found to hold, and its date.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contents {
    pub(super) feed: Feed,
    pub(super) published: Option<Date>,
}

/// Detects the feed in a file, and passes its records to `sink`. A file without records is an
/// error.
pub(super) fn read(mut file: File, sink: &mut RecordSink) -> Result<Contents, FeedError> {
    if file.metadata()?.len() > MAX_BYTES {
        return Err(FeedError::Content(TOO_LARGE.into()));
    }
    file.rewind()?;
    let mut records = 0usize;
    let mut counted = |record| {
        records += 1;
        sink(record)
    };
    let (mut file, remaining) = (BufReader::new(file), Cell::new(MAX_BYTES));
    let contents = match file.fill_buf()? {
        [] => return Err(FeedError::Content("it is empty".into())),
        [b'P', b'K', 3 | 5, ..] => read_archive(file, &remaining, &mut counted)?,
        _ => read_document(&mut file, &remaining, &mut counted)?,
    };
    match contents {
        None => Err(FeedError::Content(UNKNOWN.into())),
        Some(Contents { feed, .. }) if records == 0 => Err(FeedError::Content(format!(
            "it looks like {feed}, but holds no {}",
            feed.unit()
        ))),
        Some(contents) => Ok(contents),
    }
}

/// Reads each member of a zip file. Members that are not feeds, such as a schema or a licence, are
/// skipped.
fn read_archive(
    file: BufReader<File>,
    remaining: &Cell<u64>,
    sink: &mut RecordSink,
) -> Result<Option<Contents>, FeedError> {
    let mut archive = zip::ZipArchive::new(file).map_err(FeedError::content)?;
    let mut whole: Option<Contents> = None;
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(FeedError::content)?;
        let name = member.name().unwrap_or_default().into_owned();
        let found = read_document(&mut BufReader::new(member), remaining, sink)
            .map_err(|error| error.context(&quoted(&name)))?;
        let Some(part) = found else { continue };
        let whole = whole.get_or_insert(part);
        if whole.feed != part.feed {
            return Err(FeedError::Content(format!(
                "it holds both {} and {}; unpack it, and load each",
                whole.feed, part.feed
            )));
        }
        whole.published = whole.published.max(part.published);
    }
    Ok(whole)
}

fn read_document(
    bytes: &mut dyn BufRead,
    remaining: &Cell<u64>,
    sink: &mut RecordSink,
) -> Result<Option<Contents>, FeedError> {
    let is_gzip = bytes.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let inner: Box<dyn Read> = if is_gzip {
        Box::new(MultiGzDecoder::new(bytes))
    } else {
        Box::new(bytes)
    };
    let unpacked = LimitedReader {
        inner,
        remaining,
        message: TOO_LARGE,
    };
    let mut text = text::in_utf8(unpacked);
    let mut head = Vec::new();
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let Some(format) = parsers::recognise(&String::from_utf8_lossy(&head))? else {
        return Ok(None);
    };
    let feed = format.feed();
    let remaining = Cell::new(if feed == Feed::Nvd {
        MAX_BYTES
    } else {
        MAX_DOCUMENT_BYTES
    });
    let mut whole = LimitedReader {
        inner: head.as_slice().chain(text),
        remaining: &remaining,
        message: "it is larger than 64 MiB",
    };
    Ok(Some(Contents {
        feed,
        published: format.read(&mut whole, sink)?,
    }))
}

/// The size limit of a file, both before and after decompression.
const MAX_BYTES: u64 = 8 << 30;
const TOO_LARGE: &str = "it is larger than 8 GiB";
/// The size limit of one decompressed document, except for the NVD's.
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
const HEAD_BYTES: u64 = 32 << 10;
const UNKNOWN: &str = "it is not a known feed. Expected, plain or as .gz or .zip: NVD 2.0 JSON; KEV as JSON or CSV; \
    EPSS CSV with the columns cve and epss; CWE or CAPEC as XML or CSV; OSV JSON for npm; the Public Suffix List; \
    or the JSON ranges of Cloudflare, Fastly or AWS";
