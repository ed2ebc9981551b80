//! `kcap review`: a pull request or a branch, with the sessions behind it.

use std::{
    env,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use kcap_api::{
    provenance::{Costed, RepoWork, Review, Subject},
    status::Scope,
    text::counted,
};
use kcap_server::provenance::review::markdown;
use reqwest::Method;
use serde_json::json;

use crate::{
    client::Client,
    current,
    git_history::{self, REVIEW_VARIABLE, Reviewed},
    output,
    paths::Paths,
    show::{self, Column, Table},
};

const SERVER: &str = "kcap-review";

#[derive(Clone, Copy, clap::ValueEnum, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
enum Agent {
    Claude,
    Codex,
    Opencode,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap review                    start your agent on the branch that is checked out
  kcap review acme/widgets#12    ... or on a pull request
  kcap review --summary | gh pr edit --body-file -
  kcap review --list             what each pull request and branch cost")]
pub struct Args {
    /// A pull request's number or address, owner/name#12, or a branch [default: the one checked out]
    #[arg(value_name = "PR | BRANCH")]
    target: Option<String>,
    /// Print Markdown for a pull request's description, and start no agent
    #[arg(long)]
    summary: bool,
    /// List this repository's pull requests and branches, with their cost
    #[arg(long, conflicts_with_all = ["target", "summary", "base", "agent"])]
    list: bool,
    /// The branch that it will be merged into [default: the forge's answer, or the main branch]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The agent to start [default: the first that is installed]
    #[arg(long, conflicts_with_all = ["summary", "json"])]
    agent: Option<Agent>,
    /// Print the summary or the list as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        if self.list {
            return super::block_on(list(&client, self.json)).map(|()| ExitCode::SUCCESS);
        }
        let (reviewed, review): (_, Review) = super::block_on(async {
            let reviewed =
                Reviewed::find(&client, Path::new("."), self.target.as_deref(), self.base.as_deref()).await?;
            let review = client.fetch(reviewed.request(&client, Method::GET, &[])).await?;
            Ok((reviewed, review))
        })?;
        if self.json {
            output::json(&review)?;
        } else if self.summary {
            show::print(&output::safe(&markdown(&review, &git_history::dashboard(&client))))?;
        } else {
            let agent = self
                .agent
                .or_else(installed)
                .context("none of claude, codex and opencode is on PATH; --summary needs no agent")?;
            let (name, sessions): (&str, _) = (agent.into(), counted(review.sessions.len(), "session"));
            let what = if reviewed.subject == Subject::Pulls { "pull request" } else { "the branch" };
            let (subject, cost) = (show::cell(&reviewed.name), review.spend.cost_label());
            show::note(format!("Starting {name} with the {sessions} behind {what} {subject} ({cost})."));
            return Err(command(agent, &reviewed)?.exec()).with_context(|| format!("cannot start {name}"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn installed() -> Option<Agent> {
    let path = env::var_os("PATH")?;
    let is_installed =
        |agent: &Agent| env::split_paths(&path).any(|folder| folder.join(<&str>::from(*agent)).is_file());
    <Agent as strum::VariantArray>::VARIANTS.iter().copied().find(is_installed)
}

/// The prompt holds no recorded text, nor the branch's name: the agent reads those through tools, as data.
fn command(agent: Agent, reviewed: &Reviewed) -> Result<Command> {
    let what = if reviewed.subject == Subject::Pulls { "pull request" } else { "branch" };
    let prompt = format!(
        "Help me review a {what}. The {SERVER} tools read the coding sessions that produced it, and already know which \
         one I mean. Call get_pr_summary and list_pr_files, then tell me briefly what it is for, what was weighed, what \
         was tested and where to look hardest. Check what the sessions claim against the code, cite session and turn, \
         and change nothing."
    );
    // Some agents give their MCP servers none of their own environment.
    let kept = ["KCAP_CONFIG_DIR", "KCAP_LOCAL_ROOT", "KCAP_RUNTIME_DIR"].into_iter();
    let mut variables: serde_json::Map<_, _> =
        kept.filter_map(|name| Some((name.to_owned(), env::var(name).ok()?.into()))).collect();
    variables.insert(REVIEW_VARIABLE.into(), serde_json::to_string(reviewed)?.into());
    let (binary, mut command) = (env::current_exe()?, Command::new(<&str>::from(agent)));
    command.env(REVIEW_VARIABLE, serde_json::to_string(reviewed)?);
    let server = json!({ "command": binary, "args": ["mcp", "review"], "env": variables });
    match agent {
        Agent::Claude => {
            let config = json!({ "mcpServers": { SERVER: server } });
            command.arg(prompt).args([format!("--mcp-config={config}"), format!("--allowedTools=mcp__{SERVER}")]);
        }
        Agent::Codex => {
            let table = toml::Value::try_from(server)?;
            command.args(["-c".into(), format!("mcp_servers.{SERVER}={table}"), prompt]);
        }
        Agent::Opencode => {
            let server = json!({ "type": "local", "command": [binary, "mcp", "review"], "environment": variables });
            command
                .env("OPENCODE_CONFIG_CONTENT", json!({ "mcp": { SERVER: server } }).to_string())
                .args(["--prompt", &prompt]);
        }
    }
    Ok(command)
}

async fn list(client: &Client, as_json: bool) -> Result<()> {
    let repo =
        current::repo_at(Path::new(".")).context("this is not a repository; run this in the one that you mean")?;
    git_history::sync_pulls(client, Path::new("."), &repo, None).await?;
    let work: RepoWork = client.get(&["api", "repositories", &repo.hash, "pulls"], &()).await?;
    if as_json {
        return output::json(&work);
    }
    let totals = || {
        [
            Column::right("SESSIONS").optional(),
            Column::right("TURNS").optional(),
            Column::right("COST"),
            Column::left("LAST"),
        ]
    };
    let text = |recorded: &Option<String>| recorded.as_deref().map(show::cell).unwrap_or_default();
    if !work.pull_requests.is_empty() {
        let named = [
            Column::right("PR"),
            Column::left("TITLE").flexible(),
            Column::left("BRANCH").flexible(),
            Column::left("STATE"),
        ];
        let mut table = Table::new(named.into_iter().chain(totals()));
        for row @ Costed { item: pull, .. } in &work.pull_requests {
            let state = pull.state.map(|state| state.to_string()).unwrap_or_default();
            table.row(
                [format!("#{}", pull.number), text(&pull.title), text(&pull.branch), state]
                    .into_iter()
                    .chain(sums(row)),
            );
        }
        show::print(&(table.render() + "\n"))?;
    }
    let mut table = Table::new([Column::left("BRANCH").flexible()].into_iter().chain(totals()));
    work.branches.iter().for_each(|row| table.row([show::cell(&row.item.branch)].into_iter().chain(sums(row))));
    show::print(&table.render())
}

fn sums<T>(row: &Costed<T>) -> [String; 4] {
    [row.session_count.to_string(), row.turn_count.to_string(), show::cost(&row.spend), show::ago(row.last_activity_at)]
}
