//! WhoisXML API's subdomain look-up.

use super::*;

pub(super) const SOURCE: Source = Source::new(
    "whoisxmlapi",
    "WhoisXML API",
    "https://subdomains.whoisxmlapi.com",
)
.key(Auth::Parameter("apiKey"))
.on(
    Topic::Names,
    |query| ProviderRequest::get(format!("/api/v1?domainName={}", query.subject)),
    |_, body| Ok(Listing::of(parse(body)?.column("result/records/*/domain")?)),
);
