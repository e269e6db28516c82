//! `vedette move-to-postgres`

use super::CommandResult;
use super::output::say;
use crate::service::Service;
use crate::settings::Config;

pub(super) async fn run() -> CommandResult {
    let rows = Service::move_to_postgres(&Config::from_environment()?).await?;
    say(format!(
        "Moved {rows} rows. Keep VEDETTE_DATABASE_URL set from now on, and keep the home: it holds the key and the files."
    ))
}
