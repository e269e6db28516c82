//! FullHunt's database of attack surfaces.

use super::*;

pub(super) const SOURCE: Source = Source::new("fullhunt", "FullHunt", "https://fullhunt.io")
    .key(Auth::Header("x-api-key"))
    .on(
        Topic::Names,
        |query| ProviderRequest::get(format!("/api/v1/domain/{}/subdomains", query.subject)),
        |_, body| Ok(Listing::of(parse(body)?.column("hosts/*")?)),
    );
