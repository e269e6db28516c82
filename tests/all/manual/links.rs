//! Checks that every relative link in the manual leads to a file, and every anchor to a heading.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use regex::Regex;

#[test]
fn every_link_and_anchor_resolves() {
    let (mut checked, mut broken) = (0, Vec::new());
    for page in super::pages() {
        for link in relative_links(&fs::read_to_string(&page).unwrap()) {
            checked += 1;
            if !resolves(&page, &link) {
                broken.push(format!(
                    "{}: {link}",
                    page.strip_prefix(super::root()).unwrap().display()
                ));
            }
        }
    }
    assert!(checked > 100, "only {checked} links were found");
    assert!(
        broken.is_empty(),
        "these links lead nowhere:\n{}",
        broken.join("\n")
    );
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let readme = super::root().join("README.md");
    assert!(resolves(&readme, "SECURITY.md#reporting-a-vulnerability"));
    assert!(!resolves(&readme, "SECURITY.md#no-such-heading"));
    assert!(!resolves(&readme, "#no-such-heading"));
    assert!(!resolves(&readme, "no-such-page.md"));
}

#[test]
fn code_holds_no_links_and_no_headings() {
    let text = "# A `b_c`, d\n[one](a.md) `[two](b.md)` [web](https://acme.test)\n```sh\n# e\n[three](c.md)\n```\n## A b_c d\n";
    assert_eq!(relative_links(text), ["a.md"]);
    assert_eq!(
        anchors(text),
        HashSet::from(["a-b_c-d".to_owned(), "a-b_c-d-1".to_owned()])
    );
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() {
        page.to_owned()
    } else {
        page.with_file_name(file)
    };
    if anchor.is_empty() {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|text| anchors(&text).contains(anchor))
}

fn relative_links(text: &str) -> Vec<String> {
    let code_or_link = Regex::new(r"`[^`]*`|\]\(([^)\s]+)\)").unwrap();
    let mut links = Vec::new();
    for line in lines_outside_code(text) {
        let targets = code_or_link
            .captures_iter(line)
            .filter_map(|found| found.get(1));
        links.extend(
            targets
                .map(|target| target.as_str().to_owned())
                .filter(|target| !target.contains("://")),
        );
    }
    links
}

/// Derives the anchors from the headings as GitHub does, which numbers a heading that repeats.
fn anchors(text: &str) -> HashSet<String> {
    let mut anchors = HashSet::new();
    for heading in lines_outside_code(text)
        .into_iter()
        .filter(|line| line.starts_with('#'))
    {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        let slug: String = words
            .chars()
            .filter(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
            .collect();
        let (mut anchor, mut repeats) = (slug.clone(), 0);
        while !anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{slug}-{repeats}");
        }
    }
    anchors
}

fn lines_outside_code(text: &str) -> Vec<&str> {
    let (mut lines, mut in_code) = (Vec::new(), false);
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            in_code = !in_code;
        } else if !in_code {
            lines.push(line);
        }
    }
    lines
}
