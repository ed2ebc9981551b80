//! Archiving parcels, each exactly once.

use std::collections::{BTreeSet, HashMap, HashSet};

use kcap_api::ingest::{Position, Receipt, SourceCursor, SourceKind};
use tokio::task::block_in_place;

use super::Parcel;
use crate::{
    ApiError, App, Result,
    archive::{Blocks, Precedence, Source},
    changes::{ChangeKind, Write},
    custody, db,
    projection::{Decoded, Projection, decode, decode_block, rebuild},
};

/// Stores parcels, and returns once that has committed.
pub async fn store(app: &App, parcels: Vec<Parcel>) -> Result<Vec<Receipt>> {
    let mut write = Write::begin(app).await?;
    let receipts = store_in(app, &mut write, parcels).await?;
    write.commit().await?;
    Ok(receipts)
}

/// Stores parcels as part of a larger transaction.
pub async fn store_in(app: &App, write: &mut Write, parcels: Vec<Parcel>) -> Result<Vec<Receipt>> {
    let mut intake = Intake::load(write, &parcels).await?;
    let receipts =
        block_in_place(|| parcels.into_iter().map(|parcel| intake.take(write, parcel)).collect::<Result<_>>())?;

    let Intake { mut decoded, projection, sources, changed, blocks, spills, outranked, .. } = intake;
    projection.apply(app, write, std::mem::take(&mut decoded.entries)).await?;
    db::upsert(write.db(), "sources", changed.iter().map(|key| &sources[key])).await?;
    blocks.store(write.db()).await?;
    decoded.save_unread(write).await?;
    custody::label_new_sessions(write).await?;
    announce_spills(write, spills).await?;
    for session in outranked {
        rebuild::session(app, write, session).await?;
    }
    Ok(receipts)
}

struct Intake {
    deleted: HashSet<String>,
    sources: HashMap<String, Source>,
    /// The best precedence among each thread's transcripts.
    projected: HashMap<(i32, Option<String>), Precedence>,
    projection: Projection,
    changed: BTreeSet<String>,
    blocks: Blocks,
    decoded: Decoded,
    /// Each with its session.
    spills: Vec<(i32, String)>,
    /// Sessions whose events came from a transcript that a better one now replaces.
    outranked: BTreeSet<i32>,
}

impl Intake {
    async fn load(write: &mut Write, parcels: &[Parcel]) -> Result<Self> {
        let sessions: Vec<String> = parcels.iter().map(|parcel| parcel.shipment.session_id.key()).collect();
        let keys: Vec<&str> = parcels.iter().map(|parcel| parcel.shipment.key.as_str()).collect();
        let sql = "select session_key from tombstones where session_key = any($1)";
        let deleted: Vec<String> = sqlx::query_scalar(sql).bind(&sessions).fetch_all(write.db()).await?;
        let sources: Vec<Source> =
            sqlx::query_as("select * from sources where key = any($1)").bind(keys).fetch_all(write.db()).await?;
        let projection =
            Projection::load(write, &sessions, sources.iter().map(|source| source.session).collect()).await?;
        let sql = "select session, replace(agent_id, '-', ''), min(precedence) from sources
                   where kind = 'transcript' and session = any($1) group by 1, 2";
        let projected: Vec<(i32, Option<String>, Precedence)> =
            sqlx::query_as(sql).bind(projection.session_ids()).fetch_all(write.db()).await?;
        Ok(Self {
            deleted: deleted.into_iter().collect(),
            sources: sources.into_iter().map(|source| (source.key.clone(), source)).collect(),
            projected: projected.into_iter().map(|(session, thread, best)| ((session, thread), best)).collect(),
            projection,
            changed: BTreeSet::new(),
            blocks: Blocks::default(),
            decoded: Decoded::default(),
            spills: Vec::new(),
            outranked: BTreeSet::new(),
        })
    }

