//! A real PostgreSQL, Redis, Neo4j or S3 server for one test, run by its script in `.ci/services`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Command;

pub(crate) struct BackingService {
    script: PathBuf,
    folder: TempDir,
    /// The server's URL, including its password.
    pub url: String,
}

impl BackingService {
    /// Starts the server. Returns `None` if it is not installed and the test is to be skipped.
    pub(crate) async fn new(name: &str) -> Option<Self> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(".ci/services")
            .join(name);
        if !Command::new(&script)
            .arg("installed")
            .status()
            .await
            .is_ok_and(|status| status.success())
        {
            let reason = format!("`.ci/services/{name} install` has not been run");
            assert!(
                std::env::var_os("VEDETTE_NO_SKIP").is_none(),
                "{reason}, and VEDETTE_NO_SKIP is set"
            );
            // This writes to stderr directly, because the harness hides what a passing test prints.
            std::io::stderr()
                .write_all(format!("skipped: {reason}\n").as_bytes())
                .unwrap();
            return None;
        }
        let mut engine = Self {
            script,
            folder: tempfile::tempdir().unwrap(),
            url: String::new(),
        };
        engine.start().await;
        Some(engine)
    }

    /// Starts the server. A restart keeps its port and password.
    pub(crate) async fn start(&mut self) {
        let output = Command::new(&self.script)
            .arg("start")
            .arg(self.folder.path())
            .output()
            .await
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout)
            .unwrap()
            .trim()
            .clone_into(&mut self.url);
    }

    /// Stops the server abruptly, as a crash would.
    pub(crate) fn stop(&self) {
        let mut command = std::process::Command::new(&self.script);
        assert!(
            command
                .arg("stop")
                .arg(self.folder.path())
                .stdin(Stdio::null())
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for BackingService {
    fn drop(&mut self) {
        self.stop();
    }
}
