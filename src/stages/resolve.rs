//! Resolves a name: decides whether it exists, records its DNS records, and follows its addresses.

use serde_json::json;

use super::leads::{self, Leads};
use super::resolver_choice::{self, TrustedLookup};
use super::wildcard::{LabelPattern, WildcardProfile};
use super::{
    DnsContext, PreviousAsset, StageContext, Task, TaskOutput, addresses, checks, wildcard_sites,
};
use crate::checks::NameSubject;
use crate::inspect::appearance::PageDigest;
use crate::inspect::names;
use crate::model::Attribute;
use crate::model::{
    AssetKey, DomainName, Evidence, Flags, GapKind, Origin, Proof, Relation, Stage,
};
use crate::net::dns::{DnsAnswer, DnsOutcome, RecordType, Resolution};

/// A name's records other than its addresses.
struct OtherRecords {
    mx: DnsAnswer,
    ns: DnsAnswer,
    txt: DnsAnswer,
}

pub(super) async fn run(cx: &DnsContext, name: &DomainName, out: &mut TaskOutput) {
    let policy = cx.gate.policy();
    let root = policy.rules.discovery_root(name);
    let key = AssetKey::name(name);
    let known = cx.previous.known(&key).await;
    let TrustedLookup {
        resolution,
        mut doubt,
    } = resolver_choice::resolve(cx, name, known.as_ref()).await;
    let resolver = resolution.a().resolver;
    let resolves = resolution.addresses().next().is_some();
    if known.is_some() && !resolves && resolution.is_known() {
        doubt = doubt.or(resolver_choice::doubt_about_domain(cx, name, resolver).await);
    }
    let exists = resolution.is_positive() || resolution.a().outcome == DnsOutcome::NoData;
    let inherited = match name
        .parent()
        .filter(|_| exists && root.is_some_and(|root| name.is_below(root)))
    {
        Some(branch) => Some(cx.wildcards.profile(LabelPattern::under(&branch)).await),
        None => None,
    };
    // A random name below this one reveals whether it has a wildcard of its own. Under a parent's
    // wildcard, it also reveals whether this name exists at all.
    let below = match LabelPattern::under(name)
        .random_name()
        .filter(|_| exists && root.is_some())
    {
        Some(child) => Some(cx.gate.resolve_at(&child, resolver.as_slice()).await),
        None => None,
    };
    let mut default_site = None;
    if let Some(profile) = inherited
        .as_deref()
        .filter(|_| resolution.is_positive() && !policy.rules.is_listed(&name.clone().into()))
    {
        match Box::pin(distinguish_from_wildcard(
            cx,
            name,
            &resolution,
            (below.as_ref(), profile),
            known.as_ref(),
        ))
        .await
        {
            (Evidence::Present, default) => default_site = default,
            (absent @ Evidence::Absent(_), _) => {
                out.found
                    .record(&key, absent.doubted(doubt))
                    .set_attribute(Attribute::Resolves, false);
                return;
            }
            (Evidence::Unknown(reason), _) => {
                out.gap(Stage::Resolve, GapKind::WildcardUnclear, name, &reason);
                out.found.record(&key, Evidence::Unknown(reason));
                return;
            }
        }
    }

    let records = OtherRecords::of(cx, name, &resolution).await;
    let own_wildcard = below.as_ref().map(|below| {
        below.is_positive()
            && !inherited
                .as_ref()
                .is_some_and(|profile| profile.explains_all(below))
    });
    let has_records = [&records.mx, &records.ns]
        .iter()
        .any(|answer| answer.is_positive())
        || (records.txt.is_positive()
            && !inherited
                .as_ref()
                .is_some_and(|profile| profile.baseline == DnsOutcome::NoData));
    let all_known = resolution.is_known()
        && records.all().iter().all(|(_, answer)| answer.is_known())
        && below.as_ref().is_none_or(|below| below.a().is_known());
    let real = resolution.is_positive() || has_records || own_wildcard == Some(true);
    // An answer is complete only if one resolver gave all of its parts.
    let proof_from = |answers: &[&DnsAnswer]| -> Option<Proof> {
        let is_complete = answers
            .iter()
            .all(|answer| answer.is_known() && answer.resolver == resolver);
        Some(
            resolution
                .a()
                .proof()
                .filter(|_| is_complete)?
                .doubted(doubt),
        )
    };
    let address_proof = proof_from(&[resolution.a(), resolution.aaaa()]);
    let full_proof = proof_from(&[
        resolution.a(),
        resolution.aaaa(),
        &records.mx,
        &records.ns,
        &records.txt,
    ]);
    let observation = match full_proof.clone().filter(|_| all_known) {
        _ if real => out.found.seen(&key),
        Some(proof) => out.found.record(&key, Evidence::Absent(proof)),
        None => {
            out.found.record(&key, Evidence::unknown(LOOKUPS_FAILED));
            Box::pin(follow_delegation(cx, name, &resolution, &records, out)).await;
            return out.gap(Stage::Resolve, GapKind::LookupFailed, name, LOOKUPS_FAILED);
        }
    };
    if let Some(resolver) = resolver.filter(|_| real && doubt.is_none()) {
        let had_default = known
            .iter()
            .flat_map(|known| known.places.values())
            .any(|details| details.contains_key(wildcard_sites::DEFAULT_SITE));
        let detail = (default_site.is_some() || had_default)
            .then(|| (wildcard_sites::DEFAULT_SITE.to_owned(), json!(default_site)));
        observation.at(resolver).extend(detail);
    }
    let has_resolved = known
        .as_ref()
        .is_some_and(|known| Flags::of(&known.attributes).resolves == Some(true));
    if let Some(proof) = address_proof.clone().filter(|_| has_resolved && !resolves) {
        observation.answers.deny(proof);
    }
    if resolves || resolution.is_known() {
        observation
            .set_attribute(Attribute::Resolves, resolves)
            .set_attribute(Attribute::Cname, resolution.aliases());
    }
    if below.as_ref().is_none_or(|below| below.a().is_known()) {
        observation.set_attribute(Attribute::Wildcard, own_wildcard.filter(|own| *own));
    }
    let mut unknown = Vec::new();
    for (kind, answer) in [
        (Attribute::A, resolution.a()),
        (Attribute::Aaaa, resolution.aaaa()),
    ]
    .into_iter()
    .chain(records.all())
    {
        let hosts = answer
            .hosts()
            .map(DomainName::to_string)
            .chain(answer.addresses().map(|address| address.to_string()));
        let mut values: Vec<String> = hosts.chain(answer.texts().map(str::to_owned)).collect();
        // Only some TXT records are stored, so policies such as SPF are sorted first.
        values.sort_by_key(|value| !value.starts_with("v="));
        if answer.is_known() {
            observation.set_attribute(kind, values);
        } else {
            unknown.push(kind);
        }
    }
    observation.set_attribute(Attribute::Unanswered, unknown);

    let subject = NameSubject {
        gate: &cx.gate,
        name,
        resolution: &resolution,
        mx: &records.mx,
        ns: &records.ns,
        txt: &records.txt,
    };
    if real {
        let proof = full_proof
            .clone()
            .or_else(|| resolution.a().proof().map(|proof| proof.doubted(doubt)));
        checks::name(cx, &subject, out)
            .await
            .conclude(proof.ok_or(LOOKUPS_FAILED), out);
        follow_records(cx, &subject, full_proof.as_ref(), out);
        Box::pin(addresses::record(
            cx,
            name,
            &resolution,
            (known.as_ref(), address_proof.as_ref()),
            out,
        ))
        .await;
    }
    if resolves {
        cx.resolvers.check.add_reference_name(name);
    }
    if let Some(root) = root.filter(|root| name.is_below(root)) {
        // NODATA, where random names get NXDOMAIN or a wildcard's answer, shows that names exist
        // below.
        let empty_branch = !resolution.is_positive()
            && exists
            && inherited.is_some_and(|profile| {
                profile.baseline == DnsOutcome::NoName || profile.is_wildcard()
            });
        let is_branch = empty_branch || records.ns.is_positive() || own_wildcard == Some(true);
        if is_branch {
            out.tasks.push(Task::Branch {
                branch: name.clone(),
            });
        }
        queue_ancestors(cx, name, root, real, out);
        if resolution.is_positive() {
            out.tasks.push(Task::Permute { name: name.clone() });
        }
    }
}

