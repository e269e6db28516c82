//! Vedette maps an attack surface that its user is authorised to assess, and keeps it as a versioned graph.
//!
//! Each module imports only from those above it.

pub mod model;

pub mod loopback;

pub mod scope;

pub mod triage;

pub mod settings;

pub mod net;

pub mod inspect;

pub mod sources;

pub mod feeds;

pub mod checks;

pub mod stages;

pub mod store;

pub mod graph;

pub mod orchestrator;

pub mod service;

pub mod mcp;

pub mod http;

pub mod cli;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x5eed);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
