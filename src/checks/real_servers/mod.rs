//! Scans real server programs. Each must be identified correctly, and must get exactly the findings
//! that its configuration deserves. `program` starts and stops them.
//!
//! A test is skipped if its program is missing or cannot run as this user, unless `VEDETTE_NO_SKIP`
//! is set.

mod program;

use program::Program;

use super::test_network::{findings, has_verdict, rescan};
use crate::model::{AssetKey, AssetType, Finding, Severity};
use crate::net::testing::Bench;

#[tokio::test]
async fn openssh() {
    let Some(mut sshd) = Program::find("sshd") else {
        return;
    };
    let Some(keygen) = Program::find("ssh-keygen") else {
        return;
    };
    sshd.run(
        &keygen,
        &["-q", "-t", "ed25519", "-N", "", "-f", "$DIR/key"],
    );
    if sshd.is_root() {
        // sshd needs this empty directory for privilege separation. Its path is fixed at build
        // time.
        std::fs::create_dir_all("/run/sshd").unwrap();
    }
    sshd.write("config", "ListenAddress 127.0.0.1:$PORT\nHostKey $DIR/key\nPidFile none\nPasswordAuthentication no\n");
    // Only the usage text has the full version.
    let version = sshd.version(&["-?"], r"OpenSSH_([\w.]+)");
    sshd.start(&["-D", "-e", "-f", "$DIR/config"], "").await;
    assert_scan(
        &sshd,
        ["ssh", "OpenSSH", &version],
        &["admin_port_exposed"],
        &[],
    )
    .await;
}

#[tokio::test]
async fn postfix() {
    for (trusted, expected) in [
        ("192.0.2.1/32", &[][..]),
        ("0.0.0.0/0", &["smtp_open_relay"]),
    ] {
        let Some(mut master) = Program::find("master").and_then(Program::needing_root) else {
            return;
        };
        let (Some(postfix), Some(postconf)) = (Program::find("postfix"), Program::find("postconf"))
        else {
            return;
        };
        master.write(
            "main.cf",
            &format!(
                "{}mynetworks = {trusted}\n",
                include_str!("postfix-main.cf")
            ),
        );
        master.write("master.cf", include_str!("postfix-master.cf"));
        master.write("queue/.keep", "");
        master.run(&postfix, &["-c", "$DIR", "check"]);
        let version = postconf.version(&["-d", "mail_version"], r"mail_version = (\S+)");
        master.start(&["-d", "-c", "$DIR"], "").await;
        assert_scan(
            &master,
            ["smtp", "Postfix", &version],
            expected,
            &["smtp_open_relay"],
        )
        .await;
    }
}

#[tokio::test]
async fn redis() {
    for password in ["a-long-password", ""] {
        let Some(mut redis) = Program::find("redis-server") else {
            return;
        };
        let version = redis.version(&["--version"], r"v=(\S+)");
        redis
            .start(
                &[
                    "--bind",
                    "127.0.0.1",
                    "--port",
                    "$PORT",
                    "--save",
                    "",
                    "--requirepass",
                    password,
                ],
                "Ready",
            )
            .await;
        // Redis does not disclose its version when it requires a password.
        let (version, expected) = match password {
            "" => (version.as_str(), &["database_exposed", "redis_no_auth"][..]),
            _ => ("", &["database_exposed"][..]),
        };
        assert_scan(
            &redis,
            ["redis", "Redis", version],
            expected,
            &["redis_no_auth"],
        )
        .await;
    }
}

#[tokio::test]
async fn postgresql() {
    let (Some(mut postgres), Some(initdb)) = (Program::find("postgres"), Program::find("initdb"))
    else {
        return;
    };
    postgres.give_up_root();
    postgres.run(
        &initdb,
        &[
            "--no-sync",
            "--auth=trust",
            "--username=postgres",
            "$DIR/data",
        ],
    );
    let open = &["database_exposed", "postgresql_no_auth"][..];
    for (rule, expected) in [
        ("host all all all scram-sha-256", &open[..1]),
        ("hostssl all all all trust", open),
    ] {
        postgres.write("hba.conf", rule);
        let tls = [
            "-l",
            "--ssl_cert_file=$DIR/cert.pem",
            "--ssl_key_file=$DIR/key.pem",
            "--hba_file=$DIR/hba.conf",
        ];
        let place = [
            "-D",
            "$DIR/data",
            "-h",
            "127.0.0.1",
            "-p",
            "$PORT",
            "-k",
            "$DIR",
        ];
        postgres
            .start(&[&place[..], &tls].concat(), "ready to accept connections")
            .await;
        // PostgreSQL discloses its version only after a login.
        assert_scan(
            &postgres,
            ["postgresql", "PostgreSQL", ""],
            expected,
            &["postgresql_no_auth"],
        )
        .await;
        postgres.stop();
    }
}

