//! `kcap next`.

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use kcap_api::{
    status::Scope,
    text::counted,
    work::{
        Dismissal, LooseEnd, LooseEndChange, NextKind, NextQuery, NextWork, Openness, Suggestion, Topology, WorkItem,
        WorkPage, WorkQuery,
    },
};
use serde::Serialize;

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, Column, Table},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap next                            what is open in this repository
  kcap next --repo all -n 20
  kcap next dismiss plan:5c1d0e7a9b32  stop suggesting it
  kcap next items                      work items, with their sessions and cost")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// owner/name, a name, a folder, or all [default: this one]
    #[arg(long, global = true)]
    repo: Option<String>,
    /// How many to show
    #[arg(long, short = 'n', global = true, default_value_t = 10, value_parser = clap::value_parser!(i64).range(1..=200))]
    limit: i64,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Stop suggesting something
    Dismiss {
        /// The key that `kcap next` shows
        key: String,
        /// Why, for later
        #[arg(long)]
        reason: Option<String>,
    },
    /// Suggest it again
    Restore {
        /// The key that `kcap next dismissed` shows
        key: String,
    },
    /// List what was dismissed
    Dismissed,
    /// Mark a loose end done
    Close {
        /// Its id or its key
        loose_end: String,
    },
    /// List work items, or show one
    Items {
        /// An id or an issue key
        item: Option<String>,
        /// Also those that are done
        #[arg(long, conflicts_with = "item")]
        all: bool,
    },
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        super::block_on(self.act(&client))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn act(&self, client: &Client) -> Result<()> {
        let scope = current::Scope::of(self.repo.as_deref());
        let (repo, limit) = (Some(scope.filter.clone()), Some(self.limit));
        match &self.action {
            None | Some(Action::Dismissed) => {
                let dismissed = self.action.is_some();
                let next = client.get(&["api", "next-work"], &NextQuery { repo, limit, dismissed }).await?;
                self.print(&next, |next| suggestions(next, &scope, dismissed))
            }
            Some(Action::Dismiss { key, reason }) => {
                let asked = Dismissal { target_key: key.clone(), reason: reason.clone(), repo };
                let next: NextWork = client.post(&["api", "next-work", "dismiss"], &asked).await?;
                self.print(&next, |_| format!("Dismissed. To undo: kcap next restore {}\n", show::cell(key)))
            }
            Some(Action::Restore { key }) => {
                let asked = Dismissal { target_key: key.clone(), reason: None, repo };
                let next = client.post(&["api", "next-work", "restore"], &asked).await?;
                self.print(&next, |next| suggestions(next, &scope, false))
            }
            Some(Action::Close { loose_end }) => {
                let asked = LooseEndChange {
                    loose_end_id: Some(loose_end.clone()),
                    claim_id: None,
                    session_id: current::session(),
                };
                let end: LooseEnd = client.post(&["api", "loose-ends", "close"], &asked).await?;
                self.print(&end, |end| format!("Closed: {}\n", show::cell(&end.text)))
            }
            Some(Action::Items { item: Some(item), .. }) => {
                self.print(&client.get(&["api", "work-items", item, "topology"], &()).await?, topology)
            }
            Some(Action::Items { item: None, all }) => {
                let query = WorkQuery { repo, limit, status: all.then_some(Openness::All), ..WorkQuery::default() };
                self.print(&client.get(&["api", "work-items"], &query).await?, |page| items(page, &scope))
            }
        }
    }

    fn print<T: Serialize>(&self, answer: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json { output::json(answer) } else { show::print(&text(answer)) }
    }
}

