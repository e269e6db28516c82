//! The external scanners that a run has switched on, and one run of one of them.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::formats::{self, Text};
use super::loan::{Loan, output_name};
use super::process::{Desk, Failure, STDERR, STDOUT};
use super::{Aim, Item, Manifest, Reach, Supplies, Yield, manifests, templates};
use crate::inspect::secrets;
use crate::model::json;
use crate::model::text::{clean, quoted};
use crate::net::Gate;
use crate::net::sandbox::Sandbox;
use crate::settings::{Config, Settings, SettingsError, word_lists};

#[derive(Default)]
pub struct Scanners {
    /// Each with the outcome of its version check, which is made once.
    chosen: BTreeMap<String, (Manifest, OnceCell<Result<String, String>>)>,
    /// The whole of `path_list`, if one of them takes it.
    pub paths: Vec<String>,
    /// They are chosen once, when nuclei first runs.
    templates: OnceCell<Result<Vec<String>, String>>,
}

/// Even with a fault, what was written before it is here.
#[derive(Debug, Default)]
pub struct Outcome {
    pub items: Vec<Item>,
    /// The name and content of its output, with secrets masked.
    pub file: Option<(String, Vec<u8>)>,
    /// In our own words.
    pub fault: Option<String>,
    /// Why the proxy held back some of its requests.
    pub withheld: Vec<&'static str>,
    /// `None` if it did not run to its end.
    pub exit_code: Option<i32>,
    pub errors: String,
}

impl Scanners {
    pub fn new(config: &Config, settings: &Settings) -> Result<Self, SettingsError> {
        if let Some(tag) = settings.nuclei_tags.iter().find(|tag| {
            !tag.starts_with(char::is_alphanumeric) || !tag.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        }) {
            return Err(SettingsError(format!("nuclei_tags: {} is not a tag", quoted(tag))));
        }
        let mut scanners = Self::default();
        if settings.scanners.is_empty() {
            return Ok(scanners);
        }
        let known = manifests(&config.home)?;
        for name in &settings.scanners {
            let names = || known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            let unknown = || SettingsError(format!("scanners: {} is unknown; there are {}", quoted(name), names()));
            let manifest = known.get(name).ok_or_else(unknown)?;
            if manifest.uses("paths") {
                scanners.paths = word_lists::load(&config.home, &settings.path_list, word_lists::PATHS)?;
            }
            scanners.chosen.insert(name.clone(), (manifest.clone(), OnceCell::new()));
        }
        Ok(scanners)
    }

    pub fn is_empty(&self) -> bool {
        self.chosen.is_empty()
    }

    pub fn taking<'a>(&'a self, aim: &'a Aim) -> impl Iterator<Item = (&'a String, &'a Manifest)> {
        self.chosen
            .iter()
            .map(|(name, (manifest, _))| (name, manifest))
            .filter(|(_, manifest)| manifest.takes == aim.kind())
    }

    /// Fails, with the reason, if the program cannot be used at all.
    pub async fn usable(&self, name: &str) -> Result<&Manifest, String> {
        let (manifest, checked) = self.chosen.get(name).ok_or("it has been switched off")?;
        checked.get_or_init(|| version(manifest)).await.clone().map(|_| manifest)
    }

    /// The templates for a program that takes some. Fails if there are none, since nuclei would then run all of its own.
    pub(crate) async fn templates(&self, manifest: &Manifest, settings: &Settings) -> Result<&[String], String> {
        if !manifest.uses("templates") {
            return Ok(&[]);
        }
        let folder = settings.nuclei_templates.clone();
        let choose = async || {
            let choosing = tokio::task::spawn_blocking(move || templates::choose(folder.as_deref()));
            choosing.await.unwrap_or_else(|_| Err("its templates could not be read".to_owned()))
        };
        self.templates.get_or_init(choose).await.as_deref().map_err(String::clone)
    }

    pub async fn run(gate: &Arc<Gate>, manifest: &Manifest, aim: &Aim, supplies: &Supplies<'_>) -> Outcome {
        let attempt = async {
            let Some(loan) = Loan::take(gate, manifest, aim, supplies).await? else { return Ok(Outcome::default()) };
            let unready = |error| Failure::Start(error).to_string();
            let desk = Desk::new().map_err(unready)?;
            let (mut command, ways) =
                (loan.command(gate, &desk, manifest, aim, supplies).map_err(unready)?, loan.ways(manifest));
            let enclosing = OptionFuture::from(loan.is_sandboxed.then(|| Sandbox::enclose(&mut command, gate, ways)));
            let sandbox = enclosing.await.transpose().map_err(unready)?;
            let carrying = OptionFuture::from(sandbox.map(|sandbox| Box::pin(sandbox.carry(gate, ways))));
            let revoked = OptionFuture::from(loan.share.as_ref().map(|share| share.revoked()));
            let ended = tokio::select! {
                ended = desk.run(command, Duration::from_secs(manifest.timeout.into())) => ended,
                Some(()) = revoked => Err(Failure::Revoked),
                Some(error) = carrying => Err(Failure::Sandbox(error.kind())),
            };
            Ok::<_, String>(Outcome::of(manifest, &desk, &loan, ended.map(|status| status.code())))
        };
        attempt.await.unwrap_or_else(|fault| Outcome { fault: Some(fault), ..Outcome::default() })
    }
}

