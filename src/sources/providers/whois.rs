//! WHOIS (RFC 3912), where there is no RDAP. IANA names the registry's server, which is the cursor.
//! Each registry has its own words for a field, so only the common ones are read.

use super::*;

pub(super) const SOURCE: Source = Source::new("whois", "WHOIS", "whois://whois.iana.org")
    .tolerance(3)
    .on(Topic::Registration, request, domain)
    .on(Topic::Network, request, network);

fn request(q: Query<'_>) -> Request {
    Request { server: q.cursor.map(str::to_owned), ..Request::get(q.subject) }
}

fn domain(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let first_words =
        |names| values(body, names).filter_map(|value| value.split_whitespace().next()).map(str::to_lowercase);
    let day = |names| values(body, names).next().and_then(|value| value.split(['T', ' ']).next());
    let listing = Listing::default()
        .fact("registrar", values(body, &["registrar", "registrar name", "sponsoring registrar"]).next())
        .fact("holder", values(body, &["registrant organization", "registrant organisation", "org"]).next())
        .fact("registered", day(&["creation date", "created", "registered", "registered on"]))
        .fact("expires", day(&["registry expiry date", "expiry date", "expiration date", "expires", "paid-till"]))
        .list("status", first_words(&["domain status", "status"]))
        .list("name_servers", first_words(&["name server", "nserver"]));
    judge(q, body, listing)
}

fn network(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let listing = Listing::default()
        .fact("range", values(body, &["inetnum", "inet6num", "netrange"]).next().map(|range| range.replace(' ', "")))
        .fact("name", values(body, &["netname"]).next())
        .fact("holder", values(body, &["orgname", "org-name", "owner"]).next())
        .fact("country", values(body, &["country"]).next());
    judge(q, body, listing)
}

/// An answer has no status, so one without fields is told by its words.
fn judge(q: Query<'_>, body: &str, listing: Listing) -> Result<Listing, Fault> {
    let words = body.to_lowercase();
    let says = |any: &[&str]| any.iter().any(|word| words.contains(word));
    let referral = values(body, &["refer", "whois"]).next();
    if q.cursor.is_none() && (referral.is_some() || says(&["iana"])) {
        Ok(Listing::default().next(referral))
    } else if q.cursor.is_some() && listing != Listing::default() {
        Ok(listing)
    } else if says(&["limit exceeded", "rate limit", "too many", "quota"]) {
        Err(Fault::RateLimited)
    } else if says(&["no match", "not found", "no entries", "no data"]) {
        Ok(Listing::default())
    } else {
        Err(if says(&["denied", "not permitted"]) { Fault::Reported } else { Fault::Unreadable })
    }
}

fn values<'a>(body: &'a str, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let fields = body.lines().filter_map(|line| line.split_once(':'));
    let wanted = fields.filter(|(name, _)| names.contains(&name.trim().trim_end_matches('.').to_lowercase().as_str()));
    wanted.map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
}
