//! Tells a real name from the answer of a wildcard: fixed or rotating, by address or by CNAME, whole or by pattern.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::join_all;
use ipnet::IpNet;
use tokio::sync::OnceCell;

use super::view::{Monitor, Resolvers};
use crate::model::{DomainName, random_word};
use crate::net::Gate;
use crate::net::dns::{DnsAnswer, DnsOutcome, RecordType, Resolution};

/// What made-up names answer, learnt once for each shape.
pub(super) struct Wildcards {
    gate: Arc<Gate>,
    resolvers: Arc<Monitor<Resolvers>>,
    /// By the epoch of the resolvers' view too, since what was learnt from a bad resolver must be learnt again.
    profiles: parking_lot::Mutex<HashMap<(Shape, u64), SharedProfile>>,
    /// For each branch whose default site differs from one made-up name to the next, how many names have stood out from it.
    pub(super) unsteady_branches: parking_lot::Mutex<HashMap<DomainName, usize>>,
}

type SharedProfile = Arc<OnceCell<Arc<Profile>>>;

/// Names of the form `before` + anything + `after`, directly below a branch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    branch: DomainName,
    before: String,
    after: String,
    filling: Filling,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Filling {
    Word,
    Digits,
    /// A letter for each `a` of this pattern, and a digit for each `0`.
    Like(String),
}

#[derive(Debug, Default)]
pub(super) struct Profile {
    /// What a made-up name gives when it gives no record. `Unknown` if no lookup was answered.
    pub(super) baseline: DnsOutcome,
    pub(super) addresses: BTreeSet<IpAddr>,
    /// The first CNAME targets.
    pub(super) aliases: BTreeSet<DomainName>,
    /// New answers were still turning up when sampling stopped.
    pub(super) endless: bool,
    /// Whether names two labels down are answered too, as the standard has it.
    pub(super) deep: bool,
}

impl Wildcards {
    pub(super) fn new(gate: Arc<Gate>, resolvers: Arc<Monitor<Resolvers>>) -> Self {
        Self {
            gate,
            resolvers,
            profiles: Default::default(),
            unsteady_branches: Default::default(),
        }
    }

    pub(super) async fn profile(&self, shape: Shape) -> Arc<Profile> {
        let key = (shape, self.resolvers.epoch());
        let cell = self.profiles.lock().entry(key.clone()).or_default().clone();
        let profile = cell
            .get_or_init(|| async { Arc::new(Profile::sample(&self.gate, &key.0).await) })
            .await
            .clone();
        if profile.baseline == DnsOutcome::Unknown {
            self.profiles.lock().remove(&key);
        }
        profile
    }

    /// Whether a guess was answered only because its server answers every name of that shape, such as `pr-*`.
    pub(super) async fn by_pattern(&self, name: &DomainName, answer: &DnsAnswer) -> bool {
        if let Some(shape) = Shape::like(name)
            && self.profile(shape).await.explains(answer)
        {
            return true;
        }
        for shape in Shape::around(name) {
            let Some(sibling) = shape.instance() else {
                continue;
            };
            if self.gate.resolve(&sibling).await.is_positive()
                && self.profile(shape).await.explains(answer)
            {
                return true;
            }
        }
        false
    }
}

impl Shape {
    pub(super) fn under(branch: &DomainName) -> Self {
        Self {
            branch: branch.clone(),
            before: String::new(),
            after: String::new(),
            filling: Filling::Word,
        }
    }

    /// Labels as long as this name's, with letters, digits and hyphens in the same places.
    pub(super) fn like(name: &DomainName) -> Option<Self> {
        let class = |c: char| match c {
            'a'..='z' => 'a',
            '0'..='9' => '0',
            other => other,
        };
        Some(Self {
            filling: Filling::Like(name.first_label().chars().map(class).collect()),
            ..Self::under(&name.parent()?)
        })
    }

    pub(super) fn instance(&self) -> Option<DomainName> {
        let draw = |class: char| match class {
            'a' => rand::random_range('a'..='z'),
            '0' => rand::random_range('0'..='9'),
            other => other,
        };
        let filling = match &self.filling {
            Filling::Word => random_word(),
            Filling::Digits => rand::random_range(10_000..100_000).to_string(),
            Filling::Like(pattern) => pattern.chars().map(draw).collect(),
        };
        self.branch
            .child(&format!("{}{filling}{}", self.before, self.after))
    }

    /// The shapes that a name fits, widest first: with its number or one of its words made up, or with more at either end.
    fn around(name: &DomainName) -> Vec<Self> {
        let (Some(branch), label) = (name.parent(), name.first_label()) else {
            return Vec::new();
        };
        let shape = |before: &str, after: &str, filling| Self {
            branch: branch.clone(),
            before: before.into(),
            after: after.into(),
            filling,
        };
        let mut shapes = Vec::new();
        if let Some((before, number, after)) = last_number(label) {
            // Five digits are what is made up, so such a number could be a real host's.
            shapes.extend((number.len() != 5).then(|| shape(before, after, Filling::Digits)));
        }
        let mut start = 0;
        for word in label.split('-').filter(|word| *word != label).take(4) {
            shapes.push(shape(
                &label[..start],
                &label[start + word.len()..],
                Filling::Word,
            ));
            start += word.len() + 1;
        }
        shapes.extend([
            shape(label, "", Filling::Word),
            shape("", label, Filling::Word),
        ]);
        shapes
    }
}

impl Profile {
    pub(super) fn is_wildcard(&self) -> bool {
        !self.addresses.is_empty() || !self.aliases.is_empty()
    }

