//! Deriving a session again from the archive alone.

use std::collections::{BTreeMap, HashMap};

use kcap_api::{Time, ingest::SourceKind, status::RebuildProgress};
use tokio::task::block_in_place;

use super::{Decoded, Projection, Record, VERSION, decode, decode_block, forks, session::SessionRow};
use crate::{
    App, Result,
    archive::{self, Records, Source},
    changes::{ChangeKind, Write},
    db,
};

/// Asks for every session to be derived again.
pub async fn request(app: &App) -> Result<()> {
    let mut write = Write::begin(app).await?;
    sqlx::query("update sessions set projection = 0").execute(write.db()).await?;
    write.commit().await?;
    app.rebuild_due.notify_one();
    Ok(())
}

pub async fn progress(app: &App) -> Result<Option<RebuildProgress>> {
    let sql = "select count(*) filter (where projection = $1), count(*) from sessions";
    let (sessions_done, sessions_total) = sqlx::query_as(sql).bind(VERSION).fetch_one(&app.db).await?;
    Ok((sessions_done < sessions_total).then_some(RebuildProgress { sessions_done, sessions_total }))
}

/// Rebuilds outdated sessions, newest first and one to a transaction, so that recording and reading go on.
pub(crate) async fn work(app: App) -> Result<()> {
    loop {
        let sql = "select id from sessions where projection <> $1 order by last_activity_at desc nulls last";
        let mut failure = None;
        for id in sqlx::query_scalar(sql).bind(VERSION).fetch_all(&app.db).await? {
            let mut write = Write::begin(&app).await?;
            match session(&app, &mut write, id).await {
                Ok(()) => write.commit().await?,
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(()), Err)?;
        app.rebuild_due.notified().await;
    }
}

/// Replaces everything that was derived for one session.
pub(crate) async fn session(app: &App, write: &mut Write, id: i32) -> Result<()> {
    let sql = "select * from sessions where id = $1";
    let Some(old) = sqlx::query_as::<_, SessionRow>(sql).bind(id).fetch_optional(write.db()).await? else {
        return Ok(());
    };
    let relatives = clear(write, id).await?;
    db::upsert(write.db(), "sessions", [SessionRow::new(id, old.session_id, old.vendor)]).await?;
    write.session_changed(ChangeKind::Cleared, id);

    let sql = "select * from sources where session = $1 and kind <> 'spill' order by id";
    let sources: Vec<Source> = sqlx::query_as(sql).bind(id).fetch_all(write.db()).await?;
    let mut best = HashMap::new();
    for source in sources.iter().filter(|source| source.kind == SourceKind::Transcript) {
        let precedence = best.entry(source.thread_name()).or_insert(source.precedence);
        *precedence = source.precedence.min(*precedence);
    }
    for mut source in sources {
        if source.kind != SourceKind::Transcript || best[&source.thread_name()] == source.precedence {
            source.rewind();
            Replay { app, write, source: &mut source }.run().await?;
            db::upsert(write.db(), "sources", [source]).await?;
        }
    }
    if relatives.len() > 1 { forks::settle(write, &relatives).await } else { Ok(()) }
}

/// Deletes a session's derived rows, and returns the sessions whose billing that may change.
pub(crate) async fn clear(write: &mut Write, session: i32) -> Result<Vec<i32>> {
    let relatives = forks::relatives(write, &[session]).await?;
    for sql in [
        "delete from events where thread = any(array(select id from threads where session = $1))",
        "delete from edits where thread = any(array(select id from threads where session = $1))",
        "delete from calls where thread = any(array(select id from threads where session = $1))",
        "delete from usage_slots where session = $1",
        "delete from session_spend where session = $1",
        "delete from unread where source = any(array(select id from sources where session = $1))",
        "delete from threads where session = $1",
        "update sessions set origin = null where id = $1",
    ] {
        sqlx::query(sql).bind(session).execute(write.db()).await?;
    }
    Ok(relatives)
}

struct Replay<'a> {
    app: &'a App,
    write: &'a mut Write,
    source: &'a mut Source,
}

impl Replay<'_> {
    async fn run(mut self) -> Result<()> {
        let sql = "select first_record, lines, modified_at from blocks where source = $1 and lines is not null order by first_record";
        let numbered: Vec<_> = sqlx::query_as(sql).bind(self.source.id).fetch_all(self.write.db()).await?;
        if numbered.is_empty() { self.in_stored_order().await } else { self.in_line_order(numbered).await }
    }

    async fn in_stored_order(&mut self) -> Result<()> {
        let (mut walk, mut generation) = (archive::Walk::of(self.source.id), 0);
        while let Some(blocks) = walk.next(self.write.db()).await? {
            let mut decoded = Decoded::default();
            block_in_place(|| {
                blocks.iter().try_for_each(|block| {
                    if std::mem::replace(&mut generation, block.generation) != block.generation {
                        self.source.rewind();
                    }
                    decode_block(self.source, block, &mut decoded).map(drop)
                })
            })?;
            self.project(decoded).await?;
        }
        Ok(())
    }

    /// Where a line was sent twice, the later one replaced a placeholder.
    async fn in_line_order(&mut self, blocks: Vec<(i32, Vec<i32>, Option<Time>)>) -> Result<()> {
        let numbered =
            |(first, lines, at): (i32, Vec<i32>, _)| lines.into_iter().zip((first..).map(move |record| (record, at)));
        let by_line: BTreeMap<i32, (i32, Option<Time>)> = blocks.into_iter().flat_map(numbered).collect();
        let (order, id): (Vec<_>, _) = (by_line.into_values().collect(), self.source.id);
        for page in order.chunks(500) {
            let mut records =
                Records::fetch(self.write.db(), page.iter().map(|(record, _)| (id, *record)).collect()).await?;
            let mut decoded = Decoded::default();
            for &(number, modified_at) in page {
                let record = records
                    .get(id, number)?
                    .map(|record| (number, Record::read(&self.source.vendor, self.source.kind, record)));
                decode(self.source, record.into_iter(), modified_at, &mut decoded);
            }
            self.project(decoded).await?;
        }
        Ok(())
    }

    async fn project(&mut self, decoded: Decoded) -> Result<()> {
        decoded.save_unread(self.write).await?;
        Projection::load(self.write, &[], vec![self.source.session])
            .await?
            .apply(self.app, self.write, decoded.entries)
            .await
    }
}
