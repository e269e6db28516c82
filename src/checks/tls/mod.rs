//! Checks on TLS certificates, protocol versions and cipher suites.
//!
//! Most read the handshake that the scan has already made. Those on versions and suites send their
//! own ClientHello through `support`.

mod support;
mod test_certificate;
mod tls_expired;
mod tls_expiring_soon;
mod tls_hostname_mismatch;
mod tls_legacy_protocol;
mod tls_self_signed;
mod tls_weak_cipher;
mod tls_weak_key;
mod tls_weak_signature;
mod tls_wildcard_overbroad;

use super::Check;

pub(super) const CHECKS: &[Check] = &[
    test_certificate::CHECK,
    tls_expired::CHECK,
    tls_expiring_soon::CHECK,
    tls_hostname_mismatch::CHECK,
    tls_legacy_protocol::CHECK,
    tls_self_signed::CHECK,
    tls_weak_cipher::CHECK,
    tls_weak_key::CHECK,
    tls_weak_signature::CHECK,
    tls_wildcard_overbroad::CHECK,
];
