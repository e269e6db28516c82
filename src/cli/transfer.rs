//! `vedette move-to-postgres`: copies the home's SQLite database into PostgreSQL.

use super::CommandResult;
use super::output::print_line;
use crate::service::Service;
use crate::settings::Config;

pub(super) async fn run() -> CommandResult {
    let rows = Service::move_to_postgres(&Config::from_environment()?).await?;
    print_line(format!(
        "Moved {rows} rows. Keep VEDETTE_DATABASE_URL set from now on, and keep the home: it \
         holds the key and the files."
    ))
}
