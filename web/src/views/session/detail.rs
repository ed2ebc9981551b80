//! What a line opens to: a call's input and output, a diff, a subagent, or the whole of a long text.

use std::borrow::Cow;

use axum::{http::header, response::IntoResponse};
use base64::{Engine, prelude::BASE64_STANDARD};
use kcap_api::{Action, Event, EventKind, text::both_ends};
use kcap_server::sessions::events::{self, Span};
use serde::Deserialize;

use super::transcript::{Thread, is_message};
use crate::{prelude::*, render::call};

/// SVG is left out: it can hold scripts.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Brief,
    Whole,
    /// Whole, and with nothing left to fetch.
    Export,
}

#[derive(Template)]
#[template(path = "session/detail.html")]
struct Detail<'a> {
    thread: &'a Thread,
    event: &'a Event,
    result: Option<&'a Event>,
    depth: Depth,
}

pub fn render(thread: &Thread, event: &Event, result: Option<&Event>, depth: Depth) -> Result<Markup> {
    Markup::of(&Detail { thread, event, result, depth })
}

/// The results of those of `events` that are finished calls.
pub async fn results(app: &App, thread: &Thread, events: &[Event]) -> Result<Vec<Event>> {
    let spans: Vec<_> =
        events.iter().filter_map(|event| Some(Span::one(thread.id, event.outcome?.result_index))).collect();
    events::read_shortened(app, &spans, None).await
}

#[derive(Deserialize)]
pub struct EventPath {
    index: i32,
    #[serde(default)]
    image: usize,
}

async fn read(app: &App, thread: &Thread, index: i32) -> Result<Event> {
    let event = events::read_shortened(app, &[Span::one(thread.id, index)], None).await?.pop();
    event.ok_or_else(|| ApiError::not_found(format!("the session has no event {index}")))
}

/// With `path`, only the event's diff of that file.
pub async fn event(
    State(app): State<App>,
    session: SessionRef,
    Path(at): Path<EventPath>,
    visit: Visit,
) -> Result<Markup> {
    let thread = Thread::load(&app, &session, &visit).await?;
    let event = read(&app, &thread, at.index).await?;
    if let Some(path) = visit.given("path") {
        return Ok(event
            .edits
            .iter()
            .filter(|edit| path.ends_with(&edit.path))
            .map(|edit| call::diff_in(thread.cwd.as_deref(), edit))
            .collect());
    }
    let result = results(&app, &thread, std::slice::from_ref(&event)).await?.pop();
    let is_whole = visit.given("whole").is_some() || is_message(&event);
    render(&thread, &event, result.as_ref(), if is_whole { Depth::Whole } else { Depth::Brief })
}

pub async fn image(
    State(app): State<App>,
    session: SessionRef,
    Path(at): Path<EventPath>,
    visit: Visit,
) -> Result<impl IntoResponse> {
    let event = read(&app, &Thread::load(&app, &session, &visit).await?, at.index).await?;
    let image = event.images.get(at.image).and_then(|image| {
        let media_type = IMAGE_TYPES.into_iter().find(|known| *known == image.media_type)?;
        Some(([(header::CONTENT_TYPE, media_type)], BASE64_STANDARD.decode(&image.data).ok()?))
    });
    image.ok_or_else(|| ApiError::not_found("the event has no such image"))
}

/// The address of each image of an event that a browser may be given.
pub fn image_urls(thread: &Thread, event: &Event, is_export: bool) -> Vec<String> {
    let images = event.images.iter().enumerate().filter(|(_, image)| IMAGE_TYPES.contains(&image.media_type.as_str()));
    let url = |(position, image): (usize, &kcap_api::Image)| match is_export {
        true => format!("data:{};base64,{}", image.media_type, image.data),
        false => format!(
            "/sessions/{}/events/{}/images/{position}?agent={}",
            thread.session_id,
            event.index,
            thread.agent_key()
        ),
    };
    images.map(url).collect()
}

impl Detail<'_> {
    fn shortened<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.depth == Depth::Brief { both_ends(text, call::END_BYTES) } else { text.into() }
    }

    fn is_shortened(&self) -> bool {
        std::iter::once(self.event).chain(self.result).any(|event| matches!(self.shortened(&event.text), Cow::Owned(_)))
    }

    fn code(&self, text: &str, language: &str) -> Markup {
        call::printed(&self.shortened(text), language)
    }

    /// A call's input, unless its line or its diff already says it all.
    fn input(&self) -> Option<Markup> {
        let event = self.event;
        if event.kind != EventKind::ToolInvocation || !event.edits.is_empty() || self.thread.started_by(event).is_some()
        {
            return None;
        }
        let arguments =
            event.arguments.as_ref().and_then(|raw| serde_json::from_str::<serde_json::Value>(raw.get()).ok());
        let fields = arguments.as_ref().and_then(|arguments| arguments.as_object());
        let command = fields.and_then(|fields| fields.get("command").or(fields.get("cmd"))?.as_str());
        Some(match (event.action, command, fields) {
            (Some(Action::Shell), Some(command), _) => self.code(command, "sh"),
            (Some(Action::Read), _, Some(fields)) if fields.len() == 1 => return None,
            (_, _, Some(fields)) => self.code(&serde_json::to_string_pretty(fields).ok()?, "json"),
            _ => self.code(&event.text, "sh"),
        })
    }

    /// What came back, unless it only confirms an edit or repeats a subagent's last reply.
    fn output(&self) -> Option<Markup> {
        let result = self.result?;
        let is_told =
            !self.event.edits.is_empty() || self.thread.started_by(self.event).is_some() && self.depth != Depth::Export;
        let is_file = self.event.action == Some(Action::Read) && !result.is_error;
        let language = self.event.target.as_deref().filter(|_| is_file).unwrap_or_default();
        (result.is_error || !is_told).then(|| self.code(&result.text, language))
    }

    fn images(&self) -> Vec<String> {
        let with_images = self.result.unwrap_or(self.event);
        if is_message(self.event) {
            Vec::new()
        } else {
            image_urls(self.thread, with_images, self.depth == Depth::Export)
        }
    }
}
