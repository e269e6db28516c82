//! The former names of renamed items, kept so that programs that use them still compile.

use super::{DnsServer, RecordedRequest, StubResponse, WebServer};

#[deprecated(note = "renamed to `RecordedRequest`")]
pub type Asked = RecordedRequest;

#[deprecated(note = "renamed to `StubResponse`")]
pub type Reply = StubResponse;

#[deprecated(note = "renamed to `exclude_other_ports`")]
pub fn fence(open: &[u16]) -> Vec<String> {
    super::exclude_other_ports(open)
}

impl DnsServer {
    #[deprecated(note = "renamed to `queried_names`")]
    pub fn asked(&self) -> Vec<String> {
        self.queried_names()
    }
}

impl WebServer {
    #[deprecated(note = "renamed to `requests`")]
    pub fn asked(&self) -> Vec<RecordedRequest> {
        self.requests()
    }
}
