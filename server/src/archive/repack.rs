//! Joining the tiny blocks that live recording writes, which compress badly.

use tokio::task::block_in_place;

use super::{Block, Blocks, Packer, blocks::BLOCK_BYTES};
use crate::{App, Result, changes::Write};

/// Nobody waits for this, so it can compress harder than ingest does.
const LEVEL: i32 = 3;
const SMALL: i32 = BLOCK_BYTES as i32 / 2;
/// With fewer small blocks than this, a source is not worth rewriting.
const FEWEST: i64 = 8;

pub async fn run(app: &App) -> Result<()> {
    let sql = "select source from blocks where raw_bytes < $1 and modified_at is null and lines is null
               group by source having count(*) >= $2";
    for source in sqlx::query_scalar(sql).bind(SMALL).bind(FEWEST).fetch_all(&app.db).await? {
        let mut from = Some(0);
        while let Some(record) = from {
            from = repack_from(app, source, record).await?;
        }
    }
    Ok(())
}

/// Repacks a bounded stretch of one source, and says where the next begins.
async fn repack_from(app: &App, source: i32, record: i32) -> Result<Option<i32>> {
    const STRETCH: usize = 512;
    let mut write = Write::begin(app).await?;
    let sql = "select * from blocks where source = $1 and first_record >= $2 and raw_bytes < $3 and lines is null
               order by first_record limit $4";
    let small: Vec<Block> =
        sqlx::query_as(sql).bind(source).bind(record).bind(SMALL).bind(STRETCH as i64).fetch_all(write.db()).await?;
    let joins = |a: &Block, b: &Block| {
        a.first_record + a.records == b.first_record && a.generation == b.generation && b.modified_at.is_none()
    };
    let (mut replaced, mut joined) = (Vec::new(), Blocks::default());
    block_in_place(|| {
        let mut packer = Packer::new(LEVEL)?;
        for run in small.chunk_by(joins).filter(|run| run.len() > 1) {
            let text = run.iter().map(Block::unpack).collect::<Result<String>>()?;
            let Block { first_record: start, generation, modified_at, .. } = run[0];
            for block in packer.pack(&text)? {
                joined.push(Block {
                    source,
                    first_record: start + block.first_record,
                    generation,
                    modified_at,
                    ..block
                });
            }
            replaced.extend(run.iter().map(|block| block.first_record));
        }
        Result::<()>::Ok(())
    })?;
    sqlx::query("delete from blocks where source = $1 and first_record = any($2)")
        .bind(source)
        .bind(replaced)
        .execute(write.db())
        .await?;
    joined.store(write.db()).await?;
    write.commit().await?;
    Ok(small.get(STRETCH - 1).map(|last| last.first_record + last.records))
}
