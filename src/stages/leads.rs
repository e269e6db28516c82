//! The filter for names that sources and targets hand us. A lead says where to look, and grants nothing.

use std::collections::BTreeSet;

use url::Url;

use super::{StageContext, Task, TaskOutput, offer};
use crate::inspect::names;
use crate::model::{AssetKey, AssetType, DomainName, GapKind, Host, Origin, Relation, Site, Stage};
use crate::scope::Refusal;

/// The names that one certificate, site or record set hands us.
#[derive(Debug, Default)]
pub(super) struct Leads {
    inside: BTreeSet<DomainName>,
    outside: BTreeSet<DomainName>,
    sites: BTreeSet<Site>,
    cut: bool,
}

/// Offers one name to be looked up, if a wildcard of the scope admits it and it can name a host.
/// An exact group adds nothing, since its hosts are all seeds.
pub(super) fn name(
    cx: &StageContext,
    name: &DomainName,
    origin: &Origin,
    out: &mut TaskOutput,
) -> bool {
    let taken = name.is_hostname() && cx.gate.policy().rules.admits(name);
    if taken {
        out.found.lead(&AssetKey::name(name)).from(origin.clone());
        out.tasks.push(Task::Resolve { name: name.clone() });
    }
    taken
}

impl Leads {
    /// A name that the target states outright. Outside the scope it is recorded as an external domain.
    pub(super) fn named(&mut self, cx: &StageContext, name: DomainName) {
        let rules = &cx.gate.policy().rules;
        let (set, cap, inside) = match rules.check_host(&name.clone().into()) {
            Ok(_) if name.is_hostname() => (
                &mut self.inside,
                cx.settings.max_names_per_lead as usize,
                true,
            ),
            Err(Refusal::NotApproved | Refusal::Guardrail)
                if name.parent().is_some() && rules.discovery_root(&name) != Some(&name) =>
            {
                (&mut self.outside, MAX_EXTERNAL, false)
            }
            _ => return,
        };
        set.insert(name);
        // The first in order are kept, so the cut is the same in every run, and comes before any lookup.
        if set.len() > cap {
            set.pop_last();
            self.cut |= inside;
        }
    }

    pub(super) fn url(&mut self, cx: &StageContext, url: &Url) {
        let Some(site) = Site::of(url) else { return };
        if let Host::Name(name) = &site.host {
            self.named(cx, name.clone());
        }
        if self.sites.len() < MAX_EXTERNAL && offer::link_to(cx, &site).is_some() {
            self.sites.insert(site);
        }
    }

    /// The in-scope names in free text. The rest is mostly code that looks like a name.
    pub(super) fn text(&mut self, cx: &StageContext, text: &str) {
        let policy = cx.gate.policy();
        for name in names::in_text(text).filter(|name| policy.rules.discovery_root(name).is_some())
        {
            self.named(cx, name);
        }
    }

    /// Hands the names on, each linked to the asset that named it. Gives the keys of those in scope.
    pub(super) fn offer(
        self,
        cx: &StageContext,
        stage: Stage,
        source: &str,
        from: &AssetKey,
        relation: Relation,
        out: &mut TaskOutput,
    ) -> Vec<AssetKey> {
        if self.cut {
            out.gap(
                stage,
                GapKind::CapHit,
                &from.value,
                "it names more hosts than max_names_per_lead",
            );
        }
        for outsider in &self.outside {
            out.found.child(
                from,
                relation,
                &AssetKey::new(AssetType::ExternalDomain, outsider),
                source,
            );
        }
        out.tasks.extend(
            self.sites
                .iter()
                .filter_map(|site| offer::link_to(cx, site)),
        );
        let origin = Origin::new(source, from);
        // That a site names its own host is no evidence for that host.
        let others = self
            .inside
            .iter()
            .filter(|lead| from.on_host().as_ref().and_then(Host::name) != Some(lead));
        let taken: Vec<AssetKey> = others
            .filter(|lead| name(cx, lead, &origin, out))
            .map(AssetKey::name)
            .collect();
        taken
            .iter()
            .for_each(|key| out.found.link(from, relation, key));
        taken
    }
}

const MAX_EXTERNAL: usize = 50;
