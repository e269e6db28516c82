//! Names with a `*` in them.

use std::fmt;

use crate::model::DomainName;
use crate::model::text::glob_matches;

/// `*.acme.com` fits every name below acme.com. Any other `*` stays within its label: `api-*.acme.com`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamePattern {
    /// Begins with `*.`, which stands for one label or more.
    open: bool,
    /// The labels between that and the base.
    globs: Vec<String>,
    base: DomainName,
}

impl NamePattern {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (head, tail) = text.rsplit_once('*')?;
        let (end_of_label, base) = tail.split_once('.')?;
        let wild = format!("{head}*{end_of_label}").to_ascii_lowercase();
        let mut globs: Vec<String> = wild.split('.').map(str::to_owned).collect();
        let open = globs.first().is_some_and(|label| label == "*");
        globs.drain(..usize::from(open));
        let base: DomainName = base.parse().ok()?;
        base.child(&wild.replace('*', "a"))?;
        Some(Self { open, globs, base })
    }

    /// The part to the right of the last `*`: where discovery starts.
    pub fn base(&self) -> &DomainName {
        &self.base
    }

    pub fn matches(&self, name: &DomainName) -> bool {
        let Some(front) = name.as_str().strip_suffix(self.base.as_str()).and_then(|rest| rest.strip_suffix('.')) else {
            return false;
        };
        let mut labels = front.rsplit('.');
        let fits = self.globs.iter().rev().all(|glob| labels.next().is_some_and(|label| glob_matches(glob, label)));
        fits && labels.next().is_some() == self.open
    }

    /// The names made by putting `word` in place of the pattern's one inner `*`.
    pub fn filled_with(&self, word: &str) -> Option<DomainName> {
        let front = self.globs.join(".");
        (!self.open && front.matches('*').count() == 1).then(|| self.base.child(&front.replace('*', word)))?
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let open = self.open.then_some("*");
        for label in open.into_iter().chain(self.globs.iter().map(String::as_str)) {
            write!(f, "{label}.")?;
        }
        self.base.fmt(f)
    }
}
