//! One hosted agent's page: its conversation, what it waits for, its settings and its changes.

use std::slice;

use kcap_api::{
    flows::{Wakeup, WakeupState},
    hosting::{
        About, Diff, Draft, Feed, FeedQuery, Field, FieldKind, Hosted, HostedState, OptionKind, PermissionOption, Role,
    },
};
use kcap_server::{flows, hosting};
use serde_json::Value;

use super::{feed, last_name, name, project, status, title};
use crate::{prelude::*, render::patch};

/// The page opens with this many of the feed's latest items.
const OPENING_ITEMS: i32 = 200;

#[derive(Template)]
#[template(path = "agents/console.html")]
struct Console {
    hosted: Hosted,
    lines: Markup,
    draft: Option<Draft>,
    /// The numbers of the first item here, and of the one after the last.
    first: i32,
    next: i32,
    more: bool,
    wakeups: Vec<Wakeup>,
    shows_changes: bool,
}

#[derive(Template)]
#[template(path = "agents/changes.html")]
struct Changes {
    diff: Diff,
    has_worktree: bool,
}

impl Console {
    async fn load(app: &App, id: &str, visit: &Visit) -> Result<Self> {
        let id = hosting::find(app, id).await?.id;
        let from = visit.parse::<FeedQuery>()?.from.unwrap_or(-OPENING_ITEMS);
        let Feed { hosted, items, next, more, draft } = hosting::feed(app, &id, from).await?;
        let mut wakeups = flows::wakeups(app, Some(&id)).await?;
        wakeups.retain(|wakeup| wakeup.state == WakeupState::Pending);
        let first = items.first().map_or(next, |item| item.seq);
        let lines = feed::lines(&hosted, items)?;
        Ok(Self { hosted, lines, draft, first, next, more, wakeups, shows_changes: visit.has("view", "changes") })
    }

    /// Those that allow come first, and of those the one that allows least.
    fn ordered<'a>(&self, options: &'a [PermissionOption]) -> Vec<&'a PermissionOption> {
        let mut options: Vec<_> = options.iter().collect();
        options.sort_by_key(|option| option.kind);
        options
    }

    fn is_in_turn(&self) -> bool {
        matches!(self.hosted.state, HostedState::Working | HostedState::Waiting)
    }

    fn can_resume(&self) -> bool {
        !self.hosted.state.is_live() && self.hosted.resumable && self.hosted.role == Role::Worker
    }

    fn takes_messages(&self) -> bool {
        self.hosted.state.is_live() || self.can_resume() && self.hosted.state != HostedState::Stopped
    }

    /// What its user can do about an agent that has no process.
    fn advice(&self) -> &'static str {
        match self.hosted.state {
            _ if self.hosted.role == Role::ReadOnly => "Its findings are under Reviews on the Agents page.",
            _ if !self.can_resume() => "This agent cannot resume a session, so start another to go on.",
            HostedState::Stopped => "Resume it to go on where it left off.",
            _ => "Your next message resumes it.",
        }
    }
}

/// What a field holds until its user changes it: several values if it takes several.
fn defaults(field: &Field) -> Vec<String> {
    let values = field.default.iter().flat_map(|value| value.as_array().map_or(slice::from_ref(value), Vec::as_slice));
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    values.filter(|value| !value.is_null()).map(text).collect()
}

pub async fn page(State(app): State<App>, Path(id): Path<String>, visit: Visit) -> Result<Page> {
    let console = Console::load(&app, &id, &visit).await?;
    Page::new(title(&console.hosted), &console)
}

/// The page without its frame. Its script asks with `from`, so the feed holds only what the browser lacks.
pub async fn news(State(app): State<App>, Path(id): Path<String>, visit: Visit) -> Result<Markup> {
    Markup::of(&Console::load(&app, &id, &visit).await?)
}

pub async fn changes(State(app): State<App>, Path(id): Path<String>) -> Result<Markup> {
    let hosted = hosting::find(&app, &id).await?;
    Markup::of(&Changes { diff: hosting::diff(&app, &hosted.id).await?, has_worktree: hosted.worktree.is_some() })
}
