//! The external scanners that a run has enabled, and the code that runs one and collects its
//! output.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::process::{ProcessError, STDERR, STDOUT, TempFolder};
use super::resources::{ScannerResources, output_name};
use super::{Manifest, NetworkAccess, OutputFormat, ScanInputs, ScanTarget, manifests, templates};
use crate::formats::{self, ReportedItem, TextInput};
use crate::inspect::secrets;
use crate::model::json;
use crate::model::text::{clean, quoted};
use crate::net::Gate;
use crate::net::sandbox::Sandbox;
use crate::settings::{Config, Settings, SettingsError, word_lists};

/// The external scanners that one run has enabled.
#[derive(Default)]
pub struct Scanners {
    /// Each manifest by name, with the result of its version check, which runs only once.
    enabled: BTreeMap<String, (Manifest, OnceCell<Result<String, String>>)>,
    /// The whole of `path_list`, if an enabled scanner uses it.
    pub paths: Vec<String>,
    /// The nuclei templates, which are selected when nuclei first runs.
    templates: OnceCell<Result<Vec<String>, String>>,
}

/// The result of one scanner run. After a failure, it still holds what the program wrote until
/// then.
#[derive(Debug, Default)]
pub struct ScannerOutput {
    pub items: Vec<ReportedItem>,
    /// The name and content of the output file, with secrets masked.
    pub file: Option<(String, Vec<u8>)>,
    /// Why the run failed. The message is Vedette's own, and never quotes the program.
    pub fault: Option<String>,
    /// The reasons for which the proxy refused some of the program's requests.
    pub withheld: Vec<&'static str>,
    /// The exit code, or `None` if the program did not exit by itself.
    pub exit_code: Option<i32>,
    /// What the program wrote to standard error.
    pub errors: String,
}

impl Scanners {
    pub fn new(config: &Config, settings: &Settings) -> Result<Self, SettingsError> {
        if let Some(tag) = settings.nuclei_tags.iter().find(|tag| {
            !tag.starts_with(char::is_alphanumeric)
                || !tag.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        }) {
            return Err(SettingsError(format!(
                "nuclei_tags: {} is not a tag",
                quoted(tag)
            )));
        }
        let mut scanners = Self::default();
        if settings.scanners.is_empty() {
            return Ok(scanners);
        }
        let known = manifests(&config.home)?;
        for name in &settings.scanners {
            let names = || {
                known
                    .keys()
                    .map(String::as_str)
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            let unknown = || {
                SettingsError(format!(
                    "scanners: {} is unknown; there are {}",
                    quoted(name),
                    names()
                ))
            };
            let manifest = known.get(name).ok_or_else(unknown)?;
            if manifest.uses("paths") {
                scanners.paths =
                    word_lists::load(&config.home, &settings.path_list, word_lists::PATHS)?;
            }
            scanners
                .enabled
                .insert(name.clone(), (manifest.clone(), OnceCell::new()));
        }
        Ok(scanners)
    }

    pub fn is_empty(&self) -> bool {
        self.enabled.is_empty()
    }

    /// Returns the enabled scanners that accept this kind of target.
    pub fn accepting<'a>(
        &'a self,
        scan_target: &'a ScanTarget,
    ) -> impl Iterator<Item = (&'a String, &'a Manifest)> {
        self.enabled
            .iter()
            .map(|(name, (manifest, _))| (name, manifest))
            .filter(|(_, manifest)| manifest.takes == scan_target.kind())
    }

    /// Returns the scanner's manifest, or the reason why the program cannot be used at all.
    pub async fn usable(&self, name: &str) -> Result<&Manifest, String> {
        let (manifest, checked) = self.enabled.get(name).ok_or("it has been switched off")?;
        checked
            .get_or_init(|| version(manifest))
            .await
            .clone()
            .map(|_| manifest)
    }

    /// Returns the templates for a program that takes them. Fails if there are none, because nuclei
    /// would then run all of its own.
    pub(crate) async fn templates(
        &self,
        manifest: &Manifest,
        settings: &Settings,
    ) -> Result<&[String], String> {
        if !manifest.uses("templates") {
            return Ok(&[]);
        }
        let folder = settings.nuclei_templates.clone();
        let select = async || {
            let selecting =
                tokio::task::spawn_blocking(move || templates::select(folder.as_deref()));
            selecting
                .await
                .unwrap_or_else(|_| Err("its templates could not be read".to_owned()))
        };
        self.templates
            .get_or_init(select)
            .await
            .as_deref()
            .map_err(String::clone)
    }

    /// Runs one scanner against one target. A failure is reported in [`ScannerOutput::fault`].
    pub async fn run(
        gate: &Arc<Gate>,
        manifest: &Manifest,
        scan_target: &ScanTarget,
        inputs: &ScanInputs<'_>,
    ) -> ScannerOutput {
        let attempt = async {
            let Some(resources) =
                ScannerResources::acquire(gate, manifest, scan_target, inputs).await?
            else {
                return Ok(ScannerOutput::default());
            };
            let start_error = |error| ProcessError::Start(error).to_string();
            let folder = TempFolder::new().map_err(start_error)?;
            let mut command = resources
                .command(gate, &folder, manifest, scan_target, inputs)
                .map_err(start_error)?;
            let ways = resources.ways(manifest);
            let enclosing = OptionFuture::from(
                resources
                    .is_sandboxed
                    .then(|| Sandbox::attach(&mut command, gate, ways)),
            );
            let sandbox = enclosing.await.transpose().map_err(start_error)?;
            let forwarding = OptionFuture::from(
                sandbox.map(|sandbox| Box::pin(sandbox.forward_traffic(gate, ways))),
            );
            let revoked =
                OptionFuture::from(resources.rate_share.as_ref().map(|share| share.revoked()));
            let ended = tokio::select! {
                ended = folder.run(command, Duration::from_secs(manifest.timeout.into())) => ended,
                Some(()) = revoked => Err(ProcessError::Revoked),
                Some(error) = forwarding => Err(ProcessError::Sandbox(error.kind())),
            };
            Ok::<_, String>(ScannerOutput::collect(
                manifest,
                &folder,
                &resources,
                ended.map(|status| status.code()),
            ))
        };
        attempt.await.unwrap_or_else(|error| ScannerOutput {
            fault: Some(error),
            ..ScannerOutput::default()
        })
    }
}

