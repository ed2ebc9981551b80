//! Reading records back.

use kcap_api::Vendor;
use sqlx::PgExecutor;

use super::Block;
use crate::Result;

/// Records this close together are fetched as one range, which saves looking each one's block up.
const NEAR: i32 = 8;

/// The blocks that hold some chosen records. One at a time is unpacked, so read them in order where you can.
#[derive(Default)]
pub struct Records {
    blocks: Vec<Block>,
    /// The agent that wrote each.
    vendors: Vec<Vendor>,
    /// The index of the unpacked block, its text, and where each of its records ends.
    open: Option<usize>,
    text: Vec<u8>,
    ends: Vec<usize>,
}

#[derive(sqlx::FromRow)]
struct Written {
    #[sqlx(flatten)]
    block: Block,
    vendor: Vendor,
}

impl Records {
    /// Fetches each `(source, record)`.
    pub async fn fetch(db: impl PgExecutor<'_>, mut wanted: Vec<(i32, i32)>) -> Result<Self> {
        if wanted.is_empty() {
            return Ok(Self::default());
        }
        wanted.sort_unstable();
        let ranges = || wanted.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= NEAR);
        let mut found: Vec<Written> = sqlx::query_as(
            "select b.*, (select vendor from sources where id = b.source) as vendor from (
                 select distinct w.source, k.first_record
                 from unnest($1::integer[], $2::integer[], $3::integer[]) w (source, first, last),
                 lateral (
                     select first_record from blocks
                     where source = w.source and first_record <= w.last and first_record >=
                         (select max(first_record) from blocks where source = w.source and first_record <= w.first)
                     offset 0
                 ) k
             ) w, lateral (select * from blocks where source = w.source and first_record = w.first_record offset 0) b",
        )
        .bind(ranges().map(|range| range[0].0).collect::<Vec<_>>())
        .bind(ranges().map(|range| range[0].1).collect::<Vec<_>>())
        .bind(ranges().map(|range| range[range.len() - 1].1).collect::<Vec<_>>())
        .fetch_all(db)
        .await?;
        found.sort_unstable_by_key(|Written { block, .. }| (block.source, block.first_record));
        let (blocks, vendors) = found.into_iter().map(|Written { block, vendor }| (block, vendor)).unzip();
        Ok(Self { blocks, vendors, ..Self::default() })
    }

    /// How much there is to unpack.
    pub fn bytes(&self) -> usize {
        self.blocks.iter().map(|block| block.raw_bytes as usize).sum()
    }

    /// `None` if its session has been deleted since it was cited.
    pub fn get(&mut self, source: i32, record: i32) -> Result<Option<&str>> {
        Ok(self.with_vendor(source, record)?.map(|(_, text)| text))
    }

    /// As [`Self::get`], with the agent that wrote it.
    pub fn with_vendor(&mut self, source: i32, record: i32) -> Result<Option<(&Vendor, &str)>> {
        let after = self.blocks.partition_point(|block| (block.source, block.first_record) <= (source, record));
        let Some(index) = after.checked_sub(1) else { return Ok(None) };
        let block = &self.blocks[index];
        if block.source != source || record >= block.first_record + block.records {
            return Ok(None);
        }
        if self.open != Some(index) {
            self.text = block.unpack_bytes()?;
            self.ends = memchr::memchr_iter(b'\n', &self.text).collect();
            self.open = Some(index);
        }
        let Self { text, ends, vendors, .. } = self;
        let place = (record - block.first_record) as usize;
        let end = *ends.get(place).ok_or_else(|| block.damage("the block is short"))?;
        let start = place.checked_sub(1).map_or(0, |before| ends[before] + 1);
        let record = str::from_utf8(&text[start..end]).map_err(|cause| block.damage(cause))?;
        Ok(Some((&vendors[index], record)))
    }
}

/// Goes through a source's blocks in order.
pub struct Walk {
    pub source: i32,
    /// The first record that has not been returned.
    pub record: i32,
}

impl Walk {
    pub fn of(source: i32) -> Self {
        Self { source, record: 0 }
    }

    /// The next few megabytes of blocks.
    pub async fn next(&mut self, db: impl PgExecutor<'_>) -> Result<Option<Vec<Block>>> {
        let sql = "select * from (
                       select *, sum(raw_bytes) over (order by first_record) - raw_bytes as bytes_before
                       from blocks where source = $1 and first_record >= $2 order by first_record limit 1000
                   ) b where bytes_before < 4 << 20 order by first_record";
        let blocks: Vec<Block> = sqlx::query_as(sql).bind(self.source).bind(self.record).fetch_all(db).await?;
        let Some(last) = blocks.last() else { return Ok(None) };
        // A damaged block that claims no records must not be read for ever.
        self.record = last.first_record + last.records.max(1);
        Ok(Some(blocks))
    }
}
