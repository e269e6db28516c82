//! Helpers for checks that request a web port by its IP address, without a host name.
//!
//! Their findings belong to the service and not to a site, however many names point to it.

use crate::checks::audit::PROBE_BYTES;
use crate::checks::pages::{body_prefix, evidence_url};
use crate::checks::{ServiceSubject, Verdict, Violation, Visit};
use crate::inspect::{blocks, page_type, similarity};
use crate::model::{DomainName, Host, Scheme, Site};
use crate::net::NetError;
use crate::net::http::{Client, Request, Response};

/// The verdict that reports nothing and fixes nothing. Unlike `CouldNotTell`, it is not recorded as
/// a coverage gap.
pub(crate) const UNDECIDED: Verdict = Verdict::FailAtLeast(Vec::new());

/// Returns a client that requests `host` from the service, or the verdict that ends the check if
/// the port is not known to speak HTTP.
pub(crate) fn client_for(subject: &ServiceSubject<'_>, host: Host) -> Result<Client, Verdict> {
    let scheme = if subject.tls {
        Scheme::Https
    } else {
        Scheme::Http
    };
    match subject.identity.protocol.as_deref() {
        Some("http") => Ok(Client::new(
            subject.gate,
            subject.target,
            &Site {
                scheme,
                host,
                port: subject.port,
            },
        )),
        Some(_) => Err(Verdict::DoesNotApply),
        None => Err(UNDECIDED),
    }
}

/// Requests a path without the session. An error or a block page ends the check as inconclusive.
pub(crate) async fn fetch(client: &Client, path: &str) -> Result<Response, Verdict> {
    unless_blocked(
        client
            .fetch(Request::get(path).anonymous().up_to(PROBE_BYTES))
            .await,
    )
}

/// Returns a client for the IP address and the front page that it gets, or the verdict that ends
/// the check if there is no page to examine.
pub(super) async fn fetch_front_page(
    subject: &ServiceSubject<'_>,
    scheme: Scheme,
) -> Result<(Client, Response), Verdict> {
    let client = client_for(subject, subject.target.address().into())?;
    if client.site().scheme != scheme {
        return Err(Verdict::DoesNotApply);
    }
    if subject
        .gate
        .policy()
        .rules
        .check_request(subject.target.route(), client.site(), "/")
        .is_err()
    {
        return Err(UNDECIDED);
    }
    match client
        .fetch(Request::get("/").anonymous().up_to(PROBE_BYTES))
        .await
    {
        // Dropping requests for the IP address is the remedy, provided that the server still
        // responds for its host name.
        Err(NetError::Broken | NetError::TlsRefused) if subject.target.route().name.is_some() => {
            fetch(&client_for(subject, subject.target.host())?, "/").await?;
            Err(Verdict::Pass)
        }
        outcome => Ok((client, unless_blocked(outcome)?)),
    }
}

/// Fails if the IP address serves a site while the host name that led to it denies access or
/// redirects to HTTPS.
pub(super) async fn check_bypass(
    subject: &ServiceSubject<'_>,
    scheme: Scheme,
) -> Result<Verdict, Verdict> {
    let (client, response) = fetch_front_page(subject, scheme).await?;
    if response.status >= 500 {
        return Ok(UNDECIDED);
    }
    let by_address = Visit::from(response);
    if !by_address.response.is_success() || is_placeholder(&by_address) {
        return Ok(Verdict::Pass);
    }
    // Another run may reach this port through another host name, so nothing from here on can fix a
    // finding.
    let Some(name) = &subject.target.route().name else {
        return Ok(UNDECIDED);
    };
    let named = fetch(&client_for(subject, subject.target.host())?, "/").await?;
    let upgrades =
        scheme == Scheme::Http && named.location().is_some_and(|to| to.scheme() == "https");
    let is_restricted = upgrades || matches!(named.status, 401 | 403);
    if !is_restricted || is_public(subject, &client, &by_address.response).await {
        return Ok(UNDECIDED);
    }
    let violation = Violation::from_evidence("url", evidence_url(&by_address.response.url))
        .and("page_title", &by_address.page.title);
    Ok(Verdict::Fail(vec![
        violation
            .and("name", name)
            .and("status_for_name", named.status),
    ]))
}

/// Returns whether two responses have the same status and at least 90% of their words in common.
pub(crate) fn is_similar(one: &Response, other: &Response) -> bool {
    one.status == other.status && similarity::of(&body_prefix(one), &body_prefix(other)) >= 0.9
}

/// Returns whether an in-scope name in the address's certificate serves this page to anyone. If so,
/// the page is only the default virtual host, and nothing is bypassed.
async fn is_public(subject: &ServiceSubject<'_>, by_address: &Client, page: &Response) -> bool {
    let Some(certificate) = by_address
        .handshake()
        .and_then(|handshake| handshake.certificate)
    else {
        return false;
    };
    let mut names: Vec<DomainName> = certificate
        .names
        .iter()
        .filter_map(|name| name.parse().ok())
        .collect();
    names.retain(|name| name.is_hostname() && subject.gate.policy().rules.admits(name));
    for name in names.into_iter().take(MAX_NAMES) {
        if let Ok(client) = client_for(subject, name.into())
            && fetch(&client, "/")
                .await
                .is_ok_and(|named| is_similar(&named, page))
        {
            return true;
        }
    }
    false
}

fn unless_blocked(outcome: Result<Response, NetError>) -> Result<Response, Verdict> {
    let response = outcome?;
    blocks::reason(&response).map_or(Ok(response), |reason| Err(Verdict::could_not_tell(reason)))
}

/// Returns whether the page is a web server's default page, or almost empty.
fn is_placeholder(visit: &Visit) -> bool {
    let title = visit
        .page
        .title
        .as_deref()
        .unwrap_or_default()
        .to_lowercase();
    visit.response.body.len() < 64
        || page_type::is_default_page(&visit.response, &visit.page)
        || ["default web site", "test page", "it works", "not found"]
            .iter()
            .any(|words| title.contains(words))
}

const MAX_NAMES: usize = 3;
