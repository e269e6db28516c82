//! Team Cymru's IP-to-ASN mapping, in TXT records whose fields are separated by `|`.

use super::*;

pub(super) const SOURCE: Source = Source::new("cymru", "Team Cymru", "dns://asn.cymru.com")
    .rate_limit(1200)
    .on(Topic::Routing, request, routing)
    .on(
        Topic::Holder,
        |query| ProviderRequest::get(format!("{}.asn.cymru.com", query.subject)),
        holder,
    );

fn request(query: PageQuery<'_>) -> ProviderRequest {
    let reversed = query
        .subject
        .parse::<std::net::IpAddr>()
        .map(|address| hickory_proto::rr::Name::from(address).to_ascii());
    let name = reversed
        .unwrap_or_default()
        .replace("in-addr.arpa.", "origin")
        .replace("ip6.arpa.", "origin6");
    ProviderRequest::get(format!("{name}.asn.cymru.com"))
}

/// Takes the most specific announcement, and its first autonomous system if it has several.
fn routing(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let row = |line: &str| {
        let mut fields = line.split('|').map(str::trim);
        let system: u32 = fields.next()?.split(' ').next()?.parse().ok()?;
        Some((system, fields.next()?.parse::<ipnet::IpNet>().ok()?))
    };
    let (system, prefix) = body
        .lines()
        .filter_map(row)
        .max_by_key(|(_, prefix)| prefix.prefix_len())
        .ok_or(ProviderError::Unreadable)?;
    Ok(Listing::default()
        .fact("asn", Some(format!("AS{system}")))
        .fact("prefix", Some(prefix.to_string())))
}

fn holder(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    Ok(Listing::default().fact(
        "holder",
        Some(
            body.splitn(5, '|')
                .nth(4)
                .ok_or(ProviderError::Unreadable)?,
        ),
    ))
}
