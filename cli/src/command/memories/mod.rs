//! `kcap memories`: listing, reading, archiving and importing them.

mod import;
mod note;

use std::{path::Path, process::ExitCode};

use anyhow::Result;
use console::style;
use kcap_api::{
    memories::{Memory, MemoryHead, MemoryHits, Viewpoint},
    status::Scope,
};
use reqwest::Method;

use crate::{
    briefing,
    client::Client,
    current, output,
    paths::Paths,
    show::{self, Column, Table},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Those of every repository, not only the ones that apply here
    #[arg(long, global = true)]
    all: bool,
    /// Print the answer as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List memories (the default)
    List {
        /// The archived ones instead
        #[arg(long)]
        archived: bool,
    },
    /// Search memories by words and meaning
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Print a memory
    Show {
        /// Its slug or its id
        memory: String,
    },
    /// Take a memory out of use; the dashboard can restore it
    Archive {
        /// Its slug or its id
        memory: String,
    },
    /// Copy Claude Code's memory notes, or any folder of Markdown notes
    Import(import::Args),
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        let repo = if self.all { Some("all".into()) } else { current::repo_at(Path::new(".")).map(|repo| repo.hash) };
        let from = Viewpoint { repo, machine: Some(briefing::machine()) };
        let request = |method, last: &str| client.request(method, &["api", "memories", last]).query(&from);
        match self.command.unwrap_or(Command::List { archived: false }) {
            Command::Import(args) => return super::block_on(args.run(paths, &client, self.json)),
            Command::List { archived } => {
                let request =
                    request(Method::GET, "index").query(&[("archived", archived)]).query(&[("limit", 10_000)]);
                let heads: Vec<MemoryHead> = super::block_on(client.fetch(request))?;
                if self.json { output::json(&heads) } else { list(heads) }
            }
            Command::Search { words } => {
                let request = request(Method::GET, "search").query(&[("q", words.join(" "))]);
                let found: MemoryHits = super::block_on(client.fetch(request))?;
                if self.json {
                    output::json(&found)
                } else {
                    list(found.hits.into_iter().map(|hit| hit.head).collect())
                }
            }
            Command::Show { memory } => {
                let memory: Memory = super::block_on(client.fetch(request(Method::GET, &memory)))?;
                if self.json { output::json(&memory) } else { show::print(&whole(&memory)) }
            }
            Command::Archive { memory } => {
                let memory: Memory = super::block_on(client.fetch(request(Method::DELETE, &memory)))?;
                if self.json {
                    output::json(&memory)
                } else {
                    show::print(&format!("Archived {}.\n", memory.head.slug))
                }
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn list(heads: Vec<MemoryHead>) -> Result<()> {
    if heads.is_empty() {
        return show::print("No memories here. Agents save them, and `kcap memories import` copies Claude Code's.\n");
    }
    let mut table = Table::new([
        Column::left("SLUG"),
        Column::left("DESCRIPTION").flexible(),
        Column::left("WHERE").optional(),
        Column::left("KIND").optional(),
        Column::right("CHANGED").optional(),
    ]);
    for head in heads {
        let (description, place) = (show::cell(&head.description), show::cell(head.place()));
        table.row([head.slug, description, place, head.kind.to_string(), show::ago(head.updated_at)]);
    }
    show::print(&table.render())
}

fn whole(Memory { head, content, entries, open_next, .. }: &Memory) -> String {
    let facts = show::facts([head.kind.to_string(), show::cell(head.place()), show::ago(head.updated_at)]);
    let mut text = format!("{}  {}\n{}\n", style(&head.slug).bold(), show::cell(&head.description), show::hint(facts));
    text.push_str(&show::block(content, ""));
    for entry in entries {
        let state = if entry.settled_at.is_some() { "settled" } else { "open" };
        text.push_str(&format!("\n{} [{state}] {}\n", entry.entry_id, show::cell(&entry.title)));
        text.extend([&entry.body].into_iter().chain(&entry.resolution).map(|part| show::block(part, "  ")));
    }
    text.extend(open_next.map(|_| show::hint("The dashboard has its older entries.")));
    text
}
