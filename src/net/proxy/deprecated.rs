//! The former names of renamed items, kept so that programs that use them still compile.

use super::{Proxy, ProxyStats};

#[deprecated(note = "renamed to `ProxyStats`")]
pub type Tally = ProxyStats;

impl Proxy {
    #[deprecated(note = "renamed to `stats`")]
    pub fn tally(&self) -> ProxyStats {
        self.stats()
    }
}
