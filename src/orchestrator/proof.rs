//! The TXT record that shows control of a domain.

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

pub fn record_name(root: &DomainName) -> String {
    format!("{LABEL}.{root}")
}

pub fn record_value(project: &Project) -> String {
    format!("vedette-verify={}", project.proof_token)
}

/// The domains whose proof covers these entries.
pub fn roots<'a>(entries: impl Iterator<Item = &'a Entry>) -> BTreeSet<DomainName> {
    scope::groups(entries)
        .into_iter()
        .map(|group| group.root)
        .collect()
}

/// Looks for each root's record, there and then at its registrable domain. No answer is kept for later.
pub async fn look(
    settings: &Settings,
    project: &Project,
    roots: BTreeSet<DomainName>,
) -> Vec<(DomainName, DomainProof)> {
    // These lookups are no scan, so they need not wait for the window.
    let gate = Gate::new(Policy {
        settings: Settings {
            window: None,
            ..settings.clone()
        },
        ..Policy::default()
    });
    let (gate, wanted) = (&gate, &record_value(project));
    let looks = stream::iter(roots).map(|root| async move {
        let places: BTreeSet<DomainName> = [Some(root.clone()), root.registrable()]
            .into_iter()
            .flatten()
            .collect();
        let mut proof = DomainProof::Missing;
        for name in places.into_iter().filter_map(|place| place.child(LABEL)) {
            let answer = gate.lookup(&name, RecordType::TXT).await;
            if answer.texts().any(|text| text.trim() == wanted) {
                return (root, DomainProof::Found);
            }
            proof = if answer.is_known() {
                proof
            } else {
                DomainProof::Unknown
            };
        }
        (root, proof)
    });
    looks.buffered(32).collect().await
}

/// Why a project that requires proofs may not run now, if it may not.
pub(super) async fn fault(policy: &Policy, project: &Project) -> Option<String> {
    if !policy.settings.require_proof {
        return None;
    }
    let roots = roots(policy.rules.entries().into_iter());
    look(&policy.settings, project, roots)
        .await
        .into_iter()
        .find_map(|(root, proof)| match proof {
            DomainProof::Found => None,
            DomainProof::Missing => Some(format!(
                "the TXT proof at {} is missing",
                record_name(&root)
            )),
            DomainProof::Unknown => Some(format!(
                "the lookup of the TXT proof at {} failed; mend the resolver and try again",
                record_name(&root)
            )),
        })
}

const LABEL: &str = "_vedette-verify";

#[deprecated(note = "renamed to `DomainProof`")]
pub type Proof = DomainProof;
