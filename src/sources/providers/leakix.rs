//! LeakIX: names that its scanners have met. It gives JSON only when asked to.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("leakix", "LeakIX", "https://leakix.net").key(Auth::Header("api-key")).on(
        Topic::Names,
        |q| Request::get(format!("/api/subdomains/{}", q.subject)).header("accept", "application/json"),
        |_, body| {
            Ok(Listing::of(if body.trim() == "null" { Vec::new() } else { parse(body)?.column("*/subdomain")? }))
        },
    );
