//! Wildcard patterns for domain names.

use std::fmt;

use crate::model::DomainName;
use crate::model::text::glob_matches;

/// A domain name with wildcards. A leading `*.` matches one or more labels, so `*.acme.com` matches
/// every subdomain. Any other `*` matches within its label, as in `api-*.acme.com`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamePattern {
    /// Whether the pattern starts with `*.`.
    any_depth: bool,
    /// The labels between any leading `*.` and the base.
    globs: Vec<String>,
    base: DomainName,
}

impl NamePattern {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (head, tail) = text.rsplit_once('*')?;
        let (end_of_label, base) = tail.split_once('.')?;
        let wild = format!("{head}*{end_of_label}").to_ascii_lowercase();
        let mut globs: Vec<String> = wild.split('.').map(str::to_owned).collect();
        let any_depth = globs.first().is_some_and(|label| label == "*");
        if any_depth {
            globs.remove(0);
        }
        let base: DomainName = base.parse().ok()?;
        // The pattern is valid only if filling in its wildcards gives a valid name.
        base.child(&wild.replace('*', "a"))?;
        Some(Self {
            any_depth,
            globs,
            base,
        })
    }

    /// Returns the labels to the right of the last `*`, which is where discovery starts.
    pub fn base(&self) -> &DomainName {
        &self.base
    }

    pub fn matches(&self, name: &DomainName) -> bool {
        let Some(front) = name
            .as_str()
            .strip_suffix(self.base.as_str())
            .and_then(|rest| rest.strip_suffix('.'))
        else {
            return false;
        };
        let mut labels = front.rsplit('.');
        let fits = self
            .globs
            .iter()
            .rev()
            .all(|glob| labels.next().is_some_and(|label| glob_matches(glob, label)));
        fits && labels.next().is_some() == self.any_depth
    }

    /// Returns the name made by replacing the pattern's `*` with `word`. Returns `None` if the
    /// pattern starts with `*.` or has several wildcards.
    pub fn filled_with(&self, word: &str) -> Option<DomainName> {
        let front = self.globs.join(".");
        if self.any_depth || front.matches('*').count() != 1 {
            return None;
        }
        self.base.child(&front.replace('*', word))
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let any_depth = self.any_depth.then_some("*");
        for label in any_depth
            .into_iter()
            .chain(self.globs.iter().map(String::as_str))
        {
            write!(f, "{label}.")?;
        }
        self.base.fmt(f)
    }
}
