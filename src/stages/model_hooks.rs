//! Calls the language model's hooks from the web stages. A hook only chooses among data that the
//! run already has, or marks a finding as doubtful.

use serde_json::Value;

use super::{TaskOutput, WebContext};
use crate::advice::hooks;
use crate::checks::{SiteSubject, Visit};
use crate::inspect::page_type;
use crate::inspect::technologies::Technology;
use crate::model::Attribute;
use crate::model::{AssetKey, Finding, Site, Stage};
use crate::settings::{Hook, HookMode};

/// Sets the site's page type, and whether a WAF that no fingerprint matches is suspected.
pub(super) async fn describe_site(
    cx: &WebContext,
    site: &AssetKey,
    front: &Visit,
    technologies: &[Technology],
    out: &mut TaskOutput,
) {
    let (advisor, Visit { response, page }) = (&cx.advisor, front);
    if response.location().is_some() {
        out.found
            .seen(site)
            .set_attribute(Attribute::PageType, Value::Null);
        return;
    }
    let kind = if advisor.is_enabled(Hook::PageType) {
        advisor.decide(hooks::page_type(response, page)).await
    } else {
        page_type::of(response, page)
    };
    let may_hide_waf =
        advisor.is_enabled(Hook::WafPresence) && !technologies.iter().any(Technology::is_edge);
    let is_suspected =
        may_hide_waf && advisor.decide(hooks::waf_presence(response)).await >= hooks::WAF_PRESENT;
    out.found
        .seen(site)
        .set_attribute(Attribute::PageType, kind)
        .set_attribute(Attribute::WafSuspected, is_suspected.then_some(true));
}

/// Moves the most promising links to the front, if the front page has more links than the crawl may
/// follow.
pub(super) async fn order_links(cx: &WebContext, site: &Site, front: &mut [Visit]) {
    let is_enabled = cx.advisor.is_enabled(Hook::CrawlOrder) && cx.settings.runs(Stage::Crawl);
    let Some(Visit { page, .. }) = front.last_mut().filter(|_| is_enabled) else {
        return;
    };
    let own_links: Vec<_> = page
        .links
        .iter()
        .filter(|link| site.holds(link))
        .take(hooks::MAX_CHOICES)
        .cloned()
        .collect();
    let max_pages = cx.settings.max_pages as usize;
    if (1..own_links.len()).contains(&max_pages) {
        let paths: Vec<String> = own_links
            .iter()
            .map(|link| link.path().to_owned())
            .collect();
        let chosen = cx
            .advisor
            .decide(hooks::crawl_order(&paths, max_pages))
            .await;
        page.links.sort_by_cached_key(|link| {
            chosen
                .iter()
                .position(|index| own_links.get(*index) == Some(link))
                .unwrap_or(max_pages)
        });
    }
}

/// Returns more paths to guess: the most likely words with other file extensions, and the same
/// words inside a few of the site's folders.
pub(super) async fn extra_paths(
    cx: &WebContext,
    front: &Visit,
    folders: Vec<String>,
) -> Vec<String> {
    if !cx.settings.runs(Stage::Content) {
        return Vec::new();
    }
    let words: Vec<&str> = cx
        .path_words
        .iter()
        .map(|word| word.trim_matches('/'))
        .filter(|word| !word.contains(['.', '/']))
        .take(MAX_WORDS)
        .collect();
    let (advisor, mut paths) = (&cx.advisor, Vec::new());
    if !words.is_empty() && advisor.is_enabled(Hook::FileExtensions) {
        let extensions = advisor
            .decide(hooks::file_extensions(&front.response))
            .await;
        for extension in extensions
            .iter()
            .filter(|_| advisor.mode(Hook::FileExtensions) == HookMode::Act)
        {
            paths.extend(words.iter().map(|word| format!("/{word}{extension}")));
        }
    }
    if !words.is_empty() && !folders.is_empty() && advisor.is_enabled(Hook::BasePaths) {
        let chosen = advisor
            .decide(hooks::base_paths(&folders, MAX_FOLDERS))
            .await;
        for folder in chosen
            .iter()
            .filter_map(|index| folders.get(*index))
            .filter(|_| advisor.mode(Hook::BasePaths) == HookMode::Act)
        {
            paths.extend(words.iter().map(|word| format!("{folder}{word}")));
        }
    }
    paths
}

/// Marks the site's findings that the model doubts. No finding is removed.
pub(super) async fn review_findings(
    cx: &WebContext,
    subject: &SiteSubject<'_>,
    out: &mut TaskOutput,
) {
    if !cx.settings.use_model {
        return;
    }
    let findings: Vec<Finding> = out
        .found
        .assets
        .values()
        .filter_map(|found| found.finding.as_deref().cloned())
        .collect();
    let technologies: Vec<&str> = subject
        .technologies
        .iter()
        .map(|technology| technology.name.as_str())
        .collect();
    for mut finding in findings {
        let mut objects = subject.survey.serialized.items.iter();
        let object = objects
            .find(|object| finding.instance == format!("{} {}", object.carrier, object.name));
        let is_doubted = match (finding.check.as_str(), subject.front.last(), object) {
            ("takeover_error_page", Some(front), _) => {
                let provider = finding.evidence.get("provider").unwrap_or(&Value::Null);
                cx.advisor
                    .decide(hooks::takeover_page(provider, &front.response))
                    .await
            }
            ("serialized_object", _, Some(object)) => {
                let assessment = cx
                    .advisor
                    .decide(hooks::serialized_object(object, &technologies))
                    .await;
                if let Some(reachable) = assessment.reachable {
                    finding.evidence.insert(
                        "model".into(),
                        serde_json::json!({ "format": assessment.format, "reachable": reachable }),
                    );
                }
                assessment.format == "none"
            }
            _ => continue,
        };
        if is_doubted {
            finding
                .evidence
                .insert(Finding::DOUBTED.to_owned(), true.into());
        }
        out.found.finding(&finding);
    }
}

const MAX_WORDS: usize = 20;
const MAX_FOLDERS: usize = 3;
