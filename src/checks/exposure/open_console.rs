use super::signs::{Proof, Seen, Sign, look_for};
use crate::checks::{Check, Run};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "open_console",
    title: "An administration console opens without signing in",
    severity: Severity::Critical,
    cwe: 306,
    tests: "A page or API that only a signed-in administrator should get is served: of Jenkins, Jupyter, Tomcat, phpMyAdmin, Elasticsearch, Docker, Traefik, HAProxy, Prometheus, Mongo Express or a mail catcher. A sign-in page does not count.",
    traffic: "At most one GET for each product that the front page shows. Nothing is run in a console.",
    remedy: "Require signing in, and take the console off the public network.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(look_for(subject, SIGNS))),
};

const SIGNS: &[Sign] = &[
    Sign::new("Jenkins script console", Proof::Says(&["Script Console", "<textarea", "name=\"script\""]))
        .at(&["script"])
        .if_hinted(&["x-jenkins"]),
    Sign::new("Jupyter", Proof::Says(&["\"type\": \"directory\"", "\"writable\""]))
        .at(&["api/contents"])
        .if_hinted(&["jupyter"]),
    Sign::new("Tomcat manager", Proof::Says(&["<title>/manager</title>", "Tomcat Web Application Manager"]))
        .at(&["manager/html"])
        .if_hinted(&["apache tomcat"]),
    Sign::new("phpMyAdmin", Proof::Says(&["id=\"pma_navigation\"", "phpMyAdmin"])).on(Seen::Front),
    Sign::new("Elasticsearch", Proof::Says(&["\"cluster_name\"", "\"number_of_nodes\""]))
        .at(&["_cluster/health"])
        .if_hinted(&["\"cluster_uuid\""]),
    Sign::new("Docker Engine", Proof::Says(&["\"DockerRootDir\"", "\"Containers\""]))
        .at(&["info"])
        .if_hinted(&["server: docker/", "{\"message\":\"page not found\"}"]),
    Sign::new("Mongo Express", Proof::Says(&["<title>Home - Mongo Express</title>"])).on(Seen::Front),
    Sign::new("MailHog", Proof::Says(&["<title>MailHog</title>", "mailhogApp"])).on(Seen::Front).rated(Severity::High),
    Sign::new("Traefik dashboard", Proof::Says(&["\"routers\"", "\"middlewares\""]))
        .at(&["api/overview"])
        .if_hinted(&["<title>traefik"])
        .rated(Severity::Medium),
    Sign::new("HAProxy statistics", Proof::Says(&["<title>Statistics Report for HAProxy"]))
        .on(Seen::Front)
        .rated(Severity::Medium),
    Sign::new("Prometheus", Proof::Says(&["\"status\":\"success\"", "\"storage.tsdb"]))
        .at(&["api/v1/status/flags"])
        .if_hinted(&["<title>prometheus"])
        .rated(Severity::Medium),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    async fn jenkins(script: Reply) -> Verdict {
        let front = Reply::html("<title>Dashboard</title>").header("x-jenkins", "2.440");
        over_http(&CHECK, serving([("/", front), ("/script", script)])).await
    }

    #[tokio::test]
    async fn an_open_console_fails_and_one_that_asks_to_sign_in_passes() {
        let open = Reply::html(r#"<h1>Script Console</h1><textarea name="script"></textarea>"#);
        assert_eq!(only_failure(jenkins(open).await).instance, "Jenkins script console");
        assert_eq!(jenkins(Reply::redirect("/login?from=%2Fscript")).await, Verdict::Pass);
        assert_eq!(jenkins(Reply::new(403, "text/html", "Authentication required")).await, Verdict::Pass);
    }
}
