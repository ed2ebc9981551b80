//! The keyword index follows the change log. Its cursor is part of each commit, so after a crash it catches up by itself.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use futures_util::FutureExt;
use kcap_api::Time;
use kcap_search::{DESCRIPTION, Document, Place};
use sqlx::{PgConnection, PgExecutor};
use tokio::{
    sync::{Notify, watch},
    task::block_in_place,
    time::timeout,
};

use crate::{
    ApiError, App, Result,
    changes::{self, Change, ChangeKind, MOST_EVENTS_IN_CHANGE, Write},
    sessions::events::{self, Located, Span},
};

/// How many events are read from the archive at a time.
const STEP_EVENTS: i32 = 600;
/// With more text than this uncommitted, an import is under way. Each commit makes a segment, so it waits for a pause.
const BULK_BYTES: usize = 1 << 20;
const BULK_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_UNCOMMITTED: Duration = Duration::from_secs(5);
/// Lines that an agent writes together are committed together.
const LIVE_PAUSE: Duration = Duration::from_millis(5);
const WRITER_IDLE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Progress {
    /// The last change that searches can see.
    committed: watch::Sender<i64>,
    /// The change from which the index would go on after a restart.
    stored: watch::Sender<i64>,
    /// The last change that has been handed to the indexing threads.
    taken: watch::Sender<i64>,
    /// The change after which an index that was started over holds all of history again.
    rebuilt_at: watch::Sender<i64>,
    /// Somebody is waiting for a commit.
    awaited: Notify,
}

pub(crate) fn indexed_through(app: &App) -> i64 {
    *app.indexes.progress.committed.borrow()
}

/// The change log must keep everything from this change on.
pub(crate) fn index_resumes_at(app: &App) -> i64 {
    *app.indexes.progress.stored.borrow()
}

/// Whether more is missing from the index than the last moment of live recording.
pub(super) fn is_far_behind(app: &App) -> bool {
    const MANY_CHANGES: i64 = 100;
    let indexed = indexed_through(app);
    indexed < *app.indexes.progress.rebuilt_at.borrow() || indexed + MANY_CHANGES < *app.head.borrow()
}

/// Whether [`settle`] has nothing to wait for.
pub(crate) fn is_settled(app: &App) -> bool {
    let goal = (*app.head.borrow()).max(*app.indexes.progress.rebuilt_at.borrow());
    indexed_through(app) >= goal
}

/// Returns once everything stored so far is found by keyword.
pub async fn settle(app: &App) -> Result<()> {
    let (progress, goal) = (&app.indexes.progress, *app.head.borrow());
    let mut committed = progress.committed.subscribe();
    while *committed.borrow_and_update() < goal.max(*progress.rebuilt_at.borrow()) {
        progress.awaited.notify_one();
        if timeout(Duration::from_secs(120), committed.changed()).await.is_err() {
            return Err(ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the keyword index is not catching up; see `kcap local logs`",
            ));
        }
    }
    Ok(())
}

/// Holds more of an import back while the index has enough to go on with, so that none of it has to be decoded again.
pub(crate) async fn keep_pace(app: &App) {
    let mut taken = app.indexes.progress.taken.subscribe();
    let has_room = |taken: &i64| *taken >= *app.head.borrow() || !app.indexes.handover.has_plenty();
    let _ = timeout(Duration::from_millis(500), taken.wait_for(has_room)).await;
}

