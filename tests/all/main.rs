//! Vedette as its users meet it: real sockets, a real database and the real binary.
//!
//! With `VEDETTE_TEST_POSTGRES` set to a server's URL, every test gets a database of its own there in place of SQLite.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::print_stdout
)]

mod alerts;
mod asking;
mod commands;
mod crashes;
mod exports;
mod files;
mod findings;
mod hostile;
mod imports;
mod large;
mod layers;
mod manual;
mod mapping;
mod mirror;
mod models;
mod outside;
mod partial;
mod postgres;
mod prompts;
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
