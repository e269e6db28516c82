//! The multi-user server, over HTTP. `server` and `issuer` are fixtures, `rules` is the table of
//! who may call what, and the other modules hold the tests.

mod access;
mod accounts;
mod agents;
mod clients;
mod dashboard;
mod issuer;
mod jwts;
mod rules;
mod server;
mod serving;
mod tenants;
