//! Detects which tool wrote a JSON record, and parses those of masscan, ffuf, amass and
//! ProjectDiscovery's tools. Every field is optional.

use serde_json::{Value, json};

use super::fields::{banner, first_location, names_in, status};
use super::item::attributes;
use super::{Claim, ItemReader, KNOWN_FORMATS, Location, ReportedItem, bbot, nuclei};
use crate::json_path::JsonPath;

pub(super) fn read(record: Value, reader: &mut ItemReader<'_, '_>) -> Result<(), String> {
    let Value::Object(fields) = record else {
        return Ok(());
    };
    // Older versions spell their keys with hyphens.
    let record: Value = fields
        .into_iter()
        .map(|(name, value)| (name.to_lowercase().replace('-', "_"), value))
        .collect();
    let has = |names: &[&str]| names.iter().any(|name| !record.all(name).is_empty());
    // Tools share field names, so the more distinctive fields are tested first.
    let (format, items) = if has(&["template_id", "templateid"]) {
        ("nuclei", Vec::from_iter(nuclei::item(&record)))
    } else if has(&["type"]) && has(&["data", "data_json"]) {
        ("bbot", bbot::items(&record))
    } else if has(&["as_number"]) {
        ("asnmap", Vec::from_iter(asnmap(&record)))
    } else if has(&["request/endpoint", "endpoint"]) {
        ("katana", Vec::from_iter(katana(&record)))
    } else if has(&["ports", "rec_type"]) {
        ("masscan", masscan(&record))
    } else if has(&["results"]) {
        (
            "ffuf",
            record
                .all("results/*")
                .into_iter()
                .filter_map(ffuf)
                .collect(),
        )
    } else if has(&["input/FUZZ"]) {
        ("ffuf", Vec::from_iter(ffuf(&record)))
    } else if has(&["url", "failed"]) {
        ("httpx", httpx(&record).unwrap_or_default())
    } else if has(&["probe_status", "tls_version", "fingerprint_hash"]) {
        ("tlsx", Vec::from_iter(tlsx(&record)))
    } else if has(&["port"]) {
        ("naabu", Vec::from_iter(naabu(&record)))
    } else if has(&["name"]) && has(&["domain", "addresses"]) {
        ("amass", resolved(&record, "name", &["addresses/*/ip"]))
    } else if has(&["host"]) && has(&["a", "aaaa", "cname", "status_code", "resolver"]) {
        ("dnsx", dnsx(&record))
    } else if has(&["host"]) {
        ("subfinder", resolved(&record, "host", &["ip"]))
    } else if has(&["hostname"]) {
        ("shuffledns", resolved(&record, "hostname", &[]))
    } else if has(&["finished"]) {
        return Ok(());
    } else {
        return Err(format!(
            "this record is of no known tool. The known formats are {KNOWN_FORMATS}"
        ));
    };
    reader.record(format, items)
}

fn resolved(record: &Value, name: &str, addresses: &[&str]) -> Vec<ReportedItem> {
    let addresses = addresses.iter().flat_map(|field| record.texts(field));
    first_location(record, &[name])
        .map(|location| location.with_addresses(addresses).into_item())
        .into_iter()
        .collect()
}

fn dnsx(record: &Value) -> Vec<ReportedItem> {
    let Some(location) = first_location(record, &["host"]) else {
        return Vec::new();
    };
    let location = location.with_addresses([record.texts("a/*"), record.texts("aaaa/*")].concat());
    let targets = names_in(record, &["cname/*", "mx/*", "ns/*", "ptr/*"]);
    // A dangling CNAME also gets NXDOMAIN, and is worth keeping.
    let has_failed = record
        .text("status_code")
        .is_some_and(|code| !code.eq_ignore_ascii_case("noerror"));
    if has_failed && record.texts("cname/*").is_empty() {
        Vec::new()
    } else {
        vec![ReportedItem::At(location, Claim::PointsTo(targets))]
    }
}

fn is_tcp(record: &Value, field: &str) -> bool {
    record
        .text(field)
        .is_none_or(|protocol| protocol.eq_ignore_ascii_case("tcp"))
}

fn masscan(record: &Value) -> Vec<ReportedItem> {
    let rows = if record.get("ports").is_some() {
        record.all("ports/*")
    } else {
        vec![record]
    };
    let item = |row: &Value| {
        let either = |one: &str, other: &str| row.text(one).or_else(|| row.text(other));
        let is_open = either("status", "data/status")
            .is_none_or(|status| status.eq_ignore_ascii_case("open"));
        let location = first_location(record, &["ip"])
            .filter(|_| is_open && is_tcp(row, "proto"))?
            .with_port(&row.text("port")?)?;
        Some(banner(
            location,
            either("service/name", "data/service_name"),
            either("service/banner", "data/banner"),
        ))
    };
    rows.into_iter().filter_map(item).collect()
}

