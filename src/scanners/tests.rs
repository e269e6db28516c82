//! Tests manifest validation, and runs stand-in programs such as `echo` and `sleep` as scanners.

use std::collections::BTreeMap;
use std::time::Duration;

use super::manifest::fill;
use super::{Manifest, ScanInputs, ScanTarget, ScannerOutput, Scanners, manifests};
use crate::net::testing::Bench;

fn manifest(fields: &str) -> Result<Manifest, String> {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("tools")).unwrap();
    let common = "purpose = ''\nversion_arguments = []\nversion_pattern = '(.*)'\ntimeout = 2\noutput = 'json'";
    std::fs::write(
        home.path().join("tools/own.toml"),
        format!("{common}\n{fields}"),
    )
    .unwrap();
    manifests(home.path())
        .map(|mut all| all.remove("own").unwrap())
        .map_err(|error| error.to_string())
}

async fn run(program: &str, arguments: &[&str]) -> ScannerOutput {
    let fields = format!(
        "program = '{program}'\ntakes = 'domain'\nreach = 'nothing'\nactive = false\narguments = {arguments:?}"
    );
    let (bench, scan_target) = (
        Bench::new(&[]).await,
        ScanTarget::Domain("acme.test".parse().unwrap()),
    );
    bench.change(|policy| policy.settings.dangerous_run_scanners_unsandboxed = true);
    Scanners::run(
        &bench.gate,
        &manifest(&fields).unwrap(),
        &scan_target,
        &ScanInputs::default(),
    )
    .await
}

#[test]
fn a_manifest_that_would_bypass_the_gate_is_refused() {
    let cases = [
        ("site", "proxy", true, "{url}", "must pass on the proxy"),
        ("site", "direct", true, "{url}", "must suit"),
        (
            "address",
            "direct",
            true,
            "{address} {ports}",
            "the ports and the rate",
        ),
        ("site", "proxy", false, "{url} {proxy}", "`active`"),
        (
            "domain",
            "nothing",
            false,
            "{address}",
            "`address` is unknown",
        ),
    ];
    for (takes, reach, active, argument, why) in cases {
        let fields = format!(
            "program = 'x'\ntakes = '{takes}'\nreach = '{reach}'\nactive = {active}\narguments = ['{argument}']"
        );
        assert!(manifest(&fields).unwrap_err().contains(why), "{fields}");
    }
}

#[test]
fn a_value_stays_one_argument_and_never_becomes_a_flag() {
    let values = BTreeMap::from([
        ("url", "a b; {tags}".to_owned()),
        ("domain", "-oN.acme.test".to_owned()),
        ("tags", String::new()),
    ]);
    assert_eq!(
        ["-u={url}", "{domain}", "-tags={tags}"].map(|template| fill(template, &values)),
        [Some("-u=a b; {tags}".to_owned()), None, None]
    );
}

#[test]
fn nuclei_runs_no_intrusive_template_and_no_callback() {
    let arguments = manifests("".as_ref()).unwrap()["nuclei"]
        .arguments
        .join(" ");
    let excluded: Vec<&str> = arguments
        .split("-exclude-tags ")
        .nth(1)
        .unwrap()
        .split([',', ' '])
        .collect();
    assert!(
        [
            "dos",
            "fuzz",
            "intrusive",
            "default-login",
            "brute-force",
            "code"
        ]
        .iter()
        .all(|tag| excluded.contains(tag))
    );
    assert!(arguments.contains("-templates {templates}") && arguments.contains("-no-interactsh"));
}

#[tokio::test]
async fn a_failure_is_never_an_empty_success() {
    let cases: [(&str, &[&str], &str); 5] = [
        ("no-such-scanner", &[], "not installed"),
        ("false", &[], "exit code 1"),
        ("sleep", &["30"], "time-out"),
        ("echo", &["{\"host\": 1, \"b"], "line 1 of its output"),
        ("head", &["-c", "17000000", "/dev/zero"], "more than 16 MB"),
    ];
    for (program, arguments, why) in cases {
        assert!(
            run(program, arguments).await.fault.unwrap().contains(why),
            "{program}"
        );
    }
}

