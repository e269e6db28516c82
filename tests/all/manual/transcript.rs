//! Replays the `console` blocks of a page, and compares or rewrites the outputs that they show.
//!
//! In such a block, a line that begins with `$ ` is a command. It continues on the next line while a single quote is
//! open or the line ends with a backslash. The lines up to the next command are its output.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::terminal::Terminal;

#[derive(Default)]
pub(super) struct Replayed {
    pub(super) outputs_compared: usize,
    pub(super) differences: Vec<String>,
}

/// Runs a page's commands in order, in one home. With `VEDETTE_BLESS` set, it rewrites the outputs that differ.
pub(super) async fn replay(page: &Path) -> Replayed {
    let text = fs::read_to_string(page).unwrap();
    let examples = examples(&text);
    let mut result = Replayed::default();
    if examples.is_empty() {
        return result;
    }

    let mut terminal = Terminal::for_page(page).await;
    let mut ids = Ids::shown_in(&text);
    let (mut rewritten, mut copied) = (String::new(), 0);
    for (index, example) in examples.iter().enumerate() {
        let place = format!("{}: $ {}", page.display(), example.command);
        let (output, exit_code) = terminal.run(&ids.with_real_ids(&example.command)).await;
        // Blessing must not turn an example into an error message unnoticed.
        let shows_exit_code = examples
            .get(index + 1)
            .is_some_and(|next| next.command.trim() == "echo $?");
        assert!(
            exit_code == 0 || shows_exit_code,
            "{place}failed, and no `echo $?` follows it:\n{output}"
        );

        let output = ids.with_shown_ids(&abridge(&output, &example.output));
        result.outputs_compared += usize::from(!output.is_empty());
        if stable_part(&output) != stable_part(&example.output) {
            result.differences.push(format!(
                "{place}The page shows:\n{}It printed:\n{output}",
                example.output
            ));
            rewritten += &text[copied..example.output_start];
            rewritten += &output;
            copied = example.output_start + example.output.len();
        }
    }
    if std::env::var_os("VEDETTE_BLESS").is_some() && !result.differences.is_empty() {
        fs::write(page, rewritten + &text[copied..]).unwrap();
        result.differences.clear();
    }
    result
}

/// A command and the output that the page shows for it.
struct Example {
    command: String,
    output: String,
    /// The output's offset in the page, in bytes.
    output_start: usize,
}

fn examples(text: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    let (mut in_block, mut offset) = (false, 0);
    for line in text.split_inclusive('\n') {
        offset += line.len();
        if line.trim_start().starts_with("```") {
            in_block = line.trim() == "```console";
        } else if in_block && let Some(command) = line.strip_prefix("$ ") {
            examples.push(Example {
                command: command.to_owned(),
                output: String::new(),
                output_start: offset,
            });
        } else if in_block {
            let example = examples
                .last_mut()
                .expect("a console block begins with a command, and is not indented");
            let has_open_quote = example.command.matches('\'').count() % 2 == 1;
            if has_open_quote || example.command.ends_with("\\\n") {
                example.command += line;
                example.output_start = offset;
            } else {
                example.output += line;
            }
        }
    }
    examples
}

/// Pairs the random ids of this replay with those on the page, by the order in which each kind first appears.
///
/// A command can then use an id from an earlier output, and blessing leaves the page's ids as they are.
struct Ids {
    unpaired: Vec<String>,
    shown_by_real: HashMap<String, String>,
}

impl Ids {
    fn shown_in(text: &str) -> Self {
        let mut unpaired = Vec::new();
        for id in ID.find_iter(text).map(|id| id.as_str().to_owned()) {
            if !unpaired.contains(&id) {
                unpaired.push(id);
            }
        }
        Self {
            unpaired,
            shown_by_real: HashMap::new(),
        }
    }

    fn with_real_ids(&self, command: &str) -> String {
        self.shown_by_real
            .iter()
            .fold(command.to_owned(), |command, (real, shown)| {
                command.replace(shown, real)
            })
    }