impl Outcome {
    fn of(manifest: &Manifest, desk: &Desk, loan: &Loan<'_>, ended: Result<Option<i32>, Failure>) -> Self {
        let (name, tally) = (output_name(manifest), loan.proxy.tally());
        let written = desk.read(if manifest.uses("output") { &name } else { STDOUT });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(loan.proxy.password(), "");
        let mut outcome = Self { withheld: Vec::from_iter(tally.withheld), ..Self::default() };
        outcome.errors = text(&desk.read(STDERR));
        let unreadable = if manifest.output == Yield::Png {
            // A browser makes a picture of its own error page too.
            outcome.file = (written.starts_with(b"\x89PNG") && tally.answered > 0).then_some((name, written));
            outcome.file.is_none().then(|| "it made no picture".to_owned())
        } else {
            let written = text(&written);
            outcome.file = (!written.trim().is_empty()).then(|| (name, redacted(&written).into_bytes()));
            outcome.read(written)
        };
        let unheard = match manifest.reach {
            Reach::Proxy if tally.answered == 0 => {
                Some(tally.failure.map_or("it made no request through the proxy".into(), |error| error.to_string()))
            }
            Reach::Resolver if loan.relay.answered() == 0 => Some("it asked the gate's resolver nothing".to_owned()),
            Reach::Resolver if loan.relay.lost() > 0 => Some("some of its lookups got no answer".to_owned()),
            _ => None,
        };
        outcome.exit_code = ended.as_ref().ok().copied().flatten();
        outcome.fault = match ended {
            Err(failure) => Some(failure.to_string()),
            Ok(Some(0)) => unheard.or(unreadable),
            Ok(Some(code)) => Some(format!("it ended with exit code {code}; the log has its last words")),
            Ok(None) => Some("it was killed".to_owned()),
        };
        outcome
    }

    /// Gives why the output could not be read to its end.
    fn read(&mut self, written: String) -> Option<String> {
        let mut keep = |_, item| {
            self.items.push(item);
            true
        };
        match formats::read(Text::open(Cursor::new(written)).ok()?, &mut keep) {
            Ok(report) => report.cut_short.then(|| "its output is cut short".to_owned()),
            Err(fault) => Some(format!("line {} of its output could not be read", fault.line)),
        }
    }

    /// The end of what it said on standard error, fit for a log.
    pub fn last_words(&self) -> String {
        let lines: Vec<&str> = self.errors.lines().rev().filter(|line| !line.trim().is_empty()).take(3).collect();
        clean(&secrets::mask(&lines.into_iter().rev().collect::<Vec<_>>().join(" ")), 400)
    }
}

/// The program's version, or why it cannot be used.
pub async fn version(manifest: &Manifest) -> Result<String, String> {
    let ask = async {
        let desk = Desk::new()?;
        desk.run(desk.command(&manifest.program, &manifest.version_arguments, "")?, Duration::from_secs(30)).await?;
        Ok::<_, Failure>([desk.read(STDOUT), desk.read(STDERR)].concat())
    };
    let said = String::from_utf8_lossy(&ask.await.map_err(|failure| failure.to_string())?).into_owned();
    let found = regex::Regex::new(&manifest.version_pattern)
        .ok()
        .and_then(|version| Some(clean(version.captures(&said)?.get(1)?.as_str(), 40)));
    found.ok_or_else(|| "the program of that name is another, or of a version that does not fit".to_owned())
}

/// Without whole requests and answers, in which a secret of any kind may lie.
fn redacted(text: &str) -> String {
    fn strip(value: &mut Value) {
        if let Value::Object(fields) = value {
            fields.retain(|name, value| !RAW.contains(&name.as_str()) || value.is_object() && name.starts_with("re"));
            fields.values_mut().for_each(strip);
        }
    }
    let line = |line: &str| match json::check_size(line.as_bytes(), json::RECORD)
        .ok()
        .and_then(|()| line.parse::<Value>().ok())
    {
        Some(mut record) => {
            strip(&mut record);
            secrets::mask_value(&mut record);
            format!("{record}\n")
        }
        None => format!("{}\n", secrets::mask(line)),
    };
    text.lines().map(line).collect()
}

const RAW: [&str; 9] =
    ["request", "response", "extracted-results", "curl-command", "body", "raw", "raw_header", "header", "headers"];
