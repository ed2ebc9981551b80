//! `kcap page`.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use kcap_api::{
    SessionId,
    pages::{
        Artefacts, Closing, Content, ContentFormat, LONGEST_WAIT_SECONDS, MAX_PAGE_BYTES, PageQuery, Publication,
        Published, Reply, Results, WaitOutcome, WaitQuery, Waited, id_in,
    },
    status::Scope,
};
use reqwest::Method;
use serde_json::json;

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, Column, Table},
};

/// The exit status of `wait` when it ends without an answer.
const UNANSWERED: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "A page has no network, so inline its styles, scripts and images.

Examples:
  kcap page publish plan.html --title \"Migration plan\"
  kcap page publish plan.html --update 5c1d0e7a9b32   a new version at the same URL
  kcap page publish plan.html --schema fields.json    a page that asks something
  kcap page wait 5c1d0e7a9b32                         block until it is answered")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Args)]
struct Which {
    /// A page's id or link
    page: String,
    /// [default: the latest]
    #[arg(long, value_name = "N")]
    version: Option<i32>,
}

#[derive(clap::Args)]
struct Publish {
    /// An HTML file, or - for stdin
    file: PathBuf,
    /// [default: that of the version before, else the page's <title>]
    #[arg(long)]
    title: Option<String>,
    /// A line about it
    #[arg(long)]
    description: Option<String>,
    /// Publish a new version of this page
    #[arg(long, value_name = "PAGE")]
    update: Option<String>,
    /// A JSON file of the fields to ask: {"fields": [{"id", "type", "options", ...}]}
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// A session that it came out of [default: the current one]
    #[arg(long)]
    session: Vec<SessionId>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Publish a page, and print its URL
    Publish(Publish),
    /// List the latest pages, or those with these words
    List {
        /// Words of the title, the description or the text
        words: Vec<String>,
        /// How many to show
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(i64).range(1..=1000))]
        limit: i64,
    },
    /// Print a page's text
    Get {
        #[command(flatten)]
        which: Which,
        /// Its HTML instead
        #[arg(long)]
        html: bool,
    },
    /// Print a page's answer so far
    Results(Which),
    /// Wait for a page's answer; exits 3 without one
    Wait {
        #[command(flatten)]
        which: Which,
        /// Seconds
        #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(..=LONGEST_WAIT_SECONDS))]
        timeout: u64,
    },
    /// Take no more answers
    Close {
        #[command(flatten)]
        which: Which,
        /// Take answers again
        #[arg(long)]
        reopen: bool,
    },
    /// Delete a page with all its versions
    Delete {
        /// A page's id or link
        page: String,
    },
}

/// Reads no more than a page may have.
pub fn read_file(path: &Path) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path).with_context(unreadable)?) };
    let mut bytes = Vec::new();
    source.take(MAX_PAGE_BYTES as u64 + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(
        bytes.len() <= MAX_PAGE_BYTES,
        "{} is over a page's limit of {MAX_PAGE_BYTES} bytes; shrink its images",
        path.display()
    );
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.with_context(|| format!("{} is not UTF-8 text; save it as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

impl Publish {
    async fn send(self, client: &Client) -> Result<Published> {
        let schema = |file: PathBuf| {
            serde_json::from_str(&read_file(&file)?)
                .with_context(|| format!("{} is not a response schema", file.display()))
        };
        let asked = Publication {
            html: read_file(&self.file)?,
            title: self.title,
            description: self.description,
            sources: Some(if self.session.is_empty() {
                current::session().into_iter().collect()
            } else {
                self.session
            }),
            response_schema: self.schema.map(schema).transpose()?,
            visibility: None,
        };
        match self.update {
            Some(page) => client.post(&["api", "artefacts", id_in(&page), "versions"], &asked).await,
            None => client.post(&["api", "artefacts"], &asked).await,
        }
    }
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        super::block_on(self.act(&client))
    }

    async fn act(self, client: &Client) -> Result<ExitCode> {
        let mut code = ExitCode::SUCCESS;
        let (json, text) = match self.action {
            Action::Publish(publish) => {
                let published = publish.send(client).await?;
                published.warnings.iter().for_each(show::note);
                (json!(published), format!("{}\n", published.artefact.url))
            }
            Action::List { words, limit } => {
                let query = PageQuery { q: Some(words.join(" ")), limit: Some(limit), ..PageQuery::default() };
                let pages = client.get(&["api", "artefacts"], &query).await?;
                (json!(pages), table(&pages))
            }
            Action::Get { which, html } => {
                let format = if html { ContentFormat::Html } else { ContentFormat::Text };
                let request = client.request(Method::GET, &["api", "artefacts", id_in(&which.page)]);
                let page: Content =
                    client.fetch(request.query(&[("version", which.version)]).query(&[("format", format)])).await?;
                // HTML that goes to a file must come out as it went in.
                let text = if html && !io::stdout().is_terminal() {
                    page.content.clone()
                } else {
                    format!("{}\n", output::safe(&page.content))
                };
                (json!(page), text)
            }
            Action::Results(which) => {
                let results = client
                    .get(&["api", "artefacts", id_in(&which.page), "results"], &[("version", which.version)])
                    .await?;
                (json!(results), answer(&results))
            }
            Action::Wait { which, timeout } => {
                let query = WaitQuery { version: which.version, timeout_s: Some(timeout) };
                let waited: Waited =
                    client.get(&["api", "artefacts", id_in(&which.page), "responses", "wait"], &query).await?;
                if waited.outcome != WaitOutcome::Answered {
                    code = UNANSWERED.into();
                }
                (json!(waited), answer(&waited.results))
            }
            Action::Close { which, reopen } => {
                let closing = Closing { version: which.version, closed: Some(!reopen) };
                let results =
                    client.post(&["api", "artefacts", id_in(&which.page), "responses", "close"], &closing).await?;
                (json!(results), answer(&results))
            }
            Action::Delete { page } => {
                client.send(client.request(Method::DELETE, &["api", "artefacts", id_in(&page)])).await?;
                (json!({"deleted": id_in(&page)}), "Deleted.\n".into())
            }
        };
        if self.json { output::json(&json) } else { show::print(&text) }.map(|()| code)
    }
}

fn table(Artefacts { artefacts }: &Artefacts) -> String {
    if artefacts.is_empty() {
        return "No pages to show. `kcap page publish FILE` publishes one.\n".into();
    }
    let mut table = Table::new([
        Column::left("ID"),
        Column::right("VERSION").optional(),
        Column::left("UPDATED"),
        Column::left("QUESTION").optional(),
        Column::left("TITLE").flexible(),
    ]);
    for page in artefacts {
        let question = page.question.map(|state| state.to_string()).unwrap_or_default();
        table.row([
            page.artefact_id.clone(),
            page.version.to_string(),
            show::ago(page.updated_at),
            question,
            show::cell(&page.title),
        ]);
    }
    table.render()
}

fn answer(results: &Results) -> String {
    let state = if results.closed { "closed" } else { "open" };
    let (Some(answers), Some(at)) = (&results.answers, results.answered_at) else {
        return format!("Version {} has no answer, and is {state}.\n", results.version);
    };
    let lines = results.fields.iter().filter_map(|field| {
        let reply = match answers.get(&field.id)? {
            Reply::Score(score) => score.to_string(),
            Reply::Text(text) => text.clone(),
            Reply::Options(options) => options.join(", "),
        };
        Some(show::labelled(&format!("  {}: ", field.id), &output::safe(&reply)))
    });
    format!(
        "Version {} was answered at {}, and is {state}.\n{}",
        results.version,
        show::moment(at),
        lines.collect::<String>()
    )
}
