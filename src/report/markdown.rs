//! Renders a report as GitHub Flavored Markdown. No text in it can become a link, an image, a
//! mention or HTML.

use std::sync::LazyLock;

use regex::Regex;

use super::document::{
    Block, FOOTER, Headline, ListItem, ReportDocument, RichText, Span, label, number,
};
use crate::model::Severity;
use crate::model::text::pattern;

pub(super) fn write(document: &ReportDocument) -> String {
    let ReportDocument {
        subject,
        facts,
        sections,
    } = document;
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
    parts.push(format!("---\n\n{FOOTER}\n"));
    parts.join("\n\n")
}

fn block(content: &Block) -> String {
    match content {
        Block::Heading(text) => format!("### {}", escaped(text)),
        Block::Paragraph(words) | Block::Aside(words) => line(words),
        Block::Warning(words) => format!("> **{}**", line(words)),
        Block::Severities(counts) => figures(
            counts
                .iter()
                .map(|(severity, count)| (label(severity.as_str()), number(count))),
        ),
        Block::Figures(counts) => figures(
            counts
                .iter()
                .map(|(name, count)| ((*name).to_owned(), number(count))),
        ),
        Block::Contents(headlines) => {
            let mut table =
                "| No. | Severity | Problem | Findings | Risk |\n|--:|---|---|--:|--:|".to_owned();
            for headline in headlines {
                table += &format!(
                    "\n| {} | {} | {} | {} | {:.1} |",
                    headline.number,
                    label(headline.severity.as_str()),
                    escaped(&headline.title),
                    number(headline.count),
                    headline.risk
                );
            }
            table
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

fn item(item: &ListItem) -> String {
    let ListItem {
        line: words,
        details,
    } = item;
    let details = details
        .iter()
        .map(|(name, value)| format!("\n  - {}: {}", escaped_line_start(name), line(value)));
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

fn line(RichText(spans): &RichText) -> String {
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

/// Wraps a value in more backticks than its longest run of them. Do not use it in a table, where
/// `|` ends a cell even inside code.
fn code(value: &str) -> String {
    let longest = value.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{space}{value}{space}{fence}")
}

/// Escapes Markdown syntax. URLs, email addresses and mentions become code, because renderers link
/// them even when they are escaped.
fn escaped(text: &str) -> String {
    static SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?<address>[^\s|\\]*(?:@|//|(?i:www)\.)[^\s|\\]*)|[\\*_\[\]<>|~&#$]")
    });
    let escape = |found: &regex::Captures<'_>| match found.name("address") {
        Some(address) => code(address.as_str()),
        None => format!("\\{}", &found[0]),
    };
    // Backticks are replaced, because some renderers treat an escaped one as part of an adjacent
    // fence.
    SPECIAL
        .replace_all(&text.replace('`', "'"), escape)
        .into_owned()
}

/// Escapes text for the start of a line, where a number or a dash would begin a list.
fn escaped_line_start(text: &str) -> String {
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
        assert_eq!(escaped_line_start("1. x"), "`\"1. x\"`");
    }

    #[test]
    fn a_value_cannot_end_its_code() {
        assert_eq!(code("<b>"), "`<b>`");
        assert_eq!(code("` <b> ``"), "``` ` <b> `` ```");
    }
}
