//! Published pages: the list, the viewer with its answer form, and the sandbox that a page runs in.
//!
//! A page is the `srcdoc` of a sandboxed frame inside a sandboxed shell. It inherits the shell's policy, and the shell's
//! `frame-src` is what keeps it from navigating, even when the shell is opened by itself.

use axum::{http::header, response::IntoResponse};
use kcap_api::pages::{Artefact, ContentFormat, Field, FieldKind, PageQuery, Question, Reply, Results};
use kcap_server::pages;
use serde::Deserialize;

use crate::prelude::*;

pub const LINKS: &[Link] = &[Link { group: Group::Knowledge, label: "Pages", path: "/pages", icon: "pages" }];

const SANDBOX: &str = "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' data: blob:; \
    style-src 'unsafe-inline' data:; img-src data: blob:; media-src data: blob:; font-src data:; worker-src 'none'; \
    frame-src 'none'; form-action 'none'; base-uri about:; frame-ancestors 'self'; webrtc 'block'";
const ROWS: i64 = 50;

pub fn routes() -> Router<App> {
    Router::new().route("/pages", get(list)).route("/pages/{id}", get(viewer)).route("/pages/{id}/frame", get(shell))
}

#[derive(Template)]
#[template(path = "pages/list.html")]
struct List {
    pages: Vec<Artefact>,
    next_offset: Option<i64>,
    visit: Visit,
}

#[derive(Template)]
#[template(path = "pages/viewer.html")]
struct Viewer {
    page: Artefact,
    versions: Vec<Artefact>,
    results: Option<Results>,
}

#[derive(Template)]
#[template(path = "pages/shell.html")]
struct Shell {
    title: String,
    document: String,
}

#[derive(Template)]
#[template(path = "pages/panel.html")]
struct Panel {
    heading: &'static str,
    pages: Vec<Artefact>,
}

#[derive(Deserialize)]
struct Version {
    version: Option<i32>,
}

impl Viewer {
    fn reply(&self, field: &Field) -> Option<&Reply> {
        self.results.as_ref()?.answers.as_ref()?.get(&field.id)
    }

    fn is_chosen(&self, field: &Field, option: &String) -> bool {
        match self.reply(field) {
            Some(Reply::Text(chosen)) => chosen == option,
            Some(Reply::Options(chosen)) => chosen.contains(option),
            _ => false,
        }
    }

    fn typed(&self, field: &Field) -> String {
        match self.reply(field) {
            Some(Reply::Text(text)) => text.clone(),
            Some(Reply::Score(score)) => score.to_string(),
            _ => String::new(),
        }
    }
}

async fn list(State(app): State<App>, visit: Visit) -> Result<Page> {
    let query = PageQuery { limit: Some(ROWS + 1), ..visit.parse()? };
    let offset = query.offset.unwrap_or(0);
    let mut pages = pages::list(&app, query).await?;
    let next_offset = (pages.len() as i64 > ROWS).then(|| offset + ROWS);
    pages.truncate(ROWS as usize);
    Page::new("Pages", &List { pages, next_offset, visit })
}

async fn viewer(State(app): State<App>, Path(id): Path<String>, visit: Visit) -> Result<Page> {
    let page = pages::get(&app, &id, visit.parse::<Version>()?.version).await?;
    let results = match page.question {
        Some(_) => Some(pages::results(&app, &id, Some(page.version)).await?),
        None => None,
    };
    Page::new(page.title.clone(), &Viewer { page, versions: pages::versions(&app, &id).await?, results })
}

async fn shell(State(app): State<App>, Path(id): Path<String>, visit: Visit) -> Result<impl IntoResponse> {
    let page = pages::content(&app, &id, visit.parse::<Version>()?.version, ContentFormat::Html).await?;
    let document = [include_str!("../../templates/pages/preamble.html"), &page.content].concat();
    let headers = [
        (header::CONTENT_SECURITY_POLICY.as_str(), SANDBOX),
        // A content policy does not govern WebRTC or connections that are opened ahead of time. This does.
        ("connection-allowlist", "(); webrtc=block"),
        ("x-dns-prefetch-control", "off"),
    ];
    Ok((headers, Markup::of(&Shell { title: page.artefact.title, document })?))
}

pub async fn home_panel(app: &App) -> Result<Markup> {
    let query = PageQuery { question: Some(Question::Waiting), limit: Some(5), ..PageQuery::default() };
    Markup::of(&Panel { heading: "Waiting for your answer", pages: pages::list(app, query).await? })
}

pub async fn session_panel(app: &App, session: &SessionRef) -> Result<Markup> {
    let query = PageQuery { session_id: Some(session.session_id.clone()), ..PageQuery::default() };
    Markup::of(&Panel { heading: "Pages", pages: pages::list(app, query).await? })
}
