//! Stands in for the reader's terminal: a temporary folder, an empty home, and the servers that a page scans.
//!
//! Commands write to a pseudo-terminal, because Vedette prints tables only there. The pages name a fixed folder and
//! port, which are translated to and from the real ones here. DNS goes to a server of the test's own, and every
//! provider is off, so nothing leaves the machine.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;
use vedette::loopback::{
    self, CertificateSpec, DnsServer, RecordedRequest, StubResponse, WebServer,
};

use crate::support::Mcp;

pub(super) struct Terminal {
    folder: TempDir,
    web: WebServer,
    /// The port that the page shows in place of the web server's.
    shown_port: &'static str,
    last_exit_code: i32,
    _dns: DnsServer,
    _server: Option<Mcp>,
}

impl Terminal {
    /// Sets up what the page tells its reader to set up.
    pub(super) async fn for_page(page: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let dns = DnsServer::start(ACME_RECORDS).await.unwrap();
        let is_readme = page == super::root().join("README.md");
        let (web, shown_port) = if is_readme {
            let tls = CertificateSpec::new(&["acme.test", "*.acme.test"])
                .tls()
                .unwrap()
                .build();
            (
                WebServer::start(Some(tls), acme_sites).await.unwrap(),
                "18443",
            )
        } else {
            let site = folder.path().join("site");
            (
                WebServer::start(None, move |request| practice_site(&site, request))
                    .await
                    .unwrap(),
                "18000",
            )
        };

        // The names of the made-up company are among the first words of the list, and a short list keeps the test quick.
        let providers: Vec<&str> = vedette::sources::ALL
            .iter()
            .map(|source| source.id)
            .collect();
        let config = format!(
            "[defaults]\nresolvers = ['{}']\nreachable_nets = ['127.0.0.1/32']\nports = '{}'\nsources_off = {}\nmax_words = 50\n",
            dns.address,
            web.port,
            json!(providers)
        );
        fs::create_dir(folder.path().join("home")).unwrap();
        fs::write(folder.path().join("home/vedette.toml"), config).unwrap();

        let mut terminal = Self {
            folder,
            web,
            shown_port,
            last_exit_code: 0,
            _dns: dns,
            _server: None,
        };
        if is_readme {
            // A name admits every port of its address, and other programs may listen on this machine.
            let other_ports = loopback::exclude_other_ports(&[terminal.web.port]).join(" ");
            let excluded = terminal
                .shell(&format!("vedette org exclude {other_ports}"))
                .output()
                .await
                .unwrap();
            assert!(excluded.status.success(), "{excluded:?}");
        } else if !page.ends_with("guides/first-scan.md") {
            // The tutorial makes the site itself, and the other pages refer to it.
            assert_eq!(terminal.run(MAKE_PRACTICE_SITE).await, (String::new(), 0));
        }
        if page.ends_with("guides/agents.md") {
            // A run that `vedette call` starts needs a server to carry it out. This one needs no port.
            terminal._server =
                Some(Mcp::spawn(terminal.shell("exec vedette mcp"), json!({})).await);
        }
        terminal
    }

    /// Runs a command as the page shows it, and returns its output and its exit code.
    pub(super) async fn run(&mut self, command: &str) -> (String, i32) {
        let (shown_port, real_port) = (
            format!(":{}", self.shown_port),
            format!(":{}", self.web.port),
        );
        let real_folder = self.folder.path().to_str().unwrap();
        let command = command
            .replace(&shown_port, &real_port)
            .replace(SHOWN_FOLDER, real_folder);

        let (mut screen, device) = pseudo_terminal();
        // Each command has a shell of its own, so `$?` is restored first.
        let script = format!("(exit {}); {command}", self.last_exit_code);
        let mut child = self
            .shell(&script)
            .stdout(device.try_clone().unwrap())
            .stderr(device)
            .spawn()
            .unwrap();
        let reading = tokio::task::spawn_blocking(move || {
            let mut bytes = Vec::new();
            // Linux reports the end of a pseudo-terminal's output as an error.
            let _ = screen.read_to_end(&mut bytes);
            String::from_utf8(bytes).unwrap()
        });
        self.last_exit_code = child.wait().await.unwrap().code().unwrap();

        let output = reading
            .await
            .unwrap()
            .replace(['\r', '\u{feff}'], "")
            .replace(real_folder, SHOWN_FOLDER);
        let port = regex::Regex::new(&format!(r"\b{}\b", self.web.port)).unwrap();
        (
            port.replace_all(&output, self.shown_port).into_owned(),
            self.last_exit_code,
        )
    }

