//! Checks on network services: exposed ports, missing authentication and open mail relays.
//!
//! `port` has the helpers for checks that speak a service's own protocol, and `http_api` those for
//! data stores with an HTTP API. Every other module is one check.

mod admin_port_exposed;
mod cassandra_no_auth;
mod clickhouse_no_auth;
mod couchdb_no_auth;
mod database_exposed;
mod docker_api_no_auth;
mod elasticsearch_no_auth;
mod etcd_no_auth;
mod http_api;
mod memcached_no_auth;
mod mongodb_no_auth;
mod port;
mod postgresql_no_auth;
mod redis_no_auth;
mod smtp_open_relay;
mod zookeeper_no_auth;

use super::Check;

pub(super) const CHECKS: &[Check] = &[
    admin_port_exposed::CHECK,
    cassandra_no_auth::CHECK,
    clickhouse_no_auth::CHECK,
    couchdb_no_auth::CHECK,
    database_exposed::CHECK,
    docker_api_no_auth::CHECK,
    elasticsearch_no_auth::CHECK,
    etcd_no_auth::CHECK,
    memcached_no_auth::CHECK,
    mongodb_no_auth::CHECK,
    postgresql_no_auth::CHECK,
    redis_no_auth::CHECK,
    smtp_open_relay::CHECK,
    zookeeper_no_auth::CHECK,
];
