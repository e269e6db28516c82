//! The JSON records of masscan, ffuf, amass and ProjectDiscovery's tools. Every field is optional.

use serde_json::{Value, json};

use super::fields::{banner, names_in, place, status};
use super::{KNOWN, Reading, bbot, nuclei};
use crate::plugins::item::attributes;
use crate::plugins::{Fact, Item, Place};
use crate::sources::Pick;

pub(super) fn read(record: Value, reading: &mut Reading<'_, '_>) -> Result<(), String> {
    let Value::Object(fields) = record else { return Ok(()) };
    // Older versions spell their keys with hyphens.
    let record: Value =
        fields.into_iter().map(|(name, value)| (name.to_lowercase().replace('-', "_"), value)).collect();
    let has = |names: &[&str]| names.iter().any(|name| !record.all(name).is_empty());
    let (format, items) = match () {
        () if has(&["template_id", "templateid"]) => ("nuclei", Vec::from_iter(nuclei::item(&record))),
        () if has(&["type"]) && has(&["data", "data_json"]) => ("bbot", bbot::items(&record)),
        () if has(&["as_number"]) => ("asnmap", Vec::from_iter(asnmap(&record))),
        () if has(&["request/endpoint", "endpoint"]) => ("katana", Vec::from_iter(katana(&record))),
        () if has(&["ports", "rec_type"]) => ("masscan", masscan(&record)),
        () if has(&["results"]) => ("ffuf", record.all("results/*").into_iter().filter_map(ffuf).collect()),
        () if has(&["input/FUZZ"]) => ("ffuf", Vec::from_iter(ffuf(&record))),
        () if has(&["url", "failed"]) => ("httpx", httpx(&record).unwrap_or_default()),
        () if has(&["probe_status", "tls_version", "fingerprint_hash"]) => ("tlsx", Vec::from_iter(tlsx(&record))),
        () if has(&["port"]) => ("naabu", Vec::from_iter(naabu(&record))),
        () if has(&["name"]) && has(&["domain", "addresses"]) => {
            ("amass", resolved(&record, "name", &["addresses/*/ip"]))
        }
        () if has(&["host"]) && has(&["a", "aaaa", "cname", "status_code", "resolver"]) => ("dnsx", dnsx(&record)),
        () if has(&["host"]) => ("subfinder", resolved(&record, "host", &["ip"])),
        () if has(&["hostname"]) => ("shuffledns", resolved(&record, "hostname", &[])),
        () if has(&["finished"]) => return Ok(()),
        () => return Err(format!("this record is of no known tool. Known are {KNOWN}")),
    };
    reading.record(format, items)
}

fn resolved(record: &Value, name: &str, addresses: &[&str]) -> Vec<Item> {
    let addresses = addresses.iter().flat_map(|field| record.texts(field));
    place(record, &[name]).map(|place| place.at(addresses).exists()).into_iter().collect()
}

fn dnsx(record: &Value) -> Vec<Item> {
    let Some(place) = place(record, &["host"]) else { return Vec::new() };
    let place = place.at([record.texts("a/*"), record.texts("aaaa/*")].concat());
    let targets = names_in(record, &["cname/*", "mx/*", "ns/*", "ptr/*"]);
    // An alias of a name that is gone has NXDOMAIN too, and is worth knowing.
    let has_failed = record.text("status_code").is_some_and(|code| !code.eq_ignore_ascii_case("noerror"));
    if has_failed && record.texts("cname/*").is_empty() {
        Vec::new()
    } else {
        vec![Item::At(place, Fact::PointsTo(targets))]
    }
}

fn is_tcp(record: &Value, field: &str) -> bool {
    record.text(field).is_none_or(|protocol| protocol.eq_ignore_ascii_case("tcp"))
}

