//! What waits to be requested of one site, in an order and within budgets that let no part of it starve the rest.

use std::collections::{BTreeMap, HashMap, HashSet};

use url::Url;

use crate::inspect::shape;
use crate::settings::Settings;
use crate::stages::via::Via;

#[derive(Debug)]
pub(super) struct Step {
    pub(super) url: Url,
    pub(super) via: Via,
    pub(super) depth: u32,
}

pub(super) struct Frontier<'a> {
    settings: &'a Settings,
    /// By rank, then by arrival.
    waiting: BTreeMap<(u32, usize), Step>,
    offered: HashSet<String>,
    asked: HashSet<String>,
    /// The paths of the version before.
    known: HashSet<String>,
    shapes: HashMap<String, u32>,
    /// How many URLs each top-level folder has offered to each budget.
    sections: HashMap<(&'static str, String), u32>,
    spent: HashMap<&'static str, u32>,
    /// The first setting that kept a URL from being requested.
    pub(super) cut_by: Option<&'static str>,
}

impl Via {
    /// Its budget's name, the setting for it, and its size.
    fn budget(self, settings: &Settings) -> (&'static str, &'static str, u32) {
        match self {
            Self::SitemapFile => ("sitemaps", "the limit on sitemaps", MAX_SITEMAPS),
            Self::Script => ("scripts", "max_scripts", settings.max_scripts),
            Self::SourceMap => ("maps", "max_scripts", settings.max_scripts),
            Self::Endpoint | Self::Archive | Self::Scanner => {
                ("endpoints", "max_endpoints", settings.max_endpoints)
            }
            Self::Description => ("operations", "max_endpoints", settings.max_endpoints),
            Self::Link | Self::Folder | Self::Sitemap | Self::Guess | Self::Memory => {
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
            offered: HashSet::new(),
            asked: HashSet::new(),
            known: HashSet::new(),
            shapes: HashMap::new(),
            sections: HashMap::new(),
            spent: HashMap::new(),
            cut_by: None,
        }
    }

    /// A path of the version before keeps its place among those of its shape, so a calendar does not grow at each run.
    pub(super) fn reserve(&mut self, path: &str) {
        self.known.insert(path.to_owned());
        *self.shapes.entry(shape::of_path(path)).or_default() += 1;
    }

    pub(super) fn offer(&mut self, mut url: Url, via: Via, depth: u32) {
        url.set_fragment(None);
        if self.offered.contains(url.as_str())
            || self.asked.contains(url.as_str())
            || loops(url.path())
        {
            return;
        }
        let is_file = matches!(via, Via::Script | Via::SourceMap | Via::SitemapFile);
        if depth > self.settings.max_depth && !is_file {
            self.cut_by = self.cut_by.or((via != Via::Folder).then_some("max_depth"));
            return;
        }
        let (budget, setting, most) = via.budget(self.settings);
        let section = url
            .path()
            .trim_start_matches('/')
            .split_once('/')
            .map(|(folder, _)| shape::of_path(folder));
        let section = (budget, section.unwrap_or_default());
        let nth = self.sections.get(&section).copied().unwrap_or_default();
        let matters = is_way_in(url.path());
        if nth >= most.saturating_mul(if matters { 2 } else { 1 })
            || self.waiting.len() >= MAX_WAITING.max(2 * most as usize)
        {
            self.cut_by.get_or_insert(setting);
            return;
        }
        let has_place = is_file || url.query().is_none() && self.known.contains(url.path());
        if !has_place {
            let of_shape = self.shapes.entry(shape::of(&url)).or_default();
            if *of_shape >= self.settings.max_per_shape {
                return;
            }
            *of_shape += 1;
        }
        self.sections.insert(section, nth + 1);
        self.offered.insert(url.to_string());
        let rank = depth * RANK_OF_A_LEVEL + if matters { nth / RANK_OF_A_LEVEL } else { nth };
        self.waiting
            .insert((rank, self.offered.len()), Step { url, via, depth });
    }

    pub(super) fn next(&mut self) -> Option<Step> {
        while let Some((_, step)) = self.waiting.pop_first() {
            let (budget, setting, most) = step.via.budget(self.settings);
            if self.spent.get(budget).copied().unwrap_or_default() >= most {
                self.cut_by.get_or_insert(setting);
            } else if self.claim(&step.url) {
                *self.spent.entry(budget).or_default() += 1;
                return Some(step);
            }
        }
        None
    }

    /// Notes that a URL is being requested. False if it has been already.
    pub(super) fn claim(&mut self, url: &Url) -> bool {
        self.asked.insert(url.to_string())
    }
}

/// A relative link on a page that every path answers with grows without end.
fn loops(path: &str) -> bool {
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

fn is_way_in(path: &str) -> bool {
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
            frontier.offer(
                format!("https://acme.test{path}").parse().unwrap(),
                Via::Link,
                1,
            )
        });
        std::iter::from_fn(|| frontier.next())
            .map(|step| step.url.path().to_owned())
            .collect()
    }

    #[test]
    fn a_large_section_starves_no_other() {
        let articles = (1..200).map(|length| format!("/blog/{}", "a".repeat(length)));
        let asked = order(
            &Settings {
                max_pages: 4,
                ..Settings::default()
            },
            articles.chain(["/shop/".to_owned()]),
        );
        assert_eq!(asked, ["/blog/a", "/shop/", "/blog/aa", "/blog/aaa"]);
    }

    #[test]
    fn shapes_repeats_and_loops_are_bounded() {
        let days = (1..30).map(|day| format!("/day/{day}"));
        let others = ["/a/a/a", "/x#one", "/x#two"].map(str::to_owned);
        let asked = order(
            &Settings {
                max_per_shape: 2,
                ..Settings::default()
            },
            days.chain(others),
        );
        assert_eq!(asked, ["/day/1", "/x", "/day/2"]);
    }
}
