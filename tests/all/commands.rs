//! First use of the command line (client setup, completions, error messages), and the manifests by
//! which clients and registries find the server.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;
use vedette::model::text::glob_matches;

use crate::support::{Home, Mcp};

/// Returns the text of each step that `vedette connect` prints.
async fn steps(home: &Home, client: &str) -> Vec<String> {
    let printed = home.cli(&["connect", client]).await;
    let parts: Vec<&str> = printed.split("\n\n").collect();
    parts
        .windows(2)
        .filter(|pair| pair[0].starts_with(char::is_numeric))
        .map(|pair| pair[1].to_owned())
        .collect()
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|text| text.as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn each_clients_configuration_starts_a_server_on_this_home() {
    let home = Home::new("").await;
    home.cli(&["project", "create", "acme"]).await;
    for (client, key) in [
        ("claude-desktop", "mcpServers"),
        ("cursor", "mcpServers"),
        ("gemini", "mcpServers"),
        ("vscode", "servers"),
        ("codex", "mcp_servers"),
    ] {
        let text = &steps(&home, client).await[0];
        let file: Value = if client == "codex" {
            toml::from_str(text).unwrap()
        } else {
            text.parse().unwrap()
        };
        let server = &file[key]["vedette"];
        let mut command = Command::new(server["command"].as_str().unwrap());
        command
            .args(strings(&server["args"]))
            .env_clear()
            .kill_on_drop(true);
        command.envs(
            server["env"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        command.envs(
            home.config()
                .database_url
                .map(|url| ("VEDETTE_DATABASE_URL", url)),
        );
        Mcp::spawn(command, json!({}))
            .await
            .call("get_project", json!({}))
            .await;
    }

    let mut with_odd_home = home.command(&["connect", "claude-code"]);
    let printed = with_odd_home
        .env("VEDETTE_HOME", "/it's here")
        .env("VEDETTE_MODEL_KEY", "hush")
        .output()
        .await
        .unwrap()
        .stdout;
    let printed = String::from_utf8(printed).unwrap();
    assert!(
        printed.contains(r"claude mcp add --env VEDETTE_HOME='/it'\''s here' --transport stdio"),
        "{printed}"
    );
    assert!(
        printed.contains("VEDETTE_MODEL_KEY") && !printed.contains("hush"),
        "{printed}"
    );
}

#[tokio::test]
async fn the_deny_rules_catch_every_command_that_widens_scope_or_makes_a_credential() {
    let home = Home::new("").await;
    let rules = async |client| steps(&home, client).await.remove(1);
    let claude: Value = rules("claude-code").await.parse().unwrap();
    let globs = strings(&claude["permissions"]["deny"]).into_iter();
    let globs: Vec<&str> = globs
        .filter_map(|rule| rule.strip_prefix("Bash(")?.strip_suffix(')'))
        .collect();
    let gemini: Value = toml::from_str(&rules("gemini").await).unwrap();
    let vscode: Value = rules("vscode").await.parse().unwrap();
    let vscode = vscode["chat.tools.terminal.autoApprove"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    let patterns = [
        gemini["rule"][0]["commandRegex"].as_str().unwrap(),
        vscode.trim_matches('/'),
    ];
    let patterns = patterns.map(|pattern| regex::Regex::new(pattern).unwrap());
    let verdicts = |line: &str| {
        [
            globs.iter().any(|glob| glob_matches(glob, line)),
            patterns[0].is_match(line),
            patterns[1].is_match(line),
        ]
    };
    for words in [
        "scope approve acme --all",
        "scope lift acme a.test",
        "scan a.test --yes",
        "project set acme max_rate=",
        "org lift a.test",
        "import acme whole.jsonl",
        "token create --scope recon:scan",
        "user create eve --admin",
        "session add acme a --host a.test",
        "alert add out",
        "call decide_scope",
        "mcp --scopes project:rescope",
        "--org=default scope add acme a.test",
    ] {
        for program in ["vedette", "VEDETTE_ORG=a ~/.cargo/bin/vedette"] {
            assert_eq!(
                verdicts(&format!("{program} {words}")),
                [true; 3],
                "{words}"
            );
        }
    }
    assert_eq!(verdicts("vedette report acme report.html"), [false; 3]);
    assert!(rules("cursor").await.contains("\"Shell(vedette)\""));
    assert!(rules("codex").await.contains("pattern = [[\"vedette\","));
}

#[tokio::test]
async fn shell_completions_list_the_commands_and_need_no_valid_home() {
    let home = Home::new("not TOML").await;
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = home.cli(&["completions", shell]).await;
        assert!(
            script.contains("approve") && script.contains("fail-on"),
            "{shell}"
        );
    }
}

#[tokio::test]
async fn no_color_wins_over_forced_colour() {
    let home = Home::new("").await;
    for (no_color, is_coloured) in [("", true), ("1", false)] {
        for arguments in [["--help"], ["--wrong"]] {
            let mut command = home.command(&arguments);
            let output = command
                .env("CLICOLOR_FORCE", "1")
                .env("NO_COLOR", no_color)
                .output()
                .await
                .unwrap();
            assert_eq!(
                [output.stdout, output.stderr].concat().contains(&0x1b),
                is_coloured,
                "{arguments:?}"
            );
        }
    }
}

#[tokio::test]
async fn invalid_input_gets_an_exit_code_and_advice() {
    let home = Home::new("").await;
    home.cli(&["project", "create", "acme"]).await;
    for (typed, code, advice) in [
        (
            "scan acme.test --fail-on severe",
            2,
            "info, low, medium, high, critical",
        ),
        ("scan @missing.txt", 2, "check the path"),
        ("findings acme --status open", 2, "accepted_risk"),
        ("assets acme --type host", 2, "subdomain"),
        ("assets acmee", 1, "vedette project list"),
        ("feeds update --only all", 2, "kev"),
        ("org add-member ada --role boss", 2, "hacker"),
        ("serve --listen 8080", 2, "127.0.0.1:8474"),
        ("call list_all", 2, "list_projects, "),
        ("report acme report.pdf", 2, "print the HTML"),
        ("connect emacs", 2, "claude-code"),
        ("alert test hook", 1, "vedette alert list"),
    ] {
        let output = home.try_cli(&typed.split(' ').collect::<Vec<_>>()).await;
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(code) && message.contains(advice),
            "{typed}: {message}"
        );
    }
}

#[test]
fn the_manifests_have_the_crates_version() {
    let read = |file: &str| {
        std::fs::read_to_string(
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("packaging")
                .join(file),
        )
    };
    let [server, bundle] =
        ["server.json", "manifest.json"].map(|file| read(file).unwrap().parse::<Value>().unwrap());
    let package = &server["packages"][0];
    for version in [&server["version"], &package["version"], &bundle["version"]] {
        assert_eq!(
            version,
            env!("CARGO_PKG_VERSION"),
            "set it in both files of packaging/"
        );
    }
    assert_eq!(
        [&server["description"], &bundle["description"]],
        [env!("CARGO_PKG_DESCRIPTION"); 2]
    );
    assert_eq!(
        [&package["identifier"], &bundle["name"]],
        [env!("CARGO_PKG_NAME"); 2]
    );
}
