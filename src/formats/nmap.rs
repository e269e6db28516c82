//! Parses nmap's XML, which masscan also writes.

use std::io::{self, BufRead, Read};

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};
use serde_json::{Value, json};

use super::{Claim, ItemReader, Location, MAX_RECORD_BYTES, ParseError, ReportedItem};

#[derive(Default)]
struct ScannedHost {
    address: String,
    /// The host name that the user gave to nmap.
    requested_name: Option<String>,
    ptr_names: Vec<String>,
    ports: Vec<Port>,
}

struct Port {
    number: String,
    is_tcp: bool,
    is_open: bool,
    service: Value,
}

/// Wraps a reader, and tracks the current line number for error messages.
struct LineCounter<'a>(&'a mut dyn BufRead, u64);

pub(super) fn read(
    text: &mut dyn BufRead,
    reader: &mut ItemReader<'_, '_>,
) -> Result<(), ParseError> {
    let mut xml = quick_xml::Reader::from_reader(LineCounter(text, 1).take(MAX_RECORD_BYTES));
    xml.config_mut().expand_empty_elements = true;
    let (mut buffer, mut host, mut depth) = (Vec::new(), None::<ScannedHost>, 0_usize);
    loop {
        buffer.clear();
        xml.get_mut().set_limit(MAX_RECORD_BYTES);
        let event = xml.read_event_into(&mut buffer);
        let error_at = |why: &dyn ToString| ParseError {
            line: xml.get_ref().get_ref().1,
            why: why.to_string(),
        };
        if xml.get_ref().limit() == 0 || depth > MAX_DEPTH {
            return Err(error_at(
                &"the XML has too large a tag, or is nested too deeply",
            ));
        }
        match event.map_err(|_| error_at(&"the XML is broken, or cut short inside a tag"))? {
            Event::Start(tag) => {
                depth += 1;
                match (tag.local_name().as_ref(), &mut host) {
                    ("host", _) => host = Some(ScannedHost::default()),
                    // Tags outside a `host`, such as those in a `hosthint`, are ignored.
                    (name, Some(host)) => host.enter(name, &tag),
                    _ => {}
                }
            }
            Event::End(tag) => {
                depth = depth.saturating_sub(1);
                if let Some(host) = host.take_if(|_| tag.local_name().as_ref() == "host") {
                    reader
                        .record("nmap", host.items())
                        .map_err(|why| error_at(&why))?;
                }
            }
            Event::Eof => {
                reader.summary.formats.insert("nmap");
                reader.summary.cut_short = depth > 0;
                return Ok(());
            }
            _ => {}
        }
    }
}

impl ScannedHost {
    fn enter(&mut self, name: &str, tag: &BytesStart<'_>) {
        let field = |name: &str| {
            let value = tag
                .try_get_attribute(name)
                .ok()
                .flatten()
                .and_then(|attribute| attribute.normalized_value(XmlVersion::Implicit1_0).ok());
            value.map(|value| value.into_owned()).unwrap_or_default()
        };
        let has_room = self.ports.len() < MAX_PORTS;
        match (name, self.ports.last_mut()) {
            ("address", _) if field("addrtype") != "mac" => self.address = field("addr"),
            ("hostname", _) if field("type") == "user" => self.requested_name = Some(field("name")),
            ("hostname", _) => self.ptr_names.push(field("name")),
            ("port", _) if has_room => {
                self.ports.push(Port {
                    number: field("portid"),
                    is_tcp: field("protocol") == "tcp",
                    is_open: false,
                    service: Value::Null,
                });
            }
            ("state", Some(port)) => port.is_open = field("state") == "open",
            // Only a probed service counts. The other method, `table`, guesses from the port
            // number.
            ("service", Some(port)) if field("method") == "probed" => {
                let tls = (field("tunnel") == "ssl").then_some(true);
                let mut protocol = field("name");
                if protocol == "http" && tls.is_some() {
                    protocol = "https".to_owned();
                }
                port.service = json!({ "protocol": protocol, "product": field("product"), "version": field("version"), "tls": tls });
            }
            _ => {}
        }
    }

    /// Returns an item for each open TCP port. With `-Pn` every address counts as up, so a host
    /// without open ports yields nothing.
    fn items(self) -> Vec<ReportedItem> {
        let Some(address) = Location::parse(&self.address) else {
            return Vec::new();
        };
        let location = self
            .requested_name
            .as_deref()
            .and_then(Location::parse)
            .map_or_else(
                || address.clone(),
                |name| name.with_addresses([self.address]),
            );
        let open = self
            .ports
            .into_iter()
            .filter(|port| port.is_tcp && port.is_open);
        let mut items: Vec<ReportedItem> = open
            .filter_map(|port| {
                Some(
                    location
                        .clone()
                        .with_port(&port.number)?
                        .into_item_with(port.service),
                )
            })
            .collect();
        let names: Vec<_> = self
            .ptr_names
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect();
        if !items.is_empty() && !names.is_empty() {
            items.push(ReportedItem::At(address, Claim::PointsTo(names)));
        }
        items
    }
}

impl Read for LineCounter<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for LineCounter<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        let used = self.0.fill_buf().unwrap_or_default().iter().take(amount);
        self.1 += used.filter(|byte| **byte == b'\n').count() as u64;
        self.0.consume(amount);
    }
}

const MAX_DEPTH: usize = 128;
/// This is enough for every TCP, UDP and SCTP port.
const MAX_PORTS: usize = 3 << 16;
