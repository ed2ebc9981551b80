//! Embedding turns in the background, newest first, from a queue that ingest fills.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use kcap_api::{
    EventKind, Time,
    status::{Embeddings, VectorState},
};
use kcap_search::{Embedded, Embedder, Place, Purpose, Vector};

use crate::{
    ApiError, App, Result,
    changes::Write,
    db::Rows,
    sessions::events::{self, Span},
};

/// What people and agents said to each other. Tool traffic is nine tenths of the text, and keywords serve it better.
const EMBEDDED: [EventKind; 3] = [EventKind::UserMessage, EventKind::Task, EventKind::AssistantMessage];
const TURNS_AT_A_TIME: i64 = 8;
/// Embedding waits for this long a gap between requests, but not for ever.
const LULL: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub(crate) fn is_embedded(kind: EventKind) -> bool {
    EMBEDDED.contains(&kind)
}

/// Queues each `(thread, turn, time)`, if a model is configured.
pub(crate) async fn queue_turns(app: &App, write: &mut Write, turns: Vec<(i32, i32, Time)>) -> Result<()> {
    if app.indexes.meaning.current.is_none() || turns.is_empty() {
        return Ok(());
    }
    let turns: BTreeMap<_, _> = turns.into_iter().map(|(thread, turn, at)| ((thread, turn), at)).collect();
    sqlx::query(
        "insert into embedding_queue as q select * from unnest($1::integer[], $2::integer[], $3::timestamptz[])
         on conflict (thread, turn) do update set at = excluded.at, version = q.version + 1",
    )
    .bind(turns.keys().map(|turn| turn.0).collect::<Vec<_>>())
    .bind(turns.keys().map(|turn| turn.1).collect::<Vec<_>>())
    .bind(turns.values().copied().collect::<Vec<_>>())
    .execute(write.db())
    .await?;
    Ok(())
}

/// At start: if the configured model has changed, queues all of history, and keeps the old one answering meanwhile.
pub(crate) async fn adopt_model(app: &App) -> Result<()> {
    let meaning = &app.indexes.meaning;
    let name = meaning.current.as_ref().map(|model| model.name.clone());
    let mut tx = app.db.begin().await?;
    let (was, answered): (Option<String>, Option<String>) =
        sqlx::query_as("select model, searching_with from embedding_state").fetch_one(&mut *tx).await?;
    if was != name {
        sqlx::query("delete from embedding_queue").execute(&mut *tx).await?;
        let sql = "insert into embedding_queue select thread, turn, max(at) from events where $1 and kind = any($2) group by thread, turn";
        sqlx::query(sql).bind(name.is_some()).bind(EMBEDDED.map(<&str>::from)).execute(&mut *tx).await?;
    }
    let previous = meaning.previous.clone().filter(|model| name.is_some() && Some(&model.name) == answered.as_ref());
    let searching_with = previous.or(meaning.current.clone());
    let sql = "update embedding_state set model = $1, searching_with = $2";
    sqlx::query(sql).bind(name).bind(searching_with.as_ref().map(|model| &model.name)).execute(&mut *tx).await?;
    tx.commit().await?;
    meaning.search_with(searching_with);
    Ok(())
}

pub(crate) async fn embed_turns(app: App) -> Result<()> {
    let meaning = &app.indexes.meaning;
    let Some(model) = &meaning.current else { return Ok(()) };
    let mut head = app.head.subscribe();
    loop {
        head.mark_unchanged();
        app.traffic.lull(LULL, LONGEST_WAIT).await;
        let sql = "select thread, turn, version from embedding_queue order by at desc limit $1";
        let turns: Vec<(i32, i32, i32)> = sqlx::query_as(sql).bind(TURNS_AT_A_TIME).fetch_all(&app.db).await?;
        if turns.is_empty() {
            finish_switch(&app, model).await?;
            let _ = head.changed().await;
            continue;
        }
        let outcome = embed(&app, model, &turns).await;
        let mut health = meaning.health();
        match outcome {
            Ok(()) => (health.state, health.last_stored_at) = (VectorState::Ok, Some(Time::now())),
            Err(error) => {
                (health.state, health.last_failure_at, health.last_failure) =
                    (VectorState::Failing, Some(Time::now()), Some(error.to_string()));
                return Err(error);
            }
        }
    }
}

