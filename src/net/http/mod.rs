//! HTTP/1.1 and HTTP/2 over the gate, as forgiving as a browser.

mod body;
mod client;
mod connection;
mod request;
mod response;
#[cfg(test)]
mod tests;

pub use client::{Client, SIDE_BY_SIDE};
pub use request::Request;
pub use response::Response;
