//! CPE names, and the test of whether an observed version falls under one of the NVD's match
//! criteria.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::version::SoftwareVersion;

/// The eleven attributes of a CPE name, unescaped and in lower case. `*` means any value, and `-`
/// means not applicable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Cpe([String; 11]);

/// A set of affected versions of one product. Attributes that allow any value are left out.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Affected {
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    update: Option<String>,
    /// The required values of the attributes after `update`, each with its index in the CPE.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    needs: Vec<(usize, String)>,
    #[serde(flatten)]
    bounds: Bounds,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bounds {
    #[serde(
        rename = "from",
        alias = "versionStartIncluding",
        skip_serializing_if = "Option::is_none"
    )]
    from: Option<String>,
    #[serde(
        rename = "after",
        alias = "versionStartExcluding",
        skip_serializing_if = "Option::is_none"
    )]
    after: Option<String>,
    #[serde(
        rename = "through",
        alias = "versionEndIncluding",
        skip_serializing_if = "Option::is_none"
    )]
    through: Option<String>,
    #[serde(
        rename = "before",
        alias = "versionEndExcluding",
        skip_serializing_if = "Option::is_none"
    )]
    before: Option<String>,
}

/// Tests the result of comparing a version with a bound.
type BoundTest = fn(Ordering) -> bool;

impl Cpe {
    /// Parses `cpe:2.3:a:vendor:product:…` or `cpe:/a:vendor:product:…`. Attributes after the
    /// product are optional.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text.len() > 1024 || text.contains(char::is_control) {
            return None;
        }
        let text = text.trim().to_lowercase();
        let mut characters = text
            .strip_prefix("cpe:2.3:")
            .or_else(|| text.strip_prefix("cpe:/"))?
            .chars();
        let (mut attributes, mut index) = (<[String; 11]>::default(), 0);
        while let Some(character) = characters.next() {
            match character {
                ':' => index += 1,
                '\\' => attributes.get_mut(index)?.push(characters.next()?),
                other => attributes.get_mut(index)?.push(other),
            }
        }
        for attribute in &mut attributes {
            if attribute.is_empty() {
                attribute.push('*');
            }
        }
        (attributes[VENDOR] != "*" && attributes[PRODUCT] != "*").then_some(Self(attributes))
    }

    /// Returns `vendor:product`, the key under which the local copy files the product.
    pub(super) fn key(&self) -> String {
        format!("{}:{}", self.0[VENDOR], self.0[PRODUCT])
    }

    fn specific_value(&self, index: usize) -> Option<&str> {
        self.0
            .get(index)
            .map(String::as_str)
            .filter(|value| *value != "*")
    }

    /// Whether the observed product can be assumed to have the value `needed` for an attribute.
    fn satisfies(&self, index: usize, needed: &str, version: &SoftwareVersion) -> bool {
        match (self.specific_value(index), index) {
            (Some(known), _) => known == needed,
            // Jenkins numbers its two release lines alike, and only LTS releases have a third
            // number.
            (None, SOFTWARE_EDITION) if self.key() == "jenkins:jenkins" => {
                (needed == "lts") == (version.depth() > 2)
            }
            (None, SOFTWARE_EDITION) => COMMON_EDITIONS.contains(&needed),
            (None, TARGET_SOFTWARE) => ECOSYSTEMS.contains(&needed),
            (None, _) => needed == "-",
        }
    }
}

impl Affected {
    /// Returns `None` for criteria that name neither a version nor a bound, because they would
    /// match every future version.
    pub(super) fn new(cpe: &Cpe, bounds: &Bounds) -> Option<Self> {
        let version = cpe
            .specific_value(VERSION)
            .filter(|version| *version != "-")
            .map(str::to_owned);
        let unbounded = *bounds == Bounds::default()
            || *bounds
                == Bounds {
                    from: Some("0".into()),
                    ..Bounds::default()
                };
        let needs = (UPDATE + 1..11)
            .filter_map(|index| Some((index, cpe.specific_value(index)?.to_owned())))
            .collect();
        let update = cpe.specific_value(UPDATE).map(str::to_owned);
        (version.is_some() || !unbounded).then(|| Self {
            version,
            update,
            needs,
            bounds: bounds.clone(),
        })
    }

