//! Checks on DNS records: dangling records, mail authentication, DNSSEC and zone transfers.
//!
//! `domain` reads a registered domain's SPF and DMARC records, and `hosts` has the logic that the
//! dangling MX and NS checks share. Every other module is one check.

mod dangling_cname;
mod dangling_mx;
mod dangling_ns;
mod dmarc_missing;
mod dmarc_weak;
mod dnssec_missing;
mod domain;
mod hosts;
mod spf_missing;
mod spf_weak;
mod zone_transfer;

use super::Check;

pub(super) const CHECKS: &[Check] = &[
    dangling_cname::CHECK,
    dangling_mx::CHECK,
    dangling_ns::CHECK,
    dmarc_missing::CHECK,
    dmarc_weak::CHECK,
    dnssec_missing::CHECK,
    spf_missing::CHECK,
    spf_weak::CHECK,
    zone_transfer::CHECK,
];
