//! Runs a program without a shell, in its own process group, which is killed when the run ends.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::Instant;

/// The temporary working folder of one program, which holds its input and output.
pub(super) struct TempFolder(TempDir);

/// Dropping this kills the program and every process that it started.
struct ProcessGroup {
    child: Child,
    id: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ProcessError {
    #[error("it is not installed; `vedette doctor` says how to get it")]
    NotInstalled,
    #[error("it could not be started: {}", .0.kind())]
    Start(#[from] io::Error),
    #[error("it took longer than its time-out")]
    TimedOut,
    #[error("it wrote more than {} MB", MAX_OUTPUT_BYTES >> 20)]
    OutputTooLarge,
    #[error("the scope or the rules narrowed while it ran")]
    Revoked,
    #[error("its sandbox failed: {0}")]
    Sandbox(io::ErrorKind),
}

impl TempFolder {
    pub(super) fn new() -> io::Result<Self> {
        tempfile::tempdir().map(Self)
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(super) fn write(&self, name: &str, text: &str) -> io::Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, text).map(|()| path)
    }

    /// Returns a file's content up to the output limit, or nothing if the file does not exist.
    pub(super) fn read(&self, name: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        // Whatever was read before an error is still returned.
        let _ = File::open(self.path().join(name))
            .and_then(|file| file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes));
        bytes
    }

    /// Builds a command that runs in this folder. It inherits only [`INHERITED_VARIABLES`], so
    /// Vedette's own keys and passwords do not reach the program.
    pub(super) fn command(
        &self,
        program: &str,
        arguments: &[String],
        input: &str,
    ) -> io::Result<Command> {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.path())
            .env_clear()
            .env("TMPDIR", self.path());
        command.envs(
            INHERITED_VARIABLES
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        let create = |name| File::create(self.path().join(name));
        command
            .stdout(create(STDOUT)?)
            .stderr(create(STDERR)?)
            .kill_on_drop(true);
        match input {
            "" => command.stdin(std::process::Stdio::null()),
            text => command.stdin(File::open(self.write("input", &format!("{text}\n"))?)?),
        };
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(target_os = "linux")]
        #[expect(
            unsafe_code,
            reason = "nothing else ends a program whose parent is killed"
        )]
        // SAFETY: between fork and exec, the closure makes one system call, and neither allocates
        // nor takes a lock.
        unsafe {
            command.pre_exec(|| {
                Ok(rustix::process::set_parent_process_death_signal(Some(
                    rustix::process::Signal::KILL,
                ))?)
            });
        }
        Ok(command)
    }

    /// Runs the command until it exits, exceeds `timeout`, or writes too large a file.
    pub(super) async fn run(
        &self,
        mut command: Command,
        timeout: Duration,
    ) -> Result<ExitStatus, ProcessError> {
        let child = command.spawn().map_err(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                ProcessError::NotInstalled
            } else {
                error.into()
            }
        })?;
        let (mut group, deadline) = (
            ProcessGroup {
                id: child.id(),
                child,
            },
            Instant::now() + timeout,
        );
        loop {
            let exited = tokio::time::timeout(Duration::from_millis(100), group.child.wait()).await;
            let files = fs::read_dir(self.path())?
                .flatten()
                .filter(|file| !file.file_name().to_string_lossy().ends_with(".list"));
            if files
                .filter_map(|file| file.metadata().ok())
                .any(|file| file.len() > MAX_OUTPUT_BYTES)
            {
                return Err(ProcessError::OutputTooLarge);
            }
            match exited {
                Ok(status) => return Ok(status?),
                Err(_) if Instant::now() > deadline => return Err(ProcessError::TimedOut),
                Err(_) => {}
            }
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(group) = self
            .id
            .and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            // This fails only if every process in the group has already exited.
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
    }
}

pub(super) fn is_root() -> bool {
    #[cfg(unix)]
    return rustix::process::geteuid().is_root();
    #[cfg(not(unix))]
    false
}

pub(super) const STDOUT: &str = "stdout";
pub(super) const STDERR: &str = "stderr";
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const INHERITED_VARIABLES: [&str; 5] = [
    "PATH",
    "HOME",
    "XDG_CONFIG_HOME",
    "SSL_CERT_FILE",
    "PDCP_API_KEY",
];
