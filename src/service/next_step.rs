//! The advice at the end of an error, in the words of each interface. An agent is told which tool
//! to call, and a person is told a command or nothing at all.

use std::borrow::Cow;

/// Who reads an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    Terminal,
    Dashboard,
}

/// What to do about an error, worded for each audience. An empty string means that the audience
/// needs no advice.
#[derive(Clone, Debug)]
pub(super) struct NextStep {
    pub(super) for_agent: Cow<'static, str>,
    at_terminal: &'static str,
    in_dashboard: &'static str,
}

impl NextStep {
    pub(super) const LIST_PROJECTS: Self = Self::new(
        "list_projects gives the names",
        "`vedette project list` gives the names",
        "",
    );
    pub(super) const LIST_RUNS: Self = Self::new(
        "list_runs gives the ids",
        "`vedette runs` gives the ids",
        "",
    );
    pub(super) const LIST_PAST_RUNS: Self = Self::new(
        "list_runs shows the past ones",
        "`vedette runs` shows the past ones",
        "",
    );
    pub(super) const LIST_VERSIONS: Self = Self::new(
        "list_versions gives those that are kept",
        "`vedette call list_versions` gives those that are kept",
        "",
    );
    pub(super) const LIST_OTHER_VERSIONS: Self = Self::new(
        "list_versions gives the others",
        "choose a later version",
        "choose a later version",
    );
    pub(super) const SEARCH_ASSETS: Self = Self::new(
        "look for it with list_assets and `search`",
        "look for it with `vedette assets`",
        "search the inventory for it",
    );
    pub(super) const RENEW_LINK: Self = Self::new(
        "list_files gives a new one",
        "ask for a new one",
        "reload the page for a new one",
    );
    pub(super) const LIST_FILES: Self = Self::new(
        "list_files gives the ids",
        "`vedette files` gives the ids",
        "",
    );
    pub(super) const LIST_FINDINGS: Self = Self::new(
        "list_findings gives the ids",
        "`vedette findings` gives the ids",
        "",
    );
    pub(super) const LIST_TOKENS: Self = Self::new(
        "list_tokens gives the ids",
        "`vedette token list` gives the ids",
        "",
    );
    pub(super) const LIST_USERS: Self = Self::new(
        "list_users gives the names",
        "`vedette user list` gives the names",
        "",
    );
    pub(super) const LIST_TOOLS: Self =
        Self::new("tools/list gives the names", "check its spelling", "");
    pub(super) const LIST_PRESETS: Self = Self::new(
        "list_presets gives the names",
        "`vedette call list_presets` gives the names",
        "",
    );
    pub(super) const SHOW_PROJECT: Self = Self::new(
        "get_project lists them",
        "`vedette call get_project` lists them",
        "",
    );
    pub(super) const ADD_DOMAIN: Self = Self::new(
        "add it with update_scope first",
        "add it with `vedette scope add` first",
        "add it to the scope first",
    );
    pub(super) const START_ANOTHER_RUN: Self = Self::new(
        "start_recon begins another",
        "`vedette scan` starts another",
        "start a new scan",
    );
    pub(super) const LEAVE_QUEUE: Self = Self::new(
        "stop_recon takes it out of the queue",
        "stop it to take it out of the queue",
        "stop it to take it out of the queue",
    );
    pub(super) const START_FIRST_RUN: Self = Self::new(
        "call start_recon",
        "start one with `vedette scan`",
        "start a scan",
    );
    pub(super) const USE_LIST_FINDINGS: Self = Self::new(
        "call list_findings",
        "use `vedette findings`",
        "open the findings",
    );
    pub(super) const USE_UPDATE_FINDINGS: Self = Self::new(
        "call update_findings",
        "triage it as a finding",
        "triage it as a finding",
    );
    pub(super) const SPLIT_TARGET: Self = Self::new(
        "split it, or use start_recon",
        "split it, or start a full scan",
        "split it, or start a full scan",
    );
    pub(super) const ADD_SCOPE: Self = Self::new(
        "add one with update_scope, and have the operator approve it",
        "add one with `vedette scope add`",
        "add one to the scope, and have it approved",
    );
    pub(super) const PUBLISH_PROOF: Self = Self::new(
        "verify_scope gives the record to publish",
        "`vedette call verify_scope` gives the record to publish",
        "publish the record, and try again",
    );
    pub(super) const CHECK_TARGETS: Self = Self::new(
        "preflight says which targets are in scope",
        "`vedette scope list` shows what is approved",
        "check it against the scope",
    );
    pub(super) const LOWER_MAX_RATE: Self = Self::new("update_scope can lower it", "", "");
    pub(super) const SCHEDULE: Self = Self::new("or use schedule_recon", "", "");
    pub(super) const QUEUE: Self = Self::new("or start with queue: true", "", "");
    pub(super) const WAIT_FOR_RUN: Self = Self::new(
        "wait with get_recon_status, or start a full run with queue: true",
        "wait for it to end",
        "wait for it to end",
    );

    const fn new(
        for_agent: &'static str,
        at_terminal: &'static str,
        in_dashboard: &'static str,
    ) -> Self {
        Self {
            for_agent: Cow::Borrowed(for_agent),
            at_terminal,
            in_dashboard,
        }
    }

    /// Tells an agent to repeat its call with corrected arguments.
    pub(super) fn call_again(tool: &str) -> Self {
        Self {
            for_agent: format!("correct that, and call {tool} again").into(),
            at_terminal: "",
            in_dashboard: "",
        }
    }

    pub(super) fn wording_for(&self, audience: Audience) -> &'static str {
        match audience {
            Audience::Terminal => self.at_terminal,
            Audience::Dashboard => self.in_dashboard,
        }
    }
}
