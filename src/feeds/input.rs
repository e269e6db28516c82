//! Opens a file as its publisher ships it: plain, gzip or zip.

use std::cell::Cell;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};

use flate2::bufread::MultiGzDecoder;
use jiff::civil::Date;

use super::capped::Capped;
use super::formats::{self, Sink};
use super::{Feed, FeedError};
use crate::model::text::{self, quoted};

/// What a file turned out to hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contents {
    pub feed: Feed,
    pub published: Option<Date>,
}

/// Recognises the feed in a file, and hands over its records one by one. A file without records is an error.
pub(super) fn read(mut file: File, sink: &mut Sink) -> Result<Contents, FeedError> {
    if file.metadata()?.len() > MAX_BYTES {
        return Err(FeedError::Content(TOO_LARGE.into()));
    }
    file.rewind()?;
    let mut records = 0usize;
    let mut counted = |record| {
        records += 1;
        sink(record)
    };
    let (mut file, left) = (BufReader::new(file), Cell::new(MAX_BYTES));
    let contents = match file.fill_buf()? {
        [] => return Err(FeedError::Content("it is empty".into())),
        [b'P', b'K', 3 | 5, ..] => archive(file, &left, &mut counted)?,
        _ => document(&mut file, &left, &mut counted)?,
    };
    match contents {
        None => Err(FeedError::Content(UNKNOWN.into())),
        Some(Contents { feed, .. }) if records == 0 => {
            Err(FeedError::Content(format!("it looks like {feed}, but holds no {}", feed.unit())))
        }
        Some(contents) => Ok(contents),
    }
}

/// Members that are no feed, such as a schema or a licence, are passed over.
fn archive(file: BufReader<File>, left: &Cell<u64>, sink: &mut Sink) -> Result<Option<Contents>, FeedError> {
    let mut archive = zip::ZipArchive::new(file).map_err(FeedError::content)?;
    let mut whole: Option<Contents> = None;
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(FeedError::content)?;
        let name = member.name().unwrap_or_default().into_owned();
        let found = document(&mut BufReader::new(member), left, sink).map_err(|error| error.within(&quoted(&name)))?;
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

fn document(bytes: &mut dyn BufRead, left: &Cell<u64>, sink: &mut Sink) -> Result<Option<Contents>, FeedError> {
    let packed = bytes.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let inner: Box<dyn Read> = if packed { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    let unpacked = Capped { inner, left, complaint: TOO_LARGE };
    let mut text = text::in_utf8(unpacked);
    let mut head = Vec::new();
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let Some(format) = formats::recognise(&String::from_utf8_lossy(&head))? else { return Ok(None) };
    let feed = format.feed();
    let left = Cell::new(if feed == Feed::Nvd { MAX_BYTES } else { MAX_DOCUMENT_BYTES });
    let mut whole = Capped { inner: head.as_slice().chain(text), left: &left, complaint: "it is larger than 64 MiB" };
    Ok(Some(Contents { feed, published: format.read(&mut whole, sink)? }))
}

/// Of a file, packed or unpacked.
const MAX_BYTES: u64 = 8 << 30;
const TOO_LARGE: &str = "it is larger than 8 GiB";
/// Of one unpacked document, other than the NVD's.
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;
const HEAD_BYTES: u64 = 32 << 10;
const UNKNOWN: &str = "it is not a known feed. Expected, plain or as .gz or .zip: NVD 2.0 JSON; KEV as JSON or CSV; \
    EPSS CSV with the columns cve and epss; CWE or CAPEC as XML or CSV; OSV JSON for npm; the Public Suffix List; \
    or the JSON ranges of Cloudflare, Fastly or AWS";
