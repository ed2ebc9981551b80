//! `kcap search`.

use std::{env, process::ExitCode};

use anyhow::Result;
use clap::{Args as _, FromArgMatches};
use console::style;
use kcap_api::{
    EventKind, SessionId, Time, Vendor,
    search::{Facets, Hit, HitKind, Mode, SearchQuery, SearchResults},
    status::Scope,
    text::counted,
};

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, flags},
};

#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Examples:
  kcap search why did we drop the cache     a question, by words and by meaning
  kcap search '\"connection refused\"' -redis  a phrase, without a word
  kcap search 'migrat*' --repo all          a prefix, in every repository
  kcap search --failed --tool Bash cargo    commands that failed
  kcap search --regex 'E0[0-9]{3}'          a regular expression
  kcap search timeout --session 3f2a9c1e    every hit within one session"
)]
pub struct Args {
    /// Words, "a phrase", -excluded, prefix*. Put `--` before a word that starts with two dashes
    #[arg(value_name = "QUERY", allow_hyphen_values = true)]
    words: Vec<String>,
    /// Match by words, by meaning, or by both [default: hybrid]
    #[arg(long, value_parser = flags::named::<Mode>())]
    mode: Option<Mode>,
    /// Read the query as a regular expression
    #[arg(long)]
    regex: bool,
    /// owner/name, a name, a hash, a folder, or `all` [default: this repository]
    #[arg(long)]
    repo: Option<String>,
    /// Only this agent's sessions: claude, codex and so on
    #[arg(long)]
    agent: Option<Vendor>,
    /// Only sessions that called this model
    #[arg(long)]
    model: Option<String>,
    /// Only sessions on this branch
    #[arg(long)]
    branch: Option<String>,
    /// From this time: a date, an instant, or an age such as 36h or 14d
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    until: Option<Time>,
    /// Only events of this kind
    #[arg(long, value_parser = flags::named::<EventKind>())]
    kind: Option<EventKind>,
    /// Only this tool's calls and results
    #[arg(long)]
    tool: Option<String>,
    /// Only sessions that read or changed a path containing this
    #[arg(long, value_name = "PATH")]
    file: Option<String>,
    /// Only failures
    #[arg(long)]
    failed: bool,
    /// Every hit within this session, in place of each session's best
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Sessions like this one, in place of a query
    #[arg(long, value_name = "ID", conflicts_with_all = ["words", "session", "regex"])]
    similar: Option<SessionId>,
    /// Leave this session out
    #[arg(long, value_name = "ID")]
    exclude_session: Option<SessionId>,
    /// Also count the matching sessions by repository, agent, model, branch, kind and tool
    #[arg(long)]
    facets: bool,
    /// How many hits to show [default: 10]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// How many hits to skip
    #[arg(long, value_name = "N")]
    offset: Option<usize>,
    /// Print the server's answer as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let has_flag = self.words.iter().any(|word| is_flag(word));
        let args = if has_flag { Self::with_flags_first().unwrap_or_else(|error| error.exit()) } else { self };
        let client = Client::new(paths, Scope::Agent)?;
        super::block_on(args.search(&client))?;
        Ok(ExitCode::SUCCESS)
    }

    /// For `-word` to be a word, clap has to take everything after the first word as one, flags too. This reads the
    /// command line again with the flags moved to the front.
    fn with_flags_first() -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("kcap search").no_binary_name(true).max_term_width(100));
        let takes_value = |flag: &str| {
            let known = command.get_arguments().find(|known| known.get_long() == flag.strip_prefix("--"));
            flag != "-h" && known.is_some_and(|known| known.get_action().takes_values())
        };
        let typed = env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
        let mut typed = typed.skip_while(|argument| argument != "search").skip(1);
        let (mut flags, mut words) = (Vec::new(), vec!["--".to_owned()]);
        while let Some(argument) = typed.next() {
            if argument == "--" {
                words.extend(&mut typed);
            } else if is_flag(&argument) {
                let value = takes_value(&argument).then(|| typed.next()).flatten();
                flags.extend([argument].into_iter().chain(value));
            } else {
                words.push(argument);
            }
        }
        let mut command = command.mut_arg("words", |words| words.allow_hyphen_values(false));
        Self::from_arg_matches(&command.try_get_matches_from_mut(flags.into_iter().chain(words))?)
    }

    async fn search(self, client: &Client) -> Result<()> {
        let named = self.repo.as_deref().or(self.session.as_ref().map(|_| current::EVERYWHERE));
        let scope = current::Scope::of(named);
        let query = SearchQuery {
            q: self.words.join(" "),
            mode: self.mode,
            regex: self.regex.then_some(true),
            repo: Some(scope.filter.clone()),
            vendor: self.agent,
            model: self.model,
            branch: self.branch,
            since: self.since,
            until: self.until,
            kind: self.kind,
            tool: self.tool,
            file: self.file,
            failed: self.failed.then_some(true),
            session_id: self.session,
            similar_to: self.similar,
            exclude_session: self.exclude_session,
            facets: self.facets.then_some(true),
            limit: self.limit,
            offset: self.offset,
        };
        let results = fetch(client, &query).await?;
        results.notice.iter().for_each(show::note);
        if self.json {
            output::json(&results)
        } else if results.total == 0 {
            show::print(&nothing(client, &scope, query).await?)
        } else {
            show::print(&page(&results, &scope, &query))
        }
    }
}

