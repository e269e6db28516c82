//! `vedette feeds` and `vedette wordlist`: the data that a home keeps beside its store.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::output::{Layout, OutputFormat, print_line};
use super::terminal::{enum_parser, read_text};
use super::{CommandError, CommandResult, Terminal};
use crate::feeds::{self, Feed, Feeds, Loaded, Progress, Updater};
use crate::settings::word_lists;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Download the feeds, or load them from files
    Update {
        /// Update only these feeds
        #[arg(
            long,
            num_args = 1..,
            value_delimiter = ',',
            value_name = "FEED",
            value_parser = enum_parser::<Feed>(),
            ignore_case = true
        )]
        only: Vec<Feed>,
        /// Files as their publishers ship them. Nothing is downloaded
        #[arg(long, num_args = 1.., conflicts_with = "only", value_name = "FILE")]
        from: Vec<PathBuf>,
    },
    /// Show which feeds are here, and how old they are
    List(OutputFormat),
}

#[derive(Subcommand)]
pub(super) enum WordlistCommand {
    /// Keep a copy of a list, for the settings word_list, path_list and parameter_list
    Add {
        /// What settings will call it
        name: String,
        /// One word a line
        file: PathBuf,
    },
    /// Show the names of the lists
    List,
}

impl Command {
    pub(super) async fn run(self, terminal: &Terminal) -> CommandResult {
        let config = terminal.service.config();
        let (only, from) = match self {
            Self::List(format) => {
                return format.print(
                    Feeds::open(&config.home)
                        .status()
                        .iter()
                        .map(|status| json!(status)),
                    FEEDS,
                );
            }
            Self::Update { only, from } => (only, from),
        };
        let mut outcomes = Vec::new();
        for path in &from {
            outcomes.push(
                tokio::task::block_in_place(|| feeds::import(&config.home, path))
                    .map_err(|error| error.to_string()),
            );
        }
        if from.is_empty() {
            let show = |progress: Progress| match progress {
                Progress::Started(Feed::Nvd) => eprintln!("Fetching nvd. {}", feeds::NVD_NOTICE),
                Progress::Started(feed) => eprintln!("Fetching {feed}."),
                Progress::Fetched { done, total } => eprintln!("  {done} of {total}"),
            };
            let reports = Updater::new(config)
                .update(if only.is_empty() { Feed::ALL } else { &only }, show)
                .await;
            outcomes.extend(reports.into_iter().map(|report| {
                report
                    .outcome
                    .map_err(|error| format!("{}: {error}", report.feed))
            }));
        }
        outcomes
            .iter()
            .flatten()
            .try_for_each(|Loaded { feed, count, .. }| {
                print_line(format!("{feed}: {count} {}", feed.unit()))
            })?;
        let errors: Vec<String> = outcomes.into_iter().filter_map(Result::err).collect();
        if errors.is_empty() {
            Ok(())
        } else {
            Err(CommandError::failed(errors.join("\nvedette: ")))
        }
    }
}

impl WordlistCommand {
    pub(super) fn run(self, terminal: &Terminal) -> CommandResult {
        let home = &terminal.service.config().home;
        match self {
            Self::Add { name, file } => print_line(format!(
                "{name}: {} words",
                word_lists::register(home, &name, &read_text(&file)?)?
            )),
            Self::List => word_lists::registered(home)
                .into_iter()
                .try_for_each(print_line),
        }
    }
}

const FEEDS: Layout = Layout {
    columns: &[
        ("feed", &["/feed"]),
        ("entries", &["/count"]),
        ("published", &["/published"]),
        ("updated", &["/updated"]),
        ("problem", &["/problem"]),
    ],
    piped: &["/feed", "/count"],
    empty: "",
};
