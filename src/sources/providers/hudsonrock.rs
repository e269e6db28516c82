//! Hudson Rock: the addresses of sign-in pages, of which only the host is taken.

use super::*;

pub(super) const SOURCE: Source = Source::new("hudsonrock", "Hudson Rock", "https://cavalier.hudsonrock.com").on(
    Topic::Names,
    |q| Request::get(format!("/api/json/v2/osint-tools/urls-by-domain?domain={}", q.subject)),
    read,
);

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    let data = answer.part("data")?;
    Ok(Listing::of_places([data.texts("employees_urls/*/url"), data.texts("clients_urls/*/url")].concat()))
}
