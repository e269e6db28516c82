//! HackerTarget: lines of `host,address`. Its errors come as text under status 200.

use super::*;

pub(super) const SOURCE: Source = Source::new("hackertarget", "HackerTarget", "https://api.hackertarget.com")
    .optional_key(Auth::Parameter("apikey"))
    .on(Topic::Names, |q| Request::get(format!("/hostsearch/?q={}", q.subject)), read);

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let rows = body.lines().filter_map(|line| line.split_once(',')).filter(|(host, _)| !host.contains([' ', '"', '<']));
    let listing = Listing::of(rows.map(|(host, _)| host.to_owned()));
    let said = body.trim().to_lowercase();
    match said.as_str() {
        _ if said.contains("api count exceeded") => Err(Fault::RateLimited),
        _ if !listing.names.is_empty() || said.is_empty() || said.starts_with("no ") => Ok(listing),
        _ if said.starts_with("error") => Err(Fault::from_words(&said)),
        _ => Err(Fault::Unreadable),
    }
}
