//! Sets up logging to standard error, as text for a person or as JSON for a log collector.

use tracing_subscriber::EnvFilter;

pub(super) fn start() {
    // A log collector also wants a line for each request.
    let default = if is_json() {
        "error,vedette=info"
    } else {
        "error,vedette=warn"
    };
    let filter = EnvFilter::try_from_env("VEDETTE_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    // The HTTP client's own log lines name the hosts that it calls, and an alert channel's address
    // is a secret.
    let quiet = ["reqwest=warn", "hyper_util=warn"]
        .into_iter()
        .filter_map(|directive| directive.parse().ok());
    let filter = quiet.fold(filter, EnvFilter::add_directive);
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(false);
    if is_json() {
        log.json().flatten_event(true).init()
    } else {
        log.init()
    }
}

pub(super) fn is_json() -> bool {
    std::env::var("VEDETTE_LOG_FORMAT")
        .is_ok_and(|format| format.trim().eq_ignore_ascii_case("json"))
}
