//! Checks on certificates and on TLS itself.

mod tls_expired;
mod tls_self_signed;

use super::Check;

pub(super) const CHECKS: &[Check] = &[tls_expired::CHECK, tls_self_signed::CHECK];
