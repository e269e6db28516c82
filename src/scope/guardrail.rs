//! Recognises government, military, education and intergovernmental names, which are never scanned.
//! No setting turns this off.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::model::DomainName;
use crate::model::public_suffix;
use crate::model::text::data_lines;

/// Returns whether `name` is at or below a protected domain.
pub fn protects(name: &DomainName) -> bool {
    static LISTED: LazyLock<HashSet<&str>> =
        LazyLock::new(|| data_lines(include_str!("../../data/guardrail.txt")).collect());
    let text = name.as_str();
    let mut suffixes = std::iter::successors(Some(text), |suffix| Some(suffix.split_once('.')?.1));
    suffixes.any(|suffix| LISTED.contains(suffix) || is_sector(suffix))
}

/// Returns whether `suffix` is reserved for a protected sector, as `gov` and `ac.uk` are.
fn is_sector(suffix: &str) -> bool {
    let Some((label, rest)) = suffix.split_once('.') else {
        return ["gov", "mil", "edu", "int"].contains(&suffix);
    };
    let country = rest.rsplit('.').next().is_some_and(|top| top.len() == 2);
    let unmistakable =
        rest.len() == 2 && ["gov", "gob", "gouv", "govt", "mil", "edu"].contains(&label);
    // `go.jp` belongs to a government, but anyone could own `go.to`. The Public Suffix List tells
    // them apart.
    let sector = ["go", "gv", "gub", "ac", "sch", "k12", "gov", "edu"].contains(&label);
    let is_public_suffix = || {
        public_suffix::suffix(&format!("a.b.{suffix}"))
            .is_some_and(|listed| listed.trim().as_bytes().ends_with(suffix.as_bytes()))
    };
    unmistakable || (country && sector && is_public_suffix())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protected_sectors_are_recognised() {
        let names = "agency.gov a.b.mil college.edu who.int tax.gov.uk uni.ac.uk x.go.jp x.gouv.fr
            school.k12.ca.us a.b.sch.uk europa.eu docs.un.org";
        for name in names.split_whitespace() {
            assert!(protects(&name.parse().unwrap()), "{name}");
        }
    }

    #[test]
    fn lookalikes_are_not() {
        for name in [
            "gov.acme.com",
            "edu.acme.co.uk",
            "go.dev",
            "fun.org",
            "mygov.com",
            "ac.acme.io",
        ] {
            assert!(!protects(&name.parse().unwrap()), "{name}");
        }
    }
}
