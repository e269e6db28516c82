//! Looks up the PTR record of an address, and treats the names in it as leads.

use std::net::IpAddr;

use super::leads::Leads;
use super::{StageContext, TaskOutput, ports};
use crate::model::Attribute;
use crate::model::{AssetKey, DomainName, Relation, Stage};
use crate::net::dns::RecordType;

pub(super) async fn run(cx: &StageContext, address: IpAddr, out: &mut TaskOutput) {
    let Some(name) = DomainName::from_ascii(hickory_proto::rr::Name::from(address).to_ascii())
    else {
        return;
    };
    let answer = cx.gate.bulk_lookup(&name, RecordType::PTR).await;
    // A negative answer counts only if no resolver was dropped, because that one may know the
    // address.
    let Some(proof) = answer
        .proof()
        .filter(|_| answer.is_positive() || cx.gate.has_every_resolver())
    else {
        return;
    };
    let key = AssetKey::ip(address);
    let rules = &cx.gate.policy().rules;
    out.found
        .lead(&key)
        .set_attribute(Attribute::Ptr, answer.hosts().collect::<Vec<_>>());
    out.found.replace_edges(&key, Relation::PointsTo, &proof);
    if answer.is_positive() && rules.owns(address) {
        ports::record_address(cx, address, "ptr", out);
    }
    let mut leads = Leads::default();
    // A hosting company's name for its own address says nothing about the organisation.
    for host in answer
        .hosts()
        .filter(|host| rules.owns(address) || rules.admits(host))
    {
        leads.add_name(cx, host.clone());
    }
    leads.queue(cx, Stage::Reverse, "ptr", &key, Relation::PointsTo, out);
}
