//! Parses the JSON edition of CISA's Known Exploited Vulnerabilities (KEV) catalogue.

use std::io::{BufReader, Read};

use jiff::civil::Date;
use serde::Deserialize;

use super::{FeedError, FeedRecord, RecordSink, cve_id, date_of};

#[derive(Deserialize)]
struct Catalogue {
    #[serde(default, rename = "dateReleased")]
    released: String,
    vulnerabilities: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "cveID")]
    id: String,
}

pub(super) fn read(text: &mut dyn Read, sink: &mut RecordSink) -> Result<Option<Date>, FeedError> {
    let catalogue: Catalogue = serde_json::from_reader(BufReader::new(text))?;
    for entry in catalogue.vulnerabilities {
        sink(FeedRecord::new(cve_id(&entry.id)?, true)?)?;
    }
    Ok(date_of(&catalogue.released))
}
