//! ProjectDiscovery's Chaos: the subdomain labels of a registrable domain.

use super::*;

pub(super) const SOURCE: Source = Source::new("chaos", "Chaos", "https://dns.projectdiscovery.io")
    .key(Auth::Header("authorization"))
    .on(
        Topic::Names,
        |query| ProviderRequest::get(format!("/dns/{}/subdomains", query.apex())),
        |query, body| {
            Ok(Listing::of_labels(
                parse(body)?.column("subdomains/*")?,
                &query.apex(),
            ))
        },
    );
