//! Runs a private instance of an installed program, in a temporary directory and on a free loopback
//! port.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::loopback::CertificateSpec;
use crate::model::text::pattern;
use crate::net::testing::Bench;

/// An installed program, which is stopped when dropped. Its directory starts with a `cert.pem` and
/// a `key.pem` for `acme.test`.
pub(super) struct Program {
    pub(super) port: u16,
    path: PathBuf,
    folder: TempDir,
    /// The id of the user that runs it, if that is not the current user.
    user: Option<u32>,
    running: Option<Child>,
}

impl Program {
    /// Finds the program. Returns `None` if it is not installed, in which case the test is skipped.
    pub(super) fn find(name: &str) -> Option<Self> {
        let postgres = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten()
            .map(|version| version.path().join("bin"));
        let mut places = ["/usr/sbin", "/usr/bin", "/usr/lib/postfix/sbin"]
            .map(PathBuf::from)
            .into_iter()
            .chain(postgres);
        let Some(path) =
            places.find_map(|place| Some(place.join(name)).filter(|path| path.is_file()))
        else {
            return skip(&format!("{name} is not installed"));
        };
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let program = Self {
            port,
            path,
            folder: TempDir::new().unwrap(),
            user: None,
            running: None,
        };
        let tls = CertificateSpec::new(&["acme.test"]).tls().unwrap().build();
        fs::write(
            program.fill("$DIR/cert.pem"),
            tls.certificate().unwrap().to_pem().unwrap(),
        )
        .unwrap();
        fs::write(
            program.fill("$DIR/key.pem"),
            tls.private_key()
                .unwrap()
                .private_key_to_pem_pkcs8()
                .unwrap(),
        )
        .unwrap();
        fs::set_permissions(program.fill("$DIR/key.pem"), Permissions::from_mode(0o600)).unwrap();
        // Worker processes that drop root must still be able to enter the directory.
        fs::set_permissions(program.folder.path(), Permissions::from_mode(0o755)).unwrap();
        Some(program)
    }

    pub(super) fn needing_root(self) -> Option<Self> {
        if self.is_root() {
            Some(self)
        } else {
            skip(&format!("{} needs root", self.path.display()))
        }
    }

    pub(super) fn is_root(&self) -> bool {
        fs::metadata(self.fill("$DIR/cert.pem")).unwrap().uid() == 0
    }

    /// Runs the program as `nobody` if the test is root, since some programs refuse to run as root.
    pub(super) fn give_up_root(&mut self) {
        self.user = self.is_root().then_some(NOBODY);
        for path in ["$DIR", "$DIR/key.pem"] {
            chown(self.fill(path), self.user, self.user).unwrap();
        }
    }

    /// Replaces `$DIR` with the program's directory and `$PORT` with its port.
    fn fill(&self, text: &str) -> String {
        text.replace("$DIR", self.folder.path().to_str().unwrap())
            .replace("$PORT", &self.port.to_string())
    }

    pub(super) fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, self.fill(text)).unwrap();
        // Postfix pauses if a configuration file was modified a moment ago, so the file is
        // backdated.
        File::open(path)
            .unwrap()
            .set_modified(std::time::SystemTime::now() - Duration::from_secs(60))
            .unwrap();
    }

    /// Runs another program to completion, in this one's directory and as its user.
    pub(super) fn run(&self, tool: &Self, arguments: &[&str]) {
        let output = self.command(tool, arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{}: {output:?}",
            tool.path.display()
        );
    }

    /// Runs the program, and returns the first capture group of the regex `literal` in its output.
    pub(super) fn version(&self, arguments: &[&str], literal: &'static str) -> String {
        let output = self.command(self, arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        pattern(literal)
            .captures(&text)
            .unwrap_or_else(|| panic!("no version in {text}"))[1]
            .to_owned()
    }

    /// Starts the program, and waits until it has logged `ready` and accepts connections.
    pub(super) async fn start(&mut self, arguments: &[&str], ready: &str) {
        let log = File::create(self.fill("$DIR/log")).unwrap();
        chown(self.fill("$DIR/log"), self.user, self.user).unwrap();
        let mut command = self.command(self, arguments);
        // Some programs signal their whole process group when they stop, so each gets its own.
        self.running = Some(
            command
                .process_group(0)
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
        let bench = Bench::new(&[self.port]).await;
        let target = bench
            .gate
            .locate(&"acme.test".parse().unwrap(), self.port)
            .await
            .unwrap();
        for _ in 0..1200 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            assert_eq!(
                self.running.as_mut().unwrap().try_wait().unwrap(),
                None,
                "{}",
                self.log()
            );
            if self.log().contains(ready) && bench.gate.connect(&target, self.port).await.is_ok() {
                return;
            }
        }
        panic!("{} did not start: {}", self.path.display(), self.log());
    }

    /// Stops the program with SIGTERM, so that it stops its worker processes too.
    pub(super) fn stop(&mut self) {
        if let Some(mut child) = self.running.take()
            && child.try_wait().unwrap().is_none()
        {
            Command::new("sh")
                .args(["-c", &format!("kill {}", child.id())])
                .status()
                .unwrap();
            child.wait().unwrap();
        }
    }

    pub(super) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.fill("$DIR/log")).unwrap()).into_owned()
    }

    fn command(&self, program: &Self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&program.path);
        command.args(arguments.iter().map(|argument| self.fill(argument)));
        command
            .current_dir(self.folder.path())
            .env("LC_ALL", "C")
            .stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.stop();
    }
}

fn skip(reason: &str) -> Option<Program> {
    crate::skip(reason);
    None
}

const NOBODY: u32 = 65_534;
