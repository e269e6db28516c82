//! A report as GitHub's Markdown. No text in it becomes a link, an image, a mention or HTML.

use std::sync::LazyLock;

use regex::Regex;

use super::document::{Block, Document, FOOT, Headline, Item, Line, Span, label, number};
use crate::model::Severity;
use crate::model::text::pattern;

pub(super) fn write(
    Document {
        subject,
        facts,
        sections,
    }: &Document,
) -> String {
    let facts: Vec<String> = facts
        .iter()
        .map(|(name, value)| format!("**{name}:** {}", escaped(value)))
        .collect();
    let mut parts = vec![
        format!("# Attack surface report: {}", escaped(subject)),
        facts.join(" · "),
    ];
    for section in sections {
        parts.push(format!("## {}", section.title));
        parts.extend(section.blocks.iter().map(block));
    }
    parts.push(format!("---\n\n{FOOT}\n"));
    parts.join("\n\n")
}

fn block(it: &Block) -> String {
    match it {
        Block::Heading(text) => format!("### {}", escaped(text)),
        Block::Paragraph(words) | Block::Aside(words) => line(words),
        Block::Warning(words) => format!("> **{}**", line(words)),
        Block::Severities(counts) => figures(
            counts
                .iter()
                .map(|(it, count)| (label(it.as_str()), number(count))),
        ),
        Block::Figures(counts) => figures(
            counts
                .iter()
                .map(|(name, count)| ((*name).to_owned(), number(count))),
        ),
        Block::Contents(headlines) => {
            let rows = headlines.iter().map(
                |Headline {
                     number: place,
                     title,
                     severity,
                     risk,
                     count,
                 }| {
                    format!(
                        "\n| {place} | {} | {} | {} | {risk:.1} |",
                        label(severity.as_str()),
                        escaped(title),
                        number(count)
                    )
                },
            );
            format!(
                "| No. | Severity | Problem | Findings | Risk |\n|--:|---|---|--:|--:|{}",
                rows.collect::<String>()
            )
        }
        Block::Problem(
            Headline {
                number,
                title,
                severity,
                risk,
                ..
            },
            blocks,
        ) => {
            let head = format!(
                "### {number}. {}\n\n{}, risk {risk:.1}",
                escaped(title),
                badge(*severity)
            );
            blocks
                .iter()
                .fold(head, |text, inner| text + "\n\n" + &block(inner))
        }
        Block::Fields(fields) => fields
            .iter()
            .map(|(name, words)| format!("**{name}:** {}", line(words)))
            .collect::<Vec<_>>()
            .join("\n\n"),
        Block::List(items) => items.iter().map(item).collect::<Vec<_>>().join("\n"),
    }
}

fn item(
    Item {
        line: words,
        details,
    }: &Item,
) -> String {
    let details = details
        .iter()
        .map(|(name, value)| format!("\n  - {}: {}", opening(name), line(value)));
    format!("- {}{}", line(words), details.collect::<String>())
}

fn figures(figures: impl Iterator<Item = (String, String)>) -> String {
    let (names, counts): (Vec<String>, Vec<String>) = figures.unzip();
    format!(
        "| {} |\n|{}\n| {} |",
        names.join(" | "),
        "--:|".repeat(names.len()),
        counts.join(" | ")
    )
}

fn line(Line(spans): &Line) -> String {
    let span = |span: &Span| match span {
        Span::Text(text) => escaped(text),
        Span::Code(value) => code(value),
        Span::Badge(severity) => badge(*severity),
        Span::Break => "; ".to_owned(),
        Span::Tag(tag) => format!("*({tag})*"),
    };
    spans.iter().map(span).collect()
}

fn badge(severity: Severity) -> String {
    format!("**{}**", label(severity.as_str()))
}

/// Between more backticks than it holds in a row. It is not for a table, whose cells end even inside code.
fn code(value: &str) -> String {
    let longest = value.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{space}{value}{space}{fence}")
}

/// A renderer makes a link of an address or a mention even through escapes, so those become code.
fn escaped(text: &str) -> String {
    static SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?<address>[^\s|\\]*(?:@|//|(?i:www)\.)[^\s|\\]*)|[\\*_\[\]<>|~&#$]")
    });
    let escape = |found: &regex::Captures<'_>| match found.name("address") {
        Some(address) => code(address.as_str()),
        None => format!("\\{}", &found[0]),
    };
    // Some renderers take an escaped backtick for part of a fence beside it.
    SPECIAL
        .replace_all(&text.replace('`', "'"), escape)
        .into_owned()
}

/// Text at the start of a line, where a number or a dash would begin a list.
fn opening(text: &str) -> String {
    if text.starts_with(char::is_alphabetic) {
        escaped(text)
    } else {
        code(&format!("\"{text}\""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_makes_no_markup_and_no_link() {
        for (text, written) in [
            ("TLS 1.1 or older (weak)", "TLS 1.1 or older (weak)"),
            (
                "<img src=x> & *a* _b_ ~c~ $d$ #1",
                r"\<img src=x\> \& \*a\* \_b\_ \~c\~ \$d\$ \#1",
            ),
            ("![a](b)", r"!\[a\](b)"),
            ("a | b \\| `c`", r"a \| b \\\| 'c'"),
            (
                "see https://evil.test/a, WWW.evil.test or @all",
                "see `https://evil.test/a,` `WWW.evil.test` or `@all`",
            ),
            (
                "[x](//evil.test)|a@evil.test",
                r"`[x](//evil.test)`\|`a@evil.test`",
            ),
        ] {
            assert_eq!(escaped(text), written);
        }
        assert_eq!(opening("1. x"), "`\"1. x\"`");
    }

    #[test]
    fn a_value_cannot_end_its_code() {
        assert_eq!(code("<b>"), "`<b>`");
        assert_eq!(code("` <b> ``"), "``` ` <b> `` ```");
    }
}
