//! Distinguishes a real name from a wildcard DNS answer. The wildcard may be fixed or rotating,
//! return addresses or a CNAME, and match every label or only a pattern.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::join_all;
use ipnet::IpNet;
use tokio::sync::OnceCell;

use super::network_health::{HealthMonitor, ResolverHealth};
use crate::model::{DomainName, random_word};
use crate::net::Gate;
use crate::net::dns::{DnsAnswer, DnsOutcome, RecordType, Resolution};

/// A cache of the answers that random names get, sampled once for each pattern.
pub(super) struct Wildcards {
    gate: Arc<Gate>,
    resolvers: Arc<HealthMonitor<ResolverHealth>>,
    /// The key includes the resolvers' health epoch, because anything that was sampled from a
    /// faulty resolver must be sampled again.
    profiles: parking_lot::Mutex<HashMap<(LabelPattern, u64), SharedProfile>>,
    /// For each branch whose default site varies between random names, the number of names that
    /// have differed from it.
    pub(super) unstable_branches: parking_lot::Mutex<HashMap<DomainName, usize>>,
}

type SharedProfile = Arc<OnceCell<Arc<WildcardProfile>>>;

/// The names of the form `before` + a random part + `after`, directly below a branch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LabelPattern {
    branch: DomainName,
    before: String,
    after: String,
    random_part: RandomPart,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum RandomPart {
    Word,
    Digits,
    /// A random letter for each `a` in this template, and a random digit for each `0`.
    Like(String),
}

/// The answers that random names of one pattern get.
#[derive(Debug, Default)]
pub(super) struct WildcardProfile {
    /// The outcome for a random name when it has no record, or `Unknown` if no lookup was answered.
    pub(super) baseline: DnsOutcome,
    pub(super) addresses: BTreeSet<IpAddr>,
    /// The first CNAME targets.
    pub(super) aliases: BTreeSet<DomainName>,
    /// Whether new answers were still appearing when sampling stopped.
    pub(super) unbounded: bool,
    /// Whether names two labels down are answered too, as the standard has it.
    pub(super) deep: bool,
}

impl Wildcards {
    pub(super) fn new(gate: Arc<Gate>, resolvers: Arc<HealthMonitor<ResolverHealth>>) -> Self {
        Self {
            gate,
            resolvers,
            profiles: Default::default(),
            unstable_branches: Default::default(),
        }
    }

    pub(super) async fn profile(&self, pattern: LabelPattern) -> Arc<WildcardProfile> {
        let key = (pattern, self.resolvers.epoch());
        let cell = self.profiles.lock().entry(key.clone()).or_default().clone();
        let profile = cell
            .get_or_init(|| async { Arc::new(WildcardProfile::sample(&self.gate, &key.0).await) })
            .await
            .clone();
        if profile.baseline == DnsOutcome::Unknown {
            self.profiles.lock().remove(&key);
        }
        profile
    }

    /// Returns whether a guess resolved only because its server answers every name of some pattern,
    /// such as `pr-*`.
    pub(super) async fn matches_partial_wildcard(
        &self,
        name: &DomainName,
        answer: &DnsAnswer,
    ) -> bool {
        if let Some(pattern) = LabelPattern::like(name)
            && self.profile(pattern).await.explains(answer)
        {
            return true;
        }
        for pattern in LabelPattern::around(name) {
            let Some(sibling) = pattern.random_name() else {
                continue;
            };
            if self.gate.resolve(&sibling).await.is_positive()
                && self.profile(pattern).await.explains(answer)
            {
                return true;
            }
        }
        false
    }
}

impl LabelPattern {
    /// Returns the pattern of any label directly below `branch`.
    pub(super) fn under(branch: &DomainName) -> Self {
        Self {
            branch: branch.clone(),
            before: String::new(),
            after: String::new(),
            random_part: RandomPart::Word,
        }
    }

    /// Returns the pattern of labels that are as long as this name's, with letters, digits and
    /// hyphens in the same positions.
    pub(super) fn like(name: &DomainName) -> Option<Self> {
        let class = |c: char| match c {
            'a'..='z' => 'a',
            '0'..='9' => '0',
            other => other,
        };
        Some(Self {
            random_part: RandomPart::Like(name.first_label().chars().map(class).collect()),
            ..Self::under(&name.parent()?)
        })
    }

    pub(super) fn random_name(&self) -> Option<DomainName> {
        let draw = |class: char| match class {
            'a' => rand::random_range('a'..='z'),
            '0' => rand::random_range('0'..='9'),
            other => other,
        };
        let random_part = match &self.random_part {
            RandomPart::Word => random_word(),
            RandomPart::Digits => rand::random_range(10_000..100_000).to_string(),
            RandomPart::Like(template) => template.chars().map(draw).collect(),
        };
        self.branch
            .child(&format!("{}{random_part}{}", self.before, self.after))
    }

