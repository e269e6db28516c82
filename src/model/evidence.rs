//! Evidence that an asset is present or absent, and which resolver or server gave it.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::Attributes;

/// The result of probing something. There is no default, so code must state which of the three it
/// knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    Present,
    Absent(Proof),
    /// The probe was inconclusive. The reason holds no text from a target.
    Unknown(String),
}

/// A real response from a resolver or a server, which is needed to conclude that something is gone.
/// Only `net` builds one, which Clippy's `disallowed-methods` enforces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// The responder. It is `None` only if a caller of a deprecated function asserted the proof.
    by: Option<SocketAddr>,
    answer: String,
    /// The reason why the response may be misleading. Such a proof removes nothing until a person
    /// accepts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    doubt: Option<String>,
}

/// The resolvers or servers at which an asset was seen, each with the attributes that a later run
/// needs to recognise it there.
pub type Places = BTreeMap<SocketAddr, Attributes>;

/// The responses about one asset in one run, by responder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answers {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) places: Places,
    /// The proofs of absence, at most one for each resolver or server.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) denials: Vec<Proof>,
    /// The reason why a probe was inconclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unknown: Option<String>,
    /// For a finding, why no run under the present rules can test it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) untestable: Option<String>,
    /// For a site, why it is not recognised as the one that was seen before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unrecognised: Option<String>,
}

impl Proof {
    /// `answer` completes a sentence whose subject is the socket, and holds no text from a target.
    pub(crate) fn from_answer(by: SocketAddr, answer: impl Into<String>) -> Self {
        Self {
            by: Some(by),
            answer: answer.into(),
            doubt: None,
        }
    }

    /// Stands in for the proof that the deprecated functions of [`super::Observations`] do not
    /// take.
    pub(crate) fn asserted() -> Self {
        Self {
            by: None,
            answer: "the calling program asserted it".to_owned(),
            doubt: None,
        }
    }

    pub(crate) fn by(&self) -> Option<SocketAddr> {
        self.by
    }

    pub(crate) fn doubt(&self) -> Option<&str> {
        self.doubt.as_deref()
    }

    /// Marks the proof as doubtful. An earlier doubt is kept.
    #[must_use]
    pub(crate) fn doubted(self, doubt: Option<&str>) -> Self {
        Self {
            doubt: self.doubt.or(doubt.map(str::to_owned)),
            ..self
        }
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.by {
            Some(socket) => write!(f, "{socket} {}", self.answer),
            None => f.write_str(&self.answer),
        }
    }
}

impl Evidence {
    pub(crate) fn unknown(reason: impl ToString) -> Self {
        Self::Unknown(reason.to_string())
    }

    #[must_use]
    pub(crate) fn doubted(self, doubt: Option<&str>) -> Self {
        match self {
            Self::Absent(proof) => Self::Absent(proof.doubted(doubt)),
            other => other,
        }
    }
}

impl Answers {
    /// Adds a proof of absence. Of two from one server, the one without a doubt is kept.
    pub(crate) fn deny(&mut self, proof: Proof) {
        match self.denials.iter_mut().find(|known| known.by == proof.by) {
            Some(known) if known.doubt.is_some() && proof.doubt.is_none() => *known = proof,
            Some(_) => {}
            None => self.denials.push(proof),
        }
    }

    pub(super) fn merge(&mut self, later: Self) {
        for (place, notes) in later.places {
            self.places.entry(place).or_default().extend(notes);
        }
        for proof in later.denials {
            self.deny(proof);
        }
        self.unknown = later.unknown.or(self.unknown.take());
        self.untestable = later.untestable.or(self.untestable.take());
        self.unrecognised = later.unrecognised.or(self.unrecognised.take());
    }
}

/// Returns whether so much of a group went missing at once that a network problem is likelier than
/// a real change.
///
/// `missing` counts assets that gave no response as well as those proved absent, so that more
/// errors can only hold back more removals.
pub(crate) fn is_mass_loss(missing: usize, known: usize, min_missing: usize) -> bool {
    missing * 2 > known && missing >= min_missing
}