#[tokio::test]
async fn nginx() {
    let modern = "ssl_protocols TLSv1.2 TLSv1.3; ssl_ciphers ECDHE+AESGCM;";
    let lax = "ssl_protocols TLSv1 TLSv1.2; ssl_ciphers ALL:@SECLEVEL=0;";
    for (tls, expected) in [(modern, &[][..]), (lax, &TLS_CHECKS)] {
        let Some(mut nginx) = Program::find("nginx") else {
            return;
        };
        let headers = HEADERS
            .map(|(name, value)| format!("add_header {name} \"{value}\" always;"))
            .join("\n");
        nginx.write(
            "nginx.conf",
            &include_str!("nginx.conf")
                .replace("$HEADERS", &headers)
                .replace("$TLS", tls),
        );
        nginx.write("site/index.html", PAGE);
        let version = nginx.version(&["-v"], r"nginx/(\S+)");
        nginx
            .start(&["-e", "stderr", "-p", "$DIR", "-c", "$DIR/nginx.conf"], "")
            .await;
        assert_scan(&nginx, ["https", "nginx", &version], expected, &TLS_CHECKS).await;
    }
}

#[tokio::test]
async fn apache() {
    let Some(mut apache) = Program::find("apache2") else {
        return;
    };
    apache.give_up_root();
    let headers = HEADERS
        .map(|(name, value)| format!("Header always set {name} \"{value}\""))
        .join("\n");
    apache.write(
        "apache.conf",
        &format!("{}{headers}\n", include_str!("apache.conf")),
    );
    apache.write("site/index.html", PAGE);
    let version = apache.version(&["-v"], r"Apache/(\S+)");
    apache
        .start(&["-DFOREGROUND", "-f", "$DIR/apache.conf"], "")
        .await;
    assert_scan(
        &apache,
        ["https", "Apache HTTP Server", &version],
        &[],
        &TLS_CHECKS,
    )
    .await;
}

#[tokio::test]
async fn memcached() {
    for locked in [true, false] {
        let Some(mut memcached) = Program::find("memcached") else {
            return;
        };
        memcached.give_up_root();
        memcached.write("users", "app:a-long-password\n");
        let version = memcached.version(&["-V"], r"memcached (\S+)");
        let (lock, version, expected) = if locked {
            (&["-Y", "$DIR/users"][..], "", &["database_exposed"][..])
        } else {
            (
                &[][..],
                version.as_str(),
                &["database_exposed", "memcached_no_auth"][..],
            )
        };
        memcached
            .start(
                &[&["-l", "127.0.0.1", "-p", "$PORT", "-U", "0"], lock].concat(),
                "",
            )
            .await;
        assert_scan(
            &memcached,
            ["memcached", "Memcached", version],
            expected,
            &["memcached_no_auth"],
        )
        .await;
    }
}

/// Scans a program. Its protocol, product and version must equal `identity`, its findings above
/// `info` must be exactly `expected`, and each check in `concluded` must reach a verdict.
async fn assert_scan(
    program: &Program,
    identity: [&str; 3],
    expected: &[&str],
    concluded: &[&'static str],
) {
    let bench = Bench::with_records(RECORDS, &[program.port]).await;
    bench.change(|policy| policy.rules.routable_nets = vec!["127.0.0.1/32".parse().unwrap()]);
    let found = rescan(&bench, &[], concluded).await;
    let log = program.log();

    let service = &found.assets[&AssetKey::service([127, 0, 0, 1].into(), program.port)].attributes;
    let said = ["protocol", "product", "version"].map(|name| {
        service
            .get(name)
            .and_then(|value| value.as_str())
            .unwrap_or_default()
    });
    assert_eq!(said, identity, "{log}");

    let mut reported: Vec<Finding> = findings(&found)
        .into_iter()
        .filter(|finding| finding.severity > Severity::Info)
        .collect();
    reported.sort_by(|one, other| one.check.cmp(&other.check));
    assert_eq!(
        reported
            .iter()
            .map(|finding| &finding.check)
            .collect::<Vec<_>>(),
        expected,
        "{reported:#?}\n{log}"
    );

    let asset = match identity[0] {
        "https" => AssetKey::new(
            AssetType::Url,
            format!("https://acme.test:{}", program.port),
        ),
        _ => AssetKey::service([127, 0, 0, 1].into(), program.port),
    };
    for check in concluded {
        assert!(has_verdict(&found, &asset, check), "{check}\n{log}");
    }
}

const TLS_CHECKS: [&str; 2] = ["tls_legacy_protocol", "tls_weak_cipher"];

const RECORDS: &str = "acme.test A 127.0.0.1
    acme.test TXT v=spf1 -all
    acme.test DNSKEY key
    acme.test DS digest
    _dmarc.acme.test TXT v=DMARC1; p=reject";

const PAGE: &str = "<!doctype html><title>Acme</title><h1>Welcome</h1>";

const HEADERS: [(&str, &str); 10] = [
    ("Cache-Control", "no-store"),
    (
        "Content-Security-Policy",
        "default-src 'self'; frame-ancestors 'none'",
    ),
    ("Cross-Origin-Embedder-Policy", "require-corp"),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Permissions-Policy", "geolocation=()"),
    ("Referrer-Policy", "no-referrer"),
    (
        "Strict-Transport-Security",
        "max-age=31536000; includeSubDomains",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
];
