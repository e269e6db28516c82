//! Where the model's hooks meet the web stages. Each picks among what the run already has, or marks a finding.

use serde_json::Value;

use super::{TaskOutput, WebContext};
use crate::advice::hooks;
use crate::checks::{SiteSubject, Visit};
use crate::inspect::page_type;
use crate::inspect::technologies::Technology;
use crate::model::Attribute;
use crate::model::{AssetKey, Finding, Site, Stage};
use crate::settings::{Hook, HookMode};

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
    let kind = match advisor.is_enabled(Hook::PageType) {
        true => advisor.decide(hooks::page_type(response, page)).await,
        false => page_type::of(response, page),
    };
    let may_hide_one =
        advisor.is_enabled(Hook::WafPresence) && !technologies.iter().any(Technology::is_edge);
    let is_suspected =
        may_hide_one && advisor.decide(hooks::waf_presence(response)).await >= hooks::WAF_PRESENT;
    out.found
        .seen(site)
        .set_attribute(Attribute::PageType, kind)
        .set_attribute(Attribute::WafSuspected, is_suspected.then_some(true));
}

/// Where a front page has more links than the crawl can follow, puts the likeliest first.
pub(super) async fn order_links(cx: &WebContext, site: &Site, front: &mut [Visit]) {
    let is_asked = cx.advisor.is_enabled(Hook::CrawlOrder) && cx.settings.runs(Stage::Crawl);
    let Some(Visit { page, .. }) = front.last_mut().filter(|_| is_asked) else {
        return;
    };
    let own: Vec<_> = page
        .links
        .iter()
        .filter(|link| site.holds(link))
        .take(hooks::MAX_CHOICES)
        .cloned()
        .collect();
    let most = cx.settings.max_pages as usize;
    if (1..own.len()).contains(&most) {
        let paths: Vec<String> = own.iter().map(|link| link.path().to_owned()).collect();
        let chosen = cx.advisor.decide(hooks::crawl_order(&paths, most)).await;
        page.links.sort_by_cached_key(|link| {
            chosen
                .iter()
                .position(|place| own.get(*place) == Some(link))
                .unwrap_or(most)
        });
    }
}

/// More paths to guess: the likeliest words with other extensions, and inside a few folders.
pub(super) async fn further_paths(
    cx: &WebContext,
    front: &Visit,
    folders: Vec<String>,
) -> Vec<String> {
    let words = cx
        .path_words
        .iter()
        .map(|word| word.trim_matches('/'))
        .filter(|word| !word.contains(['.', '/']));
    let words: Vec<&str> = words
        .take(if cx.settings.runs(Stage::Content) {
            MAX_WORDS
        } else {
            0
        })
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
            .filter_map(|place| folders.get(*place))
            .filter(|_| advisor.mode(Hook::BasePaths) == HookMode::Act)
        {
            paths.extend(words.iter().map(|word| format!("{folder}{word}")));
        }
    }
    paths
}

/// Marks the findings of a site that the model doubts. It drops none.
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
        finding
            .evidence
            .extend(is_doubted.then(|| (Finding::DOUBTED.to_owned(), true.into())));
        out.found.finding(&finding);
    }
}

const MAX_WORDS: usize = 20;
const MAX_FOLDERS: usize = 3;
