//! Turning what an index found into hits that a person can read.

use std::{collections::HashMap, ops::Range};

use kcap_api::{
    Event, EventKind, Session,
    search::{Hit, HitKind},
};
use kcap_search::{DESCRIPTION, Found, Pattern, Query, snippet};

use crate::{
    App, Result,
    app::crunch,
    sessions::{
        self,
        events::{self, Span},
    },
};

const SNIPPET_BYTES: usize = 240;

pub(super) enum Highlighter {
    Words(Query),
    Pattern(Pattern),
}

impl Highlighter {
    pub fn matches(&self, text: &str, is_prose: bool, width: usize) -> Vec<Range<usize>> {
        match self {
            Self::Words(query) => snippet::best_matches(text, query, is_prose, width * 3 / 4),
            Self::Pattern(pattern) => pattern.regex.find_iter(text).take(20).map(|found| found.range()).collect(),
        }
    }
}

/// What was found, read from the archive.
pub(super) struct Evidence {
    pub found: Found,
    pub session: Session,
    /// For a session's description, its first event with the description as its text.
    pub event: Event,
    /// The turn of the main thread.
    pub turn: i32,
}

/// Leaves out whatever has been deleted since it was indexed.
pub(super) async fn gather(app: &App, found: &[Found]) -> Result<Vec<Evidence>> {
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let ids: Vec<i32> = found.iter().map(|found| found.place.session).collect();
    let (described, spoken): (Vec<&Found>, Vec<&Found>) =
        found.iter().partition(|found| found.place.index == DESCRIPTION);
    let spans: Vec<Span> = spoken.iter().map(|found| Span::one(found.place.thread, found.place.index)).collect();
    let described: Vec<i32> = described.iter().map(|found| found.place.session).collect();
    let (sessions, events, descriptions) = tokio::try_join!(
        sessions::by_ids(app, &ids),
        events::read_scattered(app, &spans),
        super::indexing::descriptions(&app.lookups, &described)
    )?;

    let nested: Vec<i32> =
        events.iter().filter(|found| found.event.agent_id.is_some()).map(|found| found.thread).collect();
    let mut turns: HashMap<i32, i32> = HashMap::new();
    if !nested.is_empty() {
        turns.extend(
            sqlx::query_as::<_, (i32, i32)>("select thread, turn_index from subagents where thread = any($1)")
                .bind(nested)
                .fetch_all(&app.lookups)
                .await?,
        );
    }
    let mut events: HashMap<_, _> =
        events.into_iter().map(|found| ((found.thread, found.event.index), found.event)).collect();
    events.extend(
        descriptions.into_iter().map(|(session, timestamp, text)| {
            ((session, DESCRIPTION), Event::bare(EventKind::Notice, timestamp, text))
        }),
    );
    let evidence = |&found: &Found| {
        let event = events.remove(&(found.place.thread, found.place.index))?;
        let turn = turns.get(&found.place.thread).copied().unwrap_or(event.turn_index);
        Some(Evidence { found, session: sessions.get(&found.place.session)?.clone(), event, turn })
    };
    Ok(found.iter().filter_map(evidence).collect())
}

pub(super) async fn describe(app: &App, found: &[Found], highlighter: &Highlighter) -> Result<Vec<Hit>> {
    let hit = |Evidence { found, session, event, turn }| {
        let is_description = found.place.index == DESCRIPTION;
        let matches = highlighter.matches(&event.text, is_description || event.kind.is_prose(), SNIPPET_BYTES);
        let snippet = snippet::around(&event.text, &matches, SNIPPET_BYTES);
        Hit {
            session_id: session.session_id,
            title: session.title,
            vendor: session.vendor,
            repo: session.repo,
            branch: session.branch,
            cwd: session.cwd,
            agent_id: event.agent_id,
            hit_event_index: event.index,
            hit_turn_index: turn,
            hit_kind: match found.matches {
                0 => HitKind::Semantic,
                _ if is_description => HitKind::Title,
                _ => HitKind::Transcript,
            },
            event_kind: event.kind,
            tool: event.tool,
            is_error: event.is_error,
            timestamp: event.timestamp,
            snippet: snippet.text,
            highlights: snippet.highlights,
            matches: found.matches,
            score: found.score,
        }
    };
    let evidence = gather(app, found).await?;
    Ok(crunch(evidence.iter().map(|piece| piece.event.text.len()).sum(), || evidence.into_iter().map(hit).collect()))
}
