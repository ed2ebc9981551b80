//! `kcap context`.

use std::process::ExitCode;

use anyhow::Result;
use kcap_api::{
    Time, Vendor,
    search::{ContextQuery, PackedContext},
    status::Scope,
    text::counted,
};

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, flags},
};

#[derive(clap::Args)]
#[command(after_help = "Run inside an agent, it leaves that agent's own session out.

Examples:
  kcap context how do we rotate the signing key
  kcap context 'flaky checkout test' --tokens 8000 --repo all > evidence.md")]
pub struct Args {
    /// A question, or words as `kcap search` takes them
    #[arg(value_name = "QUERY", required = true)]
    words: Vec<String>,
    /// The budget [default: 2000]
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(100..=100_000))]
    tokens: Option<usize>,
    /// owner/name, a name, a hash, a folder, or `all` [default: this repository]
    #[arg(long)]
    repo: Option<String>,
    /// Only this agent's sessions: claude, codex and so on
    #[arg(long)]
    agent: Option<Vendor>,
    /// From this time: a date, an instant, or an age such as 36h or 14d
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    since: Option<Time>,
    /// Print the text and its sources as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let scope = current::Scope::of(self.repo.as_deref());
        let query = ContextQuery {
            q: self.words.join(" "),
            tokens: self.tokens,
            repo: Some(scope.filter.clone()),
            vendor: self.agent,
            since: self.since,
            exclude_session: current::session(),
        };
        let client = Client::new(paths, Scope::Agent)?;
        let packed: PackedContext = super::block_on(client.get(&["api", "context"], &query))?;
        packed.notice.iter().for_each(show::note);
        if self.json {
            output::json(&packed)?;
        } else if packed.sources.is_empty() {
            let wider = if scope.is_everything() { "" } else { ", or `--repo all`" };
            show::note(format!("Nothing matches{}. Try other words{wider}.", scope.suffix()));
        } else {
            show::print(&format!("{}\n", output::safe(packed.text.trim_end())))?;
            show::note(format!("{}, about {} tokens.", counted(packed.sources.len(), "piece"), packed.tokens));
        }
        Ok(ExitCode::SUCCESS)
    }
}
