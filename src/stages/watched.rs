//! Does a task as a run does: only while the view of the network is sound, and again if it was not sound throughout.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::{Context, PortSet, Task, TaskOutput, TaskResult};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{GapKind, Observation, Stage};

impl Context {
    /// The first test of the resolvers. If the run `needs_them`, it waits for them to mend.
    pub(crate) async fn test_resolvers(&self, needs_them: bool, out: &mut TaskOutput) {
        self.dns.resolvers.test().await;
        if needs_them {
            self.dns.resolvers.wait_while_bad().await;
        }
        self.dns.resolvers.aspect.report_faults(out);
    }

    /// Whether no resolver is usable, and the run has given up waiting for one.
    pub(crate) fn has_lost_resolvers(&self) -> bool {
        self.dns.resolvers.has_given_up() && !self.gate.has_resolver()
    }

    pub(crate) fn resolves_top_level(&self) -> bool {
        self.dns.resolvers.aspect.knows_top_level()
    }
}

impl Task {
    /// One of the `slots` is held while it works, and not while it waits for a test.
    pub(crate) async fn run_watched(
        self,
        cx: &Context,
        input: &TaskResult,
        slots: &Semaphore,
    ) -> TaskOutput {
        let (task, is_retry) = match self {
            Self::Retry { task } => (*task, true),
            task => (task, false),
        };
        if is_retry && cx.dns.resolvers.aspect.recall_dropped() {
            cx.dns.resolvers.test_after(Instant::now()).await;
        }
        let mut out = task.until_undisturbed(cx, input, slots).await;
        if task.asks_resolvers(cx) {
            cx.dns.resolvers.aspect.report_faults(&mut out);
            if !is_retry && has_failed_lookups(&out) {
                out.gaps.retain(|gap| gap.kind != GapKind::LookupFailed);
                out.tasks.push(Self::Retry {
                    task: Box::new(task.clone()),
                });
            }
        }
        task.post_notes(cx, &mut out).await;
        out
    }

    async fn until_undisturbed(
        &self,
        cx: &Context,
        input: &TaskResult,
        slots: &Semaphore,
    ) -> TaskOutput {
        let (asks, connects) = (self.asks_resolvers(cx), self.connects());
        let epochs = || {
            [
                asks.then(|| cx.dns.resolvers.epoch()),
                connects.then(|| cx.path.epoch()),
            ]
        };
        let mut attempts = 0;
        loop {
            let turn = (slots.acquire().await, self.turn(cx).await);
            if asks {
                Box::pin(cx.dns.resolvers.wait_while_bad()).await;
            }
            if connects {
                Box::pin(cx.path.wait_while_bad()).await;
            }
            let (before, failures) = (epochs(), cx.memory.failures());
            let mut out = tokio::select! {
                out = Box::pin(self.clone().attempt(cx, input)) => out,
                never = Box::pin(keep_testing_path(cx)), if connects => match never {},
            };
            drop(turn);
            Box::pin(self.await_tests(cx, &out)).await;
            let ([resolvers, path], is_unread) = (epochs(), cx.memory.failures() != failures);
            attempts += 1;
            let is_disturbed = [resolvers, path] != before || is_unread;
            let has_no_resolver = resolvers.is_some() && cx.has_lost_resolvers();
            if is_disturbed && attempts < ATTEMPTS && !has_no_resolver {
                continue;
            }
            if is_unread {
                return self.failure(GapKind::TaskFailed, "the store could not be read");
            }
            // What a bad resolver said may be invented, while a bad path can only hide things.
            if has_no_resolver || resolvers != before[0] {
                return self.failure(
                    GapKind::LookupFailed,
                    "the resolvers kept failing their tests",
                );
            }
            if is_disturbed || (path.is_some() && cx.path.has_given_up()) {
                out.found.doubt_denials(BAD_PATH);
                out.gap(
                    Stage::Ports,
                    GapKind::NetworkTrouble,
                    "connections",
                    BAD_PATH,
                );
            }
            return out;
        }
    }

    /// Any lookup may have been lied to. A connection that worked speaks for itself, so only a result that lacks
    /// something waits for a new test of the path.
    async fn await_tests(&self, cx: &Context, out: &TaskOutput) {
        let ended = Instant::now();
        if self.asks_resolvers(cx) {
            cx.dns.resolvers.test_after(ended).await;
        }
        if self.connects() {
            let is_lacking = out
                .found
                .assets
                .values()
                .any(|it| !it.answers.denials.is_empty() || it.answers.unknown.is_some());
            let has_failed = out
                .gaps
                .iter()
                .any(|gap| gap.kind == GapKind::HostUnreachable);
            if is_lacking {
                cx.path.aspect.suspect();
            }
            if is_lacking
                || has_failed
                || matches!(
                    self,
                    Self::Ports {
                        set: PortSet::Rest,
                        ..
                    }
                )
            {
                cx.path.test_after(ended).await;
            }
        }
    }

    /// A run over addresses alone goes on without a resolver, and loses only its reverse lookups.
    fn asks_resolvers(&self, cx: &Context) -> bool {
        match self.stage() {
            Stage::Resolve | Stage::Guess | Stage::Permute | Stage::ZoneTransfer => true,
            Stage::Reverse | Stage::VirtualHosts => cx.dns.resolvers.has_been_sound(),
            _ => false,
        }
    }

    fn connects(&self) -> bool {
        use Stage::{Archives, Checks, Crawl, Origins, Ports, Sites, VirtualHosts, ZoneTransfer};
        matches!(
            self.stage(),
            Ports | Sites | Crawl | Archives | VirtualHosts | Origins | Checks | ZoneTransfer
        )
    }

    fn failure(&self, kind: GapKind, reason: &str) -> TaskOutput {
        let mut out = TaskOutput::default();
        out.gap(
            self.stage(),
            kind,
            self.host()
                .map_or_else(|| self.key(), |host| host.to_string()),
            reason,
        );
        out
    }
}

/// Notices an outage that begins and ends within one long task.
async fn keep_testing_path(cx: &Context) -> Infallible {
    loop {
        let since = Instant::now();
        sleep(PATH_TESTS.max(cx.path.spacing())).await;
        cx.path.test_after(since).await;
    }
}

fn has_failed_lookups(out: &TaskOutput) -> bool {
    let is_partly_answered = |it: &Observation| {
        it.attributes
            .value(Attribute::Unanswered)
            .is_some_and(|kinds| !kinds.is_null())
    };
    out.gaps.iter().any(|gap| gap.kind == GapKind::LookupFailed)
        || out.found.assets.values().any(is_partly_answered)
}

const ATTEMPTS: u32 = 3;
const PATH_TESTS: Duration = Duration::from_secs(1);
const BAD_PATH: &str = "ports that are known to be open could not be reached";
