//! Collects Prometheus metrics. No label names an organisation, a project, a user or a target.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::model::RunState;

#[derive(Default)]
pub(crate) struct Metrics {
    /// The number of calls, by tool and outcome.
    calls: Mutex<BTreeMap<(&'static str, &'static str), u64>>,
    /// How long the calls took.
    durations: Mutex<Histogram>,
    /// The number of HTTP responses, by status code.
    responses: Mutex<BTreeMap<u16, u64>>,
}

#[derive(Clone, Copy, Default)]
struct Histogram {
    /// The number of calls that took no longer than each of [`BUCKET_BOUNDS`].
    buckets: [u64; BUCKET_BOUNDS.len()],
    count: u64,
    sum: Duration,
}

impl Metrics {
    /// Records one call. `outcome` is `ok`, or the code of an error.
    pub(crate) fn count_call(&self, tool: &'static str, outcome: &'static str, elapsed: Duration) {
        *self.calls.lock().entry((tool, outcome)).or_default() += 1;
        let mut durations = self.durations.lock();
        for (bucket, bound) in durations.buckets.iter_mut().zip(BUCKET_BOUNDS) {
            if elapsed.as_secs_f64() <= bound {
                *bucket += 1;
            }
        }
        durations.count += 1;
        durations.sum += elapsed;
    }

    pub(crate) fn count_response(&self, status: u16) {
        *self.responses.lock().entry(status).or_default() += 1;
    }

    /// Writes the metrics in Prometheus's text format. `runs` holds the number of runs in each
    /// state.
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
        let Histogram {
            buckets,
            count,
            sum,
        } = *self.durations.lock();
        let bucket_samples = BUCKET_BOUNDS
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
                bucket_samples.chain(totals),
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

/// Renders one metric family. Each sample is the text that follows the metric's name on its line.
fn family(name: &str, kind: &str, help: &str, samples: impl IntoIterator<Item = String>) -> String {
    let mut text = format!("# HELP vedette_{name} {help}\n# TYPE vedette_{name} {kind}\n");
    for sample in samples {
        text += &format!("vedette_{name}{sample}\n");
    }
    text
}

/// The upper bounds of the histogram's buckets, in seconds.
const BUCKET_BOUNDS: [f64; 7] = [0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 60.0];