/// Once all of history has the new model's vectors, searches use them and the old ones go.
async fn finish_switch(app: &App, model: &std::sync::Arc<Embedder>) -> Result<()> {
    let meaning = &app.indexes.meaning;
    if meaning.is_switching() {
        let _loading = meaning.loading.lock().await;
        sqlx::query("update embedding_state set searching_with = model").execute(&app.db).await?;
        meaning.search_with(Some(model.clone()));
        sqlx::query("delete from vectors where model <> $1").bind(&model.name).execute(&app.db).await?;
    }
    Ok(())
}

struct Piece {
    place: Place,
    kind: EventKind,
    at: Time,
    hash: i64,
    text: String,
}

async fn pieces(app: &App, threads: &[i32], turns: &[i32]) -> Result<Vec<Piece>> {
    let sql = "select w.thread, e.first, e.last from unnest($1::integer[], $2::integer[]) w (thread, turn),
               lateral (select min(seq) as first, max(seq) as last from events_of_turn(w.thread, w.turn) having count(*) > 0) e";
    let spans: Vec<(i32, i32, i32)> = sqlx::query_as(sql).bind(threads).bind(turns).fetch_all(&app.db).await?;
    let spans: Vec<_> = spans.into_iter().map(|(thread, first, last)| Span { thread, first, last }).collect();
    let said = events::read(app, &spans, &EMBEDDED).await?;
    let mut pieces = Vec::new();
    for turn in said.chunk_by(|a, b| (a.thread, a.event.turn_index) == (b.thread, b.event.turn_index)) {
        for passage in kcap_search::passages(turn.iter().map(|found| found.event.text.as_str())) {
            let events::Located { session, thread, ref event, .. } = turn[passage.message];
            let place = Place { session, thread, turn: event.turn_index, index: event.index };
            pieces.push(Piece {
                place,
                kind: event.kind,
                at: event.timestamp,
                hash: passage.hash(),
                text: passage.text,
            });
        }
    }
    Ok(pieces)
}

/// A vector for each piece, by hash. New ones are stored as they come, so that none is ever made twice.
async fn vectors(app: &App, model: &Embedder, pieces: &[Piece]) -> Result<HashMap<i64, Vector>> {
    let hashes: Vec<i64> = pieces.iter().map(|piece| piece.hash).collect();
    let sql = "select hash, vector from vectors where model = $1 and hash = any($2) union all (select hash, vector from vectors where model = $1 limit 1)";
    let stored: Vec<(i64, Vec<u8>)> = sqlx::query_as(sql).bind(&model.name).bind(hashes).fetch_all(&app.db).await?;
    let mut vectors: HashMap<_, _> =
        stored.into_iter().map(|(hash, bytes)| (hash, Vector::from_bytes(&bytes))).collect();
    let missing: BTreeMap<i64, &String> = pieces
        .iter()
        .filter(|piece| !vectors.contains_key(&piece.hash))
        .map(|piece| (piece.hash, &piece.text))
        .collect();
    for batch in missing.into_iter().collect::<Vec<_>>().chunks(model.batch_size()) {
        app.traffic.lull(LULL, LONGEST_WAIT).await;
        let made = model.embed(batch.iter().map(|(_, text)| (*text).clone()).collect(), Purpose::Passage).await?;
        let width = vectors.values().chain(&made).next().map(Vector::width);
        if let Some(odd) = made.iter().find(|vector| Some(vector.width()) != width) {
            let (name, odd, width) = (&model.name, odd.width(), width.unwrap_or_default());
            return Err(ApiError::internal(format!(
                "{name} answered with {odd} dimensions, and its other vectors have {width}"
            )));
        }
        let hashes: Vec<i64> = batch.iter().map(|(hash, _)| *hash).collect();
        let sql = "insert into vectors select hash, $1, vector from unnest($2::bigint[], $3::bytea[]) w (hash, vector) on conflict do nothing";
        sqlx::query(sql)
            .bind(&model.name)
            .bind(&hashes)
            .bind(made.iter().map(Vector::to_bytes).collect::<Vec<_>>())
            .execute(&app.db)
            .await?;
        vectors.extend(hashes.into_iter().zip(made));
    }
    Ok(vectors)
}

