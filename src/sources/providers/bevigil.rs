//! BeVigil: names found in mobile apps.

use super::*;

pub(super) const SOURCE: Source = Source::new("bevigil", "BeVigil", "https://osint.bevigil.com")
    .key(Auth::Header("x-access-token"))
    .on(
        Topic::Names,
        |query| ProviderRequest::get(format!("/api/{}/subdomains/", query.subject)),
        |_, body| Ok(Listing::of(parse(body)?.column("subdomains/*")?)),
    );