impl OtherRecords {
    async fn of(cx: &StageContext, name: &DomainName, resolution: &Resolution) -> Self {
        // An alias has no records of its own, and neither has a name that does not exist.
        let none = resolution.a().outcome == DnsOutcome::NoName || !resolution.aliases().is_empty();
        let resolver = resolution.a().resolver;
        let lookup = async |kind| {
            if none {
                DnsAnswer {
                    outcome: DnsOutcome::NoData,
                    resolver,
                    ..DnsAnswer::default()
                }
            } else {
                cx.gate.lookup_at(name, kind, resolver.as_slice()).await
            }
        };
        let (mx, ns, txt) = tokio::join!(
            lookup(RecordType::MX),
            lookup(RecordType::NS),
            lookup(RecordType::TXT)
        );
        Self { mx, ns, txt }
    }

    fn all(&self) -> [(Attribute, &DnsAnswer); 3] {
        [
            (Attribute::Mx, &self.mx),
            (Attribute::Ns, &self.ns),
            (Attribute::Txt, &self.txt),
        ]
    }
}

/// Decides whether a name exists in its own right, or is only matched by a wildcard: that of its
/// branch, or one for all labels of its length and pattern. If only its web site shows that it
/// exists, the wildcard's default site is returned too.
async fn distinguish_from_wildcard(
    cx: &DnsContext,
    name: &DomainName,
    resolution: &Resolution,
    (below, branch_profile): (Option<&Resolution>, &WildcardProfile),
    known: Option<&PreviousAsset>,
) -> (Evidence, Option<PageDigest>) {
    let pattern_profile =
        match LabelPattern::like(name).filter(|_| !branch_profile.explains_all(resolution)) {
            Some(pattern) => Some(cx.wildcards.profile(pattern).await),
            None => None,
        };
    let profile = pattern_profile.as_deref().unwrap_or(branch_profile);
    if branch_profile.baseline == DnsOutcome::Unknown || profile.baseline == DnsOutcome::Unknown {
        return (
            Evidence::unknown("it could not be distinguished from its parent domain's wildcard"),
            None,
        );
    }
    // A name that exists in the zone stops the wildcard from matching names below it (RFC 4592).
    let stops_wildcard = profile.deep
        && below.is_some_and(|below| below.a().is_known() && !profile.explains_all(below));
    if !profile.explains_all(resolution) || stops_wildcard {
        return (Evidence::Present, None);
    }
    wildcard_sites::detect(cx, name, resolution, known).await
}

