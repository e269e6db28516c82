//! Reports HTTPS sites whose access control can be bypassed through the IP address.

use super::direct_ip;
use crate::checks::{Check, CheckFn};
use crate::model::{Scheme, Severity};

pub(super) const CHECK: Check = Check {
    id: "direct_ip_https",
    title: "Direct IP access over HTTPS bypasses the host name's access control",
    severity: Severity::Low,
    cwe: 424,
    tests: "The TLS port serves a real page for its IP address, while for the host name it \
        responds with 401 or 403. A default page, a redirect, the public site of a name in the \
        certificate and a hosting provider's server are not reported.",
    impact: "An attacker who uses the IP address reaches content that the host name protects.",
    traffic: "Each HTTPS port gets one GET request for `/` by IP address. At most one more is sent \
        for the host name, and for each of three in-scope names in the certificate.",
    remedy: "Give the server a default virtual host that refuses the handshake for unknown names.",
    reference: "https://cwe.mitre.org/data/definitions/424.html",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async {
            direct_ip::check_bypass(subject, Scheme::Https)
                .await
                .unwrap_or_else(|verdict| verdict)
        })
    }),
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    fn orders() -> StubResponse {
        StubResponse::html("<p>Orders</p>".repeat(9))
    }

    #[tokio::test]
    async fn an_address_that_skips_the_sign_in_fails() {
        let handler = |request: &RecordedRequest| {
            if request.host == "127.0.0.1" {
                orders()
            } else {
                StubResponse::new(401, "text/html", "")
            }
        };
        assert_eq!(
            only_violation(over_https(&CHECK, handler).await).evidence["status_for_name"],
            401
        );
    }

    #[tokio::test]
    async fn a_public_site_that_is_the_default_host_is_not_reported() {
        assert_eq!(over_https(&CHECK, |_| orders()).await, direct_ip::UNDECIDED);
        let beside = |request: &RecordedRequest| {
            if request.host == "www.acme.test" {
                StubResponse::new(401, "text/html", "")
            } else {
                orders()
            }
        };
        assert_eq!(over_https(&CHECK, beside).await, direct_ip::UNDECIDED);
    }
}
