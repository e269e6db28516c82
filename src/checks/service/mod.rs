//! Checks on open ports that are not web servers, and on data stores that speak HTTP.

mod admin_port_exposed;
mod api;
mod cassandra_no_auth;
mod clickhouse_no_auth;
mod couchdb_no_auth;
mod database_exposed;
mod docker_api_no_auth;
mod elasticsearch_no_auth;
mod etcd_no_auth;
mod memcached_no_auth;
mod mongodb_no_auth;
mod postgresql_no_auth;
mod redis_no_auth;
mod smtp_open_relay;
mod talk;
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