/// Runs the name checks on the parent zone's referral. Every lookup fails in a zone whose name
/// servers are gone, so the checks would not see it otherwise.
async fn follow_delegation(
    cx: &StageContext,
    name: &DomainName,
    resolution: &Resolution,
    records: &OtherRecords,
    out: &mut TaskOutput,
) {
    if resolution.a().is_known() || records.ns.is_known() || !cx.settings.runs(Stage::Checks) {
        return;
    }
    let Some(delegation) = cx
        .gate
        .delegation(name, cx.settings.runs(Stage::ZoneTransfer))
        .await
    else {
        return;
    };
    if delegation.zone != *name {
        leads::queue_name(
            cx,
            &delegation.zone,
            &Origin::new("delegation", &AssetKey::name(name)),
            out,
        );
        return;
    }
    out.found.seen(&AssetKey::name(name)).set_attribute(
        Attribute::Ns,
        delegation.servers.hosts().collect::<Vec<_>>(),
    );
    let (mx, ns, txt) = (&records.mx, &delegation.servers, &records.txt);
    let passed = checks::name(
        cx,
        &NameSubject {
            gate: &cx.gate,
            name,
            resolution,
            mx,
            ns,
            txt,
        },
        out,
    )
    .await;
    passed.conclude(Err(LOOKUPS_FAILED), out);
}

/// Queues the hosts in a name's CNAME, MX, NS and SPF records, and a zone transfer if it has name
/// servers. `complete` is the proof that the subject holds every record, if it does.
fn follow_records(
    cx: &StageContext,
    subject: &NameSubject<'_>,
    complete: Option<&Proof>,
    out: &mut TaskOutput,
) {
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
        for host in hosts {
            leads.add_name(cx, host);
        }
        leads.queue(cx, Stage::Resolve, source, &key, Relation::PointsTo, out);
    }
    if let Some(proof) = complete {
        out.found.replace_edges(&key, Relation::PointsTo, proof);
    }
    if subject.ns.is_positive()
        && cx
            .gate
            .policy()
            .rules
            .discovery_root(subject.name)
            .is_some()
    {
        out.tasks.push(Task::Transfer {
            zone: subject.name.clone(),
            servers: subject.ns.hosts().take(13).cloned().collect(),
        });
    }
}

/// Queues the names between `name` and its root. If `name` exists, they are also searched as
/// branches.
fn queue_ancestors(
    cx: &StageContext,
    name: &DomainName,
    root: &DomainName,
    real: bool,
    out: &mut TaskOutput,
) {
    let root_key = AssetKey::name(root);
    if real {
        out.found
            .link(&root_key, Relation::Contains, &AssetKey::name(name));
    }
    let origin = Origin::new(
        "branch",
        &if real { AssetKey::name(name) } else { root_key },
    );
    for branch in name
        .lineage()
        .skip(1)
        .take_while(|branch| branch.is_below(root))
    {
        if leads::queue_name(cx, &branch, &origin, out) && real {
            out.tasks.push(Task::Branch { branch });
        }
    }
}

const LOOKUPS_FAILED: &str = "its lookups failed, so it is neither confirmed nor gone";
