//! Finds known files and pages on a site by their content.
//!
//! A check declares a table of [`Signature`]s and passes it to [`match_signatures`].

use crate::checks::audit::{SiteAudit, violation_on_page};
use crate::checks::pages::{
    body_prefix, landing_page, only_redirects_off_site, root_path, unblocked_visits,
};
use crate::checks::{SiteSubject, Verdict, Violation, previous};
use crate::model::Severity;
use crate::net::http::{Request, Response};

/// One file or page to look for.
pub(super) struct Signature {
    /// The instance of the finding. It must not change, because the finding's id derives from it.
    name: &'static str,
    /// The title of the finding, which names the product.
    title: &'static str,
    matcher: Matcher,
    /// The kind of already fetched page that the signature is matched against, if any.
    page_kind: Option<PageKind>,
    /// The paths to request, relative to the site's root. They are tried until one matches.
    paths: &'static [&'static str],
    /// Lower-case strings that reveal the product. If there are any, `paths` are requested only
    /// when the front page or its headers contain one, or the signature matched before.
    hints: &'static [&'static str],
    /// Overrides the check's severity.
    severity: Option<Severity>,
}

/// How a signature recognises a response.
pub(super) enum Matcher {
    /// The body contains all of these strings. Including markup in them keeps an article that
    /// quotes the page from matching.
    BodyContains(&'static [&'static str]),
    /// The body starts with these bytes.
    BodyStartsWith(&'static [u8]),
    /// The `Server` header starts with this string.
    ServerHeader(&'static str),
    /// The function returns true, given the response and the start of its body as text.
    Custom(fn(&Response, &str) -> bool),
}

/// A kind of page that the scan has fetched anyway.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PageKind {
    FrontPage,
    /// The crawl's error pages, and the response for a random path.
    ErrorPages,
}

/// Runs a check that consists of signatures: first on the pages at hand, then on each signature's
/// own paths.
pub(super) async fn match_signatures(
    subject: &SiteSubject<'_>,
    signatures: &[Signature],
) -> Verdict {
    let reads = |kind| {
        signatures
            .iter()
            .any(|signature| signature.page_kind == Some(kind))
    };
    let (reads_errors, reads_front) = (reads(PageKind::ErrorPages), reads(PageKind::FrontPage));
    let mut audit = if reads_errors {
        SiteAudit::for_error_pages(subject)
    } else if reads_front {
        SiteAudit::for_front_page(subject)
    } else {
        SiteAudit::for_paths(subject)
    };
    let front = landing_page(subject).map(|visit| &visit.response);
    if let Some(front) = front.filter(|_| reads_front) {
        if !subject.client.is_signed_in(front.url.path()) {
            report_matches(&mut audit, signatures, PageKind::FrontPage, front);
        } else if let Some(anonymous) = audit.fetch(Request::at(&front.url).anonymous()).await {
            report_matches(&mut audit, signatures, PageKind::FrontPage, &anonymous);
        }
    }
    if reads_errors {
        let random_page = audit.fetch_random_path("page").await;
        let responses = unblocked_visits(subject)
            .into_iter()
            .map(|visit| &visit.response)
            .chain(&random_page);
        for response in responses.filter(|response| response.status >= 400) {
            report_matches(&mut audit, signatures, PageKind::ErrorPages, response);
        }
    }
    if !only_redirects_off_site(subject).await {
        let (root, hints) = (root_path(subject), hints(subject));
        for signature in signatures {
            let hinted = signature.hints.is_empty()
                || signature.hints.iter().any(|hint| hints.contains(hint));
            let known = subject
                .earlier
                .iter()
                .find(|finding| finding.instance == signature.name);
            let mut paths: Vec<String> = signature
                .paths
                .iter()
                .map(|path| format!("{root}{path}"))
                .collect();
            // The front page may no longer redirect to a page that still exists, so the path of a
            // previous finding is requested too.
            if let Some(known) = known
                && signature.page_kind == Some(PageKind::FrontPage)
            {
                for path in previous::evidence_paths(&known.evidence) {
                    if !paths.contains(&path) && front.is_none_or(|front| front.url.path() != path)
                    {
                        paths.push(path);
                    }
                }
            }
            for path in paths {
                let is_match = |response: &Response| {
                    signature.matcher.matches(response, &body_prefix(response))
                };
                if (hinted || known.is_some())
                    && !audit.has_reported(signature.name)
                    && let Some(response) = audit.probe(&path, &is_match).await
                {
                    audit.report(signature.violation(&response));
                }
            }
        }
    }
    audit.verdict().await
}

impl Signature {
    pub(super) const fn new(name: &'static str, title: &'static str, matcher: Matcher) -> Self {
        Self {
            name,
            title,
            matcher,
            page_kind: None,
            paths: &[],
            hints: &[],
            severity: None,
        }
    }

    /// Matches the signature against pages of this kind, without further requests.
    pub(super) const fn on(self, page_kind: PageKind) -> Self {
        Self {
            page_kind: Some(page_kind),
            ..self
        }
    }

    /// Requests these paths, and matches the signature against the responses.
    pub(super) const fn at(self, paths: &'static [&'static str]) -> Self {
        Self { paths, ..self }
    }

    /// Requests the paths only if the front page contains one of these hints.
    pub(super) const fn if_hinted(self, hints: &'static [&'static str]) -> Self {
        Self { hints, ..self }
    }

    pub(super) const fn with_severity(self, severity: Severity) -> Self {
        Self {
            severity: Some(severity),
            ..self
        }
    }

    fn violation(&self, response: &Response) -> Violation {
        let violation = violation_on_page(&response.url)
            .and("found", self.name)
            .instance(self.name)
            .with_title(self.title);
        Violation {
            severity: self.severity,
            ..violation
        }
    }
}

impl Matcher {
    fn matches(&self, response: &Response, text: &str) -> bool {
        match self {
            Self::BodyContains(phrases) => phrases.iter().all(|phrase| text.contains(phrase)),
            Self::BodyStartsWith(bytes) => response.body.starts_with(bytes),
            Self::ServerHeader(product) => response
                .header("server")
                .is_some_and(|server| server.starts_with(product)),
            Self::Custom(test) => test(response, text),
        }
    }
}

/// Returns whether the text is an HTML or XML page, and so not a raw file.
pub(super) fn is_markup(text: &str) -> bool {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    text.starts_with('<') && !text.starts_with("<?php")
}

/// The hints that a site runs PHP.
pub(super) const PHP: &[&str] = &["php", "wp-content", "laravel", "drupal", "joomla"];

/// Reports each signature for this kind of page that matches the response.
fn report_matches(
    audit: &mut SiteAudit<'_>,
    signatures: &[Signature],
    kind: PageKind,
    response: &Response,
) {
    let text = body_prefix(response);
    for signature in signatures.iter().filter(|signature| {
        signature.page_kind == Some(kind) && signature.matcher.matches(response, &text)
    }) {
        audit.report(signature.violation(response));
    }
}

/// Returns the lower-case text to search for hints: the headers and bodies of the front page and of
/// the redirects that lead to it.
fn hints(subject: &SiteSubject<'_>) -> String {
    let mut text = String::new();
    for visit in subject.front {
        for (name, value) in &visit.response.headers {
            text += &format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
        }
        text += &body_prefix(&visit.response);
    }
    text.to_ascii_lowercase()
}
