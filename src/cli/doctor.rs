//! `vedette doctor`: reports which tools, keys, feeds and services are usable.

use clap::Args;
use serde_json::json;

use super::output::{OutputFormat, print_line};
use super::{CommandError, CommandResult};
use crate::model::text::clean;
use crate::service::doctor::{Health, examine};
use crate::settings::Config;

#[derive(Args)]
pub(super) struct Doctor {
    /// Also try each key, and the model, with one call
    #[arg(long)]
    online: bool,
    #[command(flatten)]
    format: OutputFormat,
}

impl Doctor {
    pub(super) async fn run(self, config: Config) -> CommandResult {
        let parts = examine(config, self.online).await;
        for part in &parts {
            let line = format!(
                "{:6}  {:7}  {:15}  {}",
                part.health.as_str(),
                part.kind,
                clean(&part.name, 40),
                clean(&part.detail, 400)
            );
            print_line(if self.format.json {
                json!(part).to_string()
            } else {
                line
            })?;
        }
        match parts
            .iter()
            .filter(|part| part.health == Health::Broken)
            .count()
        {
            0 => Ok(()),
            count => Err(CommandError::failed(format!("broken: {count}"))),
        }
    }
}
