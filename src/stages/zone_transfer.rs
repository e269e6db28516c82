//! Asks a zone's own name servers for the whole of it. A provider's servers are out of scope, and are not asked.

use super::{StageContext, TaskOutput, checks, leads};
use crate::checks::ZoneSubject;
use crate::model::{AssetKey, DomainName, GapKind, Origin, Stage};
use crate::net::dns::{RecordType, Transfer};
use crate::net::{NetError, Target};

pub(super) async fn run(
    cx: &StageContext,
    zone: &DomainName,
    servers: &[DomainName],
    out: &mut TaskOutput,
) {
    let (mut attempts, mut refusal) = (Vec::new(), None);
    for server in servers {
        let resolution = cx.gate.resolve(server).await;
        let rules = &cx.gate.policy().rules;
        if rules.admits(server) && !resolution.a().is_known() {
            attempts.push((server.clone(), Err(NetError::Unresolved)));
        }
        // A server with an outside name may still stand in an approved range.
        let ways = resolution
            .targets()
            .into_iter()
            .flat_map(|named| [Target::direct(named.address()), named]);
        let mut allowed: Vec<Target> = ways
            .filter(|target| rules.check_port(target.route(), 53).is_ok())
            .collect();
        allowed.dedup_by_key(|target| target.address());
        for target in allowed.iter().take(4) {
            let mut outcome = cx.gate.transfer(target, zone).await;
            if matches!(outcome, Err(NetError::Silent)) {
                outcome = cx.gate.transfer(target, zone).await;
            }
            refusal = refusal.or_else(|| Transfer::refusal(target, &outcome));
            attempts.push((server.clone(), outcome));
        }
    }
    let origin = Origin::new("zone_transfer", &AssetKey::name(zone));
    for transfer in attempts
        .iter()
        .filter_map(|(_, outcome)| outcome.as_ref().ok()?.as_ref())
    {
        if !transfer.complete {
            out.gap(
                Stage::ZoneTransfer,
                GapKind::CapHit,
                zone,
                "the transfer broke off, or passed 200,000 records or a minute",
            );
        }
        for name in transfer.names.iter().filter(|name| *name != zone) {
            leads::name(cx, name, &origin, out);
        }
    }
    let passed = checks::zone(
        cx,
        &ZoneSubject {
            zone,
            attempts: &attempts,
            servers,
            earlier: &[],
        },
        out,
    )
    .await;
    if refusal.is_none() && !passed.is_empty() {
        // The server that gave the zone away is no longer one of its name servers, or no longer listens.
        refusal = cx.gate.lookup(zone, RecordType::NS).await.proof();
    }
    passed.conclude(refusal.ok_or("no name server answered"), out);
}
