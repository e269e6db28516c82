//! A web port asked for by its address, with no name. That belongs to the service, however many names lead there.

use crate::checks::pages::{head, shown};
use crate::checks::review::PROBE_BYTES;
use crate::checks::{Failure, ServiceSubject, Verdict, Visit};
use crate::inspect::{blocks, page_type, similarity};
use crate::model::{DomainName, Host, Scheme, Site};
use crate::net::NetError;
use crate::net::http::{Client, Request, Response};

/// Nothing to report, and no proof that an earlier finding is fixed. It is no gap in coverage either.
pub const UNDECIDED: Verdict = Verdict::FailAtLeast(Vec::new());

/// A client that asks the service for this host, or the verdict if it is not known to speak HTTP.
pub fn client_for(subject: &ServiceSubject<'_>, host: Host) -> Result<Client, Verdict> {
    let scheme = if subject.tls { Scheme::Https } else { Scheme::Http };
    match subject.identity.protocol.as_deref() {
        Some("http") => Ok(Client::new(subject.gate, subject.target, &Site { scheme, host, port: subject.port })),
        Some(_) => Err(Verdict::DoesNotApply),
        None => Err(UNDECIDED),
    }
}

/// The server's own answer to a stranger for a path, or the verdict that there was none.
pub async fn answer(client: &Client, path: &str) -> Result<Response, Verdict> {
    own(client.fetch(Request::get(path).anonymous().up_to(PROBE_BYTES)).await)
}

/// A client for the bare address with its front page, or the verdict if there is nothing to look at.
pub(super) async fn front(subject: &ServiceSubject<'_>, scheme: Scheme) -> Result<(Client, Response), Verdict> {
    let client = client_for(subject, subject.target.address().into())?;
    if client.site().scheme != scheme {
        return Err(Verdict::DoesNotApply);
    }
    if subject.gate.policy().rules.check_request(subject.target.route(), client.site(), "/").is_err() {
        return Err(UNDECIDED);
    }
    match client.fetch(Request::get("/").anonymous().up_to(PROBE_BYTES)).await {
        // Hanging up on the address is the remedy, if the server still answers for its name.
        Err(NetError::Broken | NetError::TlsRefused) if subject.target.route().name.is_some() => {
            answer(&client_for(subject, subject.target.host())?, "/").await?;
            Err(Verdict::Pass)
        }
        outcome => Ok((client, own(outcome)?)),
    }
}

/// Fails if the address serves a site while the name that led there holds its own back.
pub(super) async fn bypass(subject: &ServiceSubject<'_>, scheme: Scheme) -> Result<Verdict, Verdict> {
    let (client, bare) = front(subject, scheme).await?;
    if bare.status >= 500 {
        return Ok(UNDECIDED);
    }
    let bare = Visit::from(bare);
    if !bare.response.is_success() || is_placeholder(&bare) {
        return Ok(Verdict::Pass);
    }
    // Another run may come by another name, so what this one shows cannot fix a finding.
    let Some(name) = &subject.target.route().name else { return Ok(UNDECIDED) };
    let named = answer(&client_for(subject, subject.target.host())?, "/").await?;
    let upgrades = scheme == Scheme::Http && named.location().is_some_and(|to| to.scheme() == "https");
    if (!upgrades && !matches!(named.status, 401 | 403)) || is_public(subject, &client, &bare.response).await {
        return Ok(UNDECIDED);
    }
    let failure = Failure::shown_by("url", shown(&bare.response.url)).and("page_title", &bare.page.title);
    Ok(Verdict::Fail(vec![failure.and("name", name).and("status_for_name", named.status)]))
}

pub fn is_alike(one: &Response, other: &Response) -> bool {
    one.status == other.status && similarity::of(&head(one), &head(other)) >= 0.9
}

/// Whether an in-scope name in the address's certificate gives this page to anyone: then it is merely the default host.
async fn is_public(subject: &ServiceSubject<'_>, bare: &Client, page: &Response) -> bool {
    let Some(certificate) = bare.handshake().and_then(|handshake| handshake.certificate) else { return false };
    let mut names: Vec<DomainName> = certificate.names.iter().filter_map(|name| name.parse().ok()).collect();
    names.retain(|name| name.is_hostname() && subject.gate.policy().rules.admits(name));
    for name in names.into_iter().take(MAX_NAMES) {
        if let Ok(client) = client_for(subject, name.into())
            && answer(&client, "/").await.is_ok_and(|named| is_alike(&named, page))
        {
            return true;
        }
    }
    false
}

fn own(outcome: Result<Response, NetError>) -> Result<Response, Verdict> {
    let response = outcome?;
    blocks::reason(&response).map_or(Ok(response), |reason| Err(Verdict::unsure(reason)))
}

/// A server's stock page, or one with next to nothing on it.
fn is_placeholder(visit: &Visit) -> bool {
    let title = visit.page.title.as_deref().unwrap_or_default().to_lowercase();
    visit.response.body.len() < 64
        || page_type::is_stock(&visit.response, &visit.page)
        || ["default web site", "test page", "it works", "not found"].iter().any(|words| title.contains(words))
}

const MAX_NAMES: usize = 3;
