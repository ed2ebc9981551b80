//! `kcap policy test`.

use std::{fmt::Write, path::PathBuf};

use anyhow::Result;
use kcap_api::approvals::Decider;
use kcap_policy::{InForce, Policies, ToolCall};

use crate::{
    output::{self, safe},
    show,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap policy test 'git push --force origin main'
  kcap policy test --edit src/main.rs
  kcap policy test --tool mcp__github__merge_pull_request")]
pub struct Args {
    /// Use this file alone, as if it were trusted
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    call: Call,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Call {
    /// A shell command, best given as one quoted argument
    #[arg(trailing_var_arg = true)]
    command: Vec<String>,
    /// An edit of this file
    #[arg(long, value_name = "PATH")]
    edit: Option<String>,
    /// A read of this file
    #[arg(long, value_name = "PATH")]
    read: Option<String>,
    /// A fetch of this address
    #[arg(long)]
    url: Option<url::Url>,
    /// Any other tool, by its name
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
}

impl Call {
    fn read(self) -> Result<ToolCall> {
        Ok(match self {
            Self { edit: Some(path), .. } => ToolCall::FileEdit(vec![path]),
            Self { read: Some(path), .. } => ToolCall::FileRead(vec![path]),
            Self { url: Some(url), .. } => ToolCall::Network(url.into()),
            Self { tool: Some(name), .. } => ToolCall::of(&name, "{}"),
            Self { mut command, .. } if command.len() == 1 => ToolCall::Shell(command.remove(0)),
            Self { command, .. } => ToolCall::Shell(shlex::try_join(command.iter().map(String::as_str))?),
        })
    }
}

impl Args {
    pub fn run(self, mut policies: Policies, as_json: bool) -> Result<()> {
        if let Some(file) = self.policy {
            let (policy, project) = (super::read(&file)?.1, kcap_policy::project_of(&policies.setting.cwd));
            policies.files = vec![InForce { by: Decider::User, file, policy, trusted: true, project }];
            policies.problems.clear();
        }
        policies.problems.iter().for_each(show::note);
        let explained = policies.decide(&self.call.read()?);
        if as_json {
            return output::json(&explained);
        }
        let mut text = format!("{}: {}\n", super::coloured(explained.outcome).bold(), safe(&explained.why));
        match &explained.rule {
            Some(rule) => rule.reason.iter().try_for_each(|reason| writeln!(text, "  {}", safe(reason)))?,
            None if policies.judge_prompt().is_some() => {
                text += "  The model judge is asked if the agent would prompt you.\n"
            }
            None => text += "  The agent does what it would do without a policy.\n",
        }
        for other in &explained.overruled {
            let (rule, file) = (other.rule, other.file.display());
            text += &show::hint(safe(&format!(
                "  Does not count: rule {rule} of {file} ({} {})",
                other.outcome, other.matches
            )));
        }
        show::print(&text)
    }
}
