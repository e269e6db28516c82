//! What stages report about assets. A run collects observations in a draft, which is published as a
//! version.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Answers, AssetKey, Attribute, Attributes, Edge, Evidence, Finding, Proof, Relation, secrets,
    text,
};

super::vocabulary! {
    /// What a run knows of an asset. Of several reports the strongest, which is the last here, stands.
    #[derive(Default)]
    pub enum Presence {
        /// Something named it, and nothing has answered for it.
        #[default]
        Lead,
        /// A resolver or a server has denied it.
        Gone,
        Seen,
    }
}

super::vocabulary! {
    #[derive(Default)]
    pub enum Direction { #[default] Out, In }
}

/// Why an asset is believed to belong to the estate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub source: String,
    /// The asset that led to this one, or `None` for a seed of the scope.
    pub parent: Option<AssetKey>,
}

/// All that has been reported of one asset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub presence: Presence,
    /// Whether the asset stays in the graph whatever its presence, as a seed or a name in a live
    /// certificate does.
    pub kept: bool,
    /// A patch to the known attributes: `null` clears one, and one that is left out is carried
    /// forward.
    pub attributes: Attributes,
    pub sources: BTreeSet<String>,
    /// The first origin that was reported.
    pub origin: Option<Origin>,
    #[serde(default)]
    pub answers: Answers,
    /// Set if the asset is a finding that a check or another tool has reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Box<Finding>>,
}

/// States that the run has reported every edge of this kind, so that any other such edge is gone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CompleteEdgeSet {
    pub asset: AssetKey,
    pub relation: Relation,
    pub direction: Direction,
}

/// A batch of reports.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observations {
    #[serde(with = "super::pairs")]
    pub assets: BTreeMap<AssetKey, Observation>,
    pub edges: BTreeSet<Edge>,
    /// The edge sets that this batch reports completely.
    pub settled: BTreeSet<CompleteEdgeSet>,
    /// What the deprecated [`Self::check_concluded`] has recorded. The stages leave it empty.
    #[serde(with = "super::pairs")]
    pub checked: BTreeMap<AssetKey, BTreeSet<String>>,
}

impl Origin {
    pub fn new(source: &str, parent: &AssetKey) -> Self {
        Self {
            source: source.to_owned(),
            parent: Some(parent.clone()),
        }
    }

    pub fn scope() -> Self {
        Self {
            source: "scope".to_owned(),
            parent: None,
        }
    }
}

impl Observation {
    pub const SECOND_HAND: &str = "second_hand";

    pub fn from(&mut self, origin: Origin) -> &mut Self {
        self.sources.insert(origin.source.clone());
        self.origin.get_or_insert(origin);
        self
    }

    pub fn keep(&mut self) -> &mut Self {
        self.kept = true;
        self
    }

    /// Sets an attribute. `None` or an empty list clears it.
    pub fn set_attribute(&mut self, name: Attribute, value: impl Serialize) -> &mut Self {
        self.set_named(name.as_str(), value)
    }

    /// Records what a provider or an external scanner says of the asset, apart from what Vedette
    /// saw.
    pub(crate) fn set_reported_by(&mut self, source: &str, value: impl Serialize) -> &mut Self {
        self.set_named(&format!("reported_by_{source}"), value)
    }

    /// Sets an attribute whose name is known only at run time. Its text is masked, cleaned and
    /// capped in that order, because a secret that has been cut can no longer be recognised.
    pub fn set_named(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        let mut value = serde_json::to_value(value).unwrap_or_default();
        secrets::mask_value(&mut value);
        let value = match value {
            Value::Array(items) if items.is_empty() => Value::Null,
            value => bounded(value),
        };
        self.attributes.insert(name.to_owned(), value);
        self
    }

    /// Returns whether this reports the asset, rather than a probe that found nothing.
    pub(crate) fn is_report(&self) -> bool {
        self.presence == Presence::Seen
            || (self.presence == Presence::Lead && !self.sources.is_empty())
    }

