//! The former names of renamed items, kept so that programs that use them still compile.

use std::time::Duration;

use super::tls::{Handshake, Offer};
use super::{Gate, NetError, PortState, Prober, RateShare, Stream, Target};
use crate::model::Host;

#[deprecated(note = "renamed to `RateShare`")]
pub type Share<'a> = RateShare<'a>;

impl Gate {
    #[deprecated(note = "renamed to `reserve_share`")]
    pub async fn lend<'a>(
        &'a self,
        target: &'a Target,
        ports: Vec<u16>,
    ) -> Result<RateShare<'a>, &'static str> {
        self.reserve_share(target, ports).await
    }
}

impl Prober<'_> {
    #[deprecated(note = "renamed to `is_responsive`")]
    pub fn is_talkative(&self) -> bool {
        self.is_responsive()
    }

    #[deprecated(note = "renamed to `scan`")]
    pub async fn sweep(&self, ports: &[u16], tries: u32) -> Vec<(u16, PortState)> {
        self.scan(ports, tries).await
    }
}

impl Stream {
    #[deprecated(note = "renamed to `read_until`")]
    pub async fn gather<T>(
        &mut self,
        timeout: Duration,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T, NetError> {
        self.read_until(timeout, parse).await
    }

    #[deprecated(note = "renamed to `request`")]
    pub async fn ask<T>(
        &mut self,
        bytes: &[u8],
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T, NetError> {
        self.request(bytes, parse).await
    }

    #[deprecated(note = "renamed to `start_tls`")]
    pub async fn secure(self, host: &Host, offer: Offer) -> Result<(Self, Handshake), NetError> {
        self.start_tls(host, offer).await
    }

    #[deprecated(note = "renamed to `probe_obsolete_tls`")]
    pub async fn glimpse_obsolete(self, host: &Host) -> Result<Option<Handshake>, NetError> {
        self.probe_obsolete_tls(host).await
    }
}