async fn embed(app: &App, model: &Embedder, queued: &[(i32, i32, i32)]) -> Result<()> {
    let meaning = &app.indexes.meaning;
    let _making = meaning.making.lock().await;
    let (threads, turns): (Vec<i32>, Vec<i32>) = queued.iter().map(|turn| (turn.0, turn.1)).unzip();
    let mut pieces = pieces(app, &threads, &turns).await?;
    let vectors = vectors(app, model, &pieces).await?;

    let _loading = meaning.loading.lock().await;
    let mut write = Write::begin(app).await?;
    let alive: Vec<i32> =
        sqlx::query_scalar("select id from threads where id = any($1)").bind(&threads).fetch_all(write.db()).await?;
    pieces.retain(|piece| alive.contains(&piece.place.thread));
    let sql = "with w as (select * from unnest($1::integer[], $2::integer[], $3::integer[]) w (thread, turn, version)),
               done as (delete from embedding_queue q using w where q.thread = any($1) and (q.thread, q.turn, q.version) = (w.thread, w.turn, w.version))
               delete from passages p using w where p.thread = any($1) and (p.thread, p.turn) = (w.thread, w.turn)";
    sqlx::query(sql)
        .bind(&threads)
        .bind(&turns)
        .bind(queued.iter().map(|turn| turn.2).collect::<Vec<_>>())
        .execute(write.db())
        .await?;
    let mut rows = Rows::of("passages (hash, at, session, thread, turn, seq, kind)");
    for Piece { place, kind, at, hash, .. } in &pieces {
        rows.row().put(hash).put(at).put(place.session).put(place.thread).put(place.turn).put(place.index).put(kind);
    }
    rows.copy(write.db()).await?;
    if !meaning.is_switching() {
        meaning.change(|memory| {
            memory.remove(|place| queued.iter().any(|&(thread, turn, _)| (thread, turn) == (place.thread, place.turn)));
            for Piece { place, kind, at, hash, .. } in pieces {
                memory.add(Embedded { place, kind, at: at.millis(), vector: vectors[&hash].clone() });
            }
        });
    }
    write.commit().await
}

/// Deletes the vectors of text that is gone. While turns are queued, a vector without a passage may be about to get one.
pub(crate) async fn drop_unused_vectors(app: &App, even_if_queued: bool) -> Result<()> {
    let _making = app.indexes.meaning.making.lock().await;
    let sql = "delete from vectors v where ($1 or not exists (select from embedding_queue)) and not exists (select from passages p where p.hash = v.hash)";
    sqlx::query(sql).bind(even_if_queued).execute(&app.db).await?;
    Ok(())
}

pub async fn embeddings(app: &App) -> Result<Embeddings> {
    let meaning = &app.indexes.meaning;
    let Some(model) = &meaning.current else { return Ok(Embeddings::default()) };
    let sql =
        "select count(*) from (select thread, turn from passages except select thread, turn from embedding_queue) done";
    let embedded_turns = sqlx::query_scalar(sql).fetch_one(&app.db).await?;
    let health = meaning.health().clone();
    let state = if health.state == VectorState::Off { VectorState::NotRun } else { health.state };
    let searching_with = meaning.searching_with().map(|model| model.name.clone());
    Ok(Embeddings { state, model: Some(model.name.clone()), searching_with, embedded_turns, ..health })
}