fn suggestion(next: &Suggestion, rank: usize, with_project: bool) -> String {
    let facts = show::facts([
        next.because.clone(),
        next.blocked_by.as_ref().map(|blocker| format!("blocked by {}", show::cell(blocker))).unwrap_or_default(),
        next.project.as_deref().filter(|_| with_project).map(show::cell).unwrap_or_default(),
        format!("session {}", show::short_id(&next.session_id)),
        show::ago(next.dismissed_at.unwrap_or(next.since)),
    ]);
    let label = match next.kind {
        NextKind::WaitingSession => "Last prompt",
        NextKind::LooseEnd => "About",
        NextKind::Plan => "Next",
        NextKind::WorkItem => "Reason",
    };
    let room = show::width() - 4;
    let mut text = format!("{:>2}  {}\n", style(rank).cyan(), style(show::line(&next.title, room)).bold());
    text += &show::wrapped(&facts, "    ");
    for (label, value) in [(label, &next.evidence), ("Dismissed", &next.dismissal_reason)] {
        text.extend(value.iter().map(|value| format!("    {}\n", show::line(&format!("{label}: {value}"), room))));
    }
    text + &show::hint(format!("    {}", next.target_key))
}

fn suggestions(next: &NextWork, scope: &current::Scope, dismissed: bool) -> String {
    if next.items.is_empty() {
        return format!(
            "Nothing is {}{}.\n",
            if dismissed { "dismissed" } else { "waiting or unfinished" },
            scope.suffix()
        );
    }
    let rows: Vec<_> =
        next.items.iter().zip(1..).map(|(row, rank)| suggestion(row, rank, scope.is_everything())).collect();
    let more = next.total - rows.len() as i64;
    rows.join("\n")
        + &if more > 0 { show::hint(format!("\n{more} more; raise --limit to see them")) } else { String::new() }
}

fn state(item: &WorkItem) -> String {
    if item.is_done { "done" } else { "open" }.into()
}

fn items(page: &WorkPage<WorkItem>, scope: &current::Scope) -> String {
    if page.items.is_empty() {
        return format!("No work item is open{}.\n", scope.suffix());
    }
    let mut table = Table::new([
        Column::left("ID"),
        Column::left("KEY").optional(),
        Column::left("STATE").optional(),
        Column::right("SESSIONS"),
        Column::right("COST"),
        Column::left("TITLE").flexible(),
    ]);
    for item in &page.items {
        let key = show::cell(item.keys.first().map_or("", String::as_str));
        table.row([
            item.work_item_id.clone(),
            key,
            state(item),
            item.session_count.to_string(),
            show::cost(&item.spend),
            show::cell(&item.label),
        ]);
    }
    table.render()
        + &page.next_offset.map(|_| show::hint("There are more; raise --limit to see them")).unwrap_or_default()
}

fn topology(whole: &Topology) -> String {
    let item = &whole.item;
    let with_parts = if whole.parts.is_empty() {
        String::new()
    } else {
        format!("{} with its parts", whole.spend_with_parts.cost_label())
    };
    let facts = [
        item.work_item_id.clone(),
        show::cell(&item.keys.join(", ")),
        state(item),
        counted(item.session_count, "session"),
        item.spend.cost_label(),
        with_parts,
    ];
    let named = |items: &[WorkItem]| {
        items.iter().map(|item| format!("{}  {}  {}", item.work_item_id, state(item), item.label)).collect()
    };
    let sections: [(&str, Vec<String>); 6] = [
        ("Part of", named(whole.parent.as_slice())),
        ("Parts", named(&whole.parts)),
        ("Blocked by", named(&whole.blocked_by)),
        ("Blocks", named(&whole.blocks)),
        ("Loose ends", whole.loose_ends.iter().map(|end| format!("{}  {}", end.loose_end_id, end.text)).collect()),
        (
            "Sessions",
            whole
                .sessions
                .iter()
                .map(|one| format!("{}  {}  {}", show::short_id(&one.session_id), one.spend.cost_label(), one.title))
                .collect(),
        ),
    ];
    let mut text = format!("{}\n{}", style(show::cell(&item.label)).bold(), show::wrapped(&show::facts(facts), ""));
    for (heading, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("\n{}\n", style(heading).bold());
        text.extend(lines.iter().map(|line| format!("  {}\n", show::fit(&output::safe(line), show::width() - 2))));
    }
    text
}
