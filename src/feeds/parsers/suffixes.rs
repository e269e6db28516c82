//! Parses the Public Suffix List. Each rule becomes one record.

use std::io::Read;

use jiff::civil::Date;

use super::{FeedError, FeedRecord, RecordSink, date_of};

pub(super) fn read(text: &mut dyn Read, sink: &mut RecordSink) -> Result<Option<Date>, FeedError> {
    let text = std::io::read_to_string(text)?;
    if !text.contains(END) {
        return Err(FeedError::Content(format!(
            "the suffix list is cut short: it lacks the line {END}"
        )));
    }
    let listed = text
        .lines()
        .skip_while(|line| !line.contains(BEGIN))
        .take_while(|line| !line.contains(END));
    let rules = listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|rule| !rule.starts_with("//"));
    let rules: Vec<String> = rules.map(str::to_lowercase).collect();
    compile(rules.iter().map(String::as_str))?;
    for rule in rules {
        sink(FeedRecord::new(rule, true)?)?;
    }
    Ok(text
        .split_once("// VERSION:")
        .and_then(|(_, version)| date_of(version)))
}

pub(in crate::feeds) fn compile<'a>(
    rules: impl Iterator<Item = &'a str>,
) -> Result<publicsuffix::List, FeedError> {
    let mut text = format!("// {BEGIN}\n");
    for rule in rules {
        if rule.len() > 253 {
            return Err(FeedError::Content(
                "a rule of the suffix list is longer than a name can be".into(),
            ));
        }
        text.extend([rule, "\n"]);
    }
    text.parse().map_err(FeedError::content)
}

const BEGIN: &str = "===BEGIN ICANN DOMAINS===";
const END: &str = "===END PRIVATE DOMAINS===";