pub(crate) async fn index_keywords(app: App) -> Result<()> {
    let (index, progress) = (&app.indexes.keywords, &app.indexes.progress);
    let resumed = match block_in_place(|| index.recover()) {
        Some(cursor) => changes::resume_point(&app, &cursor).await?,
        None => None,
    };
    let mut taken = match resumed {
        Some(change) => change,
        None => start_over(&app).await?,
    };
    progress.stored.send_replace(taken);
    progress.committed.send_replace(taken);
    let mut head = app.head.subscribe();
    // When the oldest uncommitted change was taken, and how much text has been added since.
    let mut uncommitted: Option<(Instant, usize)> = None;
    // Kept from step to step: the pool takes a moment to have one back, and would open others meanwhile.
    let mut connection = None;
    loop {
        progress.taken.send_replace(taken);
        let is_behind = taken < *head.borrow_and_update();
        if is_behind {
            // An import is not over until it is indexed.
            if uncommitted.is_some_and(|(_, bytes)| bytes > BULK_BYTES) {
                app.traffic.note_import();
            }
            let db = match &mut connection {
                Some(db) => db,
                none => none.insert(app.lookups.acquire().await?),
            };
            let step = next_step(db, taken).await?;
            taken = step.last().map_or(taken, |last| last.id);
            match (apply(&app, db, &step).await?, &mut uncommitted) {
                (Some(bytes), uncommitted) => uncommitted.get_or_insert((Instant::now(), 0)).1 += bytes,
                // Nothing to write: after a crash these changes are merely read again.
                (None, None) => drop(progress.committed.send_replace(taken)),
                (None, Some(_)) => {}
            }
        }
        let Some((since, bytes)) = uncommitted else {
            connection = None;
            if !is_behind && timeout(WRITER_IDLE, head.changed()).await.is_err() {
                tokio::select! {
                    _ = head.changed() => continue,
                    rested = rest(&app) => rested?,
                }
                let _ = head.changed().await;
            }
            continue;
        };
        let is_bulk = bytes > BULK_BYTES || app.traffic.is_importing();
        let (pause, longest) = if is_bulk { (BULK_PAUSE, LONGEST_UNCOMMITTED) } else { (LIVE_PAUSE, BULK_PAUSE / 4) };
        let is_due = since.elapsed() > longest
            || !is_behind
                && tokio::select! {
                    biased;
                    _ = head.changed() => false,
                    () = progress.awaited.notified() => true,
                    () = tokio::time::sleep(pause) => true,
                };
        if is_due {
            block_in_place(|| index.commit(&changes::cursor(&app, taken)))?;
            progress.stored.send_replace(taken);
            progress.committed.send_replace(taken);
            uncommitted = None;
        }
    }
}

/// Merges segments, and then gives up the writer. If this is cut short, the merge under way goes on.
async fn rest(app: &App) -> Result<()> {
    let index = &app.indexes.keywords;
    loop {
        let alone = app.indexes.merging.clone().lock_owned().await;
        let Some(merge) = block_in_place(|| index.consolidate())? else { break };
        let merged = tokio::spawn(merge.inspect(|_| drop(alone))).await?;
        index.stop_reading();
        // A deletion or another merge may have taken one of its segments.
        if merged.inspect_err(|error| tracing::debug!("{error}")).is_err() {
            break;
        }
    }
    app.indexes.handover.clear();
    block_in_place(|| {
        index.stop_writing();
        kcap_memory::release();
    });
    Ok(())
}

/// Empties the index, and logs all of history as changes for it to take, newest session first.
async fn start_over(app: &App) -> Result<i64> {
    let mut write = Write::begin(app).await?;
    let start = write.last_change();
    let sql =
        "select t.session, t.id, t.agent_id is null, t.next_event from threads t join sessions s on s.id = t.session
               order by s.last_activity_at desc nulls last, t.id";
    for (session, thread, is_main, length) in
        sqlx::query_as::<_, (i32, i32, bool, i32)>(sql).fetch_all(write.db()).await?
    {
        write.events_changed(ChangeKind::Reindex, session, thread, &(0..length).collect::<Vec<_>>());
        if is_main {
            write.session_changed(ChangeKind::Described, session);
        }
    }
    app.indexes.progress.rebuilt_at.send_replace(write.last_change());
    block_in_place(|| app.indexes.keywords.clear())?;
    write.commit().await?;
    block_in_place(|| app.indexes.keywords.commit(&changes::cursor(app, start)))?;
    Ok(start)
}

/// The next changes, up to a modest number of events.
async fn next_step(db: &mut PgConnection, after: i64) -> Result<Vec<Change>> {
    let mut step = changes::after(db, after, MOST_EVENTS_IN_CHANGE as i64).await?;
    let mut events = 0;
    step.retain(|change| {
        let fits = events < STEP_EVENTS;
        events += change.last_event - change.first_event + 1;
        fits
    });
    Ok(step)
}