    /// Returns the patterns that a name fits, widest first: with its number or one of its words
    /// replaced, or with more text at either end.
    fn around(name: &DomainName) -> Vec<Self> {
        let (Some(branch), label) = (name.parent(), name.first_label()) else {
            return Vec::new();
        };
        let pattern = |before: &str, after: &str, random_part| Self {
            branch: branch.clone(),
            before: before.into(),
            after: after.into(),
            random_part,
        };
        let mut patterns = Vec::new();
        if let Some((before, number, after)) = last_number(label) {
            // Random numbers have five digits, so here a random name could be a real host's.
            if number.len() != 5 {
                patterns.push(pattern(before, after, RandomPart::Digits));
            }
        }
        let mut start = 0;
        for word in label.split('-').filter(|word| *word != label).take(4) {
            patterns.push(pattern(
                &label[..start],
                &label[start + word.len()..],
                RandomPart::Word,
            ));
            start += word.len() + 1;
        }
        patterns.extend([
            pattern(label, "", RandomPart::Word),
            pattern("", label, RandomPart::Word),
        ]);
        patterns
    }
}

impl WildcardProfile {
    pub(super) fn is_wildcard(&self) -> bool {
        !self.addresses.is_empty() || !self.aliases.is_empty()
    }

    /// Returns whether a random name could have received this answer.
    pub(super) fn explains(&self, answer: &DnsAnswer) -> bool {
        if let Some(alias) = answer.aliases.first() {
            let sibling = |known: &DomainName| known.parent() == alias.parent();
            return self.aliases.contains(alias)
                || (self.unbounded && self.aliases.iter().any(sibling));
        }
        if !self.aliases.is_empty() || answer.records.is_empty() {
            return false;
        }
        if !self.unbounded {
            return answer
                .addresses()
                .all(|address| self.addresses.contains(&address));
        }
        // An unbounded pool can be recognised only by its networks. One that spans very many
        // networks could explain any address.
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

    /// Returns whether the wildcard explains both the A and the AAAA answer.
    pub(super) fn explains_all(&self, resolution: &Resolution) -> bool {
        resolution.is_positive()
            && [resolution.a(), resolution.aaaa()]
                .iter()
                .all(|answer| !answer.is_positive() || self.explains(answer))
    }

    /// Resolves random names until many answers in a row add nothing new. The larger the pool, the
    /// more such answers are required.
    async fn sample(gate: &Gate, pattern: &LabelPattern) -> Self {
        let mut profile = Self::default();
        // A short random label may be a real host's, so such a pattern counts as a wildcard only if
        // several in a row resolve.
        let lookalikes = match pattern.random_part {
            RandomPart::Like(_) => LOOKALIKE_SAMPLES,
            RandomPart::Word | RandomPart::Digits => 0,
        };
        for _ in 0..lookalikes {
            let Some(name) = pattern.random_name() else {
                break;
            };
            let answer = gate.lookup(&name, RecordType::A).await;
            if !answer.is_positive() {
                return Self {
                    baseline: answer.outcome,
                    ..profile
                };
            }
        }
        let (mut samples, mut samples_without_news) = (0, 0);
        let mut first_size = None;
        loop {
            let names: Vec<DomainName> = (0..if samples == 0 { 3 } else { 8 })
                .filter_map(|_| pattern.random_name())
                .collect();
            for resolution in join_all(names.iter().map(|name| gate.resolve(name))).await {
                let before = profile.size();
                profile.add_sample(&resolution);
                samples_without_news = if profile.size() == before {
                    samples_without_news + 1
                } else {
                    0
                };
                first_size.get_or_insert(profile.size());
            }
            samples += 8;
            if !profile.is_wildcard() {
                return profile;
            }
            let needed = if first_size == Some(profile.size()) {
                10
            } else {
                24 + 12 * profile.size()
            };
            profile.unbounded = samples_without_news < needed && samples >= MAX_SAMPLES;
            if samples_without_news >= needed || profile.unbounded {
                break;
            }
        }
        if let Some(deeper) = pattern
            .random_name()
            .and_then(|name| name.child(&random_word()))
        {
            profile.deep = gate.resolve(&deeper).await.is_positive();
        }
        profile
    }

    fn add_sample(&mut self, resolution: &Resolution) {
        match resolution.aliases().first() {
            Some(alias) => {
                self.aliases.insert(alias.clone());
            }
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

/// Splits a label into the text before its last run of digits, that run, and the text after it.
pub(super) fn last_number(label: &str) -> Option<(&str, &str, &str)> {
    let (through, after) =
        label.split_at(label.trim_end_matches(|c: char| !c.is_ascii_digit()).len());
    let (before, number) =
        through.split_at(through.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    (!number.is_empty()).then_some((before, number, after))
}

const MAX_SAMPLES: usize = 400;
const LOOKALIKE_SAMPLES: usize = 6;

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
        let mut profile = WildcardProfile {
            addresses: answer(&["192.0.2.1", "192.0.2.2"]).addresses().collect(),
            ..WildcardProfile::default()
        };
        assert!(
            profile.explains(&answer(&["192.0.2.2"])) && !profile.explains(&answer(&["192.0.2.3"]))
        );
        profile.unbounded = true;
        assert!(
            profile.explains(&answer(&["192.0.2.3"]))
                && !profile.explains(&answer(&["198.51.100.1"]))
        );
    }

    #[test]
    fn a_name_is_varied_in_its_number_its_words_and_its_ends() {
        let patterns = LabelPattern::around(&"pr-12-app.acme.test".parse().unwrap());
        let globs: Vec<String> = patterns
            .iter()
            .map(|pattern| format!("{}*{}", pattern.before, pattern.after))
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
