//! nmap's XML, which masscan writes too.

use std::io::{self, BufRead, Read};

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};
use serde_json::{Value, json};

use super::{Fault, MAX_RECORD_BYTES, Reading};
use crate::plugins::{Fact, Item, Place};

#[derive(Default)]
struct Scanned {
    address: String,
    /// The name that was typed, and those of PTR records.
    typed: Option<String>,
    reverse: Vec<String>,
    ports: Vec<Port>,
}

struct Port {
    number: String,
    is_tcp: bool,
    is_open: bool,
    service: Value,
}

/// Counts the lines that have been read.
struct Counted<'a>(&'a mut dyn BufRead, u64);

pub(super) fn read(text: &mut dyn BufRead, reading: &mut Reading<'_, '_>) -> Result<(), Fault> {
    let mut reader = quick_xml::Reader::from_reader(Counted(text, 1).take(MAX_RECORD_BYTES));
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut host, mut depth) = (Vec::new(), None::<Scanned>, 0_usize);
    loop {
        buffer.clear();
        reader.get_mut().set_limit(MAX_RECORD_BYTES);
        let event = reader.read_event_into(&mut buffer);
        let fault = |why: &dyn ToString| Fault { line: reader.get_ref().get_ref().1, why: why.to_string() };
        if reader.get_ref().limit() == 0 || depth > MAX_DEPTH {
            return Err(fault(&"the XML has too large a tag, or is nested too deeply"));
        }
        match event.map_err(|_| fault(&"the XML is broken, or cut short inside a tag"))? {
            Event::Start(tag) => {
                depth += 1;
                match (tag.local_name().as_ref(), &mut host) {
                    ("host", _) => host = Some(Scanned::default()),
                    // What stands in a `hosthint` is no host.
                    (name, Some(host)) => host.enter(name, &tag),
                    _ => {}
                }
            }
            Event::End(tag) => {
                depth = depth.saturating_sub(1);
                if let Some(host) = host.take_if(|_| tag.local_name().as_ref() == "host") {
                    reading.record("nmap", host.items()).map_err(|why| fault(&why))?;
                }
            }
            Event::Eof => {
                reading.report.formats.insert("nmap");
                reading.report.cut_short = depth > 0;
                return Ok(());
            }
            _ => {}
        }
    }
}

impl Scanned {
    fn enter(&mut self, name: &str, tag: &BytesStart<'_>) {
        let field = |name: &str| {
            let value = tag
                .try_get_attribute(name)
                .ok()
                .flatten()
                .and_then(|it| it.normalized_value(XmlVersion::Implicit1_0).ok());
            value.map(|value| value.into_owned()).unwrap_or_default()
        };
        let has_room = self.ports.len() < MAX_PORTS;
        match (name, self.ports.last_mut()) {
            ("address", _) if field("addrtype") != "mac" => self.address = field("addr"),
            ("hostname", _) if field("type") == "user" => self.typed = Some(field("name")),
            ("hostname", _) => self.reverse.push(field("name")),
            ("port", _) if has_room => {
                self.ports.push(Port {
                    number: field("portid"),
                    is_tcp: field("protocol") == "tcp",
                    is_open: false,
                    service: Value::Null,
                });
            }
            ("state", Some(port)) => port.is_open = field("state") == "open",
            // `table` is a guess from the port's number.
            ("service", Some(port)) if field("method") == "probed" => {
                let tls = (field("tunnel") == "ssl").then_some(true);
                let protocol = Some(field("name"))
                    .map(|name| if name == "http" && tls.is_some() { "https".to_owned() } else { name });
                port.service = json!({ "protocol": protocol, "product": field("product"), "version": field("version"), "tls": tls });
            }
            _ => {}
        }
    }

    /// With `-Pn` every address counts as up, so only an open port shows a host.
    fn items(self) -> Vec<Item> {
        let Some(address) = Place::read(&self.address) else { return Vec::new() };
        let place =
            self.typed.as_deref().and_then(Place::read).map_or_else(|| address.clone(), |name| name.at([self.address]));
        let open = self.ports.into_iter().filter(|port| port.is_tcp && port.is_open);
        let mut items: Vec<Item> =
            open.filter_map(|port| Some(place.clone().on_port(&port.number)?.with(port.service))).collect();
        let names: Vec<_> = self.reverse.iter().filter_map(|name| name.parse().ok()).collect();
        items.extend((!items.is_empty() && !names.is_empty()).then_some(Item::At(address, Fact::PointsTo(names))));
        items
    }
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for Counted<'_> {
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
/// Every port, of TCP, UDP and SCTP.
const MAX_PORTS: usize = 3 << 16;
