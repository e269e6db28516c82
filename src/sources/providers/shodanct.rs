//! Shodan's copy of the certificate transparency logs.

use super::*;

pub(super) const SOURCE: Source = Source::new("shodanct", "Shodan CT", "https://ctl.shodan.io").on(
    Topic::Names,
    |query| ProviderRequest::get(format!("/api/v1/domain/{}/hostnames", query.subject)),
    |_, body| Ok(Listing::of(parse(body)?.column("*")?)),
);
