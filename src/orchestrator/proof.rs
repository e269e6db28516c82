//! Proof of domain ownership: the TXT record that shows control of a domain.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};

use crate::model::{DomainName, vocabulary};
use crate::net::dns::RecordType;
use crate::net::{Gate, Policy};
use crate::scope::{self, Entry};
use crate::settings::Settings;
use crate::store::Project;

vocabulary! {
    /// `unknown`: the lookup failed, which counts as no proof.
    pub enum DomainProof { Found, Missing, Unknown }
}

/// Returns the name at which the TXT record for `root` is expected.
pub fn record_name(root: &DomainName) -> String {
    format!("{LABEL}.{root}")
}

/// Returns the text that the TXT record must hold.
pub fn record_value(project: &Project) -> String {
    format!("vedette-verify={}", project.proof_token)
}

/// Returns the domains whose proofs cover these entries.
pub fn roots<'a>(entries: impl Iterator<Item = &'a Entry>) -> BTreeSet<DomainName> {
    scope::groups(entries)
        .into_iter()
        .map(|group| group.root)
        .collect()
}

/// Looks up the record of each root, at the root and at its registrable domain. Answers are not
/// cached.
pub async fn look_up(
    settings: &Settings,
    project: &Project,
    roots: BTreeSet<DomainName>,
) -> Vec<(DomainName, DomainProof)> {
    // These lookups are not a scan, so they ignore the time window.
    let gate = Gate::new(Policy {
        settings: Settings {
            window: None,
            ..settings.clone()
        },
        ..Policy::default()
    });
    let (gate, wanted) = (&gate, &record_value(project));
    let lookups = stream::iter(roots).map(|root| async move {
        let domains: BTreeSet<DomainName> = [Some(root.clone()), root.registrable()]
            .into_iter()
            .flatten()
            .collect();
        let mut proof = DomainProof::Missing;
        for name in domains.into_iter().filter_map(|domain| domain.child(LABEL)) {
            let answer = gate.lookup(&name, RecordType::TXT).await;
            if answer.texts().any(|text| text.trim() == wanted) {
                return (root, DomainProof::Found);
            }
            if !answer.is_known() {
                proof = DomainProof::Unknown;
            }
        }
        (root, proof)
    });
    lookups.buffered(32).collect().await
}

/// Returns the reason to refuse a run, if the project requires proofs and one is not found.
pub(super) async fn refusal(policy: &Policy, project: &Project) -> Option<String> {
    if !policy.settings.require_proof {
        return None;
    }
    let roots = roots(policy.rules.entries().into_iter());
    look_up(&policy.settings, project, roots)
        .await
        .into_iter()
        .find_map(|(root, proof)| match proof {
            DomainProof::Found => None,
            DomainProof::Missing => Some(format!(
                "the TXT proof at {} is missing",
                record_name(&root)
            )),
            DomainProof::Unknown => Some(format!(
                "the lookup of the TXT proof at {} failed; fix the resolver and try again",
                record_name(&root)
            )),
        })
}

const LABEL: &str = "_vedette-verify";

#[deprecated(note = "renamed to `look_up`")]
pub async fn look(
    settings: &Settings,
    project: &Project,
    roots: BTreeSet<DomainName>,
) -> Vec<(DomainName, DomainProof)> {
    look_up(settings, project, roots).await
}

#[deprecated(note = "renamed to `DomainProof`")]
pub type Proof = DomainProof;
