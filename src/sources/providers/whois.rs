//! WHOIS (RFC 3912), for registries without RDAP. IANA refers to the registry's server, which
//! becomes the cursor. Registries name their fields differently, so only the common names are read.

use super::*;

pub(super) const SOURCE: Source = Source::new("whois", "WHOIS", "whois://whois.iana.org")
    .failure_threshold(3)
    .on(Topic::Registration, request, domain)
    .on(Topic::Network, request, network);

fn request(query: PageQuery<'_>) -> ProviderRequest {
    ProviderRequest {
        server: query.cursor.map(str::to_owned),
        ..ProviderRequest::get(query.subject)
    }
}

fn domain(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let first_words = |names| {
        values(body, names)
            .filter_map(|value| value.split_whitespace().next())
            .map(str::to_lowercase)
    };
    let day = |names| {
        values(body, names)
            .next()
            .and_then(|value| value.split(['T', ' ']).next())
    };
    let listing = Listing::default()
        .fact(
            "registrar",
            values(
                body,
                &["registrar", "registrar name", "sponsoring registrar"],
            )
            .next(),
        )
        .fact(
            "holder",
            values(
                body,
                &["registrant organization", "registrant organisation", "org"],
            )
            .next(),
        )
        .fact(
            "registered",
            day(&["creation date", "created", "registered", "registered on"]),
        )
        .fact(
            "expires",
            day(&[
                "registry expiry date",
                "expiry date",
                "expiration date",
                "expires",
                "paid-till",
            ]),
        )
        .list("status", first_words(&["domain status", "status"]))
        .list("name_servers", first_words(&["name server", "nserver"]));
    classify(query, body, listing)
}

fn network(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let listing = Listing::default()
        .fact(
            "range",
            values(body, &["inetnum", "inet6num", "netrange"])
                .next()
                .map(|range| range.replace(' ', "")),
        )
        .fact("name", values(body, &["netname"]).next())
        .fact(
            "holder",
            values(body, &["orgname", "org-name", "owner"]).next(),
        )
        .fact("country", values(body, &["country"]).next());
    classify(query, body, listing)
}

/// WHOIS has no status codes, so a response without known fields is classified by its text.
fn classify(query: PageQuery<'_>, body: &str, listing: Listing) -> Result<Listing, ProviderError> {
    let text = body.to_lowercase();
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let referral = values(body, &["refer", "whois"]).next();
    if query.cursor.is_none() && (referral.is_some() || contains_any(&["iana"])) {
        Ok(Listing::default().next(referral))
    } else if query.cursor.is_some() && listing != Listing::default() {
        Ok(listing)
    } else if contains_any(&["limit exceeded", "rate limit", "too many", "quota"]) {
        Err(ProviderError::RateLimited)
    } else if contains_any(&["no match", "not found", "no entries", "no data"]) {
        Ok(Listing::default())
    } else {
        Err(if contains_any(&["denied", "not permitted"]) {
            ProviderError::Reported
        } else {
            ProviderError::Unreadable
        })
    }
}

fn values<'a>(body: &'a str, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let fields = body.lines().filter_map(|line| line.split_once(':'));
    let wanted = fields.filter(|(name, _)| {
        names.contains(&name.trim().trim_end_matches('.').to_lowercase().as_str())
    });
    wanted
        .map(|(_, value)| value.trim())
        .filter(|value| !value.is_empty())
}
