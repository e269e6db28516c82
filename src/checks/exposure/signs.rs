//! Known files and pages, each recognised by its content.

use crate::checks::pages::{head, landing, only_forwards, root, visits};
use crate::checks::review::{Review, on_page};
use crate::checks::{Failure, SiteSubject, Verdict, earlier};
use crate::model::Severity;
use crate::net::http::{Request, Response};

/// One thing to look for. Its name is the instance of its finding.
pub(super) struct Sign {
    name: &'static str,
    proof: Proof,
    seen: Option<Seen>,
    /// Below the site's root. They are asked for until one has it.
    paths: &'static [&'static str],
    /// If there are any, the paths are asked for only when the front page or its headers hold one, or the sign
    /// was found before. In lower case.
    hints: &'static [&'static str],
    severity: Option<Severity>,
}

pub(super) enum Proof {
    /// The body holds all of these. Markup among them keeps an article that quotes the page from matching.
    Says(&'static [&'static str]),
    Begins(&'static [u8]),
    /// The `Server` header begins with this.
    Server(&'static str),
    Test(fn(&Response, &str) -> bool),
}

/// The answers at hand in which a sign counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Seen {
    Front,
    /// The error pages of the crawl, and the one for a made-up path.
    Errors,
}

pub(super) async fn look_for(subject: &SiteSubject<'_>, signs: &[Sign]) -> Verdict {
    let reads = |place| signs.iter().any(|sign| sign.seen == Some(place));
    let (reads_errors, reads_front) = (reads(Seen::Errors), reads(Seen::Front));
    let mut review = match (reads_errors, reads_front) {
        (true, _) => Review::of_errors(subject),
        (_, true) => Review::of_front(subject),
        _ => Review::of_paths(subject),
    };
    let front = landing(subject).map(|visit| &visit.response);
    if let Some(front) = front.filter(|_| reads_front) {
        if !subject.client.is_signed_in(front.url.path()) {
            note(&mut review, signs, Seen::Front, front);
        } else if let Some(strangers) = review.ask(Request::at(&front.url).anonymous()).await {
            note(&mut review, signs, Seen::Front, &strangers);
        }
    }
    if reads_errors {
        let made_up = review.made_up("page").await;
        let answers = visits(subject).into_iter().map(|visit| &visit.response).chain(&made_up);
        answers.filter(|answer| answer.status >= 400).for_each(|answer| note(&mut review, signs, Seen::Errors, answer));
    }
    if !only_forwards(subject).await {
        let (root, hints) = (root(subject), hints(subject));
        for sign in signs {
            let hinted = sign.hints.is_empty() || sign.hints.iter().any(|hint| hints.contains(hint));
            let known = subject.earlier.iter().find(|finding| finding.instance == sign.name);
            let mut paths: Vec<String> = sign.paths.iter().map(|path| format!("{root}{path}")).collect();
            // The front page may have stopped leading to a page that is still there.
            for path in known
                .filter(|_| sign.seen == Some(Seen::Front))
                .map_or_else(Vec::new, |known| earlier::places(&known.evidence))
            {
                if !paths.contains(&path) && front.is_none_or(|front| front.url.path() != path) {
                    paths.push(path);
                }
            }
            for path in paths {
                let proves = |answer: &Response| sign.proof.holds(answer, &head(answer));
                if (hinted || known.is_some())
                    && !review.has_failed(sign.name)
                    && let Some(answer) = review.probe(&path, &proves).await
                {
                    review.fail(sign.failure(&answer));
                }
            }
        }
    }
    review.verdict().await
}

impl Sign {
    pub(super) const fn new(name: &'static str, proof: Proof) -> Self {
        Self { name, proof, seen: None, paths: &[], hints: &[], severity: None }
    }

    pub(super) const fn on(self, seen: Seen) -> Self {
        Self { seen: Some(seen), ..self }
    }

    pub(super) const fn at(self, paths: &'static [&'static str]) -> Self {
        Self { paths, ..self }
    }

    pub(super) const fn if_hinted(self, hints: &'static [&'static str]) -> Self {
        Self { hints, ..self }
    }

    pub(super) const fn rated(self, severity: Severity) -> Self {
        Self { severity: Some(severity), ..self }
    }

    fn failure(&self, answer: &Response) -> Failure {
        let failure = on_page(&answer.url).and("found", self.name).instance(self.name);
        Failure { severity: self.severity, ..failure }
    }
}

impl Proof {
    fn holds(&self, answer: &Response, text: &str) -> bool {
        match self {
            Self::Says(phrases) => phrases.iter().all(|phrase| text.contains(phrase)),
            Self::Begins(bytes) => answer.body.starts_with(bytes),
            Self::Server(product) => answer.header("server").is_some_and(|server| server.starts_with(product)),
            Self::Test(test) => test(answer, text),
        }
    }
}

/// Whether a text is a web page, and so no raw file.
pub(super) fn is_markup(text: &str) -> bool {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    text.starts_with('<') && !text.starts_with("<?php")
}

/// What shows that a site runs PHP.
pub(super) const PHP: &[&str] = &["php", "wp-content", "laravel", "drupal", "joomla"];

fn note(review: &mut Review<'_>, signs: &[Sign], place: Seen, answer: &Response) {
    let text = head(answer);
    for sign in signs.iter().filter(|sign| sign.seen == Some(place) && sign.proof.holds(answer, &text)) {
        review.fail(sign.failure(answer));
    }
}

/// The headers and bodies on the way to the front page, in lower case.
fn hints(subject: &SiteSubject<'_>) -> String {
    let mut text = String::new();
    for visit in subject.front {
        for (name, value) in &visit.response.headers {
            text += &format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
        }
        text += &head(&visit.response);
    }
    text.to_ascii_lowercase()
}