    /// Whether a made-up name could have given this answer.
    pub(super) fn explains(&self, answer: &DnsAnswer) -> bool {
        if let Some(alias) = answer.aliases.first() {
            let sibling = |known: &DomainName| known.parent() == alias.parent();
            return self.aliases.contains(alias)
                || (self.endless && self.aliases.iter().any(sibling));
        }
        if !self.aliases.is_empty() || answer.records.is_empty() {
            return false;
        }
        if !self.endless {
            return answer
                .addresses()
                .all(|address| self.addresses.contains(&address));
        }
        // An endless pool is known only by its neighbourhood; one that is spread everywhere explains anything.
        let near = |address: IpAddr| {
            IpNet::new(address, if address.is_ipv4() { 16 } else { 32 })
                .map(|net| net.trunc())
                .ok()
        };
        let neighbourhoods: BTreeSet<_> = self
            .addresses
            .iter()
            .map(|address| near(*address))
            .collect();
        neighbourhoods.len() > 24
            || answer
                .addresses()
                .any(|address| neighbourhoods.contains(&near(address)))
    }

    pub(super) fn explains_all(&self, resolution: &Resolution) -> bool {
        resolution.is_positive()
            && [resolution.a(), resolution.aaaa()]
                .iter()
                .all(|answer| !answer.is_positive() || self.explains(answer))
    }

    /// Samples until many answers in a row add nothing: the more answers there are, the more in a row.
    async fn sample(gate: &Gate, shape: &Shape) -> Self {
        let mut profile = Self::default();
        // A short made-up label may be a real host's, so such a shape is a wildcard only if many in a row are answered.
        for _ in (0..LOOKALIKES).filter(|_| matches!(shape.filling, Filling::Like(_))) {
            let Some(name) = shape.instance() else { break };
            let answer = gate.lookup(&name, RecordType::A).await;
            if !answer.is_positive() {
                return Self {
                    baseline: answer.outcome,
                    ..profile
                };
            }
        }
        let (mut taken, mut quiet) = (0, 0);
        let mut first_size = None;
        loop {
            let names: Vec<DomainName> = (0..if taken == 0 { 3 } else { 8 })
                .filter_map(|_| shape.instance())
                .collect();
            for resolution in join_all(names.iter().map(|name| gate.resolve(name))).await {
                let before = profile.size();
                profile.learn(&resolution);
                quiet = if profile.size() == before {
                    quiet + 1
                } else {
                    0
                };
                first_size.get_or_insert(profile.size());
            }
            taken += 8;
            if !profile.is_wildcard() {
                return profile;
            }
            let needed = if first_size == Some(profile.size()) {
                10
            } else {
                24 + 12 * profile.size()
            };
            profile.endless = quiet < needed && taken >= MAX_SAMPLES;
            if quiet >= needed || profile.endless {
                break;
            }
        }
        if let Some(deeper) = shape.instance().and_then(|name| name.child(&random_word())) {
            profile.deep = gate.resolve(&deeper).await.is_positive();
        }
        profile
    }

    fn learn(&mut self, resolution: &Resolution) {
        match resolution.aliases().first() {
            Some(alias) => drop(self.aliases.insert(alias.clone())),
            None => self.addresses.extend(resolution.addresses()),
        }
        if resolution.a().is_known() || resolution.is_positive() {
            self.baseline = if resolution.is_positive() {
                DnsOutcome::NoData
            } else {
                resolution.a().outcome
            };
        }
    }

    fn size(&self) -> usize {
        self.addresses.len() + self.aliases.len()
    }
}

/// What comes before a label's last run of digits, that run, and what follows it.
pub(super) fn last_number(label: &str) -> Option<(&str, &str, &str)> {
    let (through, after) =
        label.split_at(label.trim_end_matches(|c: char| !c.is_ascii_digit()).len());
    let (before, number) =
        through.split_at(through.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    (!number.is_empty()).then_some((before, number, after))
}

const MAX_SAMPLES: usize = 400;
const LOOKALIKES: usize = 6;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::dns::Record;

    fn answer(addresses: &[&str]) -> DnsAnswer {
        let records = addresses
            .iter()
            .map(|address| Record::Address(address.parse().unwrap()))
            .collect();
        DnsAnswer {
            outcome: DnsOutcome::Records,
            records,
            ..DnsAnswer::default()
        }
    }

    #[test]
    fn a_pool_explains_only_its_own_addresses_unless_it_is_endless() {
        let mut profile = Profile {
            addresses: answer(&["192.0.2.1", "192.0.2.2"]).addresses().collect(),
            ..Profile::default()
        };
        assert!(
            profile.explains(&answer(&["192.0.2.2"])) && !profile.explains(&answer(&["192.0.2.3"]))
        );
        profile.endless = true;
        assert!(
            profile.explains(&answer(&["192.0.2.3"]))
                && !profile.explains(&answer(&["198.51.100.1"]))
        );
    }

    #[test]
    fn a_name_is_varied_in_its_number_its_words_and_its_ends() {
        let shapes = Shape::around(&"pr-12-app.acme.test".parse().unwrap());
        let globs: Vec<String> = shapes
            .iter()
            .map(|shape| format!("{}*{}", shape.before, shape.after))
            .collect();
        assert_eq!(
            globs,
            [
                "pr-*-app",
                "*-12-app",
                "pr-*-app",
                "pr-12-*",
                "pr-12-app*",
                "*pr-12-app"
            ]
        );
    }
}
