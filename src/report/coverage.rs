//! The report's sections on coverage gaps, and on the scope and method of the scan.

use std::collections::BTreeMap;

use super::ReportError;
use super::ReportOptions;
use super::document::{Block, ListItem, RichText, Section, counted, number, sample};
use crate::model::text::clean;
use crate::model::{GapKind, RunState};
use crate::orchestrator::project_policy;
use crate::settings::Config;
use crate::store::{EntryState, GapGroup, Owner, Project, ReadTx, Run, ScopeRequest, Version};

pub(super) struct Coverage {
    gaps: BTreeMap<GapKind, Vec<GapGroup>>,
    included: Vec<String>,
    excluded: Vec<String>,
    /// The number of organisation-wide exclusions. They are not listed, because they can name the
    /// organisation's other clients.
    org_exclusions: usize,
    /// How many ports the run probed on each address, or `None` if there is no run.
    ports: Option<usize>,
    is_cut_short: bool,
    max_listed: usize,
}

impl Coverage {
    pub(super) async fn read(
        tx: &mut ReadTx,
        config: &Config,
        project: &Project,
        run: Option<&Run>,
        options: &ReportOptions,
    ) -> Result<Self, ReportError> {
        let (mut gaps, mut ports) = (BTreeMap::new(), None);
        if let Some(run) = run {
            for kind in GapKind::ALL {
                let groups = tx.gaps(run.id(), Some(*kind), options.list_limit()).await?;
                if !groups.is_empty() {
                    gaps.insert(*kind, groups);
                }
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
        let org_exclusions = tx.scope_rows(&Owner::of_org(project.org_id())).await?.len();
        let is_cut_short = run.is_some_and(|run| run.state != RunState::Completed);
        Ok(Self {
            gaps,
            included,
            excluded,
            org_exclusions,
            ports,
            is_cut_short,
            max_listed: options.list_limit(),
        })
    }

    pub(super) fn gap_count(&self) -> usize {
        count(self.gaps.values().flatten())
    }

    pub(super) fn gaps(&self, version: &Version) -> Section {
        let opening = match self.ports {
            None => "No full scan is on record, so coverage is unknown.",
            Some(_) if self.is_cut_short => {
                "The scan did not run to its end, so its coverage is unknown. An absence of \
                 findings does not mean that the assets are secure."
            }
            Some(_) if self.gaps.is_empty() => {
                "The scan recorded no gap. The limits of the method, below, still apply."
            }
            Some(_) => {
                "The scan could not assess the following. An absence of findings there does not \
                 mean that they are secure."
            }
        };
        let mut blocks = vec![Block::Paragraph(RichText::prose(opening))];
        let carried = (version.unconfirmed + version.stale) as usize;
        if carried > 0 && self.ports.is_some() {
            let words = format!(
                "It could not confirm {}.",
                counted(carried, "previously known asset")
            );
            blocks.push(Block::Paragraph(RichText::prose(&words)));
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
                // The text after a semicolon is advice for the operator, which the report's reader
                // does not need.
                let reason = example.reason.split("; ").next().unwrap_or_default();
                by_reason
                    .entry(clean(reason, 300))
                    .or_default()
                    .push(&example.subject);
            }
            let item = |(reason, subjects): (String, Vec<&str>)| {
                ListItem::from(RichText::values(subjects).text(format!(" — {reason}")))
            };
            let unnamed = total.saturating_sub(examples.count());
            let items: Vec<ListItem> = by_reason.into_iter().map(item).collect();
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
        if self.org_exclusions > 0 {
            excluded = excluded.text(format!(
                ", as well as {} of the assessor",
                counted(self.org_exclusions, "organisation-wide exclusion")
            ));
        }
        let mut fields = vec![
            ("In scope now", self.entries(&self.included)),
            ("Excluded", excluded),
        ];
        let ports = |count| {
            RichText::prose(&format!(
                "Up to {} on each address, and no UDP.",
                counted(count, "TCP port")
            ))
        };
        fields.extend(self.ports.map(|count| ("Ports", ports(count))));
        fields.push(("Method", RichText::prose(METHOD)));
        Section {
            title: "Scope and method",
            blocks: vec![Block::Fields(fields)],
        }
    }

    fn entries(&self, entries: &[String]) -> RichText {
        if entries.is_empty() {
            RichText::prose("Nothing")
        } else {
            RichText::some_of(entries.iter().take(self.max_listed), entries.len())
        }
    }
}

fn count<'a>(groups: impl IntoIterator<Item = &'a GapGroup>) -> usize {
    groups.into_iter().map(|group| group.count as usize).sum()
}

fn heading(kind: GapKind) -> &'static str {
    match kind {
        GapKind::SourceCutShort => "Public data sources that returned incomplete results",
        GapKind::ResolverDropped => "DNS resolvers that could not be used",
        GapKind::LookupFailed => "DNS lookups that failed",
        GapKind::WildcardUnclear => "Host names that wildcard DNS may hide",
        GapKind::HostUnreachable => "Hosts that did not respond",
        GapKind::NotContacted => "Addresses that the rules of engagement did not allow",
        GapKind::CapHit => "Limits that the scan reached",
        GapKind::StageOff => "Scan stages that were disabled",
        GapKind::CouldNotTell => "Checks that were inconclusive",
        GapKind::FeedMissing => "Vulnerability data that was missing",
        GapKind::RemovalsHeld => "Assets whose removal is unconfirmed",
        GapKind::TaskFailed => "Scan tasks that failed",
        GapKind::ScannerFailed => "External scanners that failed",
        GapKind::ModelFailed => "AI model requests that failed",
        GapKind::NetworkTrouble => "Problems on the scanner's own network",
        GapKind::NoCheck => "Services that no check examines",
    }
}

const METHOD: &str = "Vedette discovers host names, IP addresses, open ports and websites within \
     the scope, and checks their configuration. It does not exploit vulnerabilities, guess \
     passwords or use any credentials that it finds. Its crawler does not run JavaScript. The \
     results show what was visible from one network location at one time. This is not a \
     penetration test.";