impl ScannerOutput {
    fn collect(
        manifest: &Manifest,
        folder: &TempFolder,
        resources: &ScannerResources<'_>,
        ended: Result<Option<i32>, ProcessError>,
    ) -> Self {
        let (name, tally) = (output_name(manifest), resources.proxy.stats());
        let written = folder.read(if manifest.uses("output") {
            &name
        } else {
            STDOUT
        });
        let text =
            |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(resources.proxy.password(), "");
        let mut output = Self {
            withheld: Vec::from_iter(tally.withheld),
            ..Self::default()
        };
        output.errors = text(&folder.read(STDERR));
        let output_error = if manifest.output == OutputFormat::Png {
            // A browser also takes a screenshot of its own error page, which does not count.
            if written.starts_with(b"\x89PNG") && tally.answered > 0 {
                output.file = Some((name, written));
                None
            } else {
                Some("it took no screenshot".to_owned())
            }
        } else {
            let written = text(&written);
            if !written.trim().is_empty() {
                output.file = Some((name, redacted(&written).into_bytes()));
            }
            output.read(written)
        };
        let network_error = match manifest.reach {
            NetworkAccess::Proxy if tally.answered == 0 => Some(
                tally
                    .failure
                    .map_or("it made no request through the proxy".into(), |error| {
                        error.to_string()
                    }),
            ),
            NetworkAccess::Resolver if resources.relay.answered() == 0 => {
                Some("it sent no query to the gate's resolver".to_owned())
            }
            NetworkAccess::Resolver if resources.relay.lost() > 0 => {
                Some("some of its lookups got no answer".to_owned())
            }
            _ => None,
        };
        output.exit_code = ended.as_ref().ok().copied().flatten();
        output.fault = match ended {
            Err(error) => Some(error.to_string()),
            Ok(Some(0)) => network_error.or(output_error),
            Ok(Some(code)) => Some(format!(
                "it ended with exit code {code}; the log has the end of its standard error"
            )),
            Ok(None) => Some("it was killed".to_owned()),
        };
        output
    }

    /// Parses the output into `items`. Returns the reason if it could not be parsed to its end.
    fn read(&mut self, written: String) -> Option<String> {
        let mut keep = |_, item| {
            self.items.push(item);
            true
        };
        match formats::read(TextInput::open(Cursor::new(written)).ok()?, &mut keep) {
            Ok(summary) => summary
                .cut_short
                .then(|| "its output is cut short".to_owned()),
            Err(error) => Some(format!(
                "line {} of its output could not be read",
                error.line
            )),
        }
    }

    /// Returns the last three lines of standard error, masked and shortened for a log.
    pub fn stderr_tail(&self) -> String {
        let lines: Vec<&str> = self
            .errors
            .lines()
            .rev()
            .filter(|line| !line.trim().is_empty())
            .take(3)
            .collect();
        clean(
            &secrets::mask(&lines.into_iter().rev().collect::<Vec<_>>().join(" ")),
            400,
        )
    }
}

/// Returns the program's version, or the reason why it cannot be used.
pub async fn version(manifest: &Manifest) -> Result<String, String> {
    let run_program = async {
        let folder = TempFolder::new()?;
        folder
            .run(
                folder.command(&manifest.program, &manifest.version_arguments, "")?,
                Duration::from_secs(30),
            )
            .await?;
        Ok::<_, ProcessError>([folder.read(STDOUT), folder.read(STDERR)].concat())
    };
    let output = String::from_utf8_lossy(&run_program.await.map_err(|error| error.to_string())?)
        .into_owned();
    let found = regex::Regex::new(&manifest.version_pattern)
        .ok()
        .and_then(|version| Some(clean(version.captures(&output)?.get(1)?.as_str(), 40)));
    found.ok_or_else(|| {
        "the program of that name is a different tool, or an unsupported version".to_owned()
    })
}

/// Masks known secrets in a scanner's output, and removes raw requests and responses, which may
/// hold secrets of any kind.
fn redacted(text: &str) -> String {
    fn strip(value: &mut Value) {
        if let Value::Object(fields) = value {
            // katana nests its results in `request` and `response`, so such objects stay.
            fields.retain(|name, value| {
                !RAW_FIELDS.contains(&name.as_str()) || value.is_object() && name.starts_with("re")
            });
            fields.values_mut().for_each(strip);
        }
    }
    let mut redacted = String::new();
    for line in text.lines() {
        if json::check_size(line.as_bytes(), json::RECORD).is_ok()
            && let Ok(mut record) = line.parse::<Value>()
        {
            strip(&mut record);
            secrets::mask_value(&mut record);
            redacted += &format!("{record}\n");
        } else {
            redacted += &format!("{}\n", secrets::mask(line));
        }
    }
    redacted
}

const RAW_FIELDS: [&str; 9] = [
    "request",
    "response",
    "extracted-results",
    "curl-command",
    "body",
    "raw",
    "raw_header",
    "header",
    "headers",
];
