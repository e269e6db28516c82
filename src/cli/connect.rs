//! `vedette connect`: prints how to make an MCP client start the server, and how to keep the
//! client's agent from running the operator's commands.

use clap::{Args, CommandFactory, ValueEnum};
use serde_json::{Value, json};

use super::output::print_line;
use super::{Arguments, CommandResult};
use crate::model::text::shell_word;
use crate::settings::Config;

#[derive(Args)]
pub(super) struct Connect {
    /// The client to set up. Nothing is changed: the steps are printed
    #[arg(ignore_case = true)]
    client: Client,
}

#[derive(Clone, Copy, ValueEnum)]
enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
}

/// How a client launches this program with this home. The paths are absolute, because a client has
/// its own working directory and `PATH`.
struct Launch {
    program: String,
    home: String,
    variables: Vec<(&'static str, String)>,
}

/// An instruction, and the command or configuration that goes with it.
type SetupStep = (&'static str, String);

impl Connect {
    pub(super) fn run(self, config: &Config) -> CommandResult {
        let home = std::path::absolute(&config.home)?
            .display()
            .to_string()
            .trim_end_matches('/')
            .to_owned();
        let org = config.org.clone().map(|org| ("VEDETTE_ORG", org));
        let variables = [("VEDETTE_HOME", home.clone())]
            .into_iter()
            .chain(org)
            .collect();
        let launch = Launch {
            program: std::env::current_exe()?.display().to_string(),
            home,
            variables,
        };
        for (number, (what, text)) in (1..).zip(launch.steps(self.client)) {
            print_line(format!("{number}. {what}\n\n{}\n", text.trim_end()))?;
        }
        // These can hold passwords, so only their names are printed.
        let others = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let mut others: Vec<String> = others
            .filter(|name| {
                name.starts_with("VEDETTE_") && launch.variables.iter().all(|it| it.0 != name)
            })
            .collect();
        others.sort();
        if !others.is_empty() {
            print_line(format!(
                "This shell also sets {}. Give the server the same.\n",
                others.join(", ")
            ))?;
        }
        print_line(match self.client {
            Client::ClaudeDesktop => NO_RULES,
            _ => LIMITS,
        })
    }
}

impl Launch {
    fn steps(&self, client: Client) -> Vec<SetupStep> {
        let (Self { program, home, .. }, commands) = (self, operator_commands());
        let servers = || pretty(&json!({ "mcpServers": { "vedette": self.server() } }));
        let pattern = format!(r"vedette\s+({})", commands.join("|"));
        match client {
            Client::ClaudeCode => {
                let variables = self
                    .variables
                    .iter()
                    .map(|(name, it)| format!("--env {name}={}", shell_word(it)));
                let (variables, program) =
                    (variables.collect::<Vec<_>>().join(" "), shell_word(program));
                let add = format!(
                    "claude mcp add {variables} --transport stdio --scope user vedette -- \
                     {program} mcp"
                );
                // In these rules, a leading double slash marks an absolute path.
                let files = ["Read", "Edit"].map(|tool| format!("{tool}(/{home}/**)"));
                let deny: Value = commands
                    .iter()
                    .map(|it| format!("Bash(*vedette {it}*)"))
                    .chain(files)
                    .collect();
                let deny = pretty(&json!({ "permissions": { "deny": deny } }));
                vec![
                    ("Add the server:", add),
                    (
                        "Deny the operator's commands, in ~/.claude/settings.json:",
                        deny,
                    ),
                ]
            }
            Client::ClaudeDesktop => {
                vec![(
                    "Add this to claude_desktop_config.json (Settings, Developer, Edit Config), \
                     and restart:",
                    servers(),
                )]
            }
            Client::Cursor => {
                let files = ["Read", "Write"].map(|tool| format!("{tool}({home}/**)"));
                let deny: Value = ["vedette", program]
                    .map(|it| format!("Shell({it})"))
                    .into_iter()
                    .chain(files)
                    .collect();
                vec![
                    ("Add this to ~/.cursor/mcp.json:", servers()),
                    (
                        "For Cursor's CLI, deny the whole program in ~/.cursor/cli-config.json. \
                         In the editor, keep it off the allowlist:",
                        pretty(&json!({ "permissions": { "deny": deny } })),
                    ),
                ]
            }
            Client::Vscode => {
                let mut server = self.server();
                server["type"] = "stdio".into();
                vec![
                    (
                        "Run \"MCP: Open User Configuration\", and add this:",
                        pretty(&json!({ "servers": { "vedette": server } })),
                    ),
                    (
                        "VS Code cannot forbid a command. With this in settings.json it asks \
                         first, unless approvals are bypassed:",
                        pretty(&json!({
                            "chat.tools.terminal.autoApprove": { format!("/{pattern}/"): false }
                        })),
                    ),
                ]
            }
            Client::Codex => {
                let variables = self
                    .variables
                    .iter()
                    .map(|(name, it)| format!("{name} = {}", toml_text(it)));
                let (command, variables) =
                    (toml_text(program), variables.collect::<Vec<_>>().join(", "));
                // A rule matches whole words from the start, so `--org=NAME` would bypass a rule on
                // subcommands.
                let rule = format!(
                    "prefix_rule(\n    pattern = [{}],\n    decision = \"forbidden\",\n    \
                     justification = \"Use Vedette's MCP tools, or ask the user to run this.\",\n)",
                    json!(["vedette", program])
                );
                vec![
                    (
                        "Add this to ~/.codex/config.toml:",
                        format!(
                            "[mcp_servers.vedette]\ncommand = {command}\nargs = [\"mcp\"]\nenv = \
                             {{ {variables} }}"
                        ),
                    ),
                    (
                        "Forbid the whole program in the agent's shell, in \
                         ~/.codex/rules/vedette.rules:",
                        rule,
                    ),
                ]
            }
            Client::Gemini => {
                let rule = format!(
                    "[[rule]]\ntoolName = \"run_shell_command\"\ncommandRegex = \
                     '.*{pattern}'\ndecision = \"deny\"\npriority = 999"
                );
                vec![
                    ("Add this to ~/.gemini/settings.json:", servers()),
                    (
                        "Deny the operator's commands, in ~/.gemini/policies/vedette.toml:",
                        rule,
                    ),
                ]
            }
        }
    }

    fn server(&self) -> Value {
        json!({
            "command": self.program,
            "args": ["mcp"],
            "env": Value::from_iter(self.variables.clone()),
        })
    }
}

/// Returns every command that is not known to be harmless, so that a new command is denied by
/// default. `--org` is included because it can precede any command.
fn operator_commands() -> Vec<String> {
    let program = Arguments::command();
    let names = program
        .get_subcommands()
        .map(clap::Command::get_name)
        .filter(|name| !HARMLESS.contains(name));
    names.chain(["--org"]).map(str::to_owned).collect()
}

fn pretty(value: &Value) -> String {
    format!("{value:#}")
}

fn toml_text(text: &str) -> toml::Value {
    text.into()
}

/// These commands give an agent no power beyond the MCP tools.
const HARMLESS: [&str; 12] = [
    "demo",
    "assets",
    "findings",
    "diff",
    "runs",
    "files",
    "export",
    "report",
    "doctor",
    "connect",
    "completions",
    "check-update",
];

const LIMITS: &str =
    "Such rules match a command's text, and a script or a copy of the program gets past them.
For a firm boundary, run `vedette serve` under another account, and give the client a token.";

const NO_RULES: &str = "Claude Desktop has no deny rules. If you give it a shell through another \
    server, its agent can approve scope.";
