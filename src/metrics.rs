//! Counts for Prometheus. No label names an organisation, a project, a user or a target.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::model::RunState;

#[derive(Default)]
pub(crate) struct Metrics {
    /// By tool and outcome.
    calls: Mutex<BTreeMap<(&'static str, &'static str), u64>>,
    /// How many calls took no longer than each bound, how many there were, and how long they took in all.
    times: Mutex<([u64; BOUNDS.len()], u64, Duration)>,
    /// By status.
    responses: Mutex<BTreeMap<u16, u64>>,
}

impl Metrics {
    /// `outcome` is `ok`, or the code of an error.
    pub(crate) fn count_call(&self, tool: &'static str, outcome: &'static str, took: Duration) {
        *self.calls.lock().entry((tool, outcome)).or_default() += 1;
        let (buckets, count, sum) = &mut *self.times.lock();
        buckets
            .iter_mut()
            .zip(BOUNDS)
            .filter(|(_, bound)| took.as_secs_f64() <= *bound)
            .for_each(|(bucket, _)| *bucket += 1);
        (*count, *sum) = (*count + 1, *sum + took);
    }

    pub(crate) fn count_response(&self, status: u16) {
        *self.responses.lock().entry(status).or_default() += 1;
    }

    /// Writes the metrics in Prometheus's text format. `runs` holds the number of runs in each state.
    pub(crate) fn render(&self, runs: &[(RunState, usize)]) -> String {
        let runs = runs
            .iter()
            .map(|(state, count)| format!("{{state=\"{state}\"}} {count}"));
        let calls = self.calls.lock().clone().into_iter();
        let calls = calls.map(|((tool, outcome), count)| {
            format!("{{tool=\"{tool}\",outcome=\"{outcome}\"}} {count}")
        });
        let responses = self.responses.lock().clone().into_iter();
        let responses = responses.map(|(status, count)| format!("{{status=\"{status}\"}} {count}"));
        let (buckets, count, sum) = *self.times.lock();
        let times = BOUNDS
            .iter()
            .zip(buckets)
            .map(|(bound, count)| format!("_bucket{{le=\"{bound}\"}} {count}"));
        let totals = [
            format!("_bucket{{le=\"+Inf\"}} {count}"),
            format!("_sum {}", sum.as_secs_f64()),
            format!("_count {count}"),
        ];
        let families = [
            family(
                "build_info",
                "gauge",
                "The version that runs.",
                [format!("{{version=\"{}\"}} 1", env!("CARGO_PKG_VERSION"))],
            ),
            family(
                "runs",
                "gauge",
                "Runs that have not ended, over all processes.",
                runs,
            ),
            family(
                "calls_total",
                "counter",
                "Calls to this process, over MCP and REST.",
                calls,
            ),
            family(
                "call_seconds",
                "histogram",
                "How long those calls took.",
                times.chain(totals),
            ),
            family(
                "http_responses_total",
                "counter",
                "HTTP responses of this process.",
                responses,
            ),
        ];
        families.concat()
    }
}

/// Each sample is what follows the name on its line.
fn family(name: &str, kind: &str, help: &str, samples: impl IntoIterator<Item = String>) -> String {
    let head = format!("# HELP vedette_{name} {help}\n# TYPE vedette_{name} {kind}\n");
    samples.into_iter().fold(head, |text, sample| {
        text + &format!("vedette_{name}{sample}\n")
    })
}

/// Seconds.
const BOUNDS: [f64; 7] = [0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 60.0];
