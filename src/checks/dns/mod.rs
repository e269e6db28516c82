//! Checks on names and zones.

mod dangling_cname;
mod zone_transfer;

use super::Check;

pub(super) const CHECKS: &[Check] = &[dangling_cname::CHECK, zone_transfer::CHECK];
