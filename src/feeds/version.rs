//! Compares version numbers that follow no single scheme, as found in the NVD and in banners.

use std::cmp::Ordering;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SoftwareVersion(Vec<Part>);

/// One component of a version. The variants sort so that `2.0-rc1` < `2.0` < `2.0k` < `2.0.1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    PreRelease(usize),
    End,
    Letters(String),
    Number(u64),
}

impl SoftwareVersion {
    /// Returns `None` unless the text starts with a number and names a single version, which `1.x`
    /// does not.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let parts = parts(text.trim().trim_start_matches(['v', 'V']))?;
        let is_wildcard =
            text.contains('*') || text.to_ascii_lowercase().split('.').any(|part| part == "x");
        (matches!(parts.first(), Some(Part::Number(_))) && !is_wildcard).then_some(Self(parts))
    }

    /// Compares an observed version with a bound. Returns `None` if the version is too short to
    /// tell, as with `2.4` and `2.4.50`.
    ///
    /// A patch level counts only if the bound has one, so `9.3p1` equals `9.3` and is below
    /// `9.3p2`.
    pub(super) fn compare_to(&self, bound: &Self) -> Option<Ordering> {
        let seen = if bound.release() == bound.0 {
            self.release()
        } else {
            &self.0
        };
        let (mut seen, mut bound) = (seen.iter().peekable(), bound.0.iter().peekable());
        loop {
            match (seen.peek().copied(), bound.peek().copied()) {
                (None, None) => return Some(Ordering::Equal),
                (None, Some(Part::Number(_))) => return None,
                (None, Some(Part::Letters(letters))) if letters == "p" => return None,
                (left, right) if left == right => _ = (seen.next(), bound.next()),
                (Some(Part::Number(left)), Some(Part::Number(right))) => {
                    return Some(left.cmp(right));
                }
                (Some(Part::Number(0)), _) => _ = seen.next(),
                (_, Some(Part::Number(0))) => _ = bound.next(),
                (left, right) => {
                    return Some(left.unwrap_or(&Part::End).cmp(right.unwrap_or(&Part::End)));
                }
            }
        }
    }

    /// Removes a CPE's update, such as `p1` or `rc2`, from the end. Returns `None` if the version
    /// does not end with it.
    pub(super) fn without_update(&self, update: &str) -> Option<Self> {
        self.0
            .strip_suffix(parts(update)?.as_slice())
            .map(|rest| Self(rest.to_vec()))
    }

    pub(super) fn has_patch_level(&self) -> bool {
        self.release() != self.0
    }

    /// Returns the number of leading numeric components.
    pub(super) fn depth(&self) -> usize {
        self.0
            .iter()
            .take_while(|part| matches!(part, Part::Number(_)))
            .count()
    }

    /// Returns the components without a trailing patch level such as `p1`.
    fn release(&self) -> &[Part] {
        match self.0.as_slice() {
            [release @ .., Part::Letters(letters), Part::Number(_)] if letters == "p" => release,
            all => all,
        }
    }
}

fn parts(text: &str) -> Option<Vec<Part>> {
    if text.len() > 100 {
        return None;
    }
    let text = text.split('+').next()?.to_ascii_lowercase();
    let same_kind = |a: &u8, b: &u8| {
        a.is_ascii_digit() && b.is_ascii_digit()
            || a.is_ascii_alphabetic() && b.is_ascii_alphabetic()
    };
    let runs = text
        .as_bytes()
        .chunk_by(same_kind)
        .filter(|run| run.iter().all(u8::is_ascii_alphanumeric));
    let runs: Vec<&str> = runs
        .filter_map(|run| std::str::from_utf8(run).ok())
        .collect();
    let is_number = |run: &&str| run.starts_with(|c: char| c.is_ascii_digit());
    let part = |(index, run): (usize, &&str)| {
        if is_number(run) {
            return run.parse().ok().map(Part::Number);
        }
        // A lone letter is a pre-release only before a number: 3.0b1 comes before 3.0, and 1.0.2b
        // after 1.0.2.
        let may_precede = run.len() > 1 || runs.get(index + 1).is_some_and(is_number);
        let stage = PRE_RELEASES
            .iter()
            .position(|words| may_precede && words.contains(run));
        Some(stage.map_or_else(|| Part::Letters((*run).to_owned()), Part::PreRelease))
    };
    runs.iter()
        .enumerate()
        .filter(|(_, run)| !["final", "ga", "release"].contains(run))
        .map(part)
        .collect()
}

const PRE_RELEASES: &[&[&str]] = &[
    &["dev", "snapshot"],
    &["alpha", "a"],
    &["beta", "b"],
    &["milestone", "m"],
    &["pre", "preview"],
    &["rc", "cr"],
];

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn order(seen: &str, bound: &str) -> Option<Ordering> {
        SoftwareVersion::parse(seen)
            .unwrap()
            .compare_to(&SoftwareVersion::parse(bound).unwrap())
    }

    #[test]
    fn versions_rise() {
        let rising = [
            "1.0.2-beta1",
            "1.0.2rc2",
            "1.0.2",
            "1.0.2b",
            "1.0.2z",
            "1.0.2za",
            "1.9.0",
            "1.10.0",
            "9.0.0.M1",
            "9.0.0",
            "9.3p1",
            "9.3p2",
        ];
        for [lower, higher] in rising.array_windows() {
            assert_eq!(
                (order(lower, higher), order(higher, lower)),
                (Some(Ordering::Less), Some(Ordering::Greater)),
                "{lower}"
            );
        }
        for (seen, bound) in [
            ("v1.2.0", "1.2"),
            ("9.3p1", "9.3"),
            ("5.1.2.RELEASE", "5.1.2"),
            ("1.2.3+deb1", "1.2.3"),
        ] {
            assert_eq!(order(seen, bound), Some(Ordering::Equal), "{seen}");
        }
    }

    #[test]
    fn a_shortened_version_is_not_guessed_at() {
        assert_eq!(
            [
                order("2.4", "2.4.50"),
                order("2", "2.0"),
                order("9.8", "9.8p1")
            ],
            [None; 3]
        );
        assert_eq!(order("2.2", "2.4.50"), Some(Ordering::Less));
        assert_eq!(
            ["", "r22", "1.x", "1.*", "99999999999999999999"].map(SoftwareVersion::parse),
            [const { None }; 5]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_order_never_contradicts_itself(a in "[0-2]([.p-][0-2]|rc|k){0,3}|\\PC{0,9}", b in "[0-2]([.p-][0-2]|rc|k){0,3}") {
            if let (Some(a), Some(b)) = (SoftwareVersion::parse(&a), SoftwareVersion::parse(&b)) {
                prop_assert_eq!(a.compare_to(&a), Some(Ordering::Equal));
                if let (Some(forth), Some(back)) = (a.compare_to(&b), b.compare_to(&a)) {
                    prop_assert!(forth != back || forth.is_eq());
                }
            }
        }
    }
}
