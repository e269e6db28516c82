//! Runs a program without a shell, in a process group that ends with it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::{Instant, timeout};

/// A program's folder, which holds its input and output.
pub(super) struct Desk(TempDir);

/// Dropping it ends the program and all that it started.
struct Group {
    child: Child,
    id: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("it is not installed; `vedette doctor` says how to get it")]
    Missing,
    #[error("it could not be started: {}", .0.kind())]
    Start(#[from] io::Error),
    #[error("it took longer than its time-out")]
    Late,
    #[error("it wrote more than {} MB", MAX_OUTPUT >> 20)]
    Flood,
    #[error("the scope or the rules narrowed while it ran")]
    Revoked,
    #[error("its sandbox failed: {0}")]
    Sandbox(io::ErrorKind),
}

impl Desk {
    pub(super) fn new() -> io::Result<Self> {
        tempfile::tempdir().map(Self)
    }

    pub(super) fn folder(&self) -> &Path {
        self.0.path()
    }

    pub(super) fn write(&self, name: &str, text: &str) -> io::Result<PathBuf> {
        let path = self.folder().join(name);
        fs::write(&path, text).map(|()| path)
    }

    /// Empty if there is no such file.
    pub(super) fn read(&self, name: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        // What was read before an error stands.
        let _ = File::open(self.folder().join(name)).and_then(|file| file.take(MAX_OUTPUT).read_to_end(&mut bytes));
        bytes
    }

    /// It gets none of this process's environment but what it needs to find its files, and so no key or password.
    pub(super) fn command(&self, program: &str, arguments: &[String], input: &str) -> io::Result<Command> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.folder()).env_clear().env("TMPDIR", self.folder());
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let create = |name| File::create(self.folder().join(name));
        command.stdout(create(STDOUT)?).stderr(create(STDERR)?).kill_on_drop(true);
        match input {
            "" => command.stdin(std::process::Stdio::null()),
            text => command.stdin(File::open(self.write("input", &format!("{text}\n"))?)?),
        };
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(target_os = "linux")]
        #[expect(unsafe_code, reason = "nothing else ends a program whose parent is killed")]
        // SAFETY: between fork and exec it makes one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(|| {
                Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?)
            });
        }
        Ok(command)
    }

    pub(super) async fn run(&self, mut command: Command, patience: Duration) -> Result<ExitStatus, Failure> {
        let child = command
            .spawn()
            .map_err(|error| if error.kind() == io::ErrorKind::NotFound { Failure::Missing } else { error.into() })?;
        let (mut group, deadline) = (Group { id: child.id(), child }, Instant::now() + patience);
        loop {
            let ended = timeout(Duration::from_millis(100), group.child.wait()).await;
            let files = fs::read_dir(self.folder())?
                .flatten()
                .filter(|file| !file.file_name().to_string_lossy().ends_with(".list"));
            if files.filter_map(|file| file.metadata().ok()).any(|file| file.len() > MAX_OUTPUT) {
                return Err(Failure::Flood);
            }
            match ended {
                Ok(status) => return Ok(status?),
                Err(_) if Instant::now() > deadline => return Err(Failure::Late),
                Err(_) => {}
            }
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(group) = self.id.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)) {
            // It fails only if all of them have ended.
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
const MAX_OUTPUT: u64 = 16 << 20;
const INHERITED: [&str; 5] = ["PATH", "HOME", "XDG_CONFIG_HOME", "SSL_CERT_FILE", "PDCP_API_KEY"];
