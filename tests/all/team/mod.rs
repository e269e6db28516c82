//! A team's server, over HTTP.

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