/// Returns how much text was added, or `None` if the changes meant nothing to the index.
async fn apply(app: &App, db: &mut PgConnection, step: &[Change]) -> Result<Option<usize>> {
    let mut documents = documents(app, db, step).await?;
    let described: Vec<i32> =
        step.iter().filter(|change| change.kind == ChangeKind::Described).map(|change| change.session).collect();
    let descriptions = descriptions(db, &described).await?;

    let (index, mut bytes) = (&app.indexes.keywords, 0);
    block_in_place(|| {
        for change in step {
            match change.kind {
                ChangeKind::Revised | ChangeKind::Retracted => {
                    (change.first_event..=change.last_event).try_for_each(|event| index.remove(change.thread, event))?
                }
                ChangeKind::Cleared | ChangeKind::Deleted => {
                    index.remove_session(change.session)?;
                    app.indexes.meaning.change(|vectors| vectors.remove(|place| place.session == change.session));
                }
                ChangeKind::Described => {
                    index.remove(change.session, DESCRIPTION)?;
                    if let Some((session, at, text)) =
                        descriptions.iter().find(|(session, ..)| *session == change.session).cloned()
                    {
                        let place = Place { session, thread: session, turn: 0, index: DESCRIPTION };
                        index.add(Document { place, kind: None, at, tool: None, failed: false, text })?;
                    }
                }
                ChangeKind::Appended | ChangeKind::Reindex | ChangeKind::Session => {}
            }
            for document in added(change).filter_map(|event| documents.get_mut(&(change.thread, event))?.pop()) {
                bytes += document.text.len();
                index.add(document)?;
            }
        }
        Ok(step.iter().any(|change| change.kind != ChangeKind::Session).then_some(bytes))
    })
}

/// The indexes of the events that a change adds to the index.
fn added(change: &Change) -> impl Iterator<Item = i32> {
    let adds = matches!(change.kind, ChangeKind::Appended | ChangeKind::Revised | ChangeKind::Reindex);
    (change.first_event..=change.last_event).filter(move |_| adds)
}

/// By thread and index, a document for each time that the changes add an event.
async fn documents(app: &App, db: &mut PgConnection, step: &[Change]) -> Result<HashMap<(i32, i32), Vec<Document>>> {
    let (mut found, mut missing) = (Vec::new(), Vec::<Span>::new());
    for (thread, index) in step.iter().flat_map(|change| added(change).map(|index| (change.thread, index))) {
        match (app.indexes.handover.take(thread, index), missing.last_mut()) {
            (Some(document), _) => found.push(document),
            (None, Some(span)) if (span.thread, span.last + 1) == (thread, index) => span.last = index,
            (None, _) => missing.push(Span::one(thread, index)),
        }
    }
    found.extend(events::read_on(db, &missing).await?.into_iter().map(document));
    let mut documents = HashMap::<_, Vec<_>>::new();
    for document in found {
        documents.entry((document.place.thread, document.place.index)).or_default().push(document);
    }
    Ok(documents)
}

fn document(Located { session, thread, event, .. }: Located) -> Document {
    let place = Place { session, thread, turn: event.turn_index, index: event.index };
    Document {
        place,
        kind: Some(event.kind),
        at: event.timestamp,
        tool: event.tool,
        failed: event.is_error,
        text: event.text,
    }
}

/// What has been written about each session, if anything: its title, tags, note and outcome.
pub(super) async fn descriptions(db: impl PgExecutor<'_>, sessions: &[i32]) -> Result<Vec<(i32, Time, String)>> {
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "select * from (
                   select s.id, coalesce(s.started_at, s.active_until), concat_ws(E'\\n',
                       coalesce(a.title, s.renamed, s.agent_title, a.generated_title), nullif(array_to_string(a.tags, ' '), ''), a.note, a.outcome,
                       (select string_agg(prose, E'\\n' order by turn) from turn_summaries where session = s.id)
                   ) as text
                   from sessions s left join annotations a on a.session = s.id where s.id = any($1)
               ) d where text <> ''";
    Ok(sqlx::query_as(sql).bind(sessions).fetch_all(db).await?)
}
