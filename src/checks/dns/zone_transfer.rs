//! Reports name servers that allow anyone to transfer a zone.

use crate::checks::{Check, CheckFn, Verdict, Violation, ZoneSubject};
use crate::model::Severity;
use crate::net::NetError;

pub(super) const CHECK: Check = Check {
    id: "zone_transfer",
    title: "A name server allows zone transfers (AXFR)",
    severity: Severity::High,
    cwe: 200,
    tests: "An in-scope name server of the zone responds to an AXFR request with the zone's \
        records.",
    impact: "One request gives an attacker every name in the zone, including internal and unlisted \
        hosts.",
    traffic: "Each in-scope name server gets one AXFR request over TCP.",
    remedy: "Allow transfers only to the zone's secondaries, by address and TSIG key.",
    reference: "https://www.rfc-editor.org/rfc/rfc5936#section-5",
    intrusive: false,
    run: CheckFn::Zone(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &ZoneSubject<'_>) -> Verdict {
    let mut open = Vec::new();
    let mut first_error = None;
    for (server, result) in subject.attempts {
        match result {
            Ok(Some(_)) => open.push(server),
            // A closed port is as good as a refusal.
            Ok(None) | Err(NetError::Closed) => {}
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    open.dedup();
    if !open.is_empty() {
        return Verdict::Fail(vec![Violation::from_evidence("servers", open)]);
    }
    if let Some(error) = first_error {
        return error.clone().into();
    }
    // The scope may now exclude the very server that allowed the transfer before.
    let skipped = subject.servers.iter().filter(|server| {
        subject
            .attempts
            .iter()
            .all(|(queried, _)| queried != *server)
    });
    let mut open_before = subject
        .earlier
        .iter()
        .filter_map(|finding| finding.evidence.get("servers")?.as_array())
        .flatten();
    if open_before.any(|known| skipped.clone().any(|server| known == server.as_str())) {
        return Verdict::could_not_tell(
            "a server that allowed the zone transfer was not queried again",
        );
    }
    if subject.attempts.is_empty() {
        Verdict::DoesNotApply
    } else {
        Verdict::Pass
    }
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::{Message, OpCode, ResponseCode};
    use hickory_proto::rr::rdata::SOA;
    use hickory_proto::rr::{Name, RData, Record};

    use super::*;
    use crate::checks::test_network::ScriptedServer;
    use crate::checks::test_site::{finding_of, is_inconclusive};
    use crate::model::DomainName;
    use crate::net::dns::Transfer;
    use crate::net::testing::Bench;

    /// Requests a transfer from a server that responds with `code`, and with the zone if that is
    /// `NoError`.
    async fn request_transfer(code: ResponseCode) -> Result<Option<Transfer>, NetError> {
        let apex: Name = "acme.test.".parse().unwrap();
        let soa = Record::from_rdata(
            apex.clone(),
            60,
            RData::SOA(SOA::new(apex.clone(), apex, 1, 60, 60, 60, 60)),
        );
        let mut reply = Message::error_msg(0, OpCode::Query, code);
        reply.answers = if code == ResponseCode::NoError {
            vec![soa.clone(), soa]
        } else {
            Vec::new()
        };
        let reply = reply.to_vec().unwrap();
        let server = ScriptedServer::start("", move |_| {
            [&[0, reply.len().try_into().unwrap()][..], &reply].concat()
        })
        .await;
        let bench = Bench::new(&[server.port]).await;
        let target = bench
            .gate
            .locate(&"ns.acme.test".parse().unwrap(), server.port)
            .await?;
        bench
            .gate
            .connect(&target, server.port)
            .await?
            .transfer(&"acme.test".parse().unwrap())
            .await
    }

    fn run_check(outcomes: Vec<Result<Option<Transfer>, NetError>>) -> Verdict {
        let attempts: Vec<_> = outcomes
            .into_iter()
            .map(|outcome| ("ns.acme.test".parse().unwrap(), outcome))
            .collect();
        run(&ZoneSubject {
            zone: &"acme.test".parse().unwrap(),
            attempts: &attempts,
            servers: &[],
            earlier: &[],
        })
    }

    #[tokio::test]
    async fn one_open_server_is_enough() {
        let verdict = run_check(vec![
            Ok(None),
            Err(NetError::Silent),
            request_transfer(ResponseCode::NoError).await,
        ]);
        assert_eq!(
            verdict,
            Verdict::Fail(vec![Violation::from_evidence("servers", ["ns.acme.test"])])
        );
    }

    #[tokio::test]
    async fn it_passes_only_when_every_server_has_refused() {
        assert_eq!(
            run_check(vec![
                request_transfer(ResponseCode::Refused).await,
                Err(NetError::Closed)
            ]),
            Verdict::Pass
        );
        assert_eq!(
            run_check(vec![Ok(None), Err(NetError::Silent)]),
            NetError::Silent.into()
        );
    }

    #[test]
    fn an_open_server_that_is_not_queried_again_keeps_the_finding_while_it_serves_the_zone() {
        let [zone, open, closed]: [DomainName; 3] =
            ["acme.test", "ns1.acme.test", "ns2.acme.test"].map(|name| name.parse().unwrap());
        let earlier = &[finding_of(
            &CHECK,
            Violation::from_evidence("servers", [&open]),
        )];
        let servers = [open, closed];
        let attempts = &[(servers[1].clone(), Ok(None))];
        assert!(is_inconclusive(&run(&ZoneSubject {
            zone: &zone,
            attempts,
            servers: &servers,
            earlier
        })));
        assert_eq!(
            run(&ZoneSubject {
                zone: &zone,
                attempts,
                servers: &servers[1..],
                earlier
            }),
            Verdict::Pass
        );
    }
}
