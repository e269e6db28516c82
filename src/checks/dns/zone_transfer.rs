use crate::checks::{Check, Failure, Run, Verdict, ZoneSubject};
use crate::model::Severity;
use crate::net::NetError;

pub(super) const CHECK: Check = Check {
    id: "zone_transfer",
    title: "A name server hands out the whole zone",
    severity: Severity::High,
    cwe: 200,
    tests: "An in-scope name server of the zone answers AXFR with its records.",
    traffic: "One AXFR request over TCP to each in-scope name server.",
    remedy: "Allow transfers only to the zone's secondaries, by address and TSIG key.",
    intrusive: false,
    run: Run::Zone(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &ZoneSubject<'_>) -> Verdict {
    let mut open: Vec<_> = subject
        .attempts
        .iter()
        .filter(|(_, outcome)| matches!(outcome, Ok(Some(_))))
        .map(|(server, _)| server)
        .collect();
    open.dedup();
    let unanswered = subject
        .attempts
        .iter()
        .filter_map(|(_, outcome)| outcome.as_ref().err().cloned())
        .find(|error| *error != NetError::Closed);
    // The scope may have shut out the very server that was open.
    let unasked = subject.servers.iter().filter(|server| subject.attempts.iter().all(|(asked, _)| asked != *server));
    let mut was_open =
        subject.earlier.iter().filter_map(|finding| finding.evidence.get("servers")?.as_array()).flatten();
    let is_unseen = was_open.any(|known| unasked.clone().any(|server| known == server.as_str()));
    match unanswered {
        _ if !open.is_empty() => Verdict::Fail(vec![Failure::shown_by("servers", open)]),
        Some(error) => error.into(),
        None if is_unseen => Verdict::unsure("a server that gave the zone away was not asked again"),
        None if subject.attempts.is_empty() => Verdict::DoesNotApply,
        None => Verdict::Pass,
    }
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::{Message, OpCode, ResponseCode};
    use hickory_proto::rr::rdata::SOA;
    use hickory_proto::rr::{Name, RData, Record};

    use super::*;
    use crate::checks::net_testing::Script;
    use crate::checks::testing_site::{could_not_tell, finding_of};
    use crate::model::DomainName;
    use crate::net::dns::Transfer;
    use crate::net::testing::Bench;

    /// What comes of asking a server that answers with this code, and with the zone if that is `NoError`.
    async fn asking(code: ResponseCode) -> Result<Option<Transfer>, NetError> {
        let apex: Name = "acme.test.".parse().unwrap();
        let soa = Record::from_rdata(apex.clone(), 60, RData::SOA(SOA::new(apex.clone(), apex, 1, 60, 60, 60, 60)));
        let mut reply = Message::error_msg(0, OpCode::Query, code);
        reply.answers = if code == ResponseCode::NoError { vec![soa.clone(), soa] } else { Vec::new() };
        let reply = reply.to_vec().unwrap();
        let server = Script::start("", move |_| [&[0, reply.len().try_into().unwrap()][..], &reply].concat()).await;
        let bench = Bench::new(&[server.port]).await;
        let target = bench.gate.locate(&"ns.acme.test".parse().unwrap(), server.port).await?;
        bench.gate.connect(&target, server.port).await?.transfer(&"acme.test".parse().unwrap()).await
    }

    fn judged(outcomes: Vec<Result<Option<Transfer>, NetError>>) -> Verdict {
        let attempts: Vec<_> = outcomes.into_iter().map(|outcome| ("ns.acme.test".parse().unwrap(), outcome)).collect();
        run(&ZoneSubject { zone: &"acme.test".parse().unwrap(), attempts: &attempts, servers: &[], earlier: &[] })
    }

    #[tokio::test]
    async fn one_open_server_is_enough() {
        let verdict = judged(vec![Ok(None), Err(NetError::Silent), asking(ResponseCode::NoError).await]);
        assert_eq!(verdict, Verdict::Fail(vec![Failure::shown_by("servers", ["ns.acme.test"])]));
    }

    #[tokio::test]
    async fn it_passes_only_when_every_server_has_refused() {
        assert_eq!(judged(vec![asking(ResponseCode::Refused).await, Err(NetError::Closed)]), Verdict::Pass);
        assert_eq!(judged(vec![Ok(None), Err(NetError::Silent)]), NetError::Silent.into());
    }

    #[test]
    fn an_open_server_that_is_not_asked_again_keeps_the_finding_while_it_serves_the_zone() {
        let [zone, open, closed]: [DomainName; 3] =
            ["acme.test", "ns1.acme.test", "ns2.acme.test"].map(|name| name.parse().unwrap());
        let earlier = &[finding_of(&CHECK, Failure::shown_by("servers", [&open]))];
        let servers = [open, closed];
        let attempts = &[(servers[1].clone(), Ok(None))];
        assert!(could_not_tell(&run(&ZoneSubject { zone: &zone, attempts, servers: &servers, earlier })));
        assert_eq!(run(&ZoneSubject { zone: &zone, attempts, servers: &servers[1..], earlier }), Verdict::Pass);
    }
}
