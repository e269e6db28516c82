//! Where a packet is to go.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Host;
use crate::scope::Route;

/// An address with the way that led to it. A name gets into one only through a lookup that the gate made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    route: Route,
    pub(super) looked_up: Timestamp,
}

impl Target {
    /// An address by itself. The gate lets it through only inside an approved address entry.
    pub fn direct(address: IpAddr) -> Self {
        Self::through(Route::direct(address))
    }

    pub(super) fn through(route: Route) -> Self {
        Self { route, looked_up: Timestamp::now() }
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    pub fn address(&self) -> IpAddr {
        self.route.address
    }

    pub fn host(&self) -> Host {
        self.route.host()
    }
}
