//! Team Cymru's map from addresses to autonomous systems, in TXT records whose fields are parted by `|`.

use super::*;

pub(super) const SOURCE: Source = Source::new("cymru", "Team Cymru", "dns://asn.cymru.com")
    .pace(1200)
    .on(Topic::Routing, request, routing)
    .on(Topic::Holder, |q| Request::get(format!("{}.asn.cymru.com", q.subject)), holder);

fn request(q: Query<'_>) -> Request {
    let reversed =
        q.subject.parse::<std::net::IpAddr>().map(|address| hickory_proto::rr::Name::from(address).to_ascii());
    let name = reversed.unwrap_or_default().replace("in-addr.arpa.", "origin").replace("ip6.arpa.", "origin6");
    Request::get(format!("{name}.asn.cymru.com"))
}

/// Of several announcements the narrowest counts, and of several systems in one the first.
fn routing(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let row = |line: &str| {
        let mut fields = line.split('|').map(str::trim);
        let system: u32 = fields.next()?.split(' ').next()?.parse().ok()?;
        Some((system, fields.next()?.parse::<ipnet::IpNet>().ok()?))
    };
    let (system, prefix) = body.lines().filter_map(row).max_by_key(|it| it.1.prefix_len()).ok_or(Fault::Unreadable)?;
    Ok(Listing::default().fact("asn", Some(format!("AS{system}"))).fact("prefix", Some(prefix.to_string())))
}

fn holder(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    Ok(Listing::default().fact("holder", Some(body.splitn(5, '|').nth(4).ok_or(Fault::Unreadable)?)))
}