    fn shell(&self, script: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_vedette")).parent().unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .env_clear();
        command.env(
            "PATH",
            format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()),
        );
        command.env("VEDETTE_HOME", self.folder.path().join("home"));
        // A dumb terminal gets no progress line.
        command.env("TERM", "dumb").env("NO_COLOR", "1");
        command
    }
}

/// Serves a folder as the tutorial's `python3 -m http.server` does, so that the test needs no Python.
fn practice_site(folder: &Path, request: &RecordedRequest) -> StubResponse {
    let is_front_page = request.path == "/";
    let file: PathBuf = folder.join(if is_front_page {
        "index.html"
    } else {
        request.path.trim_start_matches('/')
    });
    let reply = match fs::read(file) {
        _ if request.path.contains("..") => StubResponse::not_found(),
        _ if !matches!(request.method.as_str(), "GET" | "HEAD") => {
            StubResponse::new(501, "text/html", "Unsupported method")
        }
        Ok(content) if is_front_page => StubResponse::html(content),
        Ok(content) => StubResponse::new(200, "application/octet-stream", content),
        Err(_) => StubResponse::not_found(),
    };
    reply.header("server", "SimpleHTTP/0.6 Python/3.11.7")
}

/// Serves the README's made-up company. Its sites send every security header, which keeps the output short.
fn acme_sites(request: &RecordedRequest) -> StubResponse {
    let reply = match (request.host.as_str(), request.path.as_str()) {
        ("acme.test" | "www.acme.test", "/") => StubResponse::html("<title>Acme</title>"),
        ("dev.acme.test", "/") => StubResponse::html("<title>Acme staging</title>"),
        ("dev.acme.test", "/.git/HEAD") => {
            StubResponse::new(200, "text/plain", "ref: refs/heads/main\n")
        }
        _ => StubResponse::not_found(),
    };
    SECURITY_HEADERS
        .iter()
        .fold(reply, |reply, (name, value)| reply.header(name, value))
}

/// Opens a pseudo-terminal, and returns the end that is read and the end that a command writes to.
#[expect(unsafe_code, reason = "the standard library has no pseudo-terminals")]
fn pseudo_terminal() -> (File, File) {
    let open = |path: &str| {
        File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(path)
            .unwrap()
    };
    let screen = open("/dev/ptmx");
    let mut name = [0u8; 64];
    // SAFETY: The descriptor is open, and the buffer has the length that is passed with it.
    unsafe {
        assert_eq!(libc::unlockpt(screen.as_raw_fd()), 0);
        assert_eq!(
            libc::ptsname_r(screen.as_raw_fd(), name.as_mut_ptr().cast(), name.len()),
            0
        );
    }
    let device = open(CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap());
    (screen, device)
}

const SHOWN_FOLDER: &str = "/tmp/practice";

const MAKE_PRACTICE_SITE: &str = "mkdir -p site/.git
    echo '<title>Shop</title>' > site/index.html
    echo 'ref: refs/heads/main' > site/.git/HEAD";

const ACME_RECORDS: &str = "acme.test A 127.0.0.1
    acme.test TXT v=spf1 -all
    www.acme.test CNAME acme.test
    dev.acme.test A 127.0.0.1
    blog.acme.test CNAME acme.lapsed-host.test";

const SECURITY_HEADERS: [(&str, &str); 9] = [
    ("strict-transport-security", "max-age=31536000"),
    (
        "content-security-policy",
        "default-src 'self'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("permissions-policy", "camera=()"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-embedder-policy", "require-corp"),
    ("cache-control", "no-store"),
];