#[tokio::test]
async fn output_is_stored_without_secrets_and_the_environment_is_not_inherited() {
    let secret = crate::inspect::secrets::made_up_key();
    let record = format!(
        r#"{{"host": "a.{{domain}}", "note": "{secret}", "response": "walnut", "proxy": "{{proxy_password}}"}}"#
    );
    let output = run("echo", &[&record]).await;
    let kept = String::from_utf8(output.file.unwrap().1).unwrap();
    assert_eq!((output.items.len(), output.fault), (1, None));
    assert!(
        kept.contains("a.acme.test")
            && kept.contains(r#""proxy":"""#)
            && !kept.contains(&secret)
            && !kept.contains("walnut"),
        "{kept}"
    );
    assert!(
        !String::from_utf8(run("env", &[]).await.file.unwrap().1)
            .unwrap()
            .contains("CARGO")
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn cancelling_kills_every_process_that_the_program_started() {
    let pid_file = tempfile::NamedTempFile::new().unwrap();
    let script = format!("sleep 300 & echo $! > {}; wait", pid_file.path().display());
    let child = async {
        loop {
            match std::fs::read_to_string(pid_file.path()).unwrap().trim() {
                "" => tokio::time::sleep(Duration::from_millis(10)).await,
                id => break id.to_owned(),
            }
        }
    };
    let arguments = ["-c", &script];
    let id =
        tokio::select! { id = child => id, output = run("sh", &arguments) => panic!("{output:?}") };
    let is_alive = || {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
    };
    for _ in (0..3000).take_while(|_| is_alive()) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(!is_alive());
}

/// Runs a bash script in the sandbox, and returns its standard error. The script opens its own
/// sockets, and gets the proxy's address, the resolver's address and the allowed socket as
/// arguments. Returns `None` if the test is skipped.
async fn sandboxed(script: &str, bench: &Bench, port: u16) -> Option<String> {
    if let Err(why) = crate::net::sandbox::Sandbox::check(true).await {
        assert!(std::env::var_os("VEDETTE_NO_SKIP").is_none(), "{why}");
        eprintln!("skipped: {why}");
        return None;
    }
    let arguments = [
        "-c",
        script,
        "bash",
        "{proxy_address}",
        "{resolver}",
        "{socket}",
    ];
    let fields = format!(
        "program = 'bash'\ntakes = 'tls'\nreach = 'direct'\nactive = true\narguments = {arguments:?}"
    );
    let target = bench
        .gate
        .locate(&"www.acme.test".parse().unwrap(), port)
        .await
        .unwrap();
    let manifest = Manifest {
        timeout: 60,
        ..manifest(&fields).unwrap()
    };
    Some(
        Scanners::run(
            &bench.gate,
            &manifest,
            &ScanTarget::Tls { target, port },
            &ScanInputs::default(),
        )
        .await
        .errors,
    )
}

#[tokio::test]
async fn a_program_that_ignores_its_arguments_reaches_only_the_allowed_port() {
    use tokio::io::AsyncWriteExt;

    use crate::loopback::TcpServer;

    let greeting = || TcpServer::start(async |mut stream| stream.write_all(b"hello\n").await);
    let (allowed, other) = (greeting().await.unwrap(), greeting().await.unwrap());
    let bench = Bench::new(&[allowed.port, other.port]).await;
    let script = format!(
        "exec >&2; head -1 </dev/tcp/${{3/://}}; head -1 </dev/tcp/127.0.0.1/{}; echo a >/dev/udp/127.0.0.1/{}
         exec 3<>/dev/tcp/${{1/://}}; printf 'GET http://a.test/ HTTP/1.1\\r\\n\\r\\n' >&3; head -1 <&3",
        other.port,
        bench.dns.address.port(),
    );
    let Some(stderr) = sandboxed(&script, &bench, allowed.port).await else {
        return;
    };
    assert!(
        stderr.matches("hello").count() == 1
            && stderr.contains("refused")
            && stderr.contains(" 407 "),
        "{stderr}"
    );
    assert_eq!(other.connections(), 0);
}
