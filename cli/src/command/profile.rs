//! `kcap profile`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;
use toml_edit::{Item, Table as TomlTable, value};

use super::block_on;
use crate::{
    client::{DEFAULT_PROFILE, Destination, Enrolment},
    config::Config,
    installation::removal::remove,
    output,
    paths::{Paths, write_private},
    show::{self, Column, Table},
};

#[derive(clap::Args)]
#[command(after_help = "A profile is a server for commands to talk to; choose one with `kcap use` or KCAP_PROFILE. \
                        Live recording always goes to `default`, the server that setup chose.")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Save a server and its token, which is taken from KCAP_TOKEN, standard input or a hidden prompt
    Add {
        name: String,
        /// Such as https://kcap.example.com
        #[arg(long, value_name = "URL")]
        server_url: String,
        /// Agree that the token and sessions cross the network unencrypted
        #[arg(long)]
        allow_http: bool,
    },
    /// List the profiles
    List,
    /// Show one profile
    Show {
        /// [default: the one in use]
        name: Option<String>,
    },
    /// Forget a profile and its token
    Remove { name: String },
}

#[derive(Serialize)]
struct Row {
    name: Option<String>,
    server_url: String,
    allow_http: bool,
    in_use: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let config = Config::load(paths)?;
        let (config, shown) = match self.command {
            Command::Add { name, server_url, allow_http } => (add(paths, &name, &server_url, allow_http)?, Some(name)),
            Command::List => (config, None),
            Command::Show { name } => {
                let shown =
                    name.map_or_else(|| Destination::of_commands(&config), |name| Destination::named(&config, &name))?;
                (config, Some(shown.profile.context("KCAP_URL names a server that no profile has")?))
            }
            Command::Remove { name } => (forget(paths, &config, &name)?, None),
        };
        print(&config, shown.as_deref(), self.json).map(|()| ExitCode::SUCCESS)
    }
}

fn add(paths: &Paths, name: &str, address: &str, allow_http: bool) -> Result<Config> {
    ensure!(name != DEFAULT_PROFILE, "`kcap setup` chooses the default profile's server; pick another name");
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    ensure!((1..=63).contains(&name.len()) && name.chars().all(is_allowed), "a name is letters, digits, - and _");
    let Enrolment { url, token, .. } = block_on(Enrolment::with(address, allow_http, None, true))?;
    // The old token goes first, so that it is never paired with the new address.
    let token_file = Destination::token_file(paths, name);
    remove(&token_file)?;
    let config = Config::edit(paths, |config| {
        let mut profile = TomlTable::from_iter([("server_url", value(url))]);
        if allow_http {
            profile["allow_http"] = value(true);
        }
        let mut none = TomlTable::new();
        none.set_implicit(true);
        let profiles = config.entry("profiles").or_insert(Item::Table(none)).as_table_like_mut();
        profiles.context("profiles must be a table")?.insert(name, Item::Table(profile));
        Ok(())
    })?;
    write_private(&token_file, token)?;
    Ok(config)
}

fn forget(paths: &Paths, config: &Config, name: &str) -> Result<Config> {
    Destination::named(config, name)?;
    ensure!(name != DEFAULT_PROFILE, "the default profile is setup's; `kcap uninstall` removes it");
    ensure!(config.profile.as_deref() != Some(name), "{name} is in use; run `kcap use {DEFAULT_PROFILE}` first");
    remove(&Destination::token_file(paths, name))?;
    Config::edit(paths, |config| {
        config.get_mut("profiles").and_then(Item::as_table_like_mut).and_then(|profiles| profiles.remove(name));
        Ok(())
    })
}

/// One profile, or all.
pub(super) fn print(config: &Config, only: Option<&str>, as_json: bool) -> Result<()> {
    let in_use = Destination::of_commands(config).ok().and_then(|server| server.profile);
    let row = |Destination { profile, url, allow_http }| Row {
        in_use: profile == in_use,
        name: profile,
        server_url: url,
        allow_http,
    };
    let rows: Vec<Row> =
        Destination::all(config).map(row).filter(|row| only.is_none() || row.name.as_deref() == only).collect();
    if as_json {
        return if only.is_some() { output::json(&rows.first()) } else { output::json(&json!({ "profiles": rows })) };
    }
    let mut table = Table::new(["PROFILE", "SERVER", ""].map(Column::left));
    for Row { name, server_url, allow_http, in_use } in rows {
        let name = name.unwrap_or_default();
        let facts =
            [(in_use, "in use"), (name == DEFAULT_PROFILE, "recorded into"), (allow_http, "plain HTTP allowed")];
        let facts: Vec<_> = facts.into_iter().filter_map(|(holds, fact)| holds.then_some(fact)).collect();
        table.row([show::cell(&name), show::cell(&server_url), facts.join(", ")]);
    }
    show::print(&table.render())
}
