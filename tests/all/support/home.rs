//! A home folder and a database for one test.

use std::path::Path;
use std::process::{Output, Stdio};

use sqlx::{AnyConnection, AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::process::Command;
use vedette::settings::Config;

pub(crate) struct Home {
    folder: TempDir,
    database_url: Option<String>,
}

impl Home {
    /// Creates a home with `toml` as its `vedette.toml`.
    pub(crate) async fn new(toml: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("vedette.toml"), toml).unwrap();
        let mut database_url = None;
        if let Ok(server) = std::env::var("VEDETTE_TEST_POSTGRES") {
            let name = vedette::model::random_word();
            let mut connection = PgConnection::connect(&server).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
                .execute(&mut connection)
                .await
                .unwrap();
            let mut url: url::Url = server.parse().unwrap();
            url.set_path(&name);
            database_url = Some(url.into());
        }
        Self {
            folder,
            database_url,
        }
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn config(&self) -> Config {
        Config {
            database_url: self.database_url.clone(),
            ..Config::in_home(self.path().to_owned()).unwrap()
        }
    }

    /// Returns a command for the binary, with this home and an otherwise empty environment.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vedette"));
        command
            .args(arguments)
            .env_clear()
            .env("VEDETTE_HOME", self.path())
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command.envs(
            self.database_url
                .iter()
                .map(|url| ("VEDETTE_DATABASE_URL", url)),
        );
        command
    }

    /// Runs SQL directly on the database, and returns the number in the first row, if there is one.
    pub(crate) async fn sql(&self, sql: &str) -> Option<i64> {
        let file = || format!("sqlite://{}", self.path().join("vedette.db").display());
        let mut connection =
            AnyConnection::connect(&self.database_url.clone().unwrap_or_else(file))
                .await
                .unwrap();
        let number = sqlx::query_scalar(AssertSqlSafe(sql))
            .fetch_optional(&mut connection)
            .await
            .unwrap();
        connection.close().await.unwrap();
        number
    }

    pub(crate) async fn try_cli(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().await.unwrap()
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub(crate) async fn cli(&self, arguments: &[&str]) -> String {
        let output = self.try_cli(arguments).await;
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }
}
