use super::talk;
use crate::checks::{Check, Run, ServiceSubject, Verdict};
use crate::model::Severity;
use crate::scope::WEB_PORTS;

pub(super) const CHECK: Check = Check {
    id: "database_exposed",
    title: "A database is reachable",
    severity: Severity::High,
    cwe: 668,
    tests: "The port speaks the protocol of a database, whatever its number, with or without a password. Medium for Redis, Memcached and the stores that speak HTTP. On an internal address it is only noted.",
    traffic: "None.",
    remedy: "Bind it to a private network, or allow only the addresses of its clients.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).unwrap_or_else(|early| early) })),
};

fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let product = subject.identity.product.as_deref().unwrap_or_default();
    Ok(match talk::protocol(subject)? {
        "mysql" | "postgresql" | "mssql" | "oracle" | "mongodb" | "cql" | "zookeeper" => {
            talk::exposed(subject, Severity::High)
        }
        "redis" | "memcached" => talk::exposed(subject, Severity::Medium),
        // The web's own ports serve many names, so what answers for one of them is not the port's.
        "http"
            if ["Elasticsearch", "OpenSearch", "CouchDB"].contains(&product) && !WEB_PORTS.contains(&subject.port) =>
        {
            talk::exposed(subject, Severity::Medium)
        }
        "http" if !subject.earlier.is_empty() && product.is_empty() => {
            Verdict::unsure("the port no longer names its product")
        }
        _ => Verdict::DoesNotApply,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{Script, on_identity, on_reply, ratings};
    use crate::inspect::banner::Identity;

    #[tokio::test]
    async fn the_protocol_decides() {
        assert_eq!(ratings(&CHECK, &on_reply(&CHECK, "mysql", b"").await), [Severity::High]);
        assert_eq!(ratings(&CHECK, &on_reply(&CHECK, "redis", b"").await), [Severity::Medium]);
        assert_eq!(on_reply(&CHECK, "http", b"").await, Verdict::DoesNotApply);
    }

    #[tokio::test]
    async fn a_store_that_speaks_http_is_known_by_its_product() {
        let (server, couch) =
            (Script::start("", |_| Vec::new()).await, Identity::from_server_header("CouchDB/3.3.3 (Erlang OTP/24)"));
        assert_eq!(ratings(&CHECK, &on_identity(&CHECK, &couch, server.port, true).await), [Severity::Medium]);
        assert_eq!(ratings(&CHECK, &on_identity(&CHECK, &couch, server.port, false).await), [Severity::Info]);
    }
}
