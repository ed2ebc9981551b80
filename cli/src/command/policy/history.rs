//! `kcap policy replay` and `kcap policy log`.

use std::{fmt::Write, path::PathBuf};

use anyhow::{Result, bail, ensure};
use kcap_api::{
    SessionId,
    approvals::{self, Decider, Draft, ReplayRequest, SessionDecisions},
    status::Scope,
    text::counted,
};
use kcap_policy::Policies;

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, Column, Table, cell},
};

#[derive(clap::Args)]
#[command(after_help = "Allow rules are counted as if they were trusted. The model judge is not asked.")]
pub struct Replay {
    /// A draft to try, instead of the files that govern this folder
    file: Option<PathBuf>,
    /// Whose sessions: owner/name, a folder, or all [default: this repository]
    #[arg(long)]
    repo: Option<String>,
    /// Only this session
    #[arg(long, value_name = "ID", conflicts_with = "repo")]
    session: Option<String>,
    /// How many of the latest sessions
    #[arg(long, default_value_t = 50)]
    limit: u32,
}

impl Replay {
    pub async fn run(self, paths: &Paths, policies: &Policies, as_json: bool) -> Result<()> {
        let files = match (self.file, policies.problems.first()) {
            (Some(file), _) => vec![(Decider::User, file)],
            (None, Some(problem)) => bail!("{problem}"),
            (None, None) => policies.files.iter().map(|file| (file.by, file.file.clone())).collect(),
        };
        ensure!(
            !files.is_empty(),
            "no policy governs this folder; name a draft, as in `kcap policy replay draft.yaml`"
        );
        let draft =
            |(by, file): (_, PathBuf)| Ok(Draft { by, yaml: super::read(&file)?.0, file: file.display().to_string() });
        let scope = current::Scope::of(self.repo.as_deref());
        let place = if self.session.is_some() { String::new() } else { scope.suffix() };
        let asked = ReplayRequest {
            policies: files.into_iter().map(draft).collect::<Result<_>>()?,
            repo: Some(scope.filter),
            session_id: self.session,
            sessions: self.limit,
            home: paths.home.display().to_string(),
        };
        let replay: approvals::Replay =
            Client::new(paths, Scope::Agent)?.post(&["api", "approvals", "replay"], &asked).await?;
        if as_json { output::json(&replay) } else { show::print(&report(&replay, &place)?) }
    }
}

fn report(replay: &approvals::Replay, place: &str) -> Result<String> {
    let approvals::Replay { allow, ask, deny, pass, .. } = replay;
    let (calls, sessions) = (counted(replay.calls, "tool call"), counted(replay.sessions, "session"));
    let mut text = format!(
        "{calls} from {sessions}{place}: {allow} allowed, {ask} asked about, {deny} denied, {pass} left to the agent\n"
    );
    for rules in replay.rules.chunk_by(|a, b| a.file == b.file) {
        writeln!(text, "\n{}", console::style(cell(&rules[0].file)).bold())?;
        for rule in rules {
            let (outcome, calls) = (super::coloured(rule.outcome), counted(rule.calls, "call"));
            writeln!(text, "{:>4}  {outcome:<5}  {}  ({calls})", rule.rule, cell(&rule.matches))?;
            for example in &rule.examples {
                text += &show::hint(format!("             {:.8}  {}", example.session_id, cell(&example.target)));
            }
        }
    }
    if !replay.undecided.is_empty() {
        text += "\nThe commonest plain commands that no rule decides:\n";
        replay.undecided.iter().try_for_each(|start| writeln!(text, "{:>6}  {}", start.calls, cell(&start.command)))?;
    }
    Ok(text)
}

#[derive(clap::Args)]
pub struct Log {
    /// A session's id, or the start of one [default: the session that runs this]
    id: Option<SessionId>,
}

impl Log {
    pub async fn run(self, paths: &Paths, as_json: bool) -> Result<()> {
        let id = current::session_or_refuse(self.id)?;
        let log: SessionDecisions =
            Client::new(paths, Scope::Agent)?.get(&["api", "sessions", id.as_str(), "approvals"], &()).await?;
        if as_json {
            return output::json(&log);
        }
        if log.decisions.is_empty() {
            return show::print("No policy decided anything in this session.\n");
        }
        let [time, outcome, by, call, reason] = ["Time", "Outcome", "By", "Call", "Reason"].map(Column::left);
        let mut table = Table::new([time, outcome, by, call.flexible(), reason.flexible()]);
        for made in log.decisions {
            let decision = made.decision;
            table.row([
                show::clock(made.at),
                format!(
                    "{}{}",
                    super::coloured(decision.outcome),
                    if decision.enforced { "" } else { " (not enforced)" }
                ),
                decision.rule.map_or_else(|| decision.by.to_string(), |rule| format!("{} rule {rule}", decision.by)),
                cell(&made.target.unwrap_or(decision.tool)),
                cell(&decision.reason.unwrap_or_default()),
            ]);
        }
        show::print(&table.render())
    }
}
