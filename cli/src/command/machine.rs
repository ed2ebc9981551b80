//! `kcap machine`.

use std::process::ExitCode;

use anyhow::Result;
use kcap_api::{
    custody::{Machine, MachineToken, NewMachine},
    status::Scope,
};
use reqwest::Method;
use serde_json::json;

use super::block_on;
use crate::{
    client::Client,
    installation::report::Report,
    output,
    paths::Paths,
    show::{self, Column, Table, flags},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a new token for a machine, once. Its sessions show its name
    Create {
        name: String,
        /// record only sends sessions; agent also reads every machine's, for search and the agents' tools
        #[arg(long, default_value = "record", value_parser = flags::among::<Scope>(&["record", "agent"]))]
        scope: Scope,
    },
    /// List the machines, with their sessions
    List,
    /// Refuse a machine's token from its next request. Its sessions stay
    Revoke { name: String },
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        block_on(self.ask(Client::new(paths, Scope::Owner)?)).map(|()| ExitCode::SUCCESS)
    }

    async fn ask(self, client: Client) -> Result<()> {
        match self.command {
            Command::Create { name, scope } => {
                let issued: MachineToken = client.post(&["api", "machines"], &NewMachine { name, scope }).await?;
                if self.json { output::json(&issued) } else { print_token(&issued) }
            }
            Command::List => {
                let machines: Vec<Machine> = client.get(&["api", "machines"], &()).await?;
                if self.json { output::json(&json!({ "machines": machines })) } else { print_list(&machines) }
            }
            Command::Revoke { name } => {
                let machine: Machine =
                    client.fetch(client.request(Method::DELETE, &["api", "machines", &name])).await?;
                if self.json {
                    return output::json(&machine);
                }
                Report { json: false }.done(format_args!("The token of {} is revoked", machine.name));
                Ok(())
            }
        }
    }
}

/// The token alone goes to standard output, so that it can be piped into a secret store.
fn print_token(MachineToken { name, token, public_url, .. }: &MachineToken) -> Result<()> {
    show::print(&format!("{token}\n"))?;
    show::note(format_args!("This token is not shown again. On {name}, run this and paste it:"));
    let url = public_url.as_deref().map(|url| url.trim_end_matches('/'));
    let consent = if url.is_some_and(|url| url.starts_with("http:")) { " --allow-http" } else { "" };
    show::note(format_args!("  kcap setup --server-url {}{consent}", url.unwrap_or("URL")));
    if url.is_none() {
        show::note(
            "This server listens on loopback alone: use a tunnel, or `kcap setup --local --listen --public-url`",
        );
    }
    Ok(())
}

fn print_list(machines: &[Machine]) -> Result<()> {
    if machines.is_empty() {
        show::note("No other machine records here; `kcap machine create NAME` adds one");
        return Ok(());
    }
    let [name, scope, token, last] = ["MACHINE", "SCOPE", "TOKEN", "LAST ACTIVE"].map(Column::left);
    let mut table = Table::new([name, scope, token, Column::right("SESSIONS"), last]);
    for machine in machines {
        let (state, since) = machine.revoked_at.map_or(("issued", machine.created_at), |at| ("revoked", at));
        table.row([
            show::cell(&machine.name),
            machine.scope.to_string(),
            format!("{state} {}", show::ago(since)),
            show::grouped(machine.sessions),
            machine.last_recorded_at.map(show::ago).unwrap_or_default(),
        ]);
    }
    show::print(&table.render())
}
