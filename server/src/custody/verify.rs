//! Checking every block of the archive against its checksum, and every source for gaps.

use kcap_api::{
    SessionId,
    custody::{Damage, Verification},
};
use tokio::task::block_in_place;

use crate::{App, Result, archive};

pub async fn verify(app: &App) -> Result<Verification> {
    // One snapshot, so that recording and repacking meanwhile look like no gap.
    let mut tx = app.db.begin_with("begin isolation level repeatable read read only").await?;
    let sql =
        "select o.id, o.key, o.records, s.session_id from sources o join sessions s on s.id = o.session order by o.id";
    let sources: Vec<(i32, String, i32, SessionId)> = sqlx::query_as(sql).fetch_all(&mut *tx).await?;
    let mut found = Verification { sources: sources.len() as i64, ..Verification::default() };
    for (source, key, records, session_id) in sources {
        let mut report = |record: i32, problem: &str| {
            let (session_id, source) = (session_id.clone(), key.clone());
            found.damage.push(Damage { session_id, source, first_record: record + 1, problem: problem.into() });
        };
        let (mut walk, mut next) = (archive::Walk::of(source), 0);
        while next < records
            && let Some(blocks) = walk.next(&mut *tx).await?
        {
            block_in_place(|| {
                for block in &blocks {
                    if block.first_record != next {
                        report(next, "records are missing");
                    }
                    match block.unpack().map(|text| memchr::memchr_iter(b'\n', text.as_bytes()).count()) {
                        Ok(count) if count == block.records as usize => found.records += count as i64,
                        Ok(_) => report(block.first_record, "a block has the wrong number of records"),
                        Err(_) => report(block.first_record, "a block does not match its checksum"),
                    }
                    next = block.first_record + block.records.max(1);
                }
            });
            found.blocks += blocks.len() as i64;
        }
        if next != records {
            report(next.min(records), "records are missing");
        }
    }
    Ok(found)
}
