//! Asks a passive source for the subdomains and archived URLs of a root domain.

use super::shared_fact::SharedFact;
use super::url_source::UrlSource;
use super::{StageContext, TaskOutput, leads};
use crate::inspect::names;
use crate::model::{AssetKey, DomainName, GapKind, Origin, Stage};
use crate::sources::{self, FetchResult, QuerySubject, Topic};

pub(super) async fn run(cx: &StageContext, id: &str, root: &DomainName, out: &mut TaskOutput) {
    let Some(source) = sources::named(id) else {
        return;
    };
    let fetched = cx
        .sources
        .fetch(source, Topic::Names, &QuerySubject::Name(root.clone()))
        .await;
    report_incomplete(Stage::Sources, &format!("{id} for {root}"), &fetched, out);
    let listing = fetched.listing;
    let origin = Origin::new(id, &AssetKey::name(root));
    // A certificate log also lists everyone who shares a certificate, so names outside the root are
    // not even recorded.
    for (name, _) in listing
        .names
        .iter()
        .filter_map(|text| names::from_certificate(text))
        .filter(|(name, _)| name.is_below(root))
    {
        leads::queue_name(cx, &name, &origin, out);
    }
    if cx.settings.runs(Stage::Archives) && cx.settings.runs(Stage::Crawl) {
        out.set_facts(&SharedFact::paths(
            &cx.gate,
            UrlSource::Archive,
            &listing.urls,
        ));
    }
}

/// Records a gap if a source failed or its results were truncated.
pub(super) fn report_incomplete(
    stage: Stage,
    subject: &str,
    fetched: &FetchResult,
    out: &mut TaskOutput,
) {
    if let Some(error) = fetched.fault {
        out.gap(stage, GapKind::SourceCutShort, subject, error);
    } else if fetched.listing.truncated {
        out.gap(
            stage,
            GapKind::CapHit,
            subject,
            "it has more results than its plan or max_source_pages allows",
        );
    }
}
