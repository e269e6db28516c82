//! LeakIX: names that its scanners have seen. It returns JSON only if the `Accept` header asks for
//! it.

use super::*;

pub(super) const SOURCE: Source = Source::new("leakix", "LeakIX", "https://leakix.net")
    .key(Auth::Header("api-key"))
    .on(
        Topic::Names,
        |query| {
            ProviderRequest::get(format!("/api/subdomains/{}", query.subject))
                .header("accept", "application/json")
        },
        |_, body| {
            Ok(Listing::of(if body.trim() == "null" {
                Vec::new()
            } else {
                parse(body)?.column("*/subdomain")?
            }))
        },
    );
