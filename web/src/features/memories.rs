//! Memories: finding, reading and editing them.

use kcap_api::memories::{
    EntryPage, EntryQuery, EntryState, Form, Memory, MemoryHead, MemoryKind, MemoryQuery, Viewpoint,
};
use kcap_server::memories;
use strum::VariantArray;

use crate::prelude::*;

pub const LINKS: &[Link] = &[Link { group: Group::Knowledge, label: "Memory", path: "/memories", icon: "memory" }];

const KINDS: &[MemoryKind] = MemoryKind::VARIANTS;

pub fn routes() -> Router<App> {
    Router::new().route("/memories", get(list)).route("/memories/{id}", get(one))
}

#[derive(Template)]
#[template(path = "memories/list.html")]
struct List {
    /// Each with the text that matched a search.
    memories: Vec<(MemoryHead, String)>,
    /// Each repository's hash and name.
    repos: Vec<(String, String)>,
    is_archive: bool,
    visit: Visit,
}

#[derive(Template)]
#[template(path = "memories/memory.html")]
struct Whole {
    memory: Memory,
    /// Of a log.
    page: Option<EntryPage>,
    shows_settled: bool,
    repos: Vec<(String, String)>,
    visit: Visit,
}

async fn list(State(app): State<App>, visit: Visit) -> Result<Page> {
    let from = Viewpoint { repo: visit.given("repo").or(Some("all".into())), machine: None };
    let query = MemoryQuery { limit: Some(1000), ..visit.parse()? };
    let is_archive = query.archived == Some(true);
    let memories = if query.q.trim().is_empty() || is_archive {
        memories::list(&app, &from, &query).await?.into_iter().map(|head| (head, String::new())).collect()
    } else {
        memories::search(&app, &from, &query).await?.hits.into_iter().map(|hit| (hit.head, hit.snippet)).collect()
    };
    Page::new("Memory", &List { memories, repos: memories::repositories(&app).await?, is_archive, visit })
}

async fn one(State(app): State<App>, Path(id): Path<String>, visit: Visit) -> Result<Page> {
    let found = memories::find(&app, &id, &Viewpoint::default()).await?;
    let query: EntryQuery = visit.parse()?;
    let shows_settled = query.state == Some(EntryState::Settled);
    let page = if found.form == Form::Log { Some(memories::entries(&app, &found, query).await?) } else { None };
    let (memory, repos) = (memories::get(&app, &found).await?, memories::repositories(&app).await?);
    Page::new(found.slug, &Whole { memory, page, shows_settled, repos, visit })
}
