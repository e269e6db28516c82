//! A real server of one test's own, started by its script in `.ci/services`.

use std::io::Write;
use std::process::{Command, Output};

use tempfile::TempDir;

pub struct Engine {
    pub url: String,
    name: &'static str,
    folder: TempDir,
}

impl Engine {
    /// `None`, with a word on why, where `program` is not installed. With `VEDETTE_NO_SKIP` set, that fails the test.
    pub fn start(name: &'static str, program: &str) -> Option<Self> {
        if !std::path::Path::new(program).exists() {
            assert!(std::env::var_os("VEDETTE_NO_SKIP").is_none(), "{program} is missing, and VEDETTE_NO_SKIP is set");
            // Written past the harness, which hides what a passing test prints.
            writeln!(std::io::stderr(), "skipped: {program} is missing").unwrap();
            return None;
        }
        let mut engine = Self { url: String::new(), name, folder: tempfile::tempdir().unwrap() };
        engine.restart();
        Some(engine)
    }

    /// Starts it after a [`Engine::kill`], at the same URL.
    pub fn restart(&mut self) {
        let output = self.script("start");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self.url = String::from_utf8(output.stdout).unwrap().trim().to_owned();
    }

    pub fn kill(&self) {
        self.script("stop");
    }

    fn script(&self, verb: &str) -> Output {
        let script = format!("{}/.ci/services/{}", env!("CARGO_MANIFEST_DIR"), self.name);
        Command::new(script).arg(verb).arg(self.folder.path()).output().unwrap()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.kill();
    }
}
