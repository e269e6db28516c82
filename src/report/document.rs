//! The structure of a report, independent of its output format. No text in it is markup.

use jiff::Timestamp;

use crate::model::text::clean;
use crate::model::{AssetType, Severity};

pub(super) struct ReportDocument {
    pub(super) subject: String,
    pub(super) facts: Vec<(&'static str, String)>,
    pub(super) sections: Vec<Section>,
}

pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) blocks: Vec<Block>,
}

pub(super) enum Block {
    Heading(String),
    Paragraph(RichText),
    /// A statement that the reader must not miss.
    Warning(RichText),
    /// A minor remark.
    Aside(RichText),
    Severities(Vec<(Severity, usize)>),
    Figures(Vec<(&'static str, i64)>),
    /// A table with one row for each problem, which links to its [`Block::Problem`].
    Contents(Vec<Headline>),
    Problem(Headline, Vec<Block>),
    Fields(Vec<(&'static str, RichText)>),
    List(Vec<ListItem>),
}

/// The summary of a problem, which is a group of findings with the same check, title and severity.
#[derive(Clone)]
pub(super) struct Headline {
    pub(super) number: usize,
    pub(super) title: String,
    pub(super) severity: Severity,
    pub(super) risk: f64,
    pub(super) count: usize,
}

/// A list item, with labelled details below it.
pub(super) struct ListItem {
    pub(super) line: RichText,
    pub(super) details: Vec<(String, RichText)>,
}

/// Inline text, made of plain and styled spans.
#[derive(Clone, Default)]
pub(super) struct RichText(pub(super) Vec<Span>);

#[derive(Clone)]
pub(super) enum Span {
    Text(String),
    Code(String),
    Badge(Severity),
    Tag(&'static str),
    /// A line break between values that are too long to separate with commas.
    Break,
}

impl RichText {
    /// Parses the report's own wording, in which backticks mark code. Never pass it text from a
    /// target.
    pub(super) fn prose(words: &str) -> Self {
        let span = |(index, part): (usize, &str)| match index % 2 {
            0 => Span::Text(part.to_owned()),
            _ => Span::Code(part.to_owned()),
        };
        Self(words.split('`').enumerate().map(span).collect())
    }

    /// Shows values as code, separated by commas.
    pub(super) fn values(values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut line = Self::default();
        for value in values {
            if !line.0.is_empty() {
                line = line.text(", ");
            }
            line = line.code(value.as_ref());
        }
        line
    }

    /// Shows the first values of `total`, and says how many are left out.
    pub(super) fn some_of<'a>(
        first: impl ExactSizeIterator<Item = &'a String>,
        total: usize,
    ) -> Self {
        match total.saturating_sub(first.len()) {
            0 => Self::values(first),
            rest => Self::values(first).text(format!(" and {} more", number(rest))),
        }
    }

    /// Shows values like [`RichText::values`], but one to a line if any of them is long.
    pub(super) fn stacked(values: &[String]) -> Self {
        if values.iter().all(|value| value.len() < 24) {
            return Self::values(values);
        }
        let mut line = Self::default();
        for value in values {
            if !line.0.is_empty() {
                line = line.with(Span::Break);
            }
            line = line.code(value);
        }
        line
    }

    pub(super) fn text(self, text: impl Into<String>) -> Self {
        self.with(Span::Text(text.into()))
    }

    /// Appends a value as code. Use this for any text that a target may control.
    pub(super) fn code(self, value: &str) -> Self {
        let value = clean(value, MAX_VALUE_CHARS);
        if value.is_empty() {
            self.text("(empty)")
        } else {
            self.with(Span::Code(value))
        }
    }

    pub(super) fn with(mut self, span: Span) -> Self {
        self.0.push(span);
        self
    }
}

impl From<RichText> for ListItem {
    fn from(line: RichText) -> Self {
        Self {
            line,
            details: Vec::new(),
        }
    }
}

/// Lists `items`, and says how many of `total` are left out.
pub(super) fn sample(items: Vec<ListItem>, total: usize) -> Vec<Block> {
    let rest = total.saturating_sub(items.len());
    let mut blocks = vec![Block::List(items)];
    if rest > 0 {
        let more = format!("And {} more.", number(rest));
        blocks.push(Block::Aside(RichText::prose(&more)));
    }
    blocks
}

/// Formats a count with its noun, as in `1 finding` or `1,200 findings`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        number(count),
        if count == 1 { "" } else { "s" }
    )
}

/// Formats a number with thousands separators.
pub(super) fn number(count: impl ToString) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

pub(super) fn day(moment: Timestamp) -> String {
    moment.strftime("%-d %B %Y").to_string()
}

/// Turns a field name into a label, so that `page_title` becomes `Page title`.
pub(super) fn label(word: &str) -> String {
    let words = clean(&word.replace('_', " "), 80);
    let mut letters = words.chars();
    match words.as_str() {
        "url" | "cname" => words.to_uppercase(),
        _ => letters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .chain(letters)
            .collect(),
    }
}

/// Cleans a finding's title, which may come from an imported file or an external scanner.
pub(super) fn title(text: &str) -> String {
    clean(text, 200)
}

/// The asset types that a report counts, under the names that their owner would use.
pub(super) const ASSET_GROUPS: [(&str, &[AssetType]); 5] = [
    ("Host names", &[AssetType::Domain, AssetType::Subdomain]),
    ("IP addresses", &[AssetType::Ip]),
    ("Open ports", &[AssetType::Service]),
    ("Websites", &[AssetType::Url]),
    ("Certificates", &[AssetType::Certificate]),
];

pub(super) const FOOTER: &str = concat!(
    "Keep this report confidential: it describes weaknesses that may still be open. Written by \
     Vedette ",
    env!("CARGO_PKG_VERSION"),
    "."
);

const MAX_VALUE_CHARS: usize = 400;
