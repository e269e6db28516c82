//! HackerTarget: lines of `host,address`. It reports errors as plain text with status 200.

use super::*;

pub(super) const SOURCE: Source = Source::new(
    "hackertarget",
    "HackerTarget",
    "https://api.hackertarget.com",
)
.optional_key(Auth::Parameter("apikey"))
.on(
    Topic::Names,
    |query| ProviderRequest::get(format!("/hostsearch/?q={}", query.subject)),
    read,
);

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let rows = body
        .lines()
        .filter_map(|line| line.split_once(','))
        .filter(|(host, _)| !host.contains([' ', '"', '<']));
    let listing = Listing::of(rows.map(|(host, _)| host.to_owned()));
    let text = body.trim().to_lowercase();
    if text.contains("api count exceeded") {
        Err(ProviderError::RateLimited)
    } else if !listing.names.is_empty() || text.is_empty() || text.starts_with("no ") {
        Ok(listing)
    } else if text.starts_with("error") {
        Err(ProviderError::from_message(&text))
    } else {
        Err(ProviderError::Unreadable)
    }
}
