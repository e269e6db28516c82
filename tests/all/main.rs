//! Integration tests, which use real sockets, a real database and the real binary. Each module
//! covers one feature, and `support` holds the fixtures that they share.
//!
//! With `VEDETTE_TEST_POSTGRES` set to a server's URL, every test gets a database of its own there
//! in place of SQLite.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::print_stdout
)]

mod alerts;
mod commands;
mod crashes;
mod exports;
mod files;
mod findings;
mod hostile;
mod imports;
mod integrations;
mod large;
mod layers;
mod manual;
mod mapping;
mod mirror;
mod models;
mod partial;
mod postgres;
mod prompts;
mod queries;
mod queue;
mod released_api;
mod removal;
mod reports;
mod runs;
mod safety;
mod scope;
mod sessions;
mod settings;
mod software;
mod support;
mod tasks;
mod team;
mod tokens;
mod triage;
mod trouble;
mod upgrade;
mod versions;
mod workers;
