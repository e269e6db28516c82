//! Looks up a name: whether it is real, its records, and the addresses that it vouches for.

use super::leads::{self, Leads};
use super::wildcard::{Profile, Shape};
use super::{Context, Output, Task, checks, offer, rotation, sites};
use crate::checks::NameSubject;
use crate::inspect::names;
use crate::model::{AssetKey, Direction, DomainName, GapKind, Origin, Relation, Stage};
use crate::net::dns::{Answer, Outcome, RecordType, Resolution};
use crate::scope::{AddressClass, Refusal};

/// A name's other records.
struct Records {
    mx: Answer,
    ns: Answer,
    txt: Answer,
}

pub(super) async fn run(cx: &Context, name: &DomainName, out: &mut Output) {
    let policy = cx.gate.policy();
    let root = policy.rules.discovery_root(name);
    let key = AssetKey::name(name);
    let resolution = cx.gate.resolve(name).await;
    let exists = resolution.is_positive() || resolution.a().outcome == Outcome::NoData;
    let inherited = match name.parent().filter(|_| exists && root.is_some_and(|root| name.is_below(root))) {
        Some(branch) => Some(cx.wildcards.profile(&cx.gate, Shape::under(&branch)).await),
        None => None,
    };
    // A made-up name below it shows a wildcard of its own, and under another wildcard whether it exists at all.
    let below = match Shape::under(name).instance().filter(|_| exists && root.is_some()) {
        Some(child) => Some(cx.gate.resolve(&child).await),
        None => None,
    };
    if let Some(profile) =
        inherited.as_deref().filter(|_| resolution.is_positive() && !policy.rules.is_listed(&name.clone().into()))
    {
        match is_its_own(cx, name, &resolution, below.as_ref(), profile).await {
            Some(true) => {}
            Some(false) => {
                out.found.gone(&key).set("resolves", false);
                return;
            }
            None => {
                return out.gap(
                    Stage::Resolve,
                    GapKind::WildcardUnclear,
                    name,
                    "it could not be told from its branch's wildcard",
                );
            }
        }
    }

    let records = Records::of(cx, name, &resolution).await;
    let own_wildcard = below
        .as_ref()
        .map(|below| below.is_positive() && !inherited.as_ref().is_some_and(|profile| profile.explains_all(below)));
    let has_records = [&records.mx, &records.ns].iter().any(|answer| answer.is_positive())
        || (records.txt.is_positive()
            && !inherited.as_ref().is_some_and(|profile| profile.baseline == Outcome::NoData));
    let all_known = resolution.is_known()
        && records.all().iter().all(|(_, answer)| answer.is_known())
        && below.as_ref().is_none_or(|below| below.a().is_known());
    let real = resolution.is_positive() || has_records || own_wildcard == Some(true);
    let observation = match (real, all_known) {
        (true, _) => out.found.seen(&key),
        (false, true) => out.found.gone(&key),
        (false, false) => {
            Box::pin(follow_delegation(cx, name, &resolution, &records, out)).await;
            return out.gap(
                Stage::Resolve,
                GapKind::LookupFailed,
                name,
                "its lookups failed, so it is neither confirmed nor gone",
            );
        }
    };
    let resolves = resolution.addresses().next().is_some();
    if resolves || resolution.is_known() {
        observation.set("resolves", resolves).set("cname", resolution.aliases());
    }
    if below.as_ref().is_none_or(|below| below.a().is_known()) {
        observation.set("wildcard", own_wildcard.filter(|own| *own));
    }
    let mut unknown = Vec::new();
    for (kind, answer) in [("a", resolution.a()), ("aaaa", resolution.aaaa())].into_iter().chain(records.all()) {
        let hosts =
            answer.hosts().map(DomainName::to_string).chain(answer.addresses().map(|address| address.to_string()));
        let mut values: Vec<String> = hosts.chain(answer.texts().map(str::to_owned)).collect();
        // Of more texts than are kept, policies matter most.
        values.sort_by_key(|value| !value.starts_with("v="));
        if answer.is_known() {
            observation.set(kind, values);
        } else {
            unknown.push(kind);
        }
    }
    observation.set("unanswered", unknown);

    let subject = NameSubject {
        gate: &cx.gate,
        name,
        resolution: &resolution,
        mx: &records.mx,
        ns: &records.ns,
        txt: &records.txt,
    };
    if real {
        checks::name(cx, &subject, out).await;
        follow_records(cx, &subject, out);
        Box::pin(follow_addresses(cx, name, &resolution, out)).await;
    }
    if let Some(root) = root.filter(|root| name.is_below(root)) {
        // "No data" where made-up names get NXDOMAIN shows that something lies below.
        let empty_branch = !resolution.is_positive()
            && exists
            && inherited.is_some_and(|profile| profile.baseline == Outcome::NoName || profile.is_wildcard());
        let is_branch = empty_branch || records.ns.is_positive() || own_wildcard == Some(true);
        out.tasks.extend(is_branch.then(|| Task::Branch { branch: name.clone() }));
        climb(cx, name, root, real, out);
        out.tasks.extend(resolution.is_positive().then(|| Task::Permute { name: name.clone() }));
    }
}

impl Records {
    async fn of(cx: &Context, name: &DomainName, resolution: &Resolution) -> Self {
        // An alias has no records of its own, and neither has a name that does not exist.
        let none = resolution.a().outcome == Outcome::NoName || !resolution.aliases().is_empty();
        let lookup = async |kind| {
            if none {
                Answer { outcome: Outcome::NoData, ..Answer::default() }
            } else {
                cx.gate.lookup(name, kind).await
            }
        };
        let (mx, ns, txt) = tokio::join!(lookup(RecordType::MX), lookup(RecordType::NS), lookup(RecordType::TXT));
        Self { mx, ns, txt }
    }