    /// Whether the observed version is certainly affected.
    pub(super) fn covers(&self, product: &Cpe, seen: &SoftwareVersion) -> bool {
        let version = match self.update.as_deref() {
            None => Some(seen.clone()),
            Some("-") => (self.version.is_none() || !seen.has_patch_level()).then(|| seen.clone()),
            Some(update) => seen.without_update(update),
        };
        let Some(version) = version else { return false };
        self.bound_tests().all(|(bound, accepts)| {
            bound
                .and_then(|bound| version.compare_to(&bound))
                .is_some_and(accepts)
        }) && self
            .needs
            .iter()
            .all(|(index, needed)| product.satisfies(*index, needed, seen))
    }

    /// Whether the observed version is certainly not affected. A version that is too short to
    /// compare is neither covered nor ruled out.
    pub(super) fn rules_out(&self, product: &Cpe, seen: &SoftwareVersion) -> bool {
        let (mut is_outside, mut is_ambiguous) = (false, false);
        for (bound, accepts) in self.bound_tests() {
            match bound.map(|bound| seen.compare_to(&bound)) {
                Some(None) => is_ambiguous = true,
                Some(Some(order)) => is_outside |= !accepts(order),
                None => is_outside = true,
            }
        }
        let update = self
            .update
            .as_deref()
            .and_then(|update| SoftwareVersion::parse(&format!("0{update}")));
        let lacks_patch_level =
            update.is_some_and(|update| update.has_patch_level()) && !seen.has_patch_level();
        !self.covers(product, seen) && (is_outside || !(is_ambiguous || lacks_patch_level))
    }

    /// Returns the first version after the range, if the NVD gives it.
    pub(super) fn fixed_in(&self) -> Option<&str> {
        self.bounds.before.as_deref()
    }

    /// Returns each bound that is set, with its test. A bound that does not parse as a version is
    /// `None`.
    fn bound_tests(&self) -> impl Iterator<Item = (Option<SoftwareVersion>, BoundTest)> {
        let bounds = &self.bounds;
        let bound_tests: [(_, BoundTest); 5] = [
            (&self.version, Ordering::is_eq),
            (&bounds.from, Ordering::is_ge),
            (&bounds.after, Ordering::is_gt),
            (&bounds.through, Ordering::is_le),
            (&bounds.before, Ordering::is_lt),
        ];
        bound_tests
            .into_iter()
            .filter_map(|(bound, accepts)| Some((SoftwareVersion::parse(bound.as_ref()?), accepts)))
    }
}

const VENDOR: usize = 1;
const PRODUCT: usize = 2;
const VERSION: usize = 3;
const UPDATE: usize = 4;
const SOFTWARE_EDITION: usize = 7;
const TARGET_SOFTWARE: usize = 8;

/// The editions whose code every other edition contains.
const COMMON_EDITIONS: &[&str] = &["-", "open_source", "community", "free"];
/// Values of `target_sw` that name a product's ecosystem, not the platform of one installation.
const ECOSYSTEMS: &[&str] = &["-", "node.js", "python", "ruby", "go", "rust", "wordpress"];

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn both_spellings_and_escapes_are_read() {
        let key = |text: &str| Cpe::parse(text).map(|cpe| cpe.key());
        assert_eq!(
            key(r"cpe:2.3:a:Joomla:joomla\!:*:*:*:*:*:*:*:*").unwrap(),
            "joomla:joomla!"
        );
        assert_eq!(key("cpe:/a:f5:nginx").unwrap(), "f5:nginx");
        assert_eq!(
            Cpe::parse(r"cpe:2.3:a:acme:a\:b:1.0")
                .unwrap()
                .specific_value(VERSION),
            Some("1.0")
        );
        assert_eq!(
            [
                key("nginx"),
                key("cpe:2.3:a:f5"),
                key("cpe:2.3:a:b:c:1:2:3:4:5:6:7:8:9")
            ],
            [const { None }; 3]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_key_never_breaks_a_row(rest in "[a:\\\\*\t\né]{0,24}") {
            let key = Cpe::parse(&format!("cpe:2.3:a:{rest}")).map(|cpe| cpe.key());
            prop_assert!(key.is_none_or(|key| !key.contains(['\t', '\n'])));
        }
    }
}
