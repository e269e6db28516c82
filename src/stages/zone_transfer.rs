//! Attempts a zone transfer (AXFR) from a zone's name servers. A DNS provider's servers are out of
//! scope, and are not contacted.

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
        // A server whose name is out of scope may still have an address in an approved range.
        let targets_to_try = resolution
            .targets()
            .into_iter()
            .flat_map(|named| [Target::direct(named.address()), named]);
        let mut allowed: Vec<Target> = targets_to_try
            .filter(|target| rules.check_port(target.route(), 53).is_ok())
            .collect();
        allowed.dedup_by_key(|target| target.address());
        for target in allowed.iter().take(4) {
            let mut result = cx.gate.transfer(target, zone).await;
            if matches!(result, Err(NetError::Silent)) {
                result = cx.gate.transfer(target, zone).await;
            }
            refusal = refusal.or_else(|| Transfer::refusal(target, &result));
            attempts.push((server.clone(), result));
        }
    }
    let origin = Origin::new("zone_transfer", &AssetKey::name(zone));
    for transfer in attempts
        .iter()
        .filter_map(|(_, result)| result.as_ref().ok()?.as_ref())
    {
        if !transfer.complete {
            out.gap(
                Stage::ZoneTransfer,
                GapKind::CapHit,
                zone,
                "the transfer was interrupted, or exceeded 200,000 records or one minute",
            );
        }
        for name in transfer.names.iter().filter(|name| *name != zone) {
            leads::queue_name(cx, name, &origin, out);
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
        // The server that allowed the transfer is no longer a name server of the zone, or no longer
        // listens.
        refusal = cx.gate.lookup(zone, RecordType::NS).await.proof();
    }
    passed.conclude(refusal.ok_or("no name server answered"), out);
}
