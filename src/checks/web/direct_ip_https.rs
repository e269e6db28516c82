use super::bare;
use crate::checks::{Check, Run};
use crate::model::{Scheme, Severity};

pub(super) const CHECK: Check = Check {
    id: "direct_ip_https",
    title: "The bare address serves a site that its name holds back",
    severity: Severity::Low,
    cwe: 424,
    tests: "Asked for by its address over TLS, the port serves a page of its own, while for the name it answers 401 or 403. A stock page, a redirect, the public site of a name in the certificate and a provider's machine do not count.",
    traffic: "One GET of `/` for the address on each HTTPS port, and at most one for the name and for each of three in-scope names in the certificate.",
    remedy: "Give the server a default host that refuses the handshake for names it does not know.",
    intrusive: false,
    run: Run::Service(|subject| {
        Box::pin(async { bare::bypass(subject, Scheme::Https).await.unwrap_or_else(|verdict| verdict) })
    }),
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    fn orders() -> Reply {
        Reply::html("<p>Orders</p>".repeat(9))
    }

    #[tokio::test]
    async fn an_address_that_skips_the_sign_in_fails() {
        let answer =
            |asked: &Asked| if asked.host == "127.0.0.1" { orders() } else { Reply::new(401, "text/html", "") };
        assert_eq!(only_failure(over_https(&CHECK, answer).await).evidence["status_for_name"], 401);
    }

    #[tokio::test]
    async fn a_public_site_that_is_the_default_host_is_not_reported() {
        assert_eq!(over_https(&CHECK, |_| orders()).await, bare::UNDECIDED);
        let beside =
            |asked: &Asked| if asked.host == "www.acme.test" { Reply::new(401, "text/html", "") } else { orders() };
        assert_eq!(over_https(&CHECK, beside).await, bare::UNDECIDED);
    }
}