    fn with_shown_ids(&mut self, output: &str) -> String {
        let shown = |found: &Captures<'_>| {
            let (real, kind) = (&found[0], &found[1]);
            let pair = || match self.unpaired.iter().position(|id| id.starts_with(kind)) {
                Some(index) => self.unpaired.remove(index),
                None => real.to_owned(),
            };
            self.shown_by_real
                .entry(real.to_owned())
                .or_insert_with(pair)
                .clone()
        };
        ID.replace_all(output, shown).into_owned()
    }
}

/// Where the page shortens JSON with a line of `...`, this keeps only the fields that the page names.
fn abridge(output: &str, shown: &str) -> String {
    let is_abridged = shown.lines().any(|line| line.trim() == "...");
    let Some(mut value) = serde_json::from_str::<Value>(output)
        .ok()
        .filter(|_| is_abridged)
    else {
        return output.to_owned();
    };
    keep_shown_fields(&mut value, shown);
    format!("{value:#}\n").replace(r#""...": null"#, "...")
}

fn keep_shown_fields(value: &mut Value, shown: &str) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| keep_shown_fields(item, shown)),
        Value::Object(fields) => {
            let count = fields.len();
            fields.retain(|name, _| shown.contains(&format!("\"{name}\":")));
            fields
                .values_mut()
                .for_each(|field| keep_shown_fields(field, shown));
            if fields.len() < count {
                fields.insert("...".to_owned(), Value::Null);
            }
        }
        _ => {}
    }
}

/// Masks times, durations and new credentials, and the padding of tables, which depends on their width.
fn stable_part(output: &str) -> String {
    static VARYING: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"\d{4}-\d\d-\d\dT[\d:.]+Z|\d{1,2} [A-Z][a-z]+ \d{4}(, \d\d:\d\d UTC)?";
        let duration = r#"in \d+ s\b|wait \d+ seconds|"seconds": \d+"#;
        // In the table of runs, the duration follows the start time.
        let start_and_duration = r"\d{4}-\d\d-\d\dT[\d:.]+Z {2,}\d+ ";
        let credential = r"vdt_[0-9a-f]+|\b[0-9a-f]{32}\b";
        Regex::new(&format!(
            "{start_and_duration}|{time}|{duration}|{credential}"
        ))
        .unwrap()
    });
    static PADDING: LazyLock<Regex> = LazyLock::new(|| Regex::new(" {2,}").unwrap());
    PADDING
        .replace_all(&VARYING.replace_all(output, "*"), "  ")
        .into_owned()
}

static ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(fnd|run|prj|sch|fil)_[0-9a-z]{12,16}\b").unwrap());

#[test]
fn only_what_varies_is_ignored() {
    let shown =
        stable_part("shop: completed in 1 s, version 1\n7.5  high  2030-01-31T09:00:00.5Z  new\n");
    assert_eq!(
        shown,
        stable_part("shop: completed in 12 s, version 1\n7.5  high  2031-02-01T10:00:00Z    new\n")
    );
    assert_ne!(
        shown,
        stable_part("shop: completed in 1 s, version 2\n7.5  high  2030-01-31T09:00:00.5Z  new\n")
    );
    assert_ne!(
        shown,
        stable_part(
            "shop: completed in 1 s, version 1\n7.5  high  2030-01-31T09:00:00.5Z  fixed\n"
        )
    );
}

#[test]
fn abridged_json_keeps_the_real_values_of_the_fields_shown() {
    let output = json!({ "state": "failed", "seconds": 3 }).to_string();
    assert_eq!(
        abridge(&output, "{\n  \"state\": \"completed\",\n  ...\n}\n"),
        "{\n  \"state\": \"failed\",\n  ...\n}\n"
    );
    assert_eq!(
        abridge(&output, "{\n  \"state\": \"completed\"\n}\n"),
        output
    );
}
