//! Runs external scanners, such as nmap and nuclei, under the gate.
//!
//! A [`Manifest`] describes a program, and [`Scanners`] holds the ones that a run has enabled. To
//! scan a [`ScanTarget`], `resources` obtains a proxy, a DNS relay and a rate share from the gate,
//! `process` runs the program, and `runner` parses its output with [`crate::formats`].
//! `templates` selects the nuclei templates that are safe to run.

mod manifest;
mod process;
mod resources;
mod runner;
mod target;
mod templates;
#[cfg(test)]
mod tests;

pub use manifest::{Manifest, NetworkAccess, OutputFormat, manifests};
pub use resources::ScanInputs;
pub use runner::{ScannerOutput, Scanners, version};
pub use target::ScanTarget;
