//! Parses the XML editions of MITRE's CWE and CAPEC catalogues.

use std::io::{BufReader, Read};

use jiff::civil::Date;
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};
use serde_json::Value;

use super::{FeedError, FeedRecord, RecordSink, date_of};
use crate::model::text::{clean, quoted};

pub(super) fn read(text: &mut dyn Read, sink: &mut RecordSink) -> Result<Option<Date>, FeedError> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(text));
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut published, mut in_cwe, mut closed) = (Vec::new(), None, false, false);
    let mut pattern: Option<FeedRecord> = None;
    loop {
        buffer.clear();
        match reader
            .read_event_into(&mut buffer)
            .map_err(FeedError::content)?
        {
            Event::Start(tag) => match tag.local_name().as_ref() {
                root @ ("Weakness_Catalog" | "Attack_Pattern_Catalog") => {
                    in_cwe = root == "Weakness_Catalog";
                    published = date_of(&attribute(&tag, "Date")?);
                }
                // Categories are kept too, because the NVD assigns them to older CVEs.
                "Weakness" | "Category" if in_cwe => sink(entry(
                    "CWE",
                    &attribute(&tag, "ID")?,
                    &attribute(&tag, "Name")?,
                )?)?,
                "Attack_Pattern" if is_current(&attribute(&tag, "Status")?) => {
                    pattern = Some(entry(
                        "CAPEC",
                        &attribute(&tag, "ID")?,
                        &attribute(&tag, "Name")?,
                    )?);
                }
                "Related_Weakness" => {
                    if let Some(pattern) = &mut pattern {
                        relate(pattern, &attribute(&tag, "CWE_ID")?)?;
                    }
                }
                _ => {}
            },
            Event::End(tag) => match tag.local_name().as_ref() {
                "Attack_Pattern" => {
                    if let Some(pattern) = pattern.take() {
                        sink(pattern)?;
                    }
                }
                "Weakness_Catalog" | "Attack_Pattern_Catalog" => closed = true,
                _ => {}
            },
            Event::Eof if closed => return Ok(published),
            Event::Eof => return Err(FeedError::Content("the catalogue is cut short".into())),
            _ => {}
        }
    }
}

/// Builds the record of a weakness or an attack pattern, which holds its name under an id like
/// `CWE-79`.
pub(super) fn entry(catalogue: &str, number: &str, name: &str) -> Result<FeedRecord, FeedError> {
    FeedRecord::new(id(catalogue, number)?, clean(name, 200))
}

/// Links an attack pattern to a weakness, so that a lookup of the weakness finds it.
pub(super) fn relate(pattern: &mut FeedRecord, cwe: &str) -> Result<(), FeedError> {
    pattern
        .links
        .push((id("CWE", cwe)?, Value::clone(&pattern.value)));
    Ok(())
}

pub(super) fn is_current(status: &str) -> bool {
    !status.eq_ignore_ascii_case("deprecated")
}

fn id(catalogue: &str, text: &str) -> Result<String, FeedError> {
    match text
        .trim()
        .to_ascii_uppercase()
        .trim_start_matches(&format!("{catalogue}-"))
        .parse::<u32>()
    {
        Ok(number) => Ok(format!("{catalogue}-{number}")),
        Err(_) => Err(FeedError::Content(format!(
            "{} is not a {catalogue} id",
            quoted(text)
        ))),
    }
}

/// Returns an attribute's value, or an empty string if the tag lacks it.
fn attribute(tag: &BytesStart, name: &str) -> Result<String, FeedError> {
    let Some(found) = tag.try_get_attribute(name).map_err(FeedError::content)? else {
        return Ok(String::new());
    };
    Ok(found
        .normalized_value(XmlVersion::Implicit1_0)
        .map_err(FeedError::content)?
        .into_owned())
}