    /// Records the resolver or server at which the asset was seen. The caller may add the
    /// attributes that are needed to recognise it there again.
    pub(crate) fn at(&mut self, place: SocketAddr) -> &mut Attributes {
        self.answers.places.entry(place).or_default()
    }

    pub fn merge(&mut self, mut later: Self) {
        if self.outranks(&later) {
            later
                .attributes
                .retain(|name, _| !self.attributes.contains_key(name));
            later.finding = self.finding.take().or(later.finding);
        }
        self.presence = self.presence.max(later.presence);
        self.kept |= later.kept;
        self.attributes.extend(later.attributes);
        self.finding = later.finding.or(self.finding.take());
        self.answers.merge(later.answers);
        self.sources.extend(later.sources);
        self.origin = self.origin.take().or(later.origin);
    }

    /// Returns the `known` attributes with this observation applied to them.
    pub fn applied_to(&self, mut known: Attributes) -> Attributes {
        known.extend(self.attributes.clone());
        if let Some(finding) = &self.finding {
            known.extend(finding.to_attributes());
        }
        known.retain(|_, value| !value.is_null());
        known.sort_keys();
        known
    }

    /// Returns whether this observation takes precedence when the addresses of a name disagree.
    ///
    /// The result must not depend on which address responded first. A sighting wins over a lead,
    /// then the higher severity wins, then the lower address.
    fn outranks(&self, other: &Self) -> bool {
        let rank = |it: &Self| {
            let severity = it.finding.as_ref().map(|finding| finding.severity);
            Some((
                it.presence,
                severity,
                Reverse(*it.answers.places.keys().next()?),
            ))
        };
        let (Some(own), Some(other)) = (rank(self), rank(other)) else {
            return false;
        };
        own > other && (own.2 != other.2 || own.1 != other.1)
    }
}

impl Observations {
    /// Reports an asset that something has named, but that has not been seen yet.
    pub fn lead(&mut self, key: &AssetKey) -> &mut Observation {
        self.report(key, Presence::Lead)
    }

    /// Reports an asset that another tool has seen. It stays marked as second-hand until a run sees
    /// it, and never changes what a run has seen.
    pub fn imported(&mut self, key: &AssetKey) -> &mut Observation {
        self.lead(key)
            .keep()
            .set_attribute(Attribute::SecondHand, true)
    }

    pub fn seen(&mut self, key: &AssetKey) -> &mut Observation {
        self.report(key, Presence::Seen)
    }

    /// Records the result of probing an asset or a finding. This is the only way to report that one
    /// is gone.
    pub(crate) fn record(&mut self, key: &AssetKey, evidence: Evidence) -> &mut Observation {
        match evidence {
            Evidence::Present => self.seen(key),
            Evidence::Absent(proof) => {
                let observation = self.report(key, Presence::Gone);
                observation.answers.deny(proof);
                observation
            }
            Evidence::Unknown(reason) => {
                let observation = self.lead(key);
                observation.answers.unknown = Some(reason);
                observation
            }
        }
    }