/// A pasted message that happens to start with two dashes has spaces in it.
fn is_flag(argument: &str) -> bool {
    let name = argument.split('=').next().unwrap_or_default();
    argument == "-h" || (name.starts_with("--") && !name.contains(char::is_whitespace))
}

async fn fetch(client: &Client, query: &SearchQuery) -> Result<SearchResults> {
    client.get(&["api", "sessions", "search"], query).await
}

async fn nothing(client: &Client, scope: &current::Scope, query: SearchQuery) -> Result<String> {
    current::check_agent(client, query.vendor.as_ref()).await?;
    let anywhere = SearchQuery { repo: None, limit: Some(0), facets: None, ..query };
    let elsewhere = if scope.is_everything() { 0 } else { fetch(client, &anywhere).await?.total };
    Ok(match elsewhere {
        0 => "Nothing matches. Try fewer words or filters, or a prefix such as `migrat*`.\n".into(),
        found => {
            format!(
                "Nothing matches{}. Add `--repo all` to see {} elsewhere.\n",
                scope.suffix(),
                counted(found, "session")
            )
        }
    })
}

fn page(results: &SearchResults, scope: &current::Scope, query: &SearchQuery) -> String {
    let within_one = query.session_id.is_some();
    let ids = show::short_ids(results.hits.iter().map(|hit| &hit.session_id));
    let mut text = String::new();
    for (place, (hit, id)) in results.hits.iter().zip(&ids).enumerate() {
        if !within_one || place == 0 {
            let title = format!("{}  {}", style(id).cyan(), style(show::cell(&hit.title)).bold());
            text += &(show::fit(&title, show::width()) + "\n");
        }
        text += &(show::fit(&format!("  {}", style(origin(hit, within_one)).dim()), show::width()) + "\n");
        text += &(show::wrapped(&snippet(hit), "  ") + "\n");
    }
    text.extend(results.facets.as_ref().map(facets));

    let total = counted(results.total, if within_one { "hit" } else { "session" }) + &scope.suffix();
    let skipped = query.offset.unwrap_or(0);
    let shown = match results.hits.len() {
        shown if shown == 0 || shown == results.total => total,
        shown => format!("{} to {} of {total}", skipped + 1, skipped + shown),
    };
    let more = results.next_offset.map(|next| format!(" More: add --offset {next}")).unwrap_or_default();
    text += &show::hint(format!("{shown}.{more}"));
    if let Some((hit, id)) = results.hits.first().zip(ids.first()) {
        text += &show::hint(format!("Read: kcap recap {id} --get-turn {}", hit.hit_turn_index));
    }
    text
}

/// Where and when a hit is from.
fn origin(hit: &Hit, within_one: bool) -> String {
    let what = match hit.hit_kind {
        HitKind::Title => "title".to_owned(),
        HitKind::Transcript | HitKind::Semantic => {
            let tool = hit.tool.as_deref().map(|tool| show::cell(tool) + " ").unwrap_or_default();
            let label = show::event::label(hit.event_kind, hit.is_error).force_styling(false);
            format!("{}{tool}{label}", if hit.agent_id.is_some() { "subagent's " } else { "" })
        }
    };
    let turn = format!("turn {}", hit.hit_turn_index);
    if within_one {
        return show::facts([turn, what, show::moment(hit.timestamp)]);
    }
    let strength = match hit.matches {
        _ if hit.hit_kind == HitKind::Semantic => "by meaning".into(),
        ..2 => String::new(),
        several => counted(several, "hit"),
    };
    let project = show::project(hit.repo.as_ref(), hit.cwd.as_deref());
    show::facts([hit.vendor.to_string(), project, show::ago(hit.timestamp), turn, what, strength])
}

fn snippet(hit: &Hit) -> String {
    let plain = |text: &str| output::safe(&text.replace(['\r', '\n', '\t'], " ")).into_owned();
    let (mut shown, mut done) = (String::new(), 0);
    for &(start, end) in &hit.highlights {
        if let Some((before, matched)) = hit.snippet.get(done..start).zip(hit.snippet.get(start..end)) {
            shown += &format!("{}{}", plain(before), style(plain(matched)).yellow().bold());
            done = end;
        }
    }
    shown + &plain(&hit.snippet[done..])
}

fn facets(facets: &Facets) -> String {
    let Facets { repo, vendor, model, branch, kind, tool } = facets;
    let named =
        [("repo", repo), ("agent", vendor), ("model", model), ("branch", branch), ("kind", kind), ("tool", tool)];
    let mut text = String::new();
    for (flag, counts) in named.into_iter().filter(|(_, counts)| !counts.is_empty()) {
        let counts = counts.iter().map(|facet| format!("{} {}", show::cell(&facet.value), style(facet.count).dim()));
        text += &show::labelled(&format!("{:10}", style(format!("--{flag}")).bold()), &show::facts(counts));
    }
    text + "\n"
}
