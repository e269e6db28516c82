//! AnubisDB: subdomains that users of Anubis have submitted.

use super::*;

pub(super) const SOURCE: Source = Source::new("anubis", "AnubisDB", "https://anubisdb.com").on(
    Topic::Names,
    |query| ProviderRequest::get(format!("/anubis/subdomains/{}", query.subject)),
    |_, body| Ok(Listing::of(parse(body)?.column("*")?)),
);
