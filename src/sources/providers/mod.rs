//! The providers, one per file, and the helpers that they share. Each file imports everything here
//! with `use super::*`, and declares one `SOURCE`, which [`ALL`] lists.

mod alienvault;
mod anubis;
mod bevigil;
mod bufferover;
mod builtwith;
mod c99;
mod censys;
mod certspotter;
mod chaos;
mod commoncrawl;
mod criminalip;
mod crtname;
mod crtsh;
mod cymru;
mod digitalyama;
mod dnsdumpster;
mod fofa;
mod fullhunt;
mod hackertarget;
mod hudsonrock;
mod internetdb;
mod leakix;
mod merklemap;
mod netlas;
mod pugrecon;
mod quake;
mod rapiddns;
mod rdap;
mod ripestat;
mod scanmalware;
mod securitytrails;
mod shodan;
mod shodanct;
mod subdomaincenter;
mod submd;
mod thc;
mod threatbook;
mod urlscan;
mod virustotal;
mod wayback;
mod whois;
mod whoisxmlapi;
mod zoomeye;

use serde_json::{Value, json};

use super::json::{RequiredFields, parse, services};
use super::source::{Auth, PageQuery, ProviderRequest};
use super::{Listing, ProviderError, Source, Topic};
use crate::json_path::JsonPath;

/// Every provider. Where several can answer a registry or routing query, they are tried in this
/// order.
pub const ALL: &[Source] = &[
    alienvault::SOURCE,
    anubis::SOURCE,
    bevigil::SOURCE,
    bufferover::SOURCE,
    builtwith::SOURCE,
    c99::SOURCE,
    censys::SOURCE,
    certspotter::SOURCE,
    chaos::SOURCE,
    commoncrawl::SOURCE,
    criminalip::SOURCE,
    crtname::SOURCE,
    crtsh::SOURCE,
    cymru::SOURCE,
    digitalyama::SOURCE,
    dnsdumpster::SOURCE,
    fofa::SOURCE,
    fullhunt::SOURCE,
    hackertarget::SOURCE,
    hudsonrock::SOURCE,
    internetdb::SOURCE,
    leakix::SOURCE,
    merklemap::SOURCE,
    netlas::SOURCE,
    pugrecon::SOURCE,
    quake::SOURCE,
    rapiddns::SOURCE,
    rdap::SOURCE,
    ripestat::SOURCE,
    scanmalware::SOURCE,
    securitytrails::SOURCE,
    shodan::SOURCE,
    shodanct::SOURCE,
    subdomaincenter::SOURCE,
    submd::SOURCE,
    thc::SOURCE,
    threatbook::SOURCE,
    urlscan::SOURCE,
    virustotal::SOURCE,
    wayback::SOURCE,
    whois::SOURCE,
    whoisxmlapi::SOURCE,
    zoomeye::SOURCE,
];

/// Parses a response that has one name per line.
fn name_lines(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    if body.trim_start().starts_with(['<', '{']) {
        return Err(ProviderError::Unreadable);
    }
    Ok(Listing::of(
        body.lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .map(str::to_owned),
    ))
}

/// Fails if `message`, the error field of a response with status 200, is present.
fn check_no_error(message: Option<String>) -> Result<(), ProviderError> {
    match message {
        Some(message) => Err(ProviderError::from_message(&message)),
        None => Ok(()),
    }
}

/// Returns the next page number, counting from 1, unless this page was empty or reached the total.
fn page_after(page: u64, size: u64, rows: &[Value], total: u64) -> Option<u64> {
    (!rows.is_empty() && page * size < total).then_some(page + 1)
}

/// Encodes `field="value"` in Base64, which is how FOFA and ZoomEye take a search.
fn encoded_search(field: &str, value: &str) -> String {
    openssl::base64::encode_block(format!("{field}=\"{value}\"").as_bytes())
}
