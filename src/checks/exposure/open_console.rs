//! Reports administration consoles and APIs that require no login.

use super::signatures::{Matcher, PageKind, Signature, match_signatures};
use crate::checks::{Check, CheckFn};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "open_console",
    title: "An admin console is accessible without authentication",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The site serves an administrative page or API of Jenkins, Jupyter, Tomcat, phpMyAdmin, \
        Elasticsearch, Docker, Traefik, HAProxy, Prometheus, Mongo Express or MailHog without \
        credentials. A login page is not reported.",
    impact: "Anyone gets the access of the console's users. Depending on the product, that means \
        running code, changing data, or reading mail and internal configuration.",
    traffic: "At most one GET request is sent for each product that the front page reveals. \
        Nothing is run in a console.",
    remedy: "Require authentication, and take the console off the public network.",
    reference: "https://cwe.mitre.org/data/definitions/306.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(match_signatures(subject, SIGNATURES))),
};

const SIGNATURES: &[Signature] = &[
    Signature::new(
        "Jenkins script console",
        "The Jenkins script console is accessible without authentication",
        Matcher::BodyContains(&["Script Console", "<textarea", "name=\"script\""]),
    )
    .at(&["script"])
    .if_hinted(&["x-jenkins"]),
    Signature::new(
        "Jupyter",
        "Jupyter runs code without authentication",
        Matcher::BodyContains(&["\"type\": \"directory\"", "\"writable\""]),
    )
    .at(&["api/contents"])
    .if_hinted(&["jupyter"]),
    Signature::new(
        "Tomcat manager",
        "Tomcat Manager is accessible without authentication",
        Matcher::BodyContains(&["<title>/manager</title>", "Tomcat Web Application Manager"]),
    )
    .at(&["manager/html"])
    .if_hinted(&["apache tomcat"]),
    Signature::new(
        "phpMyAdmin",
        "phpMyAdmin is accessible without authentication",
        Matcher::BodyContains(&["id=\"pma_navigation\"", "phpMyAdmin"]),
    )
    .on(PageKind::FrontPage),
    Signature::new(
        "Elasticsearch",
        "The Elasticsearch cluster API is accessible without authentication",
        Matcher::BodyContains(&["\"cluster_name\"", "\"number_of_nodes\""]),
    )
    .at(&["_cluster/health"])
    .if_hinted(&["\"cluster_uuid\""]),
    Signature::new(
        "Docker Engine",
        "Docker Engine discloses host details without authentication",
        Matcher::BodyContains(&["\"DockerRootDir\"", "\"Containers\""]),
    )
    .at(&["info"])
    .if_hinted(&["server: docker/", "{\"message\":\"page not found\"}"]),
    Signature::new(
        "Mongo Express",
        "Mongo Express is accessible without authentication",
        Matcher::BodyContains(&["<title>Home - Mongo Express</title>"]),
    )
    .on(PageKind::FrontPage),
    Signature::new(
        "MailHog",
        "MailHog shows captured mail without authentication",
        Matcher::BodyContains(&["<title>MailHog</title>", "mailhogApp"]),
    )
    .on(PageKind::FrontPage)
    .with_severity(Severity::High),
    Signature::new(
        "Traefik dashboard",
        "The Traefik dashboard is accessible without authentication",
        Matcher::BodyContains(&["\"routers\"", "\"middlewares\""]),
    )
    .at(&["api/overview"])
    .if_hinted(&["<title>traefik"])
    .with_severity(Severity::Medium),
    Signature::new(
        "HAProxy statistics",
        "HAProxy statistics are accessible without authentication",
        Matcher::BodyContains(&["<title>Statistics Report for HAProxy"]),
    )
    .on(PageKind::FrontPage)
    .with_severity(Severity::Medium),
    Signature::new(
        "Prometheus",
        "Prometheus is accessible without authentication",
        Matcher::BodyContains(&["\"status\":\"success\"", "\"storage.tsdb"]),
    )
    .at(&["api/v1/status/flags"])
    .if_hinted(&["<title>prometheus"])
    .with_severity(Severity::Medium),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    async fn jenkins(script: StubResponse) -> Verdict {
        let front = StubResponse::html("<title>Dashboard</title>").header("x-jenkins", "2.440");
        over_http(&CHECK, serving([("/", front), ("/script", script)])).await
    }

    #[tokio::test]
    async fn an_open_console_fails_and_one_that_asks_to_sign_in_passes() {
        let open =
            StubResponse::html(r#"<h1>Script Console</h1><textarea name="script"></textarea>"#);
        assert_eq!(
            only_violation(jenkins(open).await).instance,
            "Jenkins script console"
        );
        assert_eq!(
            jenkins(StubResponse::redirect("/login?from=%2Fscript")).await,
            Verdict::Pass
        );
        assert_eq!(
            jenkins(StubResponse::new(
                403,
                "text/html",
                "Authentication required"
            ))
            .await,
            Verdict::Pass
        );
    }
}
