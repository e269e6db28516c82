//! DigitalYama's subdomain finder.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("digitalyama", "DigitalYama", "https://api.digitalyama.com")
        .key(Auth::Header("x-api-key"))
        .on(
            Topic::Names,
            |query| ProviderRequest::get(format!("/subdomain_finder?domain={}", query.subject)),
            |_, body| Ok(Listing::of(parse(body)?.column("subdomains/*")?)),
        );
