//! CPE names, and whether one of the NVD's match criteria takes in a version that was seen.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::version::Version;

/// The eleven attributes of a name, unescaped and in lower case. `*` is any, and `-` none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Cpe([String; 11]);

/// Some versions of one product. What may be anything is left out.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Affected {
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    update: Option<String>,
    /// The attributes after the update, by their place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    needs: Vec<(usize, String)>,
    #[serde(flatten)]
    bounds: Bounds,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bounds {
    #[serde(rename = "from", alias = "versionStartIncluding", skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    #[serde(rename = "after", alias = "versionStartExcluding", skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    #[serde(rename = "through", alias = "versionEndIncluding", skip_serializing_if = "Option::is_none")]
    through: Option<String>,
    #[serde(rename = "before", alias = "versionEndExcluding", skip_serializing_if = "Option::is_none")]
    before: Option<String>,
}

/// How a version must lie to a bound.
type Fits = fn(Ordering) -> bool;

impl Cpe {
    /// Reads `cpe:2.3:a:vendor:product:…` or `cpe:/a:vendor:product:…`. Attributes after the product may be left off.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text.len() > 1024 || text.contains(char::is_control) {
            return None;
        }
        let text = text.trim().to_lowercase();
        let mut characters = text.strip_prefix("cpe:2.3:").or_else(|| text.strip_prefix("cpe:/"))?.chars();
        let (mut attributes, mut place) = (<[String; 11]>::default(), 0);
        while let Some(character) = characters.next() {
            match character {
                ':' => place += 1,
                '\\' => attributes.get_mut(place)?.push(characters.next()?),
                other => attributes.get_mut(place)?.push(other),
            }
        }
        attributes.iter_mut().filter(|attribute| attribute.is_empty()).for_each(|attribute| attribute.push('*'));
        (attributes[VENDOR] != "*" && attributes[PRODUCT] != "*").then_some(Self(attributes))
    }

    /// `vendor:product`.
    pub(super) fn key(&self) -> String {
        format!("{}:{}", self.0[VENDOR], self.0[PRODUCT])
    }

    fn specific(&self, place: usize) -> Option<&str> {
        self.0.get(place).map(String::as_str).filter(|value| *value != "*")
    }

    /// Whether the product that was seen can be taken to have this value for an attribute.
    fn satisfies(&self, place: usize, needed: &str, version: &Version) -> bool {
        match (self.specific(place), place) {
            (Some(known), _) => known == needed,
            // Its two release lines are numbered alike, and only the long-term one has a third number.
            (None, SOFTWARE_EDITION) if self.key() == "jenkins:jenkins" => (needed == "lts") == (version.depth() > 2),
            (None, SOFTWARE_EDITION) => COMMON_EDITIONS.contains(&needed),
            (None, TARGET_SOFTWARE) => ECOSYSTEMS.contains(&needed),
            (None, _) => needed == "-",
        }
    }
}

impl Affected {
    /// `None` for criteria that name neither a version nor a bound, and so would match for ever.
    pub(super) fn new(cpe: &Cpe, bounds: &Bounds) -> Option<Self> {
        let version = cpe.specific(VERSION).filter(|version| *version != "-").map(str::to_owned);
        let unbounded =
            *bounds == Bounds::default() || *bounds == Bounds { from: Some("0".into()), ..Bounds::default() };
        let needs = (UPDATE + 1..11).filter_map(|place| Some((place, cpe.specific(place)?.to_owned()))).collect();
        let update = cpe.specific(UPDATE).map(str::to_owned);
        (version.is_some() || !unbounded).then(|| Self { version, update, needs, bounds: bounds.clone() })
    }

    pub(super) fn covers(&self, product: &Cpe, seen: &Version) -> bool {
        let version = match self.update.as_deref() {
            None => Some(seen.clone()),
            Some("-") => (self.version.is_none() || !seen.has_patch_level()).then(|| seen.clone()),
            Some(update) => seen.without_update(update),
        };
        let Some(version) = version else { return false };
        self.limits().all(|(bound, fits)| bound.and_then(|bound| version.against(&bound)).is_some_and(fits))
            && self.needs.iter().all(|(place, needed)| product.satisfies(*place, needed, seen))
    }

    /// Whether a version surely lies outside. One that is too short to place is neither inside nor outside.
    pub(super) fn rules_out(&self, product: &Cpe, seen: &Version) -> bool {
        let (mut is_outside, mut is_unplaced) = (false, false);
        for (bound, fits) in self.limits() {
            match bound.map(|bound| seen.against(&bound)) {
                Some(None) => is_unplaced = true,
                Some(Some(order)) => is_outside |= !fits(order),
                None => is_outside = true,
            }
        }
        let lacks_patch_level = self
            .update
            .as_deref()
            .and_then(|update| Version::parse(&format!("0{update}")))
            .is_some_and(|update| update.has_patch_level())
            && !seen.has_patch_level();
        !self.covers(product, seen) && (is_outside || !(is_unplaced || lacks_patch_level))
    }

    /// The first version past the range, if the NVD gives it.
    pub(super) fn fixed_in(&self) -> Option<&str> {
        self.bounds.before.as_deref()
    }

    /// Each bound that is given, or `None` for one that is no version.
    fn limits(&self) -> impl Iterator<Item = (Option<Version>, Fits)> {
        let bounds = &self.bounds;
        let limits: [(_, Fits); 5] = [
            (&self.version, Ordering::is_eq),
            (&bounds.from, Ordering::is_ge),
            (&bounds.after, Ordering::is_gt),
            (&bounds.through, Ordering::is_le),
            (&bounds.before, Ordering::is_lt),
        ];
        limits.into_iter().filter_map(|(bound, fits)| Some((Version::parse(bound.as_ref()?), fits)))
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
/// Targets that say what a product is written for, and not where one installation happens to run.
const ECOSYSTEMS: &[&str] = &["-", "node.js", "python", "ruby", "go", "rust", "wordpress"];

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn both_spellings_and_escapes_are_read() {
        let key = |text: &str| Cpe::parse(text).map(|cpe| cpe.key());
        assert_eq!(key(r"cpe:2.3:a:Joomla:joomla\!:*:*:*:*:*:*:*:*").unwrap(), "joomla:joomla!");
        assert_eq!(key("cpe:/a:f5:nginx").unwrap(), "f5:nginx");
        assert_eq!(Cpe::parse(r"cpe:2.3:a:acme:a\:b:1.0").unwrap().specific(VERSION), Some("1.0"));
        assert_eq!([key("nginx"), key("cpe:2.3:a:f5"), key("cpe:2.3:a:b:c:1:2:3:4:5:6:7:8:9")], [const { None }; 3]);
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
