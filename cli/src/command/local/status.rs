//! `kcap local status`.

use std::{path::Path, process::ExitCode};

use anyhow::Result;
use kcap_api::status::{Embeddings, Pending, RebuildProgress, VectorState};
use serde::Serialize;

use crate::{
    installation::{self, Installation, condition::Condition, lifecycle::RunFiles, log, overview::Overview},
    output,
    paths::Paths,
};

#[derive(clap::Args)]
pub struct Args {
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Verdict<'a> {
    #[serde(flatten)]
    condition: &'a Condition,
    message: String,
    remedy: Option<&'static str>,
    root: &'a Path,
    installation_id: Option<&'a str>,
    server_url: Option<String>,
    server_pid: Option<i32>,
    version: Option<&'a str>,
    service: Option<&'a str>,
    database: Option<Database>,
    pending: Option<Pending>,
    vectors_state: Option<VectorState>,
    embeddings: Option<&'a Embeddings>,
    rebuild: Option<RebuildProgress>,
    unread_records: Option<i64>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Database {
    Up,
    Down,
    External,
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        let installation = Installation::find(paths)?;
        let installation = installation.as_ref();
        let condition = Condition::of(paths, installation).await;
        let status = condition.status();
        let verdict = Verdict {
            condition: &condition,
            message: condition.to_string(),
            remedy: condition.remedy(),
            root: &paths.root,
            installation_id: installation.map(|found| found.id.as_str()),
            server_url: installation.map(Installation::url),
            server_pid: RunFiles::of(paths).server_pid(),
            version: status.map(|status| status.version.as_str()),
            service: installation.and_then(|found| found.service.as_ref()).map(|service| service.name.as_str()),
            database: installation.map(|found| match found.database_url {
                Some(_) => Database::External,
                None if installation::cluster(paths).is_running() => Database::Up,
                None => Database::Down,
            }),
            pending: status.map(|status| status.pending),
            vectors_state: status.map(|status| status.embeddings.state),
            embeddings: status.map(|status| &status.embeddings),
            rebuild: status.and_then(|status| status.rebuild),
            unread_records: status.map(|status| status.unread_records),
        };
        if self.json {
            output::json(&verdict)?;
        } else {
            verdict.overview(paths).print()?;
        }
        Ok(if status.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Verdict<'_> {
    fn overview(&self, paths: &Paths) -> Overview {
        const OURS: &str = env!("CARGO_PKG_VERSION");
        let mut overview = Overview::default();
        overview.condition(self.condition);
        let (Some(url), Some(database)) = (&self.server_url, self.database) else { return overview };
        overview.row("Address", url);
        match self.version {
            Some(OURS) => overview.row("Version", OURS),
            Some(other) => overview.row(
                "Version",
                format_args!("{other}; `kcap local upgrade` moves it forward to this {OURS}, if that is later"),
            ),
            None => {}
        }
        overview.row("Service", self.service.unwrap_or("none; a hook or command starts the server when it is down"));
        let database = match database {
            Database::Up => "private Postgres, up",
            Database::Down => "private Postgres, down",
            Database::External => "the Postgres given to --database-url",
        };
        overview.row("Database", database);
        if let Some(status) = self.condition.status() {
            overview.archive(status);
        }
        overview.row("Root", self.root.display());
        overview.row("Log", log::file(paths).display());
        overview
    }
}
