//! Typed ids. An organisation's id, a project's and a run's are all text, and a version's is a
//! number like any other, so without these types a query could be given one in place of another
//! and read a different tenant's rows.
//!
//! Stored records keep their ids in plain fields, as programs built on earlier releases expect.
//! Each record has accessors, such as `Project::id`, that return the typed id.

use std::fmt;

use ref_cast::{RefCastCustom, ref_cast_custom};
use serde::{Deserialize, Serialize};

macro_rules! text_id {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, RefCastCustom)]
        #[serde(transparent)]
        #[repr(transparent)]
        pub struct $name(String);

        impl $name {
            /// Wraps text that a caller sent or that the database held. The id need not exist.
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }

            /// Borrows the plain field of a record as a typed id.
            #[ref_cast_custom]
            pub(crate) fn from_field(field: &String) -> &Self;

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

text_id! {
    /// The id of an organisation, which is also its name.
    OrgId
}

text_id! {
    /// The id of a project, such as `prj_k3x9a0b1c2d4`.
    ProjectId
}

text_id! {
    /// The id of a run, such as `run_k3x9a0b1c2d4`. An import collects its results in a draft as a
    /// run does, so it has such an id too.
    RunId
}

/// The number of a version within its project. Version 0 holds only the seeds of the scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct VersionId(pub i64);

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