fn masscan(record: &Value) -> Vec<Item> {
    let rows = if record.get("ports").is_some() { record.all("ports/*") } else { vec![record] };
    let item = |row: &Value| {
        let either = |one: &str, other: &str| row.text(one).or_else(|| row.text(other));
        let is_open = either("status", "data/status").is_none_or(|status| status.eq_ignore_ascii_case("open"));
        let place = place(record, &["ip"]).filter(|_| is_open && is_tcp(row, "proto"))?.on_port(&row.text("port")?)?;
        Some(banner(place, either("service/name", "data/service_name"), either("service/banner", "data/banner")))
    };
    rows.into_iter().filter_map(item).collect()
}

fn naabu(record: &Value) -> Option<Item> {
    let port = record.text("port").or_else(|| record.text("port/Port"))?;
    let is_tcp = is_tcp(record, "protocol") && record.number("port/Protocol") == 0;
    let place = place(record, &["host", "ip"]).filter(|_| is_tcp)?.at(record.text("ip")).on_port(&port)?;
    Some(place.with(json!({ "product": record.text("product"), "version": record.text("version") })))
}

fn httpx(record: &Value) -> Option<Vec<Item>> {
    // `host` held the address in older versions.
    let dialled = record.text("host_ip").or_else(|| record.text("host"));
    let place = place(record, &["url"]).filter(|_| !record.is_true("failed"))?.at(dialled);
    let technologies = [record.texts("tech/*"), record.texts("technologies/*")].concat();
    let versions: serde_json::Map<_, _> = technologies
        .iter()
        .filter_map(|it| it.split_once(':'))
        .map(|(name, version)| (name.to_owned(), version.into()))
        .collect();
    let names: Vec<&str> = technologies.iter().filter_map(|it| it.split(':').next()).collect();
    let fields = json!({
        "status_code": status(record, "status_code"), "title": record.text("title"), "technologies": names,
        "versions": Some(versions).filter(|versions| !versions.is_empty()),
        "method": record.text("method"), "content_type": record.text("content_type"),
    });
    let certificate = certificate(place.clone(), &record["tls"]);
    Some([place.with(fields)].into_iter().chain(certificate).collect())
}

fn tlsx(record: &Value) -> Option<Item> {
    let asked = place(record, &["sni", "host", "ip"]).filter(|_| record["probe_status"] != false)?;
    let place = asked.at(record.text("ip")).on_port(&record.text("port").unwrap_or_else(|| "443".to_owned()))?;
    certificate(place.clone(), record).or_else(|| Some(Item::At(place, Fact::PointsTo(names_in(record, &NAMES)))))
}

fn certificate(place: Place, tls: &Value) -> Option<Item> {
    let sha256 = tls.text("fingerprint_hash/sha256")?.to_lowercase();
    let attributes = attributes(json!({
        "subject": tls.text("subject_dn"), "issuer": tls.text("issuer_dn"), "names": tls.texts("subject_an/*"),
        "not_before": tls.text("not_before"), "not_after": tls.text("not_after"), "self_signed": tls.is_true("self_signed"),
    }));
    let is_digest = hex::decode(&sha256).is_ok_and(|digest| digest.len() == 32);
    is_digest.then(|| Item::At(place, Fact::Certificate { sha256, names: names_in(tls, &NAMES), attributes }))
}

fn katana(record: &Value) -> Option<Item> {
    let status = status(record, "response/status_code");
    let place = place(record, &["request/endpoint", "endpoint"]).filter(|_| record.text("error").is_none())?;
    let fields = json!({ "method": record.text("request/method"), "status_code": status });
    (!matches!(status, Some(404 | 410))).then(|| place.with(fields))
}

fn ffuf(result: &Value) -> Option<Item> {
    Some(place(result, &["url"])?.with(json!({ "status_code": status(result, "status") })))
}

fn asnmap(record: &Value) -> Option<Item> {
    Some(Item::System {
        number: record.text("as_number")?.to_uppercase().trim_start_matches("AS").parse().ok()?,
        holder: record.text("as_name"),
        ranges: record.texts("as_range/*").iter().filter_map(|range| range.parse().ok()).collect(),
    })
}

const NAMES: [&str; 2] = ["subject_an/*", "subject_cn"];
