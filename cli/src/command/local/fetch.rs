//! `kcap local fetch`.

use std::process::ExitCode;

use anyhow::Result;
use kcap_api::embedding::{BUILTIN_MODELS, BuiltinModel};
use kcap_runtime::Program;

use crate::{
    installation::{
        embeddings::{builtin_named, fetch_builtin, fetch_program},
        report::{Code, Event, Report},
    },
    paths::Paths,
};

#[derive(clap::Args)]
pub struct Args {
    /// The built-in embedding model to fetch
    #[arg(long, value_name = "NAME", default_value = BUILTIN_MODELS[0].name, value_parser = builtin_named)]
    model: &'static BuiltinModel,
    /// Fetch Postgres alone
    #[arg(long, conflicts_with = "model")]
    no_embeddings: bool,
    /// Print progress as JSON lines
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        let report = Report { json: self.json };
        let fetched = self.fetch(paths, report).await.inspect_err(|error| {
            report.event(Event::Failed { step: None, code: Code::DownloadFailed, message: format!("{error:#}") });
        })?;
        let (version, path) = (env!("CARGO_PKG_VERSION"), paths.runtime.clone());
        report.done(format_args!("{} is complete", path.display()));
        report.event(if fetched { Event::Fetched { version, path } } else { Event::NothingToDo { version, path } });
        Ok(ExitCode::SUCCESS)
    }

    async fn fetch(&self, paths: &Paths, report: Report) -> Result<bool> {
        let postgres = fetch_program(paths, Program::Postgres, report).await?;
        Ok(postgres | (!self.no_embeddings && fetch_builtin(paths, self.model, report).await?))
    }
}
