//! Files annotated with the turns that wrote them, and the sessions behind commits, branches and pull requests.

use axum::Extension;
use kcap_api::{
    AgentId, Spend,
    provenance::{
        CommitLink, Confidence, Origin, PullRequest, RepoWork, Review, ReviewQuery, ReviewedFile, Subject, Why,
    },
    status::Scope,
};
use kcap_server::{
    access::Caller,
    provenance::{
        self, links, review,
        working_trees::{self, EditedFile, WorkingTree},
    },
    sessions,
};
use serde::Deserialize;

use crate::prelude::*;

pub const LINKS: &[Link] = &[Link { group: Group::History, label: "Why", path: "/why", icon: "why" }];

const MOST_FILES: usize = 200;
const MOST_WORK: usize = 50;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/why", get(index))
        .route("/why/file", get(file))
        .route("/why/review", get(reviewed))
        .route("/sessions/{id}/why", get(story))
}

/// The working trees that sessions ran in, and the one that the address names.
async fn trees(app: &App, caller: &Caller, visit: &Visit) -> Result<(Vec<WorkingTree>, Option<WorkingTree>)> {
    if caller.scope < Scope::Owner {
        return Err(ApiError::forbidden("only the owner may see the files of a working tree"));
    }
    let trees = working_trees::all(app).await?;
    let chosen = match visit.get("root") {
        "" => trees.first(),
        root => {
            let unknown = || ApiError::not_found("no recorded session ran in that working tree, or it is gone");
            Some(trees.iter().find(|tree| tree.root == root).ok_or_else(unknown)?)
        }
    };
    let chosen = chosen.cloned();
    Ok((trees, chosen))
}

#[derive(Template)]
#[template(path = "provenance/index.html")]
struct Index {
    visit: Visit,
    trees: Vec<WorkingTree>,
    tree: WorkingTree,
    files: Vec<EditedFile>,
    work: [WorkTable; 2],
}

struct WorkTable {
    heading: &'static str,
    column: &'static str,
    rows: Vec<WorkRow>,
}

struct WorkRow {
    url: String,
    label: String,
    turn_count: i64,
    spend: Spend,
}

fn work_tables(repo: &str, work: RepoWork) -> [WorkTable; 2] {
    let pulls = work.pull_requests.into_iter().take(MOST_WORK).map(|row| WorkRow {
        url: review_url(repo, Subject::Pulls, row.item.number),
        label: pull_title(&row.item),
        turn_count: row.turn_count,
        spend: row.spend,
    });
    let branches = work.branches.into_iter().take(MOST_WORK).map(|row| WorkRow {
        url: review_url(repo, Subject::Branches, &row.item.branch),
        label: row.item.branch,
        turn_count: row.turn_count,
        spend: row.spend,
    });
    [
        WorkTable { heading: "Pull requests", column: "Pull request", rows: pulls.collect() },
        WorkTable { heading: "Branches", column: "Branch", rows: branches.collect() },
    ]
}

fn pull_title(pull: &PullRequest) -> String {
    format!("#{} {}", pull.number, pull.title.as_deref().unwrap_or_default())
}

async fn index(State(app): State<App>, Extension(caller): Extension<Caller>, visit: Visit) -> Result<Page> {
    let (trees, Some(tree)) = trees(&app, &caller, &visit).await? else { return Page::new("Why", &Nothing) };
    let (mut files, work) = tokio::try_join!(tree.edited_files(&app), links::of_repo(&app, &tree.repo_hash))?;
    let wanted = visit.get("path").to_lowercase();
    files.retain(|file| file.path.to_lowercase().contains(&wanted));
    files.truncate(MOST_FILES);
    Page::new("Why", &Index { work: work_tables(&tree.repo_hash, work), visit, trees, tree, files })
}

#[derive(Template)]
#[template(path = "provenance/nothing.html")]
struct Nothing;

/// Consecutive lines with one origin, or with none.
struct Block {
    /// The index of the origin, and how sure it is.
    origin: Option<(usize, Confidence)>,
    numbers: String,
    text: String,
}

#[derive(Template)]
#[template(path = "provenance/file.html")]
struct Annotated {
    tree: WorkingTree,
    path: String,
    why: Why,
    blocks: Vec<Block>,
}

async fn file(State(app): State<App>, Extension(caller): Extension<Caller>, visit: Visit) -> Result<Page> {
    let (_, tree) = trees(&app, &caller, &visit).await?;
    let tree = tree.ok_or_else(|| ApiError::not_found("no recorded session ran in a repository on this machine"))?;
    let path = visit.get("path").to_owned();
    let (text, why) = tree.annotate(&app, &path).await?;
    Page::new(&path, &Annotated { tree, path: path.clone(), blocks: blocks(&text, &why.origins), why })
}

fn blocks(text: &str, origins: &[Origin]) -> Vec<Block> {
    let mut lines: Vec<_> = text.lines().zip(1..).map(|(line, number): (_, usize)| (None, number, line)).collect();
    for (index, origin) in origins.iter().enumerate() {
        for written in &origin.lines {
            let span = written.lines.within(lines.len());
            lines[span].iter_mut().for_each(|line| line.0 = Some((index, written.confidence)));
        }
    }
    let block = |lines: &[(_, usize, &str)]| Block {
        origin: lines[0].0,
        numbers: lines.iter().map(|(_, number, _)| format!("{number}\n")).collect(),
        text: lines.iter().flat_map(|(.., line)| [line, "\n"]).collect(),
    };
    lines.chunk_by(|a, b| a.0 == b.0).map(block).collect()
}

#[derive(Deserialize)]
struct Edit {
    agent: Option<AgentId>,
    event: i32,
}

#[derive(Template)]
#[template(path = "provenance/story.html")]
struct Story {
    origin: Origin,
}

async fn story(State(app): State<App>, session: SessionRef, visit: Visit) -> Result<Markup> {
    let Edit { agent, event } = visit.parse()?;
    Markup::of(&Story { origin: provenance::story(&app, &session, agent.as_ref(), event).await? })
}

#[derive(Deserialize)]
struct Reviewed {
    repo: String,
    subject: Subject,
    name: String,
}

#[derive(Template)]
#[template(path = "provenance/review.html")]
struct ReviewPage {
    title: String,
    review: Review,
    files: Vec<ReviewedFile>,
}

async fn reviewed(State(app): State<App>, visit: Visit) -> Result<Page> {
    let Reviewed { repo, subject, name } = visit.parse()?;
    let scope = review::Scope::of(&app, &repo, subject, &name, &ReviewQuery::default()).await?;
    let title = scope.pull_request.as_ref().map_or(name, pull_title);
    let files = review::files(&app, &scope).await?;
    Page::new(&title, &ReviewPage { title: title.clone(), review: review::review(&app, scope).await?, files })
}

fn review_url(repo: &str, subject: Subject, name: impl ToString) -> String {
    format!("/why/review?repo={}&subject={subject}&name={}", repo.in_url(), name.to_string().in_url())
}

#[derive(Template)]
#[template(path = "provenance/panel.html")]
struct Panel {
    repo: String,
    commits: Vec<CommitLink>,
    pulls: Vec<PullRequest>,
}

pub async fn session_panel(app: &App, session: &SessionRef) -> Result<Markup> {
    let (commits, pulls) = links::made_by(app, session).await?;
    if commits.is_empty() && pulls.is_empty() {
        return Ok(Markup::default());
    }
    let repo = sessions::get(app, session).await?.repo.map(|repo| repo.hash).unwrap_or_default();
    Markup::of(&Panel { repo, commits, pulls })
}
