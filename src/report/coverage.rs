//! What the scan did not cover, and what it was allowed to.

use std::collections::BTreeMap;

use super::ReportError;
use super::ReportOptions;
use super::document::{Block, Item, Line, Section, counted, number, sample};
use crate::model::text::clean;
use crate::model::{GapKind, RunState};
use crate::orchestrator::project_policy;
use crate::settings::Config;
use crate::store::{EntryState, GapGroup, Owner, Project, ReadTx, Run, ScopeRequest, Version};

pub(super) struct Coverage {
    gaps: BTreeMap<GapKind, Vec<GapGroup>>,
    included: Vec<String>,
    excluded: Vec<String>,
    /// The organisation's exclusions can name its other clients, so they are only counted.
    excluded_for_all: usize,
    /// How many the run tried on each address. `None` without a run.
    ports: Option<usize>,
    is_cut_short: bool,
    listed: usize,
}

impl Coverage {
    pub(super) async fn read(
        tx: &mut ReadTx,
        config: &Config,
        project: &Project,
        run: Option<&Run>,
        wanted: &ReportOptions,
    ) -> Result<Self, ReportError> {
        let (mut gaps, mut ports) = (BTreeMap::new(), None);
        if let Some(run) = run {
            for kind in GapKind::ALL {
                let groups = tx.gaps(run.id(), Some(*kind), wanted.listed()).await?;
                gaps.extend((!groups.is_empty()).then_some((*kind, groups)));
            }
            ports = Some(
                project_policy(tx, config, project, Some(&run.tuning()))
                    .await?
                    .settings
                    .ports
                    .ports()
                    .len(),
            );
        }
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for row in tx
            .scope_rows(&project.into())
            .await?
            .into_iter()
            .filter(|row| row.state == EntryState::Approved)
        {
            match row.request {
                ScopeRequest::Include(entry) => included.push(entry.to_string()),
                ScopeRequest::Exclude(entry) => excluded.push(entry.to_string()),
                ScopeRequest::Lift(_) | ScopeRequest::MaxRate(_) => {}
            }
        }
        let excluded_for_all = tx.scope_rows(&Owner::of_org(project.org_id())).await?.len();
        let is_cut_short = run.is_some_and(|run| run.state != RunState::Completed);
        Ok(Self {
            gaps,
            included,
            excluded,
            excluded_for_all,
            ports,
            is_cut_short,
            listed: wanted.listed(),
        })
    }

    pub(super) fn gap_count(&self) -> usize {
        count(self.gaps.values().flatten())
    }

    pub(super) fn gaps(&self, version: &Version) -> Section {
        let opening = match self.ports {
            None => "No full scan is on record, so nothing can be said of what one would find.",
            Some(_) if self.is_cut_short => {
                "The scan did not run to its end, so it is not known what it missed. That nothing is reported does not mean that nothing is wrong."
            }
            Some(_) if self.gaps.is_empty() => {
                "The scan recorded no gap. The limits of the method, below, still apply."
            }
            Some(_) => {
                "The scan could not look at the following. That nothing is reported there does not mean that nothing is wrong."
            }
        };
        let mut blocks = vec![Block::Paragraph(Line::prose(opening))];
        let carried = (version.unconfirmed + version.stale) as usize;
        if carried > 0 && self.ports.is_some() {
            let words = format!(
                "Of what is on record, it could not confirm {}.",
                counted(carried, "asset")
            );
            blocks.push(Block::Paragraph(Line::prose(&words)));
        }
        for (kind, groups) in &self.gaps {
            let total = count(groups);
            blocks.push(Block::Heading(format!(
                "{} ({})",
                heading(*kind),
                number(total)
            )));
            let examples = groups.iter().flat_map(|group| &group.examples);
            let mut by_reason = BTreeMap::<String, Vec<&str>>::new();
            for example in examples.clone() {
                // What follows a semicolon is advice to the operator.
                let reason = example.reason.split("; ").next().unwrap_or_default();
                by_reason
                    .entry(clean(reason, 300))
                    .or_default()
                    .push(&example.subject);
            }
            let item = |(reason, subjects): (String, Vec<&str>)| {
                Item::from(Line::values(subjects).text(format!(" — {reason}")))
            };
            let unnamed = total.saturating_sub(examples.count());
            let items: Vec<Item> = by_reason.into_iter().map(item).collect();
            let lines = items.len();
            blocks.extend(sample(items, lines + unnamed));
        }
        Section {
            title: "What was not covered",
            blocks,
        }
    }

    pub(super) fn method(&self) -> Section {
        let mut excluded = self.entries(&self.excluded);
        if self.excluded_for_all > 0 {
            excluded = excluded.text(format!(
                ", beside the assessor's own {}",
                counted(self.excluded_for_all, "standing exclusion")
            ));
        }
        let mut fields = vec![
            ("In scope now", self.entries(&self.included)),
            ("Excluded", excluded),
        ];
        let ports = |count| {
            Line::prose(&format!(
                "Up to {} on each address, and no UDP.",
                counted(count, "TCP port")
            ))
        };
        fields.extend(self.ports.map(|count| ("Ports", ports(count))));
        fields.push(("Method", Line::prose(METHOD)));
        Section {
            title: "Scope and method",
            blocks: vec![Block::Fields(fields)],
        }
    }

    fn entries(&self, entries: &[String]) -> Line {
        if entries.is_empty() {
            Line::prose("Nothing")
        } else {
            Line::some_of(entries.iter().take(self.listed), entries.len())
        }
    }
}

fn count<'a>(groups: impl IntoIterator<Item = &'a GapGroup>) -> usize {
    groups.into_iter().map(|group| group.count as usize).sum()
}

fn heading(kind: GapKind) -> &'static str {
    match kind {
        GapKind::SourceCutShort => "Public sources that did not answer in full",
        GapKind::ResolverDropped => "DNS resolvers that could not be used",
        GapKind::LookupFailed => "DNS lookups that failed",
        GapKind::WildcardUnclear => "Names that a wildcard may hide",
        GapKind::HostUnreachable => "Hosts that did not answer",
        GapKind::NotContacted => "Addresses that the rules kept the scan from",
        GapKind::CapHit => "Limits that the scan reached",
        GapKind::StageOff => "Parts of the scan that were switched off",
        GapKind::CouldNotTell => "Checks that reached no verdict",
        GapKind::FeedMissing => "Vulnerability data that was missing",
        GapKind::RemovalsHeld => "Assets that may be gone",
        GapKind::TaskFailed => "Work that failed",
        GapKind::ScannerFailed => "External scanners that failed",
        GapKind::ModelFailed => "Advice from a model that failed",
        GapKind::NetworkTrouble => "Trouble on the scanner's own network",
        GapKind::NoCheck => "Services that no check examines",
    }
}

const METHOD: &str = "Vedette looks for names, addresses, open ports and web sites inside the scope, and checks how they \
    are set up. It exploits nothing, guesses no password and tries no secret that it finds. Its crawler runs no JavaScript. \
    It shows what could be seen from one place at one time, and is not a penetration test.";
