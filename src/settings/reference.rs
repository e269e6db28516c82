//! Generates docs/reference/settings.md from the registry, the presets and the stealth profile.

use serde_json::{Value, json};

use super::{Settings, presets};
use crate::model::Stage;

#[test]
fn the_reference_page_is_current() {
    crate::assert_current("docs/reference/settings.md", &page());
}

fn page() -> String {
    let (mut page, defaults) = (INTRODUCTION.to_owned(), json!(Settings::default()));
    for (name, schema) in Settings::schemas() {
        let default = match name.as_str() {
            "ports" => format!(
                "[{} ports](../../data/ports.txt)",
                Settings::default().ports.ports().len()
            ),
            _ => shown(&defaults[name]).replace(env!("CARGO_PKG_VERSION"), "VERSION"),
        };
        let bounds = schema
            .get("minimum")
            .zip(schema.get("maximum"))
            .map(|(least, most)| format!("{least} to {most}"));
        let who = if Settings::OPERATOR_ONLY.contains(&name.as_str()) {
            "operator"
        } else {
            "anyone"
        };
        let description = schema["description"].as_str().unwrap().replace('\n', " ");
        page += &format!(
            "| `{name}` | {default} | {} | {who} | {description} |\n",
            bounds.unwrap_or_default()
        );
    }
    page += STAGES;
    for stage in Stage::ALL {
        page += &format!("| `{stage}` | {} |\n", work(*stage));
    }
    page += PRESETS;
    for (name, preset) in presets::built_in() {
        let settings: Vec<String> = preset
            .settings
            .iter()
            .map(|(name, value)| format!("`{name}`: {}", shown(value)))
            .collect();
        let leaves_out = preset.leaves_out.as_deref().unwrap_or_default();
        page += &format!(
            "| `{name}` | {} | {leaves_out} | {} |\n",
            preset.purpose,
            settings.join("<br>")
        );
    }
    page += STEALTH;
    for (name, value) in presets::stealth() {
        page += &format!(
            "| `{name}` | {} {} |\n",
            if value.is_array() { "gains" } else { "at most" },
            shown(value)
        );
    }
    page
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "unset".to_owned(),
        Value::Array(items) if items.is_empty() => "none".to_owned(),
        Value::Array(items) => items.iter().map(shown).collect::<Vec<_>>().join(", "),
        Value::String(text) => text.replace(',', ", ").replace(",  ", ", "),
        other => other.to_string(),
    }
}

fn work(stage: Stage) -> &'static str {
    match stage {
        Stage::Scope => "Hands the addresses of approved ranges to the other stages",
        Stage::Sources => "Asks third parties for names",
        Stage::Resolve => "Looks up each name's records, and tells it from a wildcard",
        Stage::Guess => "Looks up the words of `word_list`, and usual SRV names, in each branch",
        Stage::Permute => "Looks up variations of the names that exist",
        Stage::ZoneTransfer => "Asks in-scope name servers for their zone",
        Stage::Reverse => "Looks up the PTR record of each address",
        Stage::Intel => {
            "Asks providers what they have seen on each address. It is off with `sources`"
        }
        Stage::Registry => {
            "Asks registries who holds each domain and network. It is off with `sources`"
        }
        Stage::Scanners => "Runs the external scanners that the operator has switched on",
        Stage::Ports => {
            "Connects to `ports`, and identifies what is open. Without it, `sites` still tries 80 and 443"
        }
        Stage::Sites => "Gets the certificate and the front page of each name on each web port",
        Stage::Crawl => {
            "Requests linked pages, the folders above linked files, `robots.txt`, up to 10 sitemaps, and the paths of the previous version"
        }
        Stage::Scripts => "Requests scripts, their source maps, and the paths that they GET",
        Stage::Openapi => {
            "Looks for an API description in 10 usual places, and requests its GET operations that have no path parameter"
        }
        Stage::Graphql => {
            "Sends `{ __typename }` to 4 usual paths, and to up to 5 that the site names"
        }
        Stage::AiSurfaces => {
            "Requests 7 paths of model APIs, MCP servers and vector stores, and 2 more after a hit"
        }
        Stage::Archives => {
            "Requests in-scope URLs from web archives, without their parameters' values"
        }
        Stage::Content => "Tries the words of `path_list` as paths",
        Stage::Parameters => {
            "Tries the words of `parameter_list` as query parameters of up to 10 pages, 32 in a request"
        }
        Stage::VirtualHosts => {
            "Tries the words of `word_list` as names, on each web port of your own machines"
        }
        Stage::Origins => {
            "Sends one firewall probe to each named site, unless `waf_bypass` is off. If it is blocked, or a CDN answers, that \
             site's page is requested from each of your own web ports"
        }
        Stage::Checks => "Runs the [checks](checks.md)",
    }
}

const INTRODUCTION: &str = "\
# Settings

<!-- Generated from src/settings and data/ by `VEDETTE_BLESS=1 cargo test is_current`. -->

A project's own settings override `[defaults]` in `vedette.toml`, which overrides the defaults below. The operator can
change any setting with `vedette project set PROJECT NAME=VALUE`. The settings marked \"anyone\" are called the project's
*tuning*, and an agent with the token scope `recon:settings` can change them with `update_settings`. `preflight` shows
which values a run would get, and which were lowered.

| Setting | Default | Bounds | Set by | Meaning |
|---|---|---|---|---|
";

const STAGES: &str = "
## Stages

To switch a stage off, add it to `stages_off`. Switching off `crawl` also switches off the seven stages that follow it.
With `ports`, `sites` and `zone_transfer` off, Vedette makes no connection to a target. Whatever a stage found before it
was switched off is kept as unconfirmed.

| Stage | Does |
|---|---|
";

const PRESETS: &str = "
## Presets

A preset replaces all of a project's tuning, and is not merged with it. It never changes the scope, a session or an
operator's setting. `apply_preset` keeps a preset for the project, while `start_recon` and `vedette scan --preset` use
one for a single run. `save_preset` adds your own.

| Preset | Purpose | Leaves out | Settings |
|---|---|---|---|
";

const STEALTH: &str = "
## Stealth

`stealth` is applied when a run starts. It overrides the preset, and the rate ceiling still applies. It can make a run
quieter, but never louder.

| Setting | Becomes |
|---|---|
";
