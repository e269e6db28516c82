use super::bare;
use crate::checks::{Check, Run};
use crate::model::{Scheme, Severity};

pub(super) const CHECK: Check = Check {
    id: "direct_ip_http",
    title: "The bare address serves a site over plain HTTP that its name does not",
    severity: Severity::Medium,
    cwe: 424,
    tests: "Asked for by its address, the port serves a page of its own, while for the name it redirects to HTTPS or answers 401 or 403. A stock page, a redirect and a provider's machine do not count.",
    traffic: "One GET of `/` for the address on each plain HTTP port, and at most one for the name.",
    remedy: "Give the server a default host that refuses requests for names it does not know.",
    intrusive: false,
    run: Run::Service(|subject| {
        Box::pin(async { bare::bypass(subject, Scheme::Http).await.unwrap_or_else(|verdict| verdict) })
    }),
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    fn server(bare: &'static str) -> impl Fn(&Asked) -> Reply {
        move |asked| match asked.host.as_str() {
            "127.0.0.1" => Reply::html(format!("<title>{bare}</title>{}", "<p>Text</p>".repeat(9))),
            _ => Reply::redirect("https://www.acme.test/"),
        }
    }

    #[tokio::test]
    async fn a_site_behind_the_address_fails_but_a_stock_page_does_not() {
        assert_eq!(only_failure(over_http(&CHECK, server("Orders")).await).evidence["page_title"], "Orders");
        assert_eq!(over_http(&CHECK, server("Welcome to nginx!")).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_server_that_redirects_every_host_passes() {
        assert_eq!(
            over_http(&CHECK, |asked| Reply::redirect(&format!("https://{}/", asked.host))).await,
            Verdict::Pass
        );
    }
}
