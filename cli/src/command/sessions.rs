//! `kcap sessions`.

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use kcap_api::{
    Session, SessionOrder, SessionPage, SessionQuery, StateFilter, Time, Vendor, status::Scope, text::counted,
};

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, Column, Table, flags},
};

const RECENT: i64 = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap sessions                          what is running in this repository
  kcap sessions --all --repo all         every session, everywhere
  kcap sessions --since 14d --sort cost  the costliest of the last two weeks
  kcap sessions --all --touching src/db  sessions that edited a matching path")]
pub struct Args {
    /// Running and ended sessions alike, which is the default with a period
    #[arg(long, group = "which")]
    all: bool,
    /// Only ended sessions
    #[arg(long, group = "which")]
    ended: bool,
    /// Only sessions in this state
    #[arg(long, group = "which", value_parser = flags::named::<StateFilter>())]
    state: Option<StateFilter>,
    /// owner/name, a name, a hash, a folder, or `all` [default: this repository]
    #[arg(long)]
    repo: Option<String>,
    /// Only sessions that edited a path containing this
    #[arg(long, value_name = "PATH")]
    touching: Option<String>,
    /// From this time: a date, an instant, or an age such as 36h or 14d
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    until: Option<Time>,
    /// Only this agent's sessions: claude, codex and so on
    #[arg(long)]
    agent: Option<Vendor>,
    /// Only sessions on this branch
    #[arg(long)]
    branch: Option<String>,
    /// Only sessions that called this model
    #[arg(long)]
    model: Option<String>,
    /// Only sessions whose title contains this
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Only sessions with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only starred sessions
    #[arg(long)]
    starred: bool,
    /// Largest or newest first [default: activity, or started with a period]
    #[arg(long, value_parser = flags::named::<SessionOrder>())]
    sort: Option<SessionOrder>,
    /// In the opposite order
    #[arg(long)]
    reverse: bool,
    /// How many to list [default: 20]
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
    limit: Option<i64>,
    /// The next page of an earlier list, with that list's filters
    #[arg(long, conflicts_with_all = [
        "which", "touching", "since", "until", "agent", "branch", "model", "title", "tag", "starred", "sort", "reverse",
    ])]
    cursor: Option<String>,
    /// Print the server's answer as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        super::block_on(self.list(&client))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn list(self, client: &Client) -> Result<()> {
        let scope = current::Scope::of(self.repo.as_deref());
        let chosen = self.state.or(self.all.then_some(StateFilter::All)).or(self.ended.then_some(StateFilter::Ended));
        let has_period = self.since.or(self.until).is_some();
        let query = SessionQuery {
            repo: Some(scope.filter.clone()),
            state: chosen.or((!has_period).then_some(StateFilter::Active)),
            vendor: self.agent,
            branch: self.branch,
            model: self.model,
            touching_path: self.touching,
            title: self.title,
            tag: self.tag,
            starred: self.starred.then_some(true),
            since: self.since,
            until: self.until,
            sort: self.sort,
            reverse: self.reverse.then_some(true),
            limit: self.limit,
            offset: None,
            cursor: self.cursor,
        };
        let mut page = fetch(client, &query).await?;
        if self.json {
            return output::json(&page);
        }
        let mut text = String::new();
        let is_default = chosen.is_none() && !has_period && query.cursor.is_none();
        let only_running = is_default && page.total > 0;
        if is_default && !only_running {
            let recent = SessionQuery { state: None, limit: query.limit.or(Some(RECENT)), ..query.clone() };
            page = fetch(client, &recent).await?;
            let which = if query.sort.is_some() { "These have ended" } else { "The most recent" };
            text = format!("No session is running{}. {which}:\n\n", scope.suffix());
        }
        if page.items.is_empty() {
            return show::print(&nothing(client, &scope, query).await?);
        }
        text += &table(&page, &scope, query.sort);
        if let Some(cursor) = &page.next_cursor {
            let (first, last) = (page.offset + 1, page.offset + page.items.len() as i64);
            let repo = self.repo.and_then(|repo| Some(format!(" --repo {}", shlex::try_quote(&repo).ok()?)));
            text += &show::hint(format!("\n{first} to {last} of {}.", counted(page.total, "session")));
            text += &show::hint(format!("More: kcap sessions{} --cursor {cursor}", repo.unwrap_or_default()));
        }
        if only_running {
            text += &show::hint("These are running; --all adds those that have ended.");
        }
        show::print(&text)
    }
}

async fn fetch(client: &Client, query: &SessionQuery) -> Result<SessionPage> {
    client.get(&["api", "sessions", "listing"], query).await
}

/// What to try when nothing is listed.
async fn nothing(client: &Client, scope: &current::Scope, query: SessionQuery) -> Result<String> {
    current::check_agent(client, query.vendor.as_ref()).await?;
    let stored = fetch(client, &SessionQuery { limit: Some(0), ..SessionQuery::default() }).await?.total;
    if stored == 0 {
        return Ok("No session is recorded yet. Start an agent, or bring in its history with `kcap import`.\n".into());
    }
    let elsewhere = fetch(client, &SessionQuery { repo: None, state: None, limit: Some(0), ..query }).await?.total;
    let advice = match elsewhere {
        0 => format!("`kcap sessions --all --repo all` lists all {stored}."),
        found => format!("Add `--all --repo all` to list {}.", counted(found, "other session")),
    };
    Ok(format!("No session matches{}. {advice}\n", scope.suffix()))
}

fn table(page: &SessionPage, scope: &current::Scope, sort: Option<SessionOrder>) -> String {
    let by_start = page.since.or(page.until).is_some() || sort == Some(SessionOrder::Started);
    let counted_column = match sort {
        Some(SessionOrder::Errors) => Column::right("ERRORS"),
        Some(SessionOrder::Turns) => Column::right("TURNS"),
        _ => Column::right("TURNS").optional(),
    };
    let cost = if sort == Some(SessionOrder::Cost) { Column::right("COST") } else { Column::right("COST").optional() };
    let mut table = Table::new([
        Column::left("ID"),
        Column::left("STATUS"),
        Column::left(if by_start { "STARTED" } else { "ACTIVE" }),
        cost,
        Column::left("AGENT").optional(),
        Column::left("REPO").flexible().optional(),
        Column::left("BRANCH").flexible().optional(),
        counted_column,
        Column::left("TITLE").flexible(),
    ]);
    for (session, id) in page.items.iter().zip(show::short_ids(page.items.iter().map(|session| &session.session_id))) {
        let project = scope.is_everything().then(|| show::project(session.repo.as_ref(), session.cwd.as_deref()));
        table.row([
            style(id).cyan().to_string(),
            show::activity(session),
            if by_start { show::moment(session.started_at) } else { show::ago(session.last_activity_at) },
            show::cost(&session.spend),
            session.vendor.to_string(),
            project.unwrap_or_default(),
            show::cell(session.branch.as_deref().unwrap_or_default()),
            if sort == Some(SessionOrder::Errors) { session.error_count } else { session.turn_count }.to_string(),
            title(session),
        ]);
    }
    table.render()
}

fn title(session: &Session) -> String {
    let star = if session.starred { style("★ ").yellow().to_string() } else { String::new() };
    let tags = session.tags.iter().map(|tag| style(format!(" #{}", show::cell(tag))).dim().to_string());
    format!("{star}{}{}", show::cell(&session.title), tags.collect::<String>())
}