    fn all(&self) -> [(&'static str, &Answer); 3] {
        [("mx", &self.mx), ("ns", &self.ns), ("txt", &self.txt)]
    }
}

/// Whether a name is more than its branch's wildcard. `None` if that cannot be told.
async fn is_its_own(
    cx: &Context,
    name: &DomainName,
    resolution: &Resolution,
    below: Option<&Resolution>,
    profile: &Profile,
) -> Option<bool> {
    if profile.baseline == Outcome::Unknown {
        return None;
    }
    if !profile.explains_all(resolution) {
        return Some(true);
    }
    // A name that is in the zone stops the wildcard from answering for what lies below it (RFC 4592).
    if profile.deep && below.is_some_and(|below| below.a().is_known() && !profile.explains_all(below)) {
        return Some(true);
    }
    sites::differs_from_siblings(cx, name, resolution).await
}

/// A zone whose servers are gone fails every lookup, so only its parent's referral can bring it before the checks.
async fn follow_delegation(
    cx: &Context,
    name: &DomainName,
    resolution: &Resolution,
    records: &Records,
    out: &mut Output,
) {
    if resolution.a().is_known() || records.ns.is_known() || !cx.settings.runs(Stage::Checks) {
        return;
    }
    let Some(delegation) = cx.gate.delegation(name, cx.settings.runs(Stage::ZoneTransfer)).await else { return };
    if delegation.zone != *name {
        leads::name(cx, &delegation.zone, &Origin::new("delegation", &AssetKey::name(name)), out);
        return;
    }
    out.found.seen(&AssetKey::name(name)).set("ns", delegation.servers.hosts().collect::<Vec<_>>());
    let (mx, ns, txt) = (&records.mx, &delegation.servers, &records.txt);
    checks::name(cx, &NameSubject { gate: &cx.gate, name, resolution, mx, ns, txt }, out).await;
}

fn follow_records(cx: &Context, subject: &NameSubject<'_>, out: &mut Output) {
    let key = AssetKey::name(subject.name);
    let senders = subject.txt.texts().flat_map(names::in_spf).collect();
    let sets: [(&str, Vec<DomainName>); 4] = [
        ("cname", subject.resolution.aliases().to_vec()),
        ("mx", subject.mx.hosts().cloned().collect()),
        ("ns", subject.ns.hosts().cloned().collect()),
        ("spf", senders),
    ];
    for (source, hosts) in sets {
        let mut leads = Leads::default();
        hosts.into_iter().for_each(|host| leads.named(cx, host));
        leads.offer(cx, Stage::Resolve, source, &key, Relation::PointsTo, out);
    }
    if subject.resolution.is_known() && [subject.mx, subject.ns, subject.txt].iter().all(|answer| answer.is_known()) {
        out.found.settle(&key, Relation::PointsTo, Direction::Out);
    }
    if subject.ns.is_positive() && cx.gate.policy().rules.discovery_root(subject.name).is_some() {
        out.tasks.push(Task::Transfer {
            zone: subject.name.clone(),
            servers: subject.ns.hosts().take(13).cloned().collect(),
        });
    }
}

async fn follow_addresses(cx: &Context, name: &DomainName, resolution: &Resolution, out: &mut Output) {
    let rules = &cx.gate.policy().rules;
    let key = AssetKey::name(name);
    if resolution.is_known() {
        out.found.settle(&key, Relation::ResolvesTo, Direction::Out);
    }
    if !rules.admits(name) {
        return;
    }
    let known = cx.memory.attributes(&key).await;
    let rotation = rotation::of(rules, resolution, &known, || cx.gate.resolve(name)).await;
    out.found.seen(&key).set("rotating", rotation.rotates.then_some(true));
    let targets = [resolution.targets(), rotation.also].concat();
    if targets.len() > MAX_ADDRESSES {
        out.gap(Stage::Resolve, GapKind::CapHit, name, format!("only {MAX_ADDRESSES} of its addresses were followed"));
    }
    for target in targets.iter().take(MAX_ADDRESSES) {
        let address = target.address();
        let observation = out.found.child(&key, Relation::ResolvesTo, &AssetKey::ip(address), "dns");
        // What opens or closes on an approved address is news, whichever name led there.
        let is_approved = rules.owns(address) || rules.is_listed(&address.into());
        observation
            .set("rotating", (rotation.rotates && !is_approved).then_some(true))
            .set("provider", rules.cdn.provider(address))
            .set("internal", (rules.class(address) != AddressClass::Public).then_some(true));
        match offer::address(cx, target, out) {
            Ok(()) | Err(Refusal::Excluded(_)) => {}
            Err(refusal) => out.gap(Stage::Ports, GapKind::NotContacted, format!("{name} at {address}"), refusal),
        }
    }
}

/// Offers the names between a name and its root, and where the name is real, searches them as branches.
fn climb(cx: &Context, name: &DomainName, root: &DomainName, real: bool, out: &mut Output) {
    let root_key = AssetKey::name(root);
    if real {
        out.found.link(&root_key, Relation::Contains, &AssetKey::name(name));
    }
    let origin = Origin::new("branch", &if real { AssetKey::name(name) } else { root_key });
    for branch in name.lineage().skip(1).take_while(|branch| branch.is_below(root)) {
        if leads::name(cx, &branch, &origin, out) && real {
            out.tasks.push(Task::Branch { branch });
        }
    }
}

const MAX_ADDRESSES: usize = 64;
