//! What to do next, loose ends, work items, and the chain that a session is in.

use kcap_api::{
    Session,
    work::{
        Attachment, Chain, LooseEnd, NextKind, NextQuery, NextWork, Openness, Suggestion, Topology, WorkItem, WorkPage,
        WorkQuery,
    },
};
use kcap_server::work;

use crate::prelude::*;

pub const LINKS: &[Link] = &[Link { group: Group::Now, label: "Next", path: "/next", icon: "next" }];

const ROWS: i64 = 100;
const HOME_ROWS: usize = 4;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/next", get(next))
        .route("/next/loose-ends", get(loose_ends))
        .route("/next/items", get(items))
        .route("/next/items/{id}", get(item))
}

#[derive(Template)]
#[template(path = "work/next.html")]
struct Next {
    next: NextWork,
    dismissed: bool,
    visit: Visit,
}

#[derive(Template)]
#[template(path = "work/loose_ends.html")]
struct LooseEnds {
    page: WorkPage<LooseEnd>,
    visit: Visit,
}

#[derive(Template)]
#[template(path = "work/items.html")]
struct Items {
    page: WorkPage<WorkItem>,
    visit: Visit,
}

#[derive(Template)]
#[template(path = "work/item.html")]
struct Item {
    whole: Topology,
}

#[derive(Template)]
#[template(path = "work/home_panel.html")]
struct HomePanel {
    items: Vec<Suggestion>,
}

#[derive(Template)]
#[template(path = "work/session_panel.html")]
struct SessionPanel {
    chain: Chain,
    items: Vec<Attachment>,
    ends: Vec<LooseEnd>,
}

impl Item {
    fn relatives(&self) -> impl Iterator<Item = (&'static str, &[WorkItem])> {
        let Topology { parent, parts, blocks, blocked_by, .. } = &self.whole;
        let groups = [("Part of", parent.as_slice()), ("Parts", parts), ("Blocked by", blocked_by), ("Blocks", blocks)];
        groups.into_iter().filter(|(_, items)| !items.is_empty())
    }
}

impl SessionPanel {
    fn chains(&self) -> impl Iterator<Item = (&'static str, &Vec<Session>)> {
        [("Continues", &self.chain.earlier), ("Continued in", &self.chain.later)]
            .into_iter()
            .filter(|(_, links)| !links.is_empty())
    }
}

fn target(next: &Suggestion) -> String {
    match next.kind {
        NextKind::WaitingSession | NextKind::LooseEnd => format!("/sessions/{}", next.session_id),
        NextKind::Plan => format!("/plans/{}", next.target_id()),
        NextKind::WorkItem => format!("/next/items/{}", next.target_id()),
    }
}

/// What its kind is called, and what its evidence is.
fn wording(next: &Suggestion) -> (&'static str, &'static str) {
    match next.kind {
        NextKind::WaitingSession => ("Waiting", "Last prompt"),
        NextKind::LooseEnd => ("Loose end", "About"),
        NextKind::Plan => ("Plan", "Next"),
        NextKind::WorkItem => ("Work item", "Reason"),
    }
}

fn query(visit: &Visit) -> Result<WorkQuery> {
    Ok(WorkQuery { limit: Some(ROWS), ..visit.parse()? })
}

async fn next(State(app): State<App>, visit: Visit) -> Result<Page> {
    let dismissed = visit.get("status") == "closed";
    let next = work::next(&app, NextQuery { repo: visit.given("repo"), limit: Some(ROWS), dismissed }).await?;
    Page::new("Next", &Next { next, dismissed, visit })
}

async fn loose_ends(State(app): State<App>, visit: Visit) -> Result<Page> {
    Page::new("Loose ends", &LooseEnds { page: work::list_loose_ends(&app, query(&visit)?).await?, visit })
}

async fn items(State(app): State<App>, visit: Visit) -> Result<Page> {
    Page::new("Work items", &Items { page: work::list_items(&app, query(&visit)?).await?, visit })
}

async fn item(State(app): State<App>, Path(id): Path<String>) -> Result<Page> {
    let whole = work::topology(&app, &id).await?;
    Page::new(whole.item.label.clone(), &Item { whole })
}

pub async fn home_panel(app: &App) -> Result<Markup> {
    let next = work::next(app, NextQuery { limit: Some(ROWS), ..NextQuery::default() }).await?;
    // The home page shows waiting sessions itself.
    let items = next.items.into_iter().filter(|next| next.kind != NextKind::WaitingSession).take(HOME_ROWS).collect();
    Markup::of(&HomePanel { items })
}

pub async fn session_panel(app: &App, session: &SessionRef) -> Result<Markup> {
    let declared =
        WorkQuery { session_id: Some(session.session_id.clone()), status: Some(Openness::All), ..WorkQuery::default() };
    Markup::of(&SessionPanel {
        chain: work::chain(app, session).await?,
        items: work::items_of(app, session).await?,
        ends: work::list_loose_ends(app, declared).await?.items,
    })
}
