//! The queue of a site's URLs that have yet to be requested. Its order and its budgets keep one
//! part of the site from starving the rest.

use std::collections::{BTreeMap, HashMap, HashSet};

use url::Url;

use crate::inspect::shape;
use crate::settings::Settings;
use crate::stages::url_source::UrlSource;

#[derive(Debug)]
pub(super) struct QueuedUrl {
    pub(super) url: Url,
    pub(super) url_source: UrlSource,
    pub(super) depth: u32,
}

/// The priority queue of a site's URLs, with the counts that enforce the crawl's limits.
pub(super) struct Frontier<'a> {
    settings: &'a Settings,
    /// The queued URLs, ordered by rank and then by arrival.
    waiting: BTreeMap<(u32, usize), QueuedUrl>,
    enqueued: HashSet<String>,
    requested: HashSet<String>,
    /// The paths of the previous version.
    known_paths: HashSet<String>,
    shapes: HashMap<String, u32>,
    /// The number of URLs that each top-level folder has queued under each budget.
    sections: HashMap<(&'static str, String), u32>,
    spent: HashMap<&'static str, u32>,
    /// The first setting that kept a URL from being requested.
    pub(super) limit_hit: Option<&'static str>,
}

impl UrlSource {
    /// Returns the name of this source's budget, the setting that controls it, and its size.
    fn budget(self, settings: &Settings) -> (&'static str, &'static str, u32) {
        match self {
            Self::SitemapFile => ("sitemaps", "the limit on sitemaps", MAX_SITEMAPS),
            Self::Script => ("scripts", "max_scripts", settings.max_scripts),
            Self::SourceMap => ("maps", "max_scripts", settings.max_scripts),
            Self::Endpoint | Self::Archive | Self::Scanner => {
                ("endpoints", "max_endpoints", settings.max_endpoints)
            }
            Self::Description => ("operations", "max_endpoints", settings.max_endpoints),
            Self::Link | Self::Folder | Self::Sitemap | Self::Guess | Self::PreviousVersion => {
                ("pages", "max_pages", settings.max_pages)
            }
        }
    }
}

impl<'a> Frontier<'a> {
    pub(super) fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            waiting: BTreeMap::new(),
            enqueued: HashSet::new(),
            requested: HashSet::new(),
            known_paths: HashSet::new(),
            shapes: HashMap::new(),
            sections: HashMap::new(),
            spent: HashMap::new(),
            limit_hit: None,
        }
    }

    /// Counts a path of the previous version towards the limit for its shape, so that an endless
    /// series such as a calendar does not grow with every run.
    pub(super) fn reserve(&mut self, path: &str) {
        self.known_paths.insert(path.to_owned());
        *self.shapes.entry(shape::of_path(path)).or_default() += 1;
    }

    pub(super) fn enqueue(&mut self, mut url: Url, url_source: UrlSource, depth: u32) {
        url.set_fragment(None);
        if self.enqueued.contains(url.as_str())
            || self.requested.contains(url.as_str())
            || is_link_loop(url.path())
        {
            return;
        }
        let is_file = matches!(
            url_source,
            UrlSource::Script | UrlSource::SourceMap | UrlSource::SitemapFile
        );
        if depth > self.settings.max_depth && !is_file {
            if url_source != UrlSource::Folder {
                self.limit_hit.get_or_insert("max_depth");
            }
            return;
        }
        let (budget, setting, limit) = url_source.budget(self.settings);
        let section = url
            .path()
            .trim_start_matches('/')
            .split_once('/')
            .map(|(folder, _)| shape::of_path(folder));
        let section = (budget, section.unwrap_or_default());
        let nth = self.sections.get(&section).copied().unwrap_or_default();
        let is_priority = is_login_path(url.path());
        if nth >= limit.saturating_mul(if is_priority { 2 } else { 1 })
            || self.waiting.len() >= MAX_WAITING.max(2 * limit as usize)
        {
            self.limit_hit.get_or_insert(setting);
            return;
        }
        let is_exempt = is_file || url.query().is_none() && self.known_paths.contains(url.path());
        if !is_exempt {
            let of_shape = self.shapes.entry(shape::of(&url)).or_default();
            if *of_shape >= self.settings.max_per_shape {
                return;
            }
            *of_shape += 1;
        }
        self.sections.insert(section, nth + 1);
        self.enqueued.insert(url.to_string());
        let rank = depth * RANK_OF_A_LEVEL
            + if is_priority {
                nth / RANK_OF_A_LEVEL
            } else {
                nth
            };
        self.waiting.insert(
            (rank, self.enqueued.len()),
            QueuedUrl {
                url,
                url_source,
                depth,
            },
        );
    }

    /// Returns the best queued URL whose budget is not used up yet.
    pub(super) fn next(&mut self) -> Option<QueuedUrl> {
        while let Some((_, queued)) = self.waiting.pop_first() {
            let (budget, setting, limit) = queued.url_source.budget(self.settings);
            if self.spent.get(budget).copied().unwrap_or_default() >= limit {
                self.limit_hit.get_or_insert(setting);
            } else if self.claim(&queued.url) {
                *self.spent.entry(budget).or_default() += 1;
                return Some(queued);
            }
        }
        None
    }

    /// Marks a URL as requested. Returns `false` if it already was.
    pub(super) fn claim(&mut self, url: &Url) -> bool {
        self.requested.insert(url.to_string())
    }
}

/// Returns whether the path is too deep or repeats a segment. A relative link on a catch-all page
/// produces such paths without end.
fn is_link_loop(path: &str) -> bool {
    let segments: Vec<&str> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .take(MAX_SEGMENTS + 1)
        .collect();
    segments.len() > MAX_SEGMENTS
        || segments
            .iter()
            .any(|one| segments.iter().filter(|other| one == *other).count() > 2)
}

fn is_login_path(path: &str) -> bool {
    let path = path.to_lowercase();
    [
        "login", "logon", "signin", "sign-in", "sign_in", "admin", "account",
    ]
    .iter()
    .any(|word| path.contains(word))
}

const RANK_OF_A_LEVEL: u32 = 8;
const MAX_SITEMAPS: u32 = 10;
const MAX_WAITING: usize = 1000;
const MAX_SEGMENTS: usize = 16;

#[cfg(test)]
mod tests {
    use super::*;

    fn order(settings: &Settings, paths: impl Iterator<Item = String>) -> Vec<String> {
        let mut frontier = Frontier::new(settings);
        paths.for_each(|path| {
            frontier.enqueue(
                format!("https://acme.test{path}").parse().unwrap(),
                UrlSource::Link,
                1,
            )
        });
        std::iter::from_fn(|| frontier.next())
            .map(|queued| queued.url.path().to_owned())
            .collect()
    }

    #[test]
    fn a_large_section_starves_no_other() {
        let articles = (1..200).map(|length| format!("/blog/{}", "a".repeat(length)));
        let requested = order(
            &Settings {
                max_pages: 4,
                ..Settings::default()
            },
            articles.chain(["/shop/".to_owned()]),
        );
        assert_eq!(requested, ["/blog/a", "/shop/", "/blog/aa", "/blog/aaa"]);
    }

    #[test]
    fn shapes_repeats_and_loops_are_bounded() {
        let days = (1..30).map(|day| format!("/day/{day}"));
        let others = ["/a/a/a", "/x#one", "/x#two"].map(str::to_owned);
        let requested = order(
            &Settings {
                max_per_shape: 2,
                ..Settings::default()
            },
            days.chain(others),
        );
        assert_eq!(requested, ["/day/1", "/x", "/day/2"]);
    }
}
