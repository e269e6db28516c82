//! The error of a command: a message and an exit code.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use crate::scope::EntryError;
use crate::service::{self, Audience, Code};
use crate::settings::SettingsError;

pub(super) type CommandResult<T = ()> = Result<T, CommandError>;

#[derive(Debug)]
pub(super) struct CommandError {
    code: u8,
    message: String,
}

impl CommandError {
    pub(super) fn failed(message: impl ToString) -> Self {
        Self {
            code: 1,
            message: message.to_string(),
        }
    }

    pub(super) fn usage(message: impl ToString) -> Self {
        Self {
            code: 2,
            message: message.to_string(),
        }
    }

    pub(super) fn unreadable(path: &Path, error: &io::Error) -> Self {
        let advice = if error.kind() == io::ErrorKind::InvalidData {
            "save it as UTF-8"
        } else {
            "check the path"
        };
        Self::usage(format!("cannot read {}: {error}; {advice}", path.display()))
    }

    /// The scope or a guardrail refused the command.
    pub(super) fn refused(message: impl ToString) -> Self {
        Self {
            code: 3,
            message: message.to_string(),
        }
    }

    /// The `--fail-on` threshold was reached.
    pub(super) fn threshold(message: impl ToString) -> Self {
        Self {
            code: 4,
            message: message.to_string(),
        }
    }

    pub(super) fn report(self) -> ExitCode {
        if !self.message.is_empty() {
            eprintln!("vedette: {}", self.message);
        }
        self.code.into()
    }
}

impl From<service::Error> for CommandError {
    fn from(error: service::Error) -> Self {
        let message = error.message_for(Audience::Terminal);
        match error.code {
            Code::InvalidArguments => Self::usage(message),
            Code::OutOfScope
            | Code::Guardrail
            | Code::OutsideWindow
            | Code::RateLimited
            | Code::Forbidden => Self::refused(message),
            Code::NotFound | Code::Busy | Code::Conflict | Code::Unavailable | Code::Internal => {
                Self::failed(message)
            }
        }
    }
}

impl From<io::Error> for CommandError {
    fn from(error: io::Error) -> Self {
        // A reader such as `head` has closed the pipe, which is not an error.
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self {
                code: 0,
                message: String::new(),
            }
        } else {
            Self::failed(error)
        }
    }
}

impl From<EntryError> for CommandError {
    fn from(error: EntryError) -> Self {
        service::Error::from(error).into()
    }
}

impl From<SettingsError> for CommandError {
    fn from(error: SettingsError) -> Self {
        Self::usage(error)
    }
}
