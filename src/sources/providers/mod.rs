//! The providers, and the words in which their files are written.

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

use super::json::{Pick, parse, services};
use super::source::{Auth, Query, Request};
use super::{Fault, Listing, Source, Topic};

/// Of those that can answer one question about a holder, the first is asked first.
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

/// Reads an answer that has one name on each line.
fn name_lines(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    if body.trim_start().starts_with(['<', '{']) {
        return Err(Fault::Unreadable);
    }
    Ok(Listing::of(body.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned)))
}

/// Fails if an answer with status 200 holds the words of an error.
fn no_error(words: Option<String>) -> Result<(), Fault> {
    words.map_or(Ok(()), |words| Err(Fault::from_words(&words)))
}

/// The next of pages that count from 1, unless this one was empty or reached the total.
fn page_after(page: u64, size: u64, rows: &[Value], total: u64) -> Option<u64> {
    (!rows.is_empty() && page * size < total).then_some(page + 1)
}

/// `field="value"` in Base64, as FOFA and ZoomEye take a search.
fn encoded_search(field: &str, value: &str) -> String {
    openssl::base64::encode_block(format!("{field}=\"{value}\"").as_bytes())
}
