//! What a finished task hands on to the rest of its run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::note::Note;
use super::service::Service;

/// A task's result is stored with it, so that a resumed run finds it again. The stored form is empty
/// text or a JSON list, whose items show which variant it is.
#[derive(Clone, Debug, Default)]
pub enum TaskResult {
    #[default]
    None,
    /// The open ports that a port scan found, for the tasks that look for sites on that address.
    Services(Services),
    /// What the task tells the other tasks of the run.
    Notes(Notes),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Services(pub(super) Vec<Service>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notes(pub(super) Vec<Note>);

impl TaskResult {
    pub(super) fn services(&self) -> &[Service] {
        match self {
            Self::Services(Services(services)) => services,
            Self::None | Self::Notes(_) => &[],
        }
    }

    pub(super) fn into_notes(self) -> Vec<Note> {
        match self {
            Self::Notes(Notes(notes)) => notes,
            Self::None | Self::Services(_) => Vec::new(),
        }
    }
}

impl fmt::Display for TaskResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = match self {
            Self::None => return Ok(()),
            Self::Services(services) => serde_json::to_string(services),
            Self::Notes(notes) => serde_json::to_string(notes),
        };
        f.write_str(&json.unwrap_or_default())
    }
}

impl FromStr for TaskResult {
    type Err = serde_json::Error;

    fn from_str(stored: &str) -> serde_json::Result<Self> {
        if stored.is_empty() {
            return Ok(Self::None);
        }
        // Notes are tried first, because no service is mistaken for one.
        match serde_json::from_str(stored) {
            Ok(notes) => Ok(Self::Notes(notes)),
            Err(_) => serde_json::from_str(stored).map(Self::Services),
        }
    }
}

crate::model::stored_as_text!(TaskResult);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_reads_back_as_the_same_variant() {
        let services = TaskResult::Services(Services(vec![Service {
            port: 8443,
            ..Service::default()
        }]));
        let read: TaskResult = services.to_string().parse().unwrap();
        assert_eq!(read.services()[0].port, 8443);

        let stored = r#"[{"paths":{"site":"https://acme.test","via":"archive","paths":["/a"]}}]"#;
        let read: TaskResult = stored.parse().unwrap();
        assert_eq!(read.to_string(), stored);
        assert_eq!(read.into_notes().len(), 1);
        assert!(matches!("".parse(), Ok(TaskResult::None)));
    }
}
