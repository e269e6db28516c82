//! `vedette move-to-postgres`

use super::output::say;
use super::{Failure, Outcome};
use crate::settings::Config;
use crate::store::{self, TransferError};

pub(super) async fn run() -> Outcome {
    match store::move_to_postgres(&Config::from_environment()?).await {
        Ok(rows) => say(format!(
            "Moved {rows} rows. Keep VEDETTE_DATABASE_URL set from now on, and keep the home: it holds the key and the files."
        )),
        Err(error @ (TransferError::NoTarget | TransferError::NoSource(_))) => Err(Failure::usage(error)),
        Err(error) => Err(Failure::failed(error)),
    }
}
