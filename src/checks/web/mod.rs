//! Checks on a site's pages, headers, cookies and forms, and on access to it by IP address.
//!
//! `cookies`, `csp`, `direct_ip` and `forms` are shared helpers. Every other module is one check.

mod basic_auth_no_tls;
mod cookie_without_secure;
mod cookies;
mod cors_reflects_origin;
mod csp;
mod csp_unsafe_inline;
mod defaced_page;
pub(super) mod direct_ip;
mod direct_ip_http;
mod direct_ip_https;
pub(super) mod forms;
mod insecure_form_action;
mod ip_api_exposed;
mod login_without_tls;
mod missing_security_headers;
mod session_no_httponly;
mod takeover_error_page;

pub use missing_security_headers::HeaderRule;
pub(super) use missing_security_headers::RULES as HEADER_RULES;

use super::Check;

pub(super) const CHECKS: &[Check] = &[
    basic_auth_no_tls::CHECK,
    cookie_without_secure::CHECK,
    cors_reflects_origin::CHECK,
    csp_unsafe_inline::CHECK,
    defaced_page::CHECK,
    direct_ip_http::CHECK,
    direct_ip_https::CHECK,
    insecure_form_action::CHECK,
    ip_api_exposed::CHECK,
    login_without_tls::CHECK,
    missing_security_headers::CHECK,
    session_no_httponly::CHECK,
    takeover_error_page::CHECK,
];
