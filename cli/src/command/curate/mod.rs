//! `kcap curate`.

mod apply;

use std::process::ExitCode;

use anyhow::{Result, bail};
pub(super) use apply::{checkout, inside};
use console::style;
use kcap_api::{
    knowledge::{
        Curation, CurationKey, Lesson, LessonPage, LessonQuery, LessonStatus, RecurringError, RecurringQuery, Target,
    },
    status::Scope,
    text::counted,
};

use crate::{client::Client, current, output, paths::Paths, show};

const SHORT_ID: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Evals find lessons. None reaches an agent until you promote it, here or in the dashboard.")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List lessons, with where each was found
    List {
        /// Only those with this status
        #[arg(long, value_parser = show::flags::named::<LessonStatus>())]
        status: Option<LessonStatus>,
        /// owner/name, or `all` [default: the current repository]
        #[arg(long)]
        repo: Option<String>,
    },
    /// Let a lesson reach agents
    Promote {
        /// Its id, or the start of it
        lesson: String,
        /// How: in the briefing, through `curate apply`, or through `skills sync` [default: injection]
        #[arg(long, value_delimiter = ',', value_parser = show::flags::named::<Target>())]
        to: Option<Vec<Target>>,
        /// Reword it
        #[arg(long)]
        text: Option<String>,
        /// In every repository
        #[arg(long)]
        everywhere: bool,
    },
    /// Keep a lesson from agents, also when it is found again
    Dismiss {
        /// Its id, or the start of it
        lesson: String,
    },
    /// List errors that several sessions met, with what got past them last time
    Errors {
        /// owner/name, or `all` [default: the current repository]
        #[arg(long)]
        repo: Option<String>,
    },
    /// Write promoted lessons into a marked block of CLAUDE.md and AGENTS.md
    Apply(apply::Args),
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (client, json) = (&Client::new(paths, Scope::Agent)?, self.json);
        let filter = |repo: Option<String>| Some(current::Scope::of(repo.as_deref()).filter);
        super::block_on(async {
            match self.command {
                Command::List { status, repo } => {
                    let lessons =
                        all(client, LessonQuery { repo: filter(repo), status, ..LessonQuery::default() }).await?;
                    list(json, &lessons, lesson, "No lessons yet. `kcap eval` finds them.\n")
                }
                Command::Promote { lesson, to, text, everywhere } => {
                    let change = Curation {
                        target_kinds: to,
                        curated_text: text,
                        everywhere: everywhere.then_some(true),
                        ..Curation::default()
                    };
                    decide(client, json, &lesson, LessonStatus::Promoted, change).await
                }
                Command::Dismiss { lesson } => {
                    decide(client, json, &lesson, LessonStatus::Dismissed, Curation::default()).await
                }
                Command::Errors { repo } => {
                    let query = RecurringQuery { repo: filter(repo), ..RecurringQuery::default() };
                    let errors: Vec<RecurringError> = client.get(&["api", "knowledge", "errors"], &query).await?;
                    list(json, &errors, recurring, "No command has failed in the same way in two sessions.\n")
                }
                Command::Apply(args) => args.run(client, json).await,
            }
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Every page of a query.
async fn all(client: &Client, query: LessonQuery) -> Result<Vec<Lesson>> {
    let mut lessons = Vec::new();
    loop {
        let query = LessonQuery { limit: Some(500), cursor: Some(lessons.len() as i64), ..query.clone() };
        let page: LessonPage = client.get(&["api", "knowledge", "facts"], &query).await?;
        lessons.extend(page.items);
        if page.next_cursor.is_none() {
            return Ok(lessons);
        }
    }
}

fn list<T: serde::Serialize>(json: bool, items: &[T], shown: fn(&T) -> String, if_empty: &str) -> Result<()> {
    match items {
        _ if json => output::json(&items),
        [] => show::print(if_empty),
        _ => show::print(&items.iter().map(shown).collect::<String>()),
    }
}

async fn decide(client: &Client, json: bool, typed: &str, status: LessonStatus, change: Curation) -> Result<()> {
    let mut named = all(client, LessonQuery::default()).await?;
    named.retain(|lesson| !typed.is_empty() && lesson.cluster_id.0.starts_with(typed));
    let [only] = &named[..] else {
        bail!("{typed} starts the ids of {}; see `kcap curate list`", counted(named.len(), "lesson"))
    };
    let change = Curation {
        curation_key: Some(CurationKey { cluster_id: only.cluster_id.clone() }),
        status: Some(status),
        ..change
    };
    let decided: Lesson = client.post(&["api", "knowledge", "facts", "curate"], &change).await?;
    if json { output::json(&decided) } else { show::print(&lesson(&decided)) }
}

fn lesson(lesson: &Lesson) -> String {
    let targets: Vec<_> = lesson.target_kinds.iter().map(Target::to_string).collect();
    let sessions: Vec<_> = lesson.facts.iter().map(|fact| show::short_id(&fact.session_id)).collect();
    let facts = show::facts([
        if lesson.status == LessonStatus::Promoted {
            format!("promoted to {}", targets.join(", "))
        } else {
            lesson.status.to_string()
        },
        lesson.category.to_string(),
        if lesson.everywhere { "everywhere".into() } else { show::cell(lesson.repo.as_deref().unwrap_or_default()) },
        if sessions.is_empty() {
            String::new()
        } else {
            format!("{}: {}", counted(lesson.weight, "session"), sessions.join(" "))
        },
    ]);
    let id = format!("{}  ", style(show::cell(&lesson.cluster_id.0).chars().take(SHORT_ID).collect::<String>()).cyan());
    show::labelled(&id, &show::cell(&lesson.text)) + &show::hint(format!("{:1$}  {facts}", "", SHORT_ID))
}

fn recurring(error: &RecurringError) -> String {
    let seen = format!(
        "  {}, last {}: {}",
        counted(error.sessions, "session"),
        show::ago(error.latest.at),
        show::cell(&error.latest.command)
    );
    let mut text = show::labelled(&format!("{} ", style("✗").red().bold()), &show::cell(&error.error))
        + &show::hint(show::fit(&seen, show::width()));
    let Some(fix) = &error.fix else { return text + "  No session got past it.\n\n" };
    text += &format!("  Last time, in {}:\n", show::short_id(&fix.failed.session_id));
    text.extend(fix.steps.iter().map(|step| show::wrapped(&show::cell(step), "    ")));
    text + &show::wrapped(&format!("{} {}", style("✓").green(), show::cell(&fix.succeeded.command)), "    ") + "\n"
}
