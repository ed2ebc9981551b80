//! The part of a list that a query asks for.

use sqlx::{Postgres, QueryBuilder};

pub struct Window {
    limit: i64,
    offset: i64,
}

impl Window {
    pub fn new(limit: i64, most: i64, offset: Option<i64>) -> Self {
        Self { limit: limit.clamp(1, most), offset: offset.unwrap_or(0).clamp(0, 1 << 30) }
    }

    /// Asks for one row more, which tells whether there is another page.
    pub fn push(&self, sql: &mut QueryBuilder<Postgres>) {
        sql.push(" limit ").push_bind(self.limit + 1).push(" offset ").push_bind(self.offset);
    }

    /// Drops that row, and returns the offset of the next page if there is one.
    pub fn cut<T>(&self, rows: &mut Vec<T>) -> Option<i64> {
        let next = (rows.len() as i64 > self.limit).then_some(self.offset + self.limit);
        rows.truncate(self.limit as usize);
        next
    }
}
