//! Filters the names that sources and targets mention. A lead suggests where to look; it never
//! widens the scope.

use std::collections::BTreeSet;

use url::Url;

use super::{StageContext, Task, TaskOutput, follow_up};
use crate::inspect::names;
use crate::model::{AssetKey, AssetType, DomainName, GapKind, Host, Origin, Relation, Site, Stage};
use crate::scope::Refusal;

/// The names that one certificate, site or set of DNS records mentions.
#[derive(Debug, Default)]
pub(super) struct Leads {
    in_scope: BTreeSet<DomainName>,
    external: BTreeSet<DomainName>,
    sites: BTreeSet<Site>,
    truncated: bool,
}

/// Queues a lookup of `name` if the scope admits it and it is a valid host name, and returns
/// whether it did. Only a wildcard entry can add names this way, because the hosts of exact entries
/// are all seeds.
pub(super) fn queue_name(
    cx: &StageContext,
    name: &DomainName,
    origin: &Origin,
    out: &mut TaskOutput,
) -> bool {
    let accepted = name.is_hostname() && cx.gate.policy().rules.admits(name);
    if accepted {
        out.found.lead(&AssetKey::name(name)).from(origin.clone());
        out.tasks.push(Task::Resolve { name: name.clone() });
    }
    accepted
}

impl Leads {
    /// Adds a name that the target states explicitly. A name outside the scope is recorded as an
    /// external domain.
    pub(super) fn add_name(&mut self, cx: &StageContext, name: DomainName) {
        let rules = &cx.gate.policy().rules;
        let (set, cap, in_scope) = match rules.check_host(&name.clone().into()) {
            Ok(_) if name.is_hostname() => (
                &mut self.in_scope,
                cx.settings.max_names_per_lead as usize,
                true,
            ),
            Err(Refusal::NotApproved | Refusal::Guardrail)
                if name.parent().is_some() && rules.discovery_root(&name) != Some(&name) =>
            {
                (&mut self.external, MAX_EXTERNAL, false)
            }
            _ => return,
        };
        set.insert(name);
        // The first names in sorted order are kept, so that every run keeps the same ones. The
        // limit applies before any lookup.
        if set.len() > cap {
            set.pop_last();
            self.truncated |= in_scope;
        }
    }

    /// Adds a URL's host, and its site if that is on a port that would not be scanned otherwise.
    pub(super) fn add_url(&mut self, cx: &StageContext, url: &Url) {
        let Some(site) = Site::of(url) else { return };
        if let Host::Name(name) = &site.host {
            self.add_name(cx, name.clone());
        }
        if self.sites.len() < MAX_EXTERNAL && follow_up::linked_port_task(cx, &site).is_some() {
            self.sites.insert(site);
        }
    }

    /// Adds the in-scope names in free text. Other matches are mostly code that looks like a name.
    pub(super) fn add_text(&mut self, cx: &StageContext, text: &str) {
        let policy = cx.gate.policy();
        for name in names::in_text(text).filter(|name| policy.rules.discovery_root(name).is_some())
        {
            self.add_name(cx, name);
        }
    }

    /// Queues the names, and links each to the asset that mentioned it. Returns the keys of those
    /// that are in scope.
    pub(super) fn queue(
        self,
        cx: &StageContext,
        stage: Stage,
        source: &str,
        from: &AssetKey,
        relation: Relation,
        out: &mut TaskOutput,
    ) -> Vec<AssetKey> {
        if self.truncated {
            out.gap(
                stage,
                GapKind::CapHit,
                &from.value,
                "it names more hosts than max_names_per_lead",
            );
        }
        for domain in &self.external {
            out.found.child(
                from,
                relation,
                &AssetKey::new(AssetType::ExternalDomain, domain),
                source,
            );
        }
        out.tasks.extend(
            self.sites
                .iter()
                .filter_map(|site| follow_up::linked_port_task(cx, site)),
        );
        let origin = Origin::new(source, from);
        // A site that mentions its own host is no evidence for that host.
        let others = self
            .in_scope
            .iter()
            .filter(|lead| from.on_host().as_ref().and_then(Host::name) != Some(lead));
        let accepted: Vec<AssetKey> = others
            .filter(|lead| queue_name(cx, lead, &origin, out))
            .map(AssetKey::name)
            .collect();
        for key in &accepted {
            out.found.link(from, relation, key);
        }
        accepted
    }
}

const MAX_EXTERNAL: usize = 50;