fn naabu(record: &Value) -> Option<ReportedItem> {
    let port = record.text("port").or_else(|| record.text("port/Port"))?;
    let is_tcp = is_tcp(record, "protocol") && record.number("port/Protocol") == 0;
    let location = first_location(record, &["host", "ip"])
        .filter(|_| is_tcp)?
        .with_addresses(record.text("ip"))
        .with_port(&port)?;
    Some(location.into_item_with(
        json!({ "product": record.text("product"), "version": record.text("version") }),
    ))
}

fn httpx(record: &Value) -> Option<Vec<ReportedItem>> {
    // `host` held the address in older versions.
    let address = record.text("host_ip").or_else(|| record.text("host"));
    let location = first_location(record, &["url"])
        .filter(|_| !record.is_true("failed"))?
        .with_addresses(address);
    let technologies = [record.texts("tech/*"), record.texts("technologies/*")].concat();
    let versions: serde_json::Map<_, _> = technologies
        .iter()
        .filter_map(|technology| technology.split_once(':'))
        .map(|(name, version)| (name.to_owned(), version.into()))
        .collect();
    let names: Vec<&str> = technologies
        .iter()
        .filter_map(|technology| technology.split(':').next())
        .collect();
    let fields = json!({
        "status_code": status(record, "status_code"), "title": record.text("title"), "technologies": names,
        "versions": Some(versions).filter(|versions| !versions.is_empty()),
        "method": record.text("method"), "content_type": record.text("content_type"),
    });
    let certificate = certificate(location.clone(), &record["tls"]);
    Some(
        [location.into_item_with(fields)]
            .into_iter()
            .chain(certificate)
            .collect(),
    )
}

fn tlsx(record: &Value) -> Option<ReportedItem> {
    let server = first_location(record, &["sni", "host", "ip"])
        .filter(|_| record["probe_status"] != false)?;
    let location = server
        .with_addresses(record.text("ip"))
        .with_port(&record.text("port").unwrap_or_else(|| "443".to_owned()))?;
    certificate(location.clone(), record).or_else(|| {
        Some(ReportedItem::At(
            location,
            Claim::PointsTo(names_in(record, &CERTIFICATE_NAME_FIELDS)),
        ))
    })
}

fn certificate(location: Location, tls: &Value) -> Option<ReportedItem> {
    let sha256 = tls.text("fingerprint_hash/sha256")?.to_lowercase();
    let attributes = attributes(json!({
        "subject": tls.text("subject_dn"), "issuer": tls.text("issuer_dn"), "names": tls.texts("subject_an/*"),
        "not_before": tls.text("not_before"), "not_after": tls.text("not_after"), "self_signed": tls.is_true("self_signed"),
    }));
    let is_digest = hex::decode(&sha256).is_ok_and(|digest| digest.len() == 32);
    is_digest.then(|| {
        ReportedItem::At(
            location,
            Claim::Certificate {
                sha256,
                names: names_in(tls, &CERTIFICATE_NAME_FIELDS),
                attributes,
            },
        )
    })
}

fn katana(record: &Value) -> Option<ReportedItem> {
    let status = status(record, "response/status_code");
    let location = first_location(record, &["request/endpoint", "endpoint"])
        .filter(|_| record.text("error").is_none())?;
    let fields = json!({ "method": record.text("request/method"), "status_code": status });
    (!matches!(status, Some(404 | 410))).then(|| location.into_item_with(fields))
}

fn ffuf(result: &Value) -> Option<ReportedItem> {
    Some(
        first_location(result, &["url"])?
            .into_item_with(json!({ "status_code": status(result, "status") })),
    )
}

fn asnmap(record: &Value) -> Option<ReportedItem> {
    Some(ReportedItem::System {
        number: record
            .text("as_number")?
            .to_uppercase()
            .trim_start_matches("AS")
            .parse()
            .ok()?,
        holder: record.text("as_name"),
        ranges: record
            .texts("as_range/*")
            .iter()
            .filter_map(|range| range.parse().ok())
            .collect(),
    })
}

const CERTIFICATE_NAME_FIELDS: [&str; 2] = ["subject_an/*", "subject_cn"];
