//! Reports sites whose HTTPS redirect or access control can be bypassed through the IP address.

use super::direct_ip;
use crate::checks::{Check, CheckFn};
use crate::model::{Scheme, Severity};

pub(super) const CHECK: Check = Check {
    id: "direct_ip_http",
    title: "Direct IP access over HTTP bypasses the host name's restrictions",
    severity: Severity::Medium,
    cwe: 424,
    tests: "The port serves a real page for its IP address, while for the host name it redirects \
        to HTTPS or responds with 401 or 403. A default page, a redirect and a hosting provider's \
        server are not reported.",
    impact: "An attacker who uses the IP address avoids the access control or the HTTPS redirect \
        that is configured for the host name.",
    traffic: "Each plain HTTP port gets one GET request for `/` by IP address, and at most one by \
        host name.",
    remedy: "Give the server a default virtual host that refuses requests for unknown names.",
    reference: "https://cwe.mitre.org/data/definitions/424.html",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async {
            direct_ip::check_bypass(subject, Scheme::Http)
                .await
                .unwrap_or_else(|verdict| verdict)
        })
    }),
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    fn server(title: &'static str) -> impl Fn(&RecordedRequest) -> StubResponse {
        move |request| match request.host.as_str() {
            "127.0.0.1" => {
                StubResponse::html(format!("<title>{title}</title>{}", "<p>Text</p>".repeat(9)))
            }
            _ => StubResponse::redirect("https://www.acme.test/"),
        }
    }

    #[tokio::test]
    async fn a_site_on_the_address_fails_but_a_default_page_does_not() {
        assert_eq!(
            only_violation(over_http(&CHECK, server("Orders")).await).evidence["page_title"],
            "Orders"
        );
        assert_eq!(
            over_http(&CHECK, server("Welcome to nginx!")).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn a_server_that_redirects_every_host_passes() {
        assert_eq!(
            over_http(&CHECK, |request| StubResponse::redirect(&format!(
                "https://{}/",
                request.host
            )))
            .await,
            Verdict::Pass
        );
    }
}
