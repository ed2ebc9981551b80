//! `kcap errors`.

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use kcap_api::{SessionId, ToolError, status::Scope, text::counted};

use crate::{client::Client, current, output, paths::Paths, show};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap errors                    the current session, or the latest here
  kcap errors 3f2a9c1e --chain   with the sessions that it was forked from
  kcap search --failed timeout   failures in any session")]
pub struct Args {
    /// An id, or the start of one [default: the current session, else the latest here]
    session: Option<SessionId>,
    /// Also the sessions that it was forked from
    #[arg(long)]
    chain: bool,
    /// Print the failures as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        let errors: Vec<ToolError> = super::block_on(async {
            let id = current::session_or_latest(&client, self.session).await?;
            client.get(&["api", "sessions", id.as_str(), "errors"], &[("chain", self.chain)]).await
        })?;
        if self.json {
            output::json(&errors)?;
        } else if let Some(last) = errors.last() {
            let listed: String = errors.iter().map(|error| failure(error, self.chain)).collect();
            let (count, id) = (counted(errors.len(), "failure"), show::short_id(&last.session_id));
            show::print(
                &(listed + &show::hint(format!("{count}. Read: kcap recap {id} --get-turn {}", last.turn_index))),
            )?;
        } else {
            show::print("Nothing failed in this session.\n")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn failure(error: &ToolError, names_session: bool) -> String {
    let tool = error.tool_name.as_deref().or(Some("The agent"));
    let call = show::event::call(tool, error.target.as_deref().unwrap_or_default());
    let place = show::facts([
        if names_session { show::short_id(&error.session_id).to_owned() } else { String::new() },
        format!("turn {}", error.turn_index),
        error.agent_id.as_ref().map(|agent| format!("subagent {agent}")).unwrap_or_default(),
        show::moment(error.timestamp),
    ]);
    let head = show::fit(&format!("{} {call}", style("✗").red().bold()), show::width());
    format!("{head}\n  {}{}\n", show::hint(place), show::block(&error.error, "  "))
}
