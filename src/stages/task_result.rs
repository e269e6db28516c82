//! The value that a finished task passes on to the rest of its run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::open_port::OpenPort;
use super::shared_fact::SharedFact;

/// A task's result is stored with it, so that a resumed run finds it again. The stored form is
/// empty text or a JSON list, whose items show which variant it is.
#[derive(Clone, Debug, Default)]
pub enum TaskResult {
    #[default]
    None,
    /// The open ports that a port scan found, for the tasks that look for sites on that address.
    Services(OpenPorts),
    /// The facts that the task shares with the other tasks of the run.
    Facts(SharedFacts),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenPorts(pub(super) Vec<OpenPort>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedFacts(pub(super) Vec<SharedFact>);

impl TaskResult {
    pub(super) fn services(&self) -> &[OpenPort] {
        match self {
            Self::Services(OpenPorts(services)) => services,
            Self::None | Self::Facts(_) => &[],
        }
    }

    pub(super) fn into_facts(self) -> Vec<SharedFact> {
        match self {
            Self::Facts(SharedFacts(facts)) => facts,
            Self::None | Self::Services(_) => Vec::new(),
        }
    }
}

impl fmt::Display for TaskResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = match self {
            Self::None => return Ok(()),
            Self::Services(services) => serde_json::to_string(services),
            Self::Facts(facts) => serde_json::to_string(facts),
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
        // Facts are tried first, because an open port is never mistaken for one.
        match serde_json::from_str(stored) {
            Ok(facts) => Ok(Self::Facts(facts)),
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
        let services = TaskResult::Services(OpenPorts(vec![OpenPort {
            port: 8443,
            ..OpenPort::default()
        }]));
        let read: TaskResult = services.to_string().parse().unwrap();
        assert_eq!(read.services()[0].port, 8443);

        let stored = r#"[{"paths":{"site":"https://acme.test","via":"archive","paths":["/a"]}}]"#;
        let read: TaskResult = stored.parse().unwrap();
        assert_eq!(read.to_string(), stored);
        assert_eq!(read.into_facts().len(), 1);
        assert!(matches!("".parse(), Ok(TaskResult::None)));
    }
}
