//! Distinguishes a name that rotates through a pool of addresses from a name that has moved.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::model::{Attributes, Flags};
use crate::net::Target;
use crate::net::dns::Resolution;
use crate::scope::Rules;

#[derive(Debug, Default)]
pub(super) struct Rotation {
    pub(super) rotates: bool,
    /// Previous addresses that were missing from the first answer but appeared in a later one.
    pub(super) still_in_pool: Vec<Target>,
}

/// Detects rotation by repeating the lookup. `known` holds the name's attributes in the previous
/// version, and `previous_addresses` the addresses that it resolved to.
pub(super) async fn detect<F: Future<Output = Resolution>>(
    rules: &Rules,
    first: &Resolution,
    known: &Attributes,
    previous_addresses: &BTreeSet<IpAddr>,
    mut resolve_again: impl FnMut() -> F,
) -> Rotation {
    if first
        .targets()
        .iter()
        .any(|target| rules.is_third_party_hosted(target.route()))
    {
        return Rotation {
            rotates: true,
            still_in_pool: Vec::new(),
        };
    }
    let rotated = Flags::of(known).rotating;
    if !first.is_known() {
        return Rotation {
            rotates: rotated,
            still_in_pool: Vec::new(),
        };
    }
    let answer: BTreeSet<IpAddr> = first.addresses().collect();
    let mut rotation = Rotation::default();
    if answer.is_empty()
        || previous_addresses.is_empty()
        || (answer == *previous_addresses && !rotated)
    {
        return rotation;
    }
    let mut missing = previous_addresses - &answer;
    for lookups in 0..MAX_LOOKUPS {
        // Removing an address from a name can close a finding, so a pool is queried until chance
        // cannot explain the address's absence.
        if lookups >= MIN_LOOKUPS && (missing.is_empty() || !rotation.rotates) {
            break;
        }
        let again = resolve_again().await;
        let addresses: BTreeSet<IpAddr> = again.addresses().collect();
        rotation.rotates |= again.is_known() && !addresses.is_empty() && addresses != answer;
        rotation.still_in_pool.extend(
            again
                .targets()
                .into_iter()
                .filter(|target| missing.remove(&target.address())),
        );
    }
    rotation
}

const MIN_LOOKUPS: usize = 6;
const MAX_LOOKUPS: usize = 48;

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::net::testing::Bench;
    use crate::stages::PreviousAsset;

    /// Runs the detection against a resolver that serves `records` in turn. The addresses are only
    /// looked up, never contacted.
    async fn rotation(known: Value, records: &[&str]) -> (bool, Vec<String>) {
        let bench = Bench::new(&[]).await;
        let (name, mut turns) = ("www.acme.test".parse().unwrap(), records.iter().cycle());
        let mut resolve_again = || {
            bench
                .dns
                .serve(&format!("www.acme.test {}", turns.next().unwrap()))
                .unwrap();
            bench.gate.resolve(&name)
        };
        let first = resolve_again().await;
        let known = PreviousAsset {
            attributes: known.as_object().unwrap().clone(),
            ..PreviousAsset::default()
        };
        let rotation = detect(
            &bench.gate.policy().rules,
            &first,
            &known.attributes,
            &known.addresses(),
            resolve_again,
        )
        .await;
        (
            rotation.rotates,
            rotation
                .still_in_pool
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
    async fn a_pool_stays_one_until_its_answers_stop_changing() {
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
