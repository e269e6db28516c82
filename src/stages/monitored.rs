//! Executes a task under the network health monitors: it starts only while the network is healthy,
//! and is repeated if there was an outage while it ran.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::{Context, PortSet, Task, TaskOutput, TaskResult};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{GapKind, Observation, Stage};

impl Context {
    /// Runs the first test of the resolvers. If the run `needs_them`, this waits for them to
    /// recover.
    pub(crate) async fn test_resolvers(&self, needs_them: bool, out: &mut TaskOutput) {
        self.dns.resolvers.test().await;
        if needs_them {
            self.dns.resolvers.wait_while_unhealthy().await;
        }
        self.dns.resolvers.check.report_problems(out);
    }

    /// Returns whether no resolver is usable and the run has given up waiting for one.
    pub(crate) fn has_lost_resolvers(&self) -> bool {
        self.dns.resolvers.has_given_up() && !self.gate.has_resolver()
    }

    pub(crate) fn resolves_top_level(&self) -> bool {
        self.dns.resolvers.check.knows_top_level()
    }
}

impl Task {
    /// Executes the task, and queues one retry if its lookups failed. It holds one of the `slots`
    /// while it works, but releases it to wait for the health tests that follow.
    pub(crate) async fn execute_monitored(
        self,
        cx: &Context,
        input: &TaskResult,
        slots: &Semaphore,
    ) -> TaskOutput {
        let (task, is_retry) = match self {
            Self::Retry { task } => (*task, true),
            task => (task, false),
        };
        if is_retry && cx.dns.resolvers.check.schedule_retest_of_dropped() {
            cx.dns.resolvers.test_after(Instant::now()).await;
        }
        let mut out = task.attempt_until_healthy(cx, input, slots).await;
        if task.uses_resolvers(cx) {
            cx.dns.resolvers.check.report_problems(&mut out);
            if !is_retry && has_failed_lookups(&out) {
                out.gaps.retain(|gap| gap.kind != GapKind::LookupFailed);
                out.tasks.push(Self::Retry {
                    task: Box::new(task.clone()),
                });
            }
        }
        task.share_facts_unless_relayed(cx, &mut out).await;
        out
    }

    async fn attempt_until_healthy(
        &self,
        cx: &Context,
        input: &TaskResult,
        slots: &Semaphore,
    ) -> TaskOutput {
        let (uses_dns, connects) = (self.uses_resolvers(cx), self.connects());
        let epochs = || {
            [
                uses_dns.then(|| cx.dns.resolvers.epoch()),
                connects.then(|| cx.connectivity.epoch()),
            ]
        };
        let mut attempts = 0;
        loop {
            let permits = (slots.acquire().await, self.scan_permit(cx).await);
            if uses_dns {
                Box::pin(cx.dns.resolvers.wait_while_unhealthy()).await;
            }
            if connects {
                Box::pin(cx.connectivity.wait_while_unhealthy()).await;
            }
            let (before, failures) = (epochs(), cx.previous.failures());
            let mut out = tokio::select! {
                out = Box::pin(self.clone().attempt(cx, input)) => out,
                never = Box::pin(keep_testing_connectivity(cx)), if connects => match never {},
            };
            drop(permits);
            Box::pin(self.await_tests(cx, &out)).await;
            let ([resolvers, connectivity], store_read_failed) =
                (epochs(), cx.previous.failures() != failures);
            attempts += 1;
            let is_disturbed = [resolvers, connectivity] != before || store_read_failed;
            let has_no_resolver = resolvers.is_some() && cx.has_lost_resolvers();
            if is_disturbed && attempts < MAX_ATTEMPTS && !has_no_resolver {
                continue;
            }
            if store_read_failed {
                return self.failure(GapKind::TaskFailed, "the store could not be read");
            }
            // A faulty resolver may invent answers, so the output is discarded. Lost connectivity
            // can only hide things, so there only the denials are doubted.
            if has_no_resolver || resolvers != before[0] {
                return self.failure(
                    GapKind::LookupFailed,
                    "the resolvers kept failing their tests",
                );
            }
            if is_disturbed || (connectivity.is_some() && cx.connectivity.has_given_up()) {
                out.found.doubt_denials(NO_CONNECTIVITY);
                out.gap(
                    Stage::Ports,
                    GapKind::NetworkTrouble,
                    "connections",
                    NO_CONNECTIVITY,
                );
            }
            return out;
        }
    }

    /// Waits for the health tests that validate the output. Any lookup may have had a false answer,
    /// so it always needs a test. A successful connection needs none, so connectivity is tested
    /// only if something may be missing from the output.
    async fn await_tests(&self, cx: &Context, out: &TaskOutput) {
        let ended = Instant::now();
        if self.uses_resolvers(cx) {
            cx.dns.resolvers.test_after(ended).await;
        }
        if self.connects() {
            let has_missing_assets = out.found.assets.values().any(|observation| {
                !observation.answers.denials.is_empty() || observation.answers.unknown.is_some()
            });
            let has_failed = out
                .gaps
                .iter()
                .any(|gap| gap.kind == GapKind::HostUnreachable);
            if has_missing_assets {
                cx.connectivity.check.mark_suspect();
            }
            let is_full_scan = matches!(
                self,
                Self::Ports {
                    set: PortSet::Rest,
                    ..
                }
            );
            if has_missing_assets || has_failed || is_full_scan {
                cx.connectivity.test_after(ended).await;
            }
        }
    }

    /// Returns whether the task depends on healthy resolvers. A run that covers only addresses
    /// continues without a resolver, and loses only its reverse lookups.
    fn uses_resolvers(&self, cx: &Context) -> bool {
        match self.stage() {
            Stage::Resolve | Stage::Guess | Stage::Permute | Stage::ZoneTransfer => true,
            Stage::Reverse | Stage::VirtualHosts => cx.dns.resolvers.has_been_healthy(),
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

/// Tests connectivity repeatedly, to detect an outage that begins and ends within one long task.
async fn keep_testing_connectivity(cx: &Context) -> Infallible {
    loop {
        let since = Instant::now();
        sleep(CONNECTIVITY_TEST_INTERVAL.max(cx.connectivity.min_interval())).await;
        cx.connectivity.test_after(since).await;
    }
}

fn has_failed_lookups(out: &TaskOutput) -> bool {
    let is_partly_answered = |observation: &Observation| {
        observation
            .attributes
            .value(Attribute::Unanswered)
            .is_some_and(|kinds| !kinds.is_null())
    };
    out.gaps.iter().any(|gap| gap.kind == GapKind::LookupFailed)
        || out.found.assets.values().any(is_partly_answered)
}

const MAX_ATTEMPTS: u32 = 3;
const CONNECTIVITY_TEST_INTERVAL: Duration = Duration::from_secs(1);
const NO_CONNECTIVITY: &str = "ports that are known to be open could not be reached";
