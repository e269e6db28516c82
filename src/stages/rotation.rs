//! Tells a name that rotates through a pool of addresses from one that has moved.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::model::{Attributes, Flags};
use crate::net::Target;
use crate::net::dns::Resolution;
use crate::scope::Rules;

#[derive(Debug, Default)]
pub(super) struct Rotation {
    pub(super) rotates: bool,
    /// Remembered addresses that the first answer lacked and a later one gave. They have not left the pool.
    pub(super) also: Vec<Target>,
}

/// `known` is the name in the version before, `remembered` are the addresses that it led to, and `ask` looks it up once more.
pub(super) async fn of<F: Future<Output = Resolution>>(
    rules: &Rules,
    first: &Resolution,
    known: &Attributes,
    remembered: &BTreeSet<IpAddr>,
    mut ask: impl FnMut() -> F,
) -> Rotation {
    if first
        .targets()
        .iter()
        .any(|target| rules.is_third_party_hosted(target.route()))
    {
        return Rotation {
            rotates: true,
            also: Vec::new(),
        };
    }
    let rotated = Flags::of(known).rotating;
    if !first.is_known() {
        return Rotation {
            rotates: rotated,
            also: Vec::new(),
        };
    }
    let answer: BTreeSet<IpAddr> = first.addresses().collect();
    let mut rotation = Rotation::default();
    if answer.is_empty() || remembered.is_empty() || (answer == *remembered && !rotated) {
        return rotation;
    }
    let mut missing = remembered - &answer;
    for asked in 0..MOST_LOOKUPS {
        // That an address has left the name can fix a finding, so a pool is asked until chance cannot explain it.
        if asked >= MORE_LOOKUPS && (missing.is_empty() || !rotation.rotates) {
            break;
        }
        let again = ask().await;
        let addresses: BTreeSet<IpAddr> = again.addresses().collect();
        rotation.rotates |= again.is_known() && !addresses.is_empty() && addresses != answer;
        rotation.also.extend(
            again
                .targets()
                .into_iter()
                .filter(|target| missing.remove(&target.address())),
        );
    }
    rotation
}

const MORE_LOOKUPS: usize = 6;
const MOST_LOOKUPS: usize = 48;

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::net::testing::Bench;
    use crate::stages::PreviousAsset;

    /// The resolver gives these records in turn. Their addresses are looked up, and never contacted.
    async fn rotation(known: Value, records: &[&str]) -> (bool, Vec<String>) {
        let bench = Bench::new(&[]).await;
        let (name, mut turns) = ("www.acme.test".parse().unwrap(), records.iter().cycle());
        let mut ask = || {
            bench
                .dns
                .serve(&format!("www.acme.test {}", turns.next().unwrap()))
                .unwrap();
            bench.gate.resolve(&name)
        };
        let first = ask().await;
        let known = PreviousAsset {
            attributes: known.as_object().unwrap().clone(),
            ..PreviousAsset::default()
        };
        let rotation = of(
            &bench.gate.policy().rules,
            &first,
            &known.attributes,
            &known.addresses(),
            ask,
        )
        .await;
        (
            rotation.rotates,
            rotation
                .also
                .iter()
                .map(|target| target.address().to_string())
                .collect(),
        )
    }

    #[tokio::test]
    async fn differing_answers_are_a_pool_and_a_steady_new_one_is_a_move() {
        let known = || json!({ "a": ["192.0.2.1"] });
        assert_eq!(
            rotation(known(), &["A 192.0.2.2", "A 192.0.2.1"]).await,
            (true, vec!["192.0.2.1".to_owned()])
        );
        assert_eq!(
            rotation(known(), &["A 192.0.2.2"]).await,
            (false, Vec::new())
        );
    }

    #[tokio::test]
    async fn a_pool_stays_one_until_its_answers_settle() {
        let known = || json!({ "a": ["192.0.2.1"], "rotating": true });
        assert!(rotation(known(), &["A 192.0.2.1", "A 192.0.2.2"]).await.0);
        assert!(!rotation(known(), &["A 192.0.2.1"]).await.0);
    }

    #[tokio::test]
    async fn a_providers_addresses_rotate_from_the_start() {
        assert!(
            rotation(
                json!({}),
                &["CNAME acme.pages.test\nacme.pages.test A 192.0.2.1"]
            )
            .await
            .0
        );
    }
}
