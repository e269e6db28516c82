//! The former names of renamed items, kept so that programs that use them still compile.

use super::{AddressRange, AllowedPorts, Entry, Refusal, Route, Rules};
use crate::model::{Host, Site};

#[deprecated(note = "renamed to `AllowedPorts`")]
pub type Reach = AllowedPorts;

impl Entry {
    #[deprecated(note = "renamed to `scanned_addresses`")]
    pub fn sweep(&self) -> Option<AddressRange> {
        self.scanned_addresses()
    }
}

impl Rules {
    #[deprecated(note = "renamed to `allowed_ports`")]
    pub fn reach(&self, route: &Route) -> Result<AllowedPorts, Refusal> {
        self.allowed_ports(route)
    }

    #[deprecated(note = "renamed to `is_third_party_hosted`")]
    pub fn is_providers(&self, route: &Route) -> bool {
        self.is_third_party_hosted(route)
    }

    #[deprecated(note = "renamed to `check_location_not_excluded`")]
    pub fn check_place_not_excluded(
        &self,
        host: &Host,
        port: Option<u16>,
        page: Option<(&Site, &str)>,
    ) -> Result<(), Refusal> {
        self.check_location_not_excluded(host, port, page)
    }
}
