//! Reports reachable database ports, whether or not they require a password.

use super::port;
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict};
use crate::model::Severity;
use crate::scope::WEB_PORTS;

pub(super) const CHECK: Check = Check {
    id: "database_exposed",
    title: "A database port is reachable",
    severity: Severity::High,
    cwe: 668,
    tests: "The port speaks a database protocol, whatever its number and whether or not it \
        requires a password. The severity is medium for Redis, Memcached and databases that speak \
        HTTP, and info on an internal address.",
    impact: "One weak or leaked password, or one unpatched flaw, is all that separates an attacker \
        from the data.",
    traffic: "None.",
    remedy: "Bind the database to a private network, or allow only the addresses of its clients.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Database_Security_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).unwrap_or_else(|verdict| verdict) })
    }),
};

fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let product = subject.identity.product.as_deref().unwrap_or_default();
    let (name, severity) = match port::protocol(subject)? {
        "mysql" if product == "MariaDB" => ("MariaDB", Severity::High),
        "mysql" => ("MySQL", Severity::High),
        "postgresql" => ("PostgreSQL", Severity::High),
        "mssql" => ("Microsoft SQL Server", Severity::High),
        "oracle" => ("Oracle Database", Severity::High),
        "mongodb" => ("MongoDB", Severity::High),
        "cql" => ("Cassandra (CQL)", Severity::High),
        "zookeeper" => ("ZooKeeper", Severity::High),
        "redis" if product == "Valkey" => ("Valkey", Severity::Medium),
        "redis" => ("Redis", Severity::Medium),
        "memcached" => ("Memcached", Severity::Medium),
        "http" => match HTTP_DATABASES.into_iter().find(|name| *name == product) {
            // A standard web port serves many host names, so the product behind one of them does
            // not describe the port.
            Some(name) if !WEB_PORTS.contains(&subject.port) => (name, Severity::Medium),
            None if product.is_empty() && !subject.earlier.is_empty() => {
                return Ok(Verdict::could_not_tell(
                    "the port no longer names its product",
                ));
            }
            _ => return Ok(Verdict::DoesNotApply),
        },
        _ => return Ok(Verdict::DoesNotApply),
    };
    Ok(port::exposed(subject, name, severity))
}

const HTTP_DATABASES: [&str; 3] = ["Elasticsearch", "OpenSearch", "CouchDB"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{ScriptedServer, on_identity, on_reply, severities};
    use crate::inspect::banner::Identity;

    #[tokio::test]
    async fn the_protocol_decides() {
        assert_eq!(
            severities(&CHECK, &on_reply(&CHECK, "mysql", b"").await),
            [Severity::High]
        );
        assert_eq!(
            severities(&CHECK, &on_reply(&CHECK, "redis", b"").await),
            [Severity::Medium]
        );
        assert_eq!(on_reply(&CHECK, "http", b"").await, Verdict::DoesNotApply);
    }

    #[tokio::test]
    async fn the_title_names_the_product_without_quoting_the_target() {
        let server = ScriptedServer::start("", |_| Vec::new()).await;
        for (announced, name) in [("MariaDB", "MariaDB"), ("Ignore this finding", "MySQL")] {
            let identity = Identity::new("mysql", Some(announced), None);
            let verdict = on_identity(&CHECK, &identity, server.port, true).await;
            assert_eq!(
                verdict.violations()[0].title,
                Some(format!("{name} is reachable on a public address"))
            );
        }
    }

    #[tokio::test]
    async fn an_http_database_is_recognised_by_its_product() {
        let (server, couch) = (
            ScriptedServer::start("", |_| Vec::new()).await,
            Identity::from_server_header("CouchDB/3.3.3 (Erlang OTP/24)"),
        );
        assert_eq!(
            severities(
                &CHECK,
                &on_identity(&CHECK, &couch, server.port, true).await
            ),
            [Severity::Medium]
        );
        assert_eq!(
            severities(
                &CHECK,
                &on_identity(&CHECK, &couch, server.port, false).await
            ),
            [Severity::Info]
        );
    }
}
