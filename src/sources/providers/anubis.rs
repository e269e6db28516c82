//! AnubisDB: names that users of Anubis have sent in.

use super::*;

pub(super) const SOURCE: Source = Source::new("anubis", "AnubisDB", "https://anubisdb.com").on(
    Topic::Names,
    |q| Request::get(format!("/anubis/subdomains/{}", q.subject)),
    |_, body| Ok(Listing::of(parse(body)?.column("*")?)),
);
