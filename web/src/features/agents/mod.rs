//! Hosted agents: their list, the launcher, and their cards on other pages.

mod console;
mod feed;
mod reviews;

use axum::middleware;
use kcap_api::{
    flows::{Flow, FlowQuery},
    hosting::{About, Hosted, HostedState, Hosting, Role},
};
use kcap_server::{flows, hosting, overview};

use crate::{frame, prelude::*};

pub const LINKS: &[Link] = &[Link { group: Group::Now, label: "Agents", path: "/agents", icon: "agents" }];

/// The list shows this many reviews, and the launcher has a button for this many folders.
const REVIEWS_SHOWN: usize = 10;
const FOLDERS_SHOWN: usize = 5;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/agents", get(list))
        .route("/agents/launcher", get(launcher))
        .route("/agents/{id}", get(console::page))
        .route("/agents/{id}/feed", get(console::news))
        .route("/agents/{id}/changes", get(console::changes))
        .route("/agents/{id}/items/{seq}", get(feed::detail))
        .route("/flows/{id}", get(reviews::page))
        .route_layer(middleware::from_fn(frame::for_owner))
}

#[derive(Template)]
#[template(path = "agents/list.html")]
struct List {
    /// Why no agent can be started.
    off: Option<String>,
    /// Those with a process, the waiting first; then the rest.
    parts: [(&'static str, Vec<Hosted>); 2],
    flows: Vec<Flow>,
}

#[derive(Template)]
#[template(path = "agents/launcher.html")]
struct Launcher {
    hosting: Hosting,
    folders: Vec<String>,
}

#[derive(Template)]
#[template(path = "agents/panel.html")]
struct Panel<'a> {
    heading: &'a str,
    agents: Vec<Hosted>,
}

/// The class of its dot, and its state in a user's words.
fn status(hosted: &Hosted) -> (&'static str, &'static str) {
    match hosted.state {
        HostedState::Starting => ("working", "Starting"),
        HostedState::Working => ("working", "Working"),
        HostedState::Waiting => ("waiting", "Needs you"),
        HostedState::Idle => ("idle", "Idle"),
        HostedState::Released => ("", "Asleep"),
        HostedState::Stopped => ("", "Stopped"),
        HostedState::Failed => ("failed", "Failed"),
        HostedState::Interrupted => ("failed", "Interrupted"),
    }
}

fn title(hosted: &Hosted) -> String {
    hosted.title.clone().unwrap_or_else(|| format!("{} in {}", name(hosted), last_name(project(hosted))))
}

fn name(hosted: &Hosted) -> &str {
    kcap_transcript::display_name(&hosted.agent)
}

/// The folder that its user chose.
fn project(hosted: &Hosted) -> &str {
    hosted.worktree.as_ref().map_or(&hosted.cwd, |worktree| &worktree.origin)
}

fn last_name(folder: &str) -> &str {
    folder.rsplit('/').find(|name| !name.is_empty()).unwrap_or(folder)
}

/// What it waits for, or why it ended.
fn concern(hosted: &Hosted) -> Option<&str> {
    let asked = hosted.asks.first().map(|ask| match &ask.about {
        About::Permission { call, .. } => feed::gist(hosted, call),
        About::Question { message, .. } => message,
    });
    asked.or(hosted.reason.as_deref())
}

async fn waiting_first(app: &App) -> Result<Vec<Hosted>> {
    let mut agents = hosting::list(app).await?;
    agents.sort_by_key(|hosted| hosted.state != HostedState::Waiting);
    Ok(agents)
}

async fn list(State(app): State<App>) -> Result<Page> {
    let off = hosting::ensure_on(&app).await.err().map(|refusal| refusal.to_string());
    let (live, mut rest): (_, Vec<_>) =
        waiting_first(&app).await?.into_iter().partition(|hosted| hosted.state.is_live());
    // A reviewer that has finished is reached from its review.
    rest.retain(|hosted| hosted.role == Role::Worker);
    let flows = flows::list(&app, &FlowQuery::default()).await?;
    Page::new("Agents", &List { off, parts: [("Running", live), ("Not running", rest)], flows })
}

/// A fragment of its own, because finding the installed agents waits for the user's login shell.
async fn launcher(State(app): State<App>) -> Result<Markup> {
    let (hosting, mut folders) = tokio::try_join!(hosting::overview(&app), overview::folders(&app))?;
    folders.retain(|folder| std::path::Path::new(folder).is_dir());
    Markup::of(&Launcher { hosting, folders })
}

/// Other pages are open to agents' tokens too, so this leaves out what is not recorded.
async fn panel(app: &App, heading: &str, is_wanted: impl Fn(&Hosted) -> bool) -> Result<Markup> {
    let mut agents = waiting_first(app).await?;
    agents.retain(|hosted| hosted.recorded && is_wanted(hosted));
    if agents.is_empty() { Ok(Markup::default()) } else { Markup::of(&Panel { heading, agents }) }
}

pub async fn home_panel(app: &App) -> Result<Markup> {
    panel(app, "Hosted agents", |hosted| hosted.state.is_live()).await
}

pub async fn session_panel(app: &App, session: &SessionRef) -> Result<Markup> {
    panel(app, "Hosted here", |hosted| hosted.session_id.key() == session.session_id.key()).await
}
