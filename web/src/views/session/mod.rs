//! A session's page: its transcript, its timeline or its files, beside its outline and what is known about it.

mod detail;
mod export;
mod timeline;
mod transcript;

use kcap_api::{
    Status, Subagent, Summary,
    overview::{EditedFile, FileQuery, Outline, Prompt},
    search::{Mode, SearchQuery, SearchResults},
};
use kcap_server::{overview, sessions};
use serde::Deserialize;
use transcript::{BLOCK, Thread};

use super::{search, table};
use crate::{features, prelude::*};

/// A longer outline starts with only the turns around the reader's place.
const TURNS_AT_FIRST: usize = 60;
/// From this many events on, the page does not wait for the features' panels.
const LONG_SESSION: i32 = 600;
const FILES_SHOWN: usize = 100;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/sessions/{id}", get(page))
        .route("/sessions/{id}/blocks/{block}", get(transcript::block))
        .route("/sessions/{id}/events/{index}", get(detail::event))
        .route("/sessions/{id}/events/{index}/images/{image}", get(detail::image))
        .route("/sessions/{id}/find", get(find))
        .route("/sessions/{id}/export.html", get(export::download))
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum View {
    #[default]
    Transcript,
    Timeline,
    Files,
    /// The parts that change as the session goes on, without the transcript, which follows by itself.
    Live,
}

#[derive(Deserialize)]
struct Asked {
    #[serde(default)]
    view: View,
    event: Option<i32>,
    /// Counts from 0, as the API does.
    turn: Option<i32>,
    #[serde(default)]
    whole_outline: bool,
}

#[derive(Template)]
#[template(path = "session/page.html")]
struct SessionPage {
    visit: Visit,
    view: View,
    summary: Summary,
    thread: Thread,
    outline: Outline,
    /// The event to open at. Without one, the end of an open session or the start of one that has ended.
    target: Option<i32>,
    whole_outline: bool,
    content: Markup,
    /// Absent until the first live refresh.
    panels: Option<Markup>,
}

#[derive(Template)]
#[template(path = "session/files.html")]
struct Files<'a> {
    page: &'a SessionPage,
    files: Vec<EditedFile>,
}

async fn page(State(app): State<App>, session: SessionRef, visit: Visit) -> Result<Page> {
    let Asked { view, event, turn, whole_outline } = visit.parse()?;
    let panels = async {
        let is_wanted = view == View::Live || session.main_events < LONG_SESSION;
        if is_wanted { features::session_panels(&app, &session).await.map(Some) } else { Ok(None) }
    };
    let (summary, panels) = tokio::try_join!(sessions::summary(&app, &session), panels)?;
    let mut thread = Thread::of(&app, &session, &summary.session, summary.subagents.clone(), &visit).await?;
    thread.inherited = if thread.agent.is_none() { summary.inherited_events } else { 0 };
    let outline = overview::outline(&app, thread.id).await?;
    let target = match event
        .or_else(|| Some(outline.prompts.iter().find(|prompt| Some(prompt.turn_index) == turn)?.event_index))
    {
        Some(index) => Some(overview::shown_at(&app, thread.id, index.clamp(0, thread.last())).await?),
        None => None,
    };
    let content = Markup::default();
    let mut page = SessionPage { visit, view, summary, thread, outline, target, whole_outline, content, panels };
    page.content = match view {
        View::Transcript => page.thread.render(&app, page.opens_at() / BLOCK, false).await?,
        View::Timeline => timeline::render(&app, &session).await?,
        View::Files => {
            let (session_id, limit) = (Some(session.session_id.clone()), Some(FILES_SHOWN as i64));
            let files = overview::edited_files(&app, &FileQuery { session_id, limit, ..FileQuery::default() }).await?;
            Markup::of(&Files { page: &page, files })?
        }
        View::Live => Markup::default(),
    };
    Page::new(page.summary.session.title.clone(), &page)
}

impl SessionPage {
    fn follows(&self) -> bool {
        self.target.is_none() && self.summary.session.status == Status::Active && self.thread.agent.is_none()
    }

    fn opens_at(&self) -> i32 {
        self.target.unwrap_or(if self.follows() { self.thread.last() } else { 0 })
    }

    fn turns(&self) -> &[Prompt] {
        let prompts = &self.outline.prompts;
        let here = prompts.partition_point(|prompt| prompt.event_index < self.opens_at());
        let first = here.saturating_sub(TURNS_AT_FIRST / 2).min(prompts.len().saturating_sub(TURNS_AT_FIRST));
        if self.whole_outline { prompts } else { &prompts[first..prompts.len().min(first + TURNS_AT_FIRST)] }
    }

    fn failures_in(&self, prompt: &Prompt) -> usize {
        let Outline { prompts, failures } = &self.outline;
        let next = prompts.get(prompts.partition_point(|other| other.event_index <= prompt.event_index));
        let before = |end: i32| failures.partition_point(|index| *index < end);
        before(next.map_or(i32::MAX, |next| next.event_index)) - before(prompt.event_index)
    }

    /// Where failures lie along the thread, as a path of ticks from 0 to 500.
    fn failure_ticks(&self) -> String {
        let place = |index: &i32| i64::from(*index) * 500 / i64::from(self.thread.last().max(1));
        let mut places: Vec<_> = self.outline.failures.iter().map(place).collect();
        places.dedup();
        places.iter().map(|x| format!("M{x} 0v1")).collect()
    }

    /// This page's address without its place in the thread.
    fn url(&self) -> Visit {
        ["event", "turn", "view", "find", "hit", "whole_outline"]
            .iter()
            .fold(self.visit.clone(), |url, name| url.with(name, ""))
    }

    fn live_url(&self) -> Visit {
        self.visit.with("view", "live")
    }

    /// As the `repo` filter takes it.
    fn project(&self) -> Option<String> {
        let session = &self.summary.session;
        session.repo.as_ref().map(ToString::to_string).or(session.cwd.clone())
    }

    fn subagent(&self) -> Option<&Subagent> {
        self.summary.subagents.iter().find(|subagent| Some(&subagent.agent_id) == self.thread.agent.as_ref())
    }
}

fn subagent_name(subagent: &Subagent) -> &str {
    subagent.description.as_deref().or(subagent.agent_type.as_deref()).unwrap_or(subagent.agent_id.as_str())
}

#[derive(Template)]
#[template(path = "session/found.html")]
struct Found {
    results: SearchResults,
    /// The line that shows the hit.
    index: i32,
}

/// The match numbered `offset` among those in a session.
async fn find(State(app): State<App>, session: SessionRef, visit: Visit) -> Result<Markup> {
    let session_id = Some(session.session_id.clone());
    let query = SearchQuery { session_id, mode: Some(Mode::Keyword), limit: Some(1), ..visit.parse()? };
    let (results, mut index) = (search::as_typed(&app, query).await?, 0);
    if let Some(hit) = results.hits.first() {
        let (thread, _) = sessions::events::thread_of(&app, &session, hit.agent_id.as_ref()).await?;
        index = overview::shown_at(&app, thread, hit.hit_event_index).await?;
    }
    Markup::of(&Found { results, index })
}