    #[deprecated(
        note = "it asserts an absence without saying who answered; let a run look at the asset"
    )]
    pub fn gone(&mut self, key: &AssetKey) -> &mut Observation {
        self.record(key, Evidence::Absent(Proof::asserted()))
    }

    pub fn link(&mut self, from: &AssetKey, relation: Relation, to: &AssetKey) {
        self.edges.insert(Edge {
            from: from.clone(),
            relation,
            to: to.clone(),
        });
    }

    /// Reports `child` as seen, found by `source` through `parent`, and links the two.
    pub fn child(
        &mut self,
        parent: &AssetKey,
        relation: Relation,
        child: &AssetKey,
        source: &str,
    ) -> &mut Observation {
        self.link(parent, relation, child);
        self.seen(child).from(Origin::new(source, parent))
    }

    /// States that one complete response has named every outgoing edge of this kind, so that any
    /// other is gone.
    pub(crate) fn replace_edges(&mut self, asset: &AssetKey, relation: Relation, answer: &Proof) {
        if answer.doubt().is_none() {
            self.settled.insert(CompleteEdgeSet {
                asset: asset.clone(),
                relation,
                direction: Direction::Out,
            });
        }
    }

    #[deprecated(
        note = "it replaces edges without saying who answered; let a run look at the asset"
    )]
    pub fn settle(&mut self, asset: &AssetKey, relation: Relation, direction: Direction) {
        self.settled.insert(CompleteEdgeSet {
            asset: asset.clone(),
            relation,
            direction,
        });
    }

    /// Reports a finding. Its secrets must already be masked, because its instance is part of its
    /// key.
    pub fn finding(&mut self, finding: &Finding) {
        let observation = self.child(
            &finding.asset,
            Relation::HasVulnerability,
            &finding.key(),
            &finding.check,
        );
        observation.finding = Some(Box::new(bounded_finding(finding.clone())));
    }

    /// Returns the assets and findings that have an undoubted proof of absence.
    pub(crate) fn denied(&self) -> impl Iterator<Item = &AssetKey> {
        let is_denied = |it: &Observation| {
            it.answers
                .denials
                .iter()
                .any(|proof| proof.doubt().is_none())
        };
        self.assets
            .iter()
            .filter(move |(_, it)| is_denied(it))
            .map(|(key, _)| key)
    }

    /// Marks every proof of absence as doubtful, so that a person must accept it, and replaces no
    /// edges.
    pub(crate) fn doubt_denials(&mut self, doubt: &str) {
        self.settled.clear();
        for Observation { answers, .. } in self.assets.values_mut() {
            answers.denials = answers
                .denials
                .drain(..)
                .map(|proof| proof.doubted(Some(doubt)))
                .collect();
        }
    }

    /// Turns the denial of an asset into an unknown.
    pub(crate) fn withdraw_denial(&mut self, key: &AssetKey, reason: &str) {
        let Some(observation) = self.assets.get_mut(key) else {
            return;
        };
        observation.answers.denials.clear();
        observation.answers.unknown = Some(reason.to_owned());
        if observation.presence == Presence::Gone {
            observation.presence = Presence::Lead;
        }
    }

    #[deprecated(note = "it fixes findings without saying who answered; retest them in a run")]
    pub fn check_concluded(&mut self, asset: &AssetKey, check: &str) {
        self.checked
            .entry(asset.clone())
            .or_default()
            .insert(check.to_owned());
    }

    pub fn merge(&mut self, later: Self) {
        for (key, observation) in later.assets {
            self.assets.entry(key).or_default().merge(observation);
        }
        self.edges.extend(later.edges);
        self.settled.extend(later.settled);
        for (key, checks) in later.checked {
            self.checked.entry(key).or_default().extend(checks);
        }
    }

    fn report(&mut self, key: &AssetKey, presence: Presence) -> &mut Observation {
        let observation = self.assets.entry(key.clone()).or_default();
        observation.presence = observation.presence.max(presence);
        observation
    }
}

/// Cleans and caps all in a finding that may quote a target. Its asset's value is an identity that
/// was capped when it was made, and must not be cut here.
fn bounded_finding(mut finding: Finding) -> Finding {
    for field in [
        &mut finding.check,
        &mut finding.instance,
        &mut finding.title,
    ] {
        *field = text::clean(field, MAX_TEXT);
    }
    if let Value::Object(evidence) = bounded(std::mem::take(&mut finding.evidence).into()) {
        finding.evidence = evidence;
    }
    if let Some(advisory) = &mut finding.advisory {
        advisory.cwes.truncate(MAX_CATALOGUE_IDS);
        advisory.cves.truncate(MAX_CATALOGUE_IDS);
        for cve in &mut advisory.cves {
            *cve = text::clean(cve, MAX_CATALOGUE_ID_CHARS);
        }
    }
    finding
}

