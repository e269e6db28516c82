//! HTTP/1.1 and HTTP/2 through the gate, as tolerant of broken servers as a browser is.
//!
//! A [`Client`] checks each [`Request`] against the scope, sends it over a `connection`, and reads
//! the `body` into a [`Response`].

mod body;
mod client;
mod connection;
mod deprecated;
mod request;
mod response;
#[cfg(test)]
mod tests;

pub use client::{Client, MAX_CONCURRENT_REQUESTS};
pub use deprecated::*;
pub use request::Request;
pub use response::Response;
