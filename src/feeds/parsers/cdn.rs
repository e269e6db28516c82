//! Parses the edge ranges that Cloudflare, Fastly and AWS publish as JSON. Each CDN becomes one
//! record.

use std::io::{BufReader, Read};

use ipnet::IpNet;
use serde::Deserialize;

use super::{FeedError, FeedRecord, RecordSink};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    result: Cloudflare,
    addresses: Vec<IpNet>,
    ipv6_addresses: Vec<IpNet>,
    prefixes: Vec<AwsPrefix>,
    ipv6_prefixes: Vec<AwsPrefix>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cloudflare {
    ipv4_cidrs: Vec<IpNet>,
    ipv6_cidrs: Vec<IpNet>,
}

#[derive(Deserialize)]
struct AwsPrefix {
    #[serde(alias = "ipv6_prefix")]
    ip_prefix: IpNet,
    service: String,
}

pub(super) fn read(text: &mut dyn Read, sink: &mut RecordSink) -> Result<(), FeedError> {
    let lists: Lists = serde_json::from_reader(BufReader::new(text))?;
    let aws = lists.prefixes.iter().chain(&lists.ipv6_prefixes);
    let providers = [
        (
            "cloudflare",
            [lists.result.ipv4_cidrs, lists.result.ipv6_cidrs].concat(),
        ),
        ("fastly", [lists.addresses, lists.ipv6_addresses].concat()),
        (
            "cloudfront",
            aws.filter(|prefix| prefix.service == "CLOUDFRONT")
                .map(|prefix| prefix.ip_prefix)
                .collect(),
        ),
    ];
    for (provider, nets) in providers.into_iter().filter(|(_, nets)| !nets.is_empty()) {
        // Only ports 80 and 443 are scanned on a CDN's addresses, so one overly wide range could
        // blind every scan.
        if let Some(net) = nets
            .iter()
            .find(|net| net.prefix_len() < if net.addr().is_ipv4() { 8 } else { 16 })
        {
            return Err(FeedError::Content(format!(
                "{net} is too wide to be a range of {provider}"
            )));
        }
        sink(FeedRecord::new(provider.to_owned(), nets)?)?;
    }
    Ok(())
}
