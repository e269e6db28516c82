//! Vedette maps an attack surface that its user is authorised to assess, and keeps it as a
//! versioned graph.
//!
//! Most users want the `vedette` program. To embed it instead, open a *home*, which is the folder
//! that holds the database and the settings, and call the same tools that an MCP agent calls:
//!
//! ```
//! use serde_json::json;
//! use vedette::service::Service;
//! use vedette::settings::Config;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let home = tempfile::tempdir()?;
//! let service = Service::open(Config::in_home(home.path().to_owned())?).await?;
//! let caller = service.operator();
//!
//! let arguments = serde_json::from_value(json!({ "name": "acme" }))?;
//! service.call(&caller, "create_project", arguments, None).await?;
//!
//! let projects = service.call(&caller, "list_projects", Default::default(), None).await?;
//! assert_eq!(projects.value["items"][0]["name"], "acme");
//!
//! service.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! [`service`] is the place to start, and [`service::tools`] lists the tools. The modules are
//! layers: each imports only from those that this file declares before it. `docs/architecture.md`
//! in the repository describes them, and follows one run through them.

pub mod model;

pub mod scope;

pub mod triage;

pub mod settings;

pub mod net;

pub mod outbound;

mod json_path;

pub mod loopback;

pub mod inspect;

pub mod sources;

pub mod feeds;

pub mod checks;

pub mod formats;

pub mod scanners;

pub mod plugins;

pub mod advice;

pub mod stages;

pub mod store;

pub mod graph;

pub mod system;

pub mod credentials;

pub mod alerts;

pub mod archive;

pub mod orchestrator;

pub mod auth;

mod metrics;

pub mod report;

pub mod service;

pub mod mcp;

pub mod http;

pub mod cli;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x5eed);
    proptest::test_runner::Config {
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// Holds a generated file against the committed one, or with `VEDETTE_BLESS` rewrites it.
#[cfg(test)]
fn assert_current(path: &str, text: &str) {
    use std::{env, fs};
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if env::var_os("VEDETTE_BLESS").is_some() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
    }
    let is_current = fs::read_to_string(&path).is_ok_and(|committed| committed == text);
    assert!(
        is_current,
        "{} is stale: run `VEDETTE_BLESS=1 cargo test is_current`",
        path.display()
    );
}

/// Says that a test is skipped, or fails it where none may be.
#[cfg(test)]
fn skip(reason: &str) {
    assert!(
        std::env::var_os("VEDETTE_NO_SKIP").is_none(),
        "{reason}, and VEDETTE_NO_SKIP is set"
    );
    // Written past the harness, which hides what a passing test prints.
    std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("skipped: {reason}\n").as_bytes(),
    )
    .unwrap();
}
