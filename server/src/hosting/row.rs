//! A hosted agent's row, and how it is shown.

use std::collections::{BTreeMap, HashMap};

use kcap_api::{
    HostedId, MessageId, SessionId, Time, Vendor,
    hosting::{Hosted, HostedState, Message, Role, Setting, Worktree},
    text::one_line,
};
use sqlx::types::Json;

use super::slot::Live;
use crate::{ApiError, App, Result};

#[derive(Clone, sqlx::FromRow)]
pub(super) struct Row {
    pub id: HostedId,
    pub agent: Vendor,
    pub session_id: SessionId,
    pub own_session: String,
    pub recorded: bool,
    pub command: Vec<String>,
    pub path: String,
    pub cwd: String,
    pub worktree: Option<Json<Worktree>>,
    pub role: Role,
    pub has_extras: bool,
    pub state: HostedState,
    pub reason: Option<String>,
    pub can_load: bool,
    pub settings: Json<Vec<Setting>>,
    pub chosen: Json<BTreeMap<String, String>>,
    pub items: i32,
    pub started_at: Time,
    pub changed_at: Time,
    /// Read with the row, so that a message is never seen neither queued nor being worked on.
    #[sqlx(default)]
    queue: Option<Json<Vec<Queued>>>,
}

/// A message's id, and its text if that is stored.
type Queued = (MessageId, Option<String>);

const SELECT: &str = "select *, (select jsonb_agg(jsonb_build_array(id, text) order by place) from hosted_messages
                                 where agent = a.id and queued) as queue
                      from hosted_agents a where $1::text is null or id = $1 order by started_at desc";

fn missing(typed: &str) -> ApiError {
    ApiError::not_found(format!("there is no hosted agent {}; `kcap agent ls --all` lists them", one_line(typed, 60)))
}

impl Row {
    pub async fn load_if_any(app: &App, id: &HostedId) -> Result<Option<Self>> {
        Ok(sqlx::query_as(SELECT).bind(id).fetch_optional(&app.db).await?)
    }

    pub async fn load(app: &App, id: &HostedId) -> Result<Self> {
        Self::load_if_any(app, id).await?.ok_or_else(|| missing(id.as_str()))
    }

    /// The row and its process. One that has stored its end and is about to go is waited for.
    pub async fn settled(app: &App, id: &HostedId) -> Result<(Self, Option<Live>)> {
        let live = app.hosting.slot(id).live();
        let row = Self::load(app, id).await?;
        match live {
            Some(live) if !row.state.is_live() => {
                live.ended.cancelled().await;
                Ok((row, None))
            }
            live => Ok((row, live)),
        }
    }

    pub fn cannot_resume(&self) -> ApiError {
        let (id, session) = (&self.id, &self.session_id);
        ApiError::conflict(format!("{id} cannot be resumed; `kcap continue {session}` hands its work to a new session"))
    }

    /// One that was never given a message has nothing to load, and simply starts again.
    pub fn is_resumable(&self) -> bool {
        self.role == Role::Worker && (self.can_load || self.items == 0)
    }

    /// Whether a message can resume it.
    pub fn can_wake(&self, app: &App) -> bool {
        self.is_resumable() && (!self.has_extras || app.hosting.slot(&self.id).held().extras.is_some())
    }

    /// What people call its agent.
    pub fn name(&self) -> &str {
        if self.agent.as_str() == "acp" { "the agent" } else { kcap_transcript::display_name(&self.agent) }
    }

    pub async fn view(self, app: &App) -> Result<Hosted> {
        let id = self.id.clone();
        views(app, vec![self]).await?.pop().ok_or_else(|| missing(id.as_str()))
    }
}

/// Every hosted agent, newest first.
pub async fn list(app: &App) -> Result<Vec<Hosted>> {
    views(app, sqlx::query_as(SELECT).bind(None::<String>).fetch_all(&app.db).await?).await
}

pub(super) async fn get(app: &App, id: &HostedId) -> Result<Hosted> {
    Row::load(app, id).await?.view(app).await
}

/// Finds an agent by its id, its session's id, or a prefix that only one has.
pub async fn find(app: &App, typed: &str) -> Result<Hosted> {
    get(app, &resolve(app, typed).await?).await
}

pub(super) async fn resolve(app: &App, typed: &str) -> Result<HostedId> {
    let sql = "select id from hosted_agents
               where $2 <> '' and (starts_with(id, $1) or starts_with(replace(session_id, '-', ''), $2))
               order by id <> $1 limit 2";
    let found: Vec<HostedId> =
        sqlx::query_scalar(sql).bind(typed).bind(typed.replace('-', "")).fetch_all(&app.db).await?;
    match &found[..] {
        [first, other] if first.as_str() != typed => {
            Err(ApiError::conflict(format!("{} could mean {first} or {other}; type more of it", one_line(typed, 60))))
        }
        _ => found.into_iter().next().ok_or_else(|| missing(typed)),
    }
}

async fn views(app: &App, rows: Vec<Row>) -> Result<Vec<Hosted>> {
    let keys: Vec<_> = rows.iter().map(|row| row.session_id.key()).collect();
    let sql = "select key, title from session_view where key = any($1) and listed";
    let titles: HashMap<String, String> =
        sqlx::query_as(sql).bind(keys).fetch_all(&app.db).await?.into_iter().collect();

    let view = |row: Row| {
        let (resumable, slot) = (row.can_wake(app), app.hosting.existing(&row.id));
        let held = slot.as_ref().map(|slot| slot.held());
        let unstored = |id| held.as_ref()?.messages.get(id).map(|text: &String| app.redactor().text(text).into_owned());
        let queue = row.queue.iter().flat_map(|queue| &queue.0).map(|(id, text)| Message {
            id: id.clone(),
            text: text.clone().or_else(|| unstored(id)).unwrap_or_default(),
        });
        // An ask is shown with the item that announces it.
        let asks = held.iter().flat_map(|held| &held.asks).filter(|ask| ask.id < row.items).cloned().collect();
        Hosted {
            title: titles.get(&row.session_id.key()).cloned(),
            resumable,
            queue: queue.collect(),
            asks,
            id: row.id,
            agent: row.agent,
            session_id: row.session_id,
            recorded: row.recorded,
            cwd: row.cwd,
            worktree: row.worktree.map(|worktree| worktree.0),
            role: row.role,
            state: row.state,
            reason: row.reason,
            settings: row.settings.0,
            started_at: row.started_at,
            changed_at: row.changed_at,
        }
    };
    Ok(rows.into_iter().map(view).collect())
}