/// Cleans every string in a value, and truncates the value at [`MAX_ATTRIBUTE_BYTES`].
fn bounded(value: Value) -> Value {
    fn fit(value: Value, budget: &mut usize) -> Value {
        *budget = budget.saturating_sub(4);
        let text = |text: &str, budget: &mut usize| {
            let cleaned = text::clean(text, MAX_TEXT);
            *budget = budget.saturating_sub(cleaned.len());
            cleaned
        };
        match value {
            Value::String(raw) => text(&raw, budget).into(),
            Value::Array(items) => items
                .into_iter()
                .map_while(|item| (*budget > 0).then(|| fit(item, budget)))
                .collect(),
            Value::Object(fields) => {
                let kept = fields.into_iter().map_while(|(name, item)| {
                    (*budget > 0).then(|| (text(&name, budget), fit(item, budget)))
                });
                Value::Object(kept.collect())
            }
            other => other,
        }
    }
    fit(value, &mut { MAX_ATTRIBUTE_BYTES })
}

const MAX_CATALOGUE_IDS: usize = 80;
const MAX_CATALOGUE_ID_CHARS: usize = 40;
const MAX_TEXT: usize = 300;
const MAX_ATTRIBUTE_BYTES: usize = 1500;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::AssetType;

    #[test]
    fn a_sighting_outweighs_an_absence_in_either_order() {
        let key = AssetKey::new(AssetType::Subdomain, "a.acme.test");
        let mut batch = Observations::default();
        batch.seen(&key);
        assert_eq!(
            batch
                .record(&key, Evidence::Absent(Proof::asserted()))
                .presence,
            Presence::Seen
        );
    }

    #[test]
    fn addresses_that_disagree_give_the_same_result_in_either_order() {
        let report = |address: &str, severity: &str| {
            let mut observation = Observation {
                presence: Presence::Seen,
                ..Observation::default()
            };
            observation.finding = Some(Box::new(Finding {
                check: "exposed_git".to_owned(),
                host: "acme.test".parse().unwrap(),
                asset: AssetKey::new(AssetType::Url, "https://acme.test"),
                instance: String::new(),
                title: address.to_owned(),
                severity: severity.parse().unwrap(),
                evidence: Attributes::new(),
                advisory: None,
            }));
            observation.at(address.parse().unwrap());
            observation
        };
        for (severities, describes) in [
            (["low", "low"], "192.0.2.1:80"),
            (["low", "high"], "192.0.2.2:80"),
        ] {
            let reports = [
                report("192.0.2.1:80", severities[0]),
                report("192.0.2.2:80", severities[1]),
            ];
            for [first, second] in [[0, 1], [1, 0]] {
                let mut merged = reports[first].clone();
                merged.merge(reports[second].clone());
                assert_eq!(
                    (
                        merged.finding.unwrap().title.as_str(),
                        merged.answers.places.len()
                    ),
                    (describes, 2)
                );
            }
        }
    }

    #[test]
    fn what_was_not_looked_at_is_carried_forward() {
        let known = json!({ "mx": ["old"], "txt": ["kept"] })
            .as_object()
            .unwrap()
            .clone();
        let mut observation = Observation::default();
        observation
            .set_named("mx", Vec::<String>::new())
            .set_named("a", ["192.0.2.1"]);
        assert_eq!(
            Value::Object(observation.applied_to(known)),
            json!({ "a": ["192.0.2.1"], "txt": ["kept"] })
        );
    }

    #[test]
    fn a_secret_across_the_cut_is_masked() {
        let key = secrets::made_up("ghp_", "abcdefghijklmnopqrstuvwxyz0123456789", 36);
        let mut observation = Observation::default();
        observation.set_named("txt", [format!("{} {key}", "x".repeat(MAX_TEXT - 30))]);
        assert!(
            !observation.attributes["txt"]
                .to_string()
                .contains(&key[..12])
        );
    }

    #[test]
    fn attributes_are_cleaned_and_capped_at_any_depth() {
        let mut observation = Observation::default();
        observation
            .set_named("headers", json!({ "x\u{200b}": ["a\u{7}b"] }))
            .set_named("many", vec!["x".repeat(999); 999]);
        assert_eq!(observation.attributes["headers"], json!({ "x": ["ab"] }));
        assert!(observation.attributes["many"].to_string().len() < 2000);
    }
}