    fn take(&mut self, write: &mut Write, parcel: Parcel) -> Result<Receipt> {
        let Parcel { shipment, precedence, lines, records, mut blocks } = parcel;
        if self.deleted.contains(&shipment.session_id.key()) {
            return Ok(Receipt::Deleted);
        }
        let count = i32::try_from(shipment.records).map_err(ApiError::internal)?;
        let stored = self.sources.get(&shipment.key);
        let end = stored.map(|source| source.at).unwrap_or_default();
        let at = shipment.at.unwrap_or(end);
        let restarts = stored.is_some() && at == Position { generation: end.generation + 1, position: 0 };
        if at != end && !restarts {
            let is_repeat = at.generation == end.generation && (0..=end.position - count).contains(&at.position);
            let nothing = || SourceCursor { key: shipment.key.clone(), ..SourceCursor::default() };
            return Ok(if is_repeat {
                Receipt::Duplicate
            } else {
                Receipt::Conflict { stored: stored.map_or_else(nothing, Source::cursor) }
            });
        }

        // A source stays with the session that it first named.
        let named = || self.projection.session(write, &shipment.session_id, &shipment.vendor);
        let session = stored.map(|source| source.session).unwrap_or_else(named);
        let is_alike = stored.is_none_or(|source| (&source.vendor, source.kind) == (&shipment.vendor, shipment.kind));
        let source = self.sources.entry(shipment.key.clone()).or_insert_with(|| Source {
            id: write.new_id(),
            key: shipment.key.clone(),
            session,
            vendor: shipment.vendor,
            agent_id: shipment.agent_id,
            kind: shipment.kind,
            precedence,
            at,
            records: 0,
            stamp: String::new(),
            cursor: String::new(),
            state: Vec::new(),
            first_at: None,
            last_at: None,
        });
        if restarts {
            source.rewind();
        }
        let modified_at = source.last_at.is_none().then_some(shipment.modified_at);
        for block in &mut blocks {
            block.lines =
                lines.as_ref().map(|lines| lines[block.first_record as usize..][..block.records as usize].to_vec());
            block.first_record += source.records;
            (block.source, block.generation, block.modified_at) = (source.id, at.generation, modified_at);
        }

        let mut is_projected = true;
        if source.kind == SourceKind::Transcript {
            let best = self.projected.entry((session, source.thread_name())).or_insert(source.precedence);
            if source.precedence < *best {
                *best = source.precedence;
                self.outranked.insert(session);
            }
            is_projected = source.precedence == *best;
        } else if source.kind == SourceKind::Spill && count > 0 {
            self.spills.push((session, source.key.rsplit('/').next().unwrap_or_default().to_owned()));
        }
        let unread = match records.filter(|_| is_alike) {
            _ if !is_projected => 0,
            Some(records) => decode(source, (source.records..).zip(records), modified_at, &mut self.decoded),
            None => blocks.iter().map(|block| decode_block(source, block, &mut self.decoded)).sum::<Result<_>>()?,
        };
        blocks.into_iter().for_each(|block| self.blocks.push(block));

        source.records += count;
        source.at = Position { position: at.position + count, ..at };
        (source.stamp, source.cursor) = (shipment.stamp, shipment.cursor);
        self.changed.insert(shipment.key);
        Ok(Receipt::Stored { unread })
    }
}

/// An event whose whole text has only now arrived counts as revised.
async fn announce_spills(write: &mut Write, spills: Vec<(i32, String)>) -> Result<()> {
    if spills.is_empty() {
        return Ok(());
    }
    let (sessions, names): (Vec<_>, Vec<_>) = spills.into_iter().unzip();
    let sql = "select distinct t.session, t.id, e.seq from unnest($1::integer[], $2::text[]) w (session, name)
               join threads t using (session) join events e on e.thread = t.id and e.spill = w.name";
    let events: Vec<(i32, i32, i32)> = sqlx::query_as(sql).bind(sessions).bind(names).fetch_all(write.db()).await?;
    for (session, thread, seq) in events {
        write.events_changed(ChangeKind::Revised, session, thread, &[seq]);
    }
    Ok(())
}
