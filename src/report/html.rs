//! Renders a report as one HTML file, which loads nothing, runs no script, and links only to its
//! own sections.

use html_escape::encode_text;

use super::document::{
    Block, FOOTER, Headline, ListItem, ReportDocument, RichText, Span, label, number,
};
use crate::model::Severity;

pub(super) fn write(document: &ReportDocument) -> String {
    let ReportDocument {
        subject,
        facts,
        sections,
    } = document;
    let subject = encode_text(subject);
    let facts = pairs(
        "facts",
        facts
            .iter()
            .map(|(name, value)| (*name, encode_text(value).into_owned())),
    );
    let sections = render_all(sections, |section| {
        format!(
            "<section>\n<h2>{}</h2>\n{}</section>\n",
            section.title,
            render_all(&section.blocks, block)
        )
    });
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Attack surface report: {subject}</title>
<style>
{STYLE}</style>
</head>
<body>
<header>
<p>Attack surface report</p>
<h1>{subject}</h1>
{facts}</header>
<main>
{sections}</main>
<footer>{FOOTER}</footer>
</body>
</html>
"#
    )
}

fn block(content: &Block) -> String {
    match content {
        Block::Heading(text) => format!("<h3>{}</h3>\n", encode_text(text)),
        Block::Paragraph(words) => format!("<p>{}</p>\n", line(words)),
        Block::Warning(words) => format!("<p class=\"warning\">{}</p>\n", line(words)),
        Block::Aside(words) => format!("<p class=\"aside\">{}</p>\n", line(words)),
        Block::Severities(counts) => figures(render_all(counts, |(severity, count)| {
            figure(
                if *count == 0 {
                    "none"
                } else {
                    severity.as_str()
                },
                &label(severity.as_str()),
                &number(count),
            )
        })),
        Block::Figures(counts) => figures(render_all(counts, |(name, count)| {
            figure("plain", name, &number(count))
        })),
        Block::Contents(headlines) => format!(
            "<table>\n<thead><tr><th>No.</th><th>Severity</th><th>Problem</th>\
             <th>Findings</th><th>Risk</th></tr></thead>\n<tbody>\n{}</tbody>\n</table>\n",
            render_all(headlines, row)
        ),
        Block::Problem(
            Headline {
                number,
                title,
                severity,
                risk,
                ..
            },
            blocks,
        ) => format!(
            "<article id=\"problem-{number}\" class=\"{severity}\">\n<div \
             class=\"headline\"><h3>{number}. {}</h3><p>{} Risk \
             {risk:.1}</p></div>\n{}</article>\n",
            encode_text(title),
            badge(*severity),
            render_all(blocks, block)
        ),
        Block::Fields(fields) => pairs(
            "fields",
            fields.iter().map(|(name, words)| (*name, line(words))),
        ),
        Block::List(items) => format!("<ul>\n{}</ul>\n", render_all(items, item)),
    }
}

fn row(headline: &Headline) -> String {
    let Headline {
        number: position,
        title,
        severity,
        risk,
        count,
    } = headline;
    format!(
        "<tr><td>{position}</td><td>{}</td><td><a \
         href=\"#problem-{position}\">{}</a></td><td>{}</td><td>{risk:.1}</td></tr>\n",
        badge(*severity),
        encode_text(title),
        number(count)
    )
}

fn item(item: &ListItem) -> String {
    let ListItem {
        line: words,
        details,
    } = item;
    let details = (!details.is_empty()).then(|| {
        pairs(
            "details",
            details
                .iter()
                .map(|(name, value)| (name.as_str(), line(value))),
        )
    });
    format!(
        "<li><p>{}</p>{}</li>\n",
        line(words),
        details.unwrap_or_default()
    )
}

fn line(RichText(spans): &RichText) -> String {
    render_all(spans, |span| match span {
        Span::Text(text) => encode_text(text).into_owned(),
        Span::Code(value) => format!("<code>{}</code>", encode_text(value)),
        Span::Badge(severity) => badge(*severity),
        Span::Break => "<br>".to_owned(),
        Span::Tag(tag) => format!("<span class=\"tag\">{tag}</span>"),
    })
}

/// Renders a definition list. Each name is plain text, and each value must already be HTML.
fn pairs<'a>(class: &'static str, pairs: impl Iterator<Item = (&'a str, String)>) -> String {
    let pairs = pairs.map(|(name, value)| {
        format!(
            "<div><dt>{}</dt><dd>{value}</dd></div>\n",
            encode_text(name)
        )
    });
    format!(
        "<dl class=\"{class}\">\n{}</dl>\n",
        pairs.collect::<String>()
    )
}

fn figures(figures: String) -> String {
    format!("<dl class=\"figures\">\n{figures}</dl>\n")
}

fn figure(class: &'static str, name: &str, count: &str) -> String {
    format!("<div class=\"{class}\"><dt>{name}</dt><dd>{count}</dd></div>\n")
}

fn badge(severity: Severity) -> String {
    format!(
        "<span class=\"badge {severity}\">{}</span>",
        label(severity.as_str())
    )
}

fn render_all<T>(items: &[T], write: impl Fn(&T) -> String) -> String {
    items.iter().map(write).collect()
}

const STYLE: &str = include_str!("style.css");
