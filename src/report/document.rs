//! What a report says, apart from how it looks. No text in it is markup.

use jiff::Timestamp;

use crate::model::text::clean;
use crate::model::{AssetType, Severity};

pub(super) struct Document {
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
    Paragraph(Line),
    /// What a reader must not miss.
    Warning(Line),
    /// A small remark.
    Aside(Line),
    Severities(Vec<(Severity, usize)>),
    Figures(Vec<(&'static str, i64)>),
    /// One row a problem, which leads to its [`Block::Problem`].
    Contents(Vec<Headline>),
    Problem(Headline, Vec<Block>),
    Fields(Vec<(&'static str, Line)>),
    List(Vec<Item>),
}

#[derive(Clone)]
pub(super) struct Headline {
    pub(super) number: usize,
    pub(super) title: String,
    pub(super) severity: Severity,
    pub(super) risk: f64,
    pub(super) count: usize,
}

pub(super) struct Item {
    pub(super) line: Line,
    pub(super) details: Vec<(String, Line)>,
}

#[derive(Clone, Default)]
pub(super) struct Line(pub(super) Vec<Span>);

#[derive(Clone)]
pub(super) enum Span {
    Text(String),
    Code(String),
    Badge(Severity),
    Tag(&'static str),
    /// Between values that are too long for commas.
    Break,
}

impl Line {
    /// The report's own words, in which backticks mark code.
    pub(super) fn prose(words: &str) -> Self {
        let span = |(place, part): (usize, &str)| match place % 2 {
            0 => Span::Text(part.to_owned()),
            _ => Span::Code(part.to_owned()),
        };
        Self(words.split('`').enumerate().map(span).collect())
    }

    /// Values, with commas between them.
    pub(super) fn values(values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let add = |line: Self, value: &str| {
            if line.0.is_empty() {
                line
            } else {
                line.text(", ")
            }
            .code(value)
        };
        values
            .into_iter()
            .fold(Self::default(), |line, value| add(line, value.as_ref()))
    }

    /// The first values of `total`, and how many are left out.
    pub(super) fn some_of<'a>(
        first: impl ExactSizeIterator<Item = &'a String>,
        total: usize,
    ) -> Self {
        match total.saturating_sub(first.len()) {
            0 => Self::values(first),
            rest => Self::values(first).text(format!(" and {} more", number(rest))),
        }
    }

    /// As [`Line::values`], but long ones each on a line.
    pub(super) fn stacked(values: &[String]) -> Self {
        if values.iter().all(|value| value.len() < 24) {
            return Self::values(values);
        }
        let add = |line: Self, value: &String| {
            if line.0.is_empty() {
                line
            } else {
                line.with(Span::Break)
            }
            .code(value)
        };
        values.iter().fold(Self::default(), add)
    }

    pub(super) fn text(self, text: impl Into<String>) -> Self {
        self.with(Span::Text(text.into()))
    }

    /// For all that a target may have chosen.
    pub(super) fn code(self, value: &str) -> Self {
        let value = clean(value, MAX_VALUE);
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

impl From<Line> for Item {
    fn from(line: Line) -> Self {
        Self {
            line,
            details: Vec::new(),
        }
    }
}

/// Some items of `total`, and how many are left out.
pub(super) fn sample(items: Vec<Item>, total: usize) -> Vec<Block> {
    let rest = total.saturating_sub(items.len());
    let more =
        (rest > 0).then(|| Block::Aside(Line::prose(&format!("And {} more.", number(rest)))));
    [Block::List(items)].into_iter().chain(more).collect()
}

/// `1 finding`, or `1,200 findings`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        number(count),
        if count == 1 { "" } else { "s" }
    )
}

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

/// `page_title` becomes `Page title`.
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

/// A finding's title is the server's own, unless a file or an external scanner gave it.
pub(super) fn title(text: &str) -> String {
    clean(text, 200)
}

/// The assets that a report counts, by what their owner calls them.
pub(super) const KINDS: [(&str, &[AssetType]); 5] = [
    ("Names", &[AssetType::Domain, AssetType::Subdomain]),
    ("Addresses", &[AssetType::Ip]),
    ("Open ports", &[AssetType::Service]),
    ("Web sites", &[AssetType::Url]),
    ("Certificates", &[AssetType::Certificate]),
];

pub(super) const FOOT: &str = concat!(
    "Keep this report confidential: it describes weaknesses that may still be open. Written by Vedette ",
    env!("CARGO_PKG_VERSION"),
    "."
);

const MAX_VALUE: usize = 400;
