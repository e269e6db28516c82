//! The destination of a connection or a probe.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Host;
use crate::scope::Route;

/// An address, with the name and the CNAMEs that resolved to it. Only a lookup by the gate can
/// create a target that has a name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    route: Route,
    pub(super) looked_up: Timestamp,
}

impl Target {
    /// Builds a target without a name. The gate allows it only if an approved address entry covers
    /// it.
    pub fn direct(address: IpAddr) -> Self {
        Self::through(Route::direct(address))
    }

    pub(super) fn through(route: Route) -> Self {
        Self {
            route,
            looked_up: Timestamp::now(),
        }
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
