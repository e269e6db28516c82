//! Tries permutations of each name that is found: nearby numbers (`web01`, `web02`) and other
//! environments (`shop`, `shop-dev`).

use std::collections::BTreeSet;

use super::wildcard::last_number;
use super::{DnsContext, TaskOutput, guess};
use crate::model::{AssetKey, DomainName, Origin, Relation, Stage};

pub(super) async fn run(cx: &DnsContext, name: &DomainName, out: &mut TaskOutput) {
    let Some(branch) = name.parent() else { return };
    let names = variations(name.first_label())
        .iter()
        .filter_map(|label| branch.child(label))
        .collect();
    let key = AssetKey::name(name);
    for real in guess::try_names(
        cx,
        names,
        Stage::Permute,
        &Origin::new("permutation", &key),
        out,
    )
    .await
    {
        out.found
            .link(&key, Relation::GeneratedCandidate, &AssetKey::name(&real));
    }
}

fn variations(label: &str) -> BTreeSet<String> {
    let mut labels = BTreeSet::new();
    if label.starts_with("xn--") {
        return labels;
    }
    match last_number(label).and_then(|(before, number, after)| {
        Some((before, number.parse::<u32>().ok()?, number.len(), after))
    }) {
        Some((before, number, digits, after)) => {
            let width = if label[before.len()..].starts_with('0') {
                digits
            } else {
                1
            };
            let near = (number.saturating_sub(3)..=number.saturating_add(3)).chain([1]);
            labels.extend(near.map(|near| format!("{before}{near:0width$}{after}")));
            labels.insert(format!("{}{after}", before.trim_end_matches('-')));
        }
        None => labels.extend(
            ["1", "2", "3", "01", "02", "-1", "-2", "-01"].map(|number| format!("{label}{number}")),
        ),
    }
    // An environment that is already in the name is replaced, so that permutations cannot grow
    // without limit.
    let words: Vec<&str> = label
        .split('-')
        .filter(|word| !ENVIRONMENTS.contains(word))
        .collect();
    let stem = words.join("-");
    if !stem.is_empty() {
        labels.extend(
            ENVIRONMENTS
                .iter()
                .flat_map(|other| [format!("{stem}-{other}"), format!("{other}-{stem}")]),
        );
        labels.extend(
            ENVIRONMENTS
                .iter()
                .take(3)
                .flat_map(|other| [format!("{stem}{other}"), format!("{other}{stem}")]),
        );
        labels.insert(stem);
    }
    labels.retain(|other| !other.is_empty() && other != label);
    labels
}

const ENVIRONMENTS: [&str; 22] = [
    "dev", "test", "qa", "staging", "stage", "stg", "uat", "prod", "preprod", "sandbox", "demo",
    "beta", "old", "new", "backup", "internal", "int", "admin", "api", "origin", "eu", "us",
];

#[cfg(test)]
mod tests {
    use super::*;

    fn gives(label: &str, expected: &[&str]) {
        let labels = variations(label);
        assert!(
            expected.iter().all(|other| labels.contains(*other)),
            "{labels:?}"
        );
    }

    #[test]
    fn numbers_keep_their_padding() {
        gives("web09", &["web10", "web08", "web01", "web"]);
        gives("db10-eu", &["db9-eu", "db11-eu"]);
    }

    #[test]
    fn environments_are_added_and_swapped() {
        gives("shop", &["shop-dev", "staging-shop", "shop2"]);
        gives("shop-dev", &["shop", "shop-qa", "uat-shop"]);
        assert!(!variations("shop-dev").contains("shop-dev-qa"));
    }
}
