//! Ends a crawl: reports what it found, and works out how complete it was and what seems gone.

use std::collections::BTreeSet;

use super::crawler::{Crawler, MAX_SERIALIZED, is_code};
use crate::checks::Visit;
use crate::inspect::crawl_summary::{Completeness, CrawlSummary};
use crate::inspect::graphql;
use crate::inspect::technologies::{SeenIn, Technology};
use crate::model::{AssetKey, Attribute, GapKind, Relation, Stage, is_mass_loss};
use crate::stages::TaskOutput;

/// The input for the site checks, and what seems to be gone.
pub(super) struct CrawlResult {
    pub(super) pages: Vec<Visit>,
    pub(super) whole: bool,
    pub(super) technologies: Vec<Technology>,
    pub(super) summary: CrawlSummary,
    /// The known paths that gave no response of their own.
    pub(super) missing: Vec<AssetKey>,
    /// Whether every form, script and API description was read, so that a path which none of them
    /// declares is gone.
    pub(super) has_all_declared: bool,
    pub(super) has_lost_declared: bool,
    /// A doubt, if most of the site's known pages gave no response of their own.
    pub(super) mass_loss: Option<&'static str>,
}

impl Crawler<'_> {
    pub(super) async fn finish(mut self, out: &mut TaskOutput) -> CrawlResult {
        let (cx, site) = (self.cx, AssetKey::site(self.client.site()));
        let whole = self.started_at_front_page && self.page_error.is_none();
        let (mut missing, mut has_all_declared) = (Vec::new(), false);
        for path in std::mem::take(&mut self.missing) {
            // A failed GET proves little if the path needs parameters or accepts only POST.
            let may_need_more = graphql::is_graphql_path(&path)
                && self.summary.graphql.extent != Completeness::Whole
                || !whole
                    && !cx
                        .previous
                        .linked(&self.recorder.key(&path), Relation::HasParameter)
                        .await
                        .is_empty();
            if !may_need_more && !self.recorder.has_responded(&path) {
                missing.push(self.recorder.key(&path));
            }
        }
        let mass_loss = self.mass_loss();
        if self.started_at_front_page {
            let is_full = self.summary.serialized.items.len() >= MAX_SERIALIZED;
            self.summary.serialized.extent = Completeness::unless_lost(!whole || is_full);
        }
        let technologies = cx.fingerprints.combine(self.technologies.clone());
        let is_best = |found: &Technology| {
            technologies
                .iter()
                .any(|best| best.name == found.name && best.seen_in == found.seen_in)
        };
        self.technologies
            .retain(|found| found.version.is_some() && is_best(found));
        self.summary.versions = std::mem::take(&mut self.technologies);
        self.summary.capped = self.frontier.limit_hit.is_some();
        if self.started_at_front_page && self.runs(Stage::Scripts) {
            let extent = Completeness::unless_lost(!whole || self.script_error.is_some());
            (self.summary.secrets.extent, self.summary.source_maps.extent) = (extent, extent);
            if extent == Completeness::Whole {
                let served = technologies
                    .iter()
                    .filter(|found| found.npm.is_some() || found.seen_in == SeenIn::Script);
                let libraries: BTreeSet<String> = served
                    .map(|found| {
                        format!(
                            "{} {}",
                            found.name,
                            found.version.as_deref().unwrap_or_default()
                        )
                    })
                    .collect();
                out.found
                    .lead(&site)
                    .set_attribute(Attribute::Libraries, libraries)
                    .at(self.client.socket());
            }
            has_all_declared = extent == Completeness::Whole
                && self.frontier.limit_hit.is_none()
                && self.runs(Stage::Openapi);
        }
        if let Some(reason) = self.page_error.or(self.script_error) {
            out.gap(Stage::Crawl, GapKind::CouldNotTell, &site.value, reason);
        }
        if let Some(setting) = self.frontier.limit_hit {
            out.gap(
                Stage::Crawl,
                GapKind::CapHit,
                &site.value,
                format!("it has more than {setting} allows"),
            );
        }
        for (source, leads) in self.leads {
            leads.queue(cx, Stage::Crawl, source, &site, Relation::RelatedTo, out);
        }
        out.found.merge(self.recorder.finish(self.client.socket()));
        let declared = if has_all_declared {
            cx.previous.linked(&site, Relation::DiscoveredUrl).await
        } else {
            Vec::new()
        };
        let has_lost_declared = declared
            .iter()
            .any(|path| !out.found.assets.contains_key(path));
        let (pages, summary) = (self.pages, self.summary);
        CrawlResult {
            pages,
            whole,
            technologies,
            summary,
            missing,
            has_all_declared,
            has_lost_declared,
            mass_loss,
        }
    }

    /// Returns a doubt if most known pages have vanished at once. Scripts are not counted, because
    /// each new build renames them all.
    fn mass_loss(&self) -> Option<&'static str> {
        let is_page = |path: &&String| {
            !is_code(path)
                && self
                    .client
                    .site()
                    .url(path)
                    .is_some_and(|url| self.may_request(&url))
        };
        let pages: Vec<&String> = self.known_paths.iter().filter(is_page).collect();
        let missing = pages
            .iter()
            .filter(|path| !self.recorder.has_responded(path))
            .count();
        let is_lost =
            self.started_at_front_page && is_mass_loss(missing, pages.len(), MIN_LOST_PAGES);
        is_lost.then_some("most pages of its site disappeared at once")
    }
}

const MIN_LOST_PAGES: usize = 4;
