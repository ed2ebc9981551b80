//! Packing records into blocks.

use std::{cell::RefCell, fmt::Display};

use kcap_api::Time;
use sqlx::PgConnection;
use zstd::{
    bulk::{Compressor, Decompressor},
    zstd_safe::CParameter,
};

use crate::{ApiError, Result, db::Rows};

/// Showing one event costs one block, and larger blocks compress barely better.
pub(super) const BLOCK_BYTES: usize = 128 << 10;

#[derive(Debug, Clone, Default, sqlx::FromRow)]
pub struct Block {
    pub source: i32,
    pub first_record: i32,
    pub records: i32,
    pub generation: i32,
    pub raw_bytes: i32,
    pub modified_at: Option<Time>,
    pub lines: Option<Vec<i32>>,
    pub data: Vec<u8>,
}

impl Block {
    /// Its records, each ending in a newline.
    pub fn unpack(&self) -> Result<String> {
        String::from_utf8(self.unpack_bytes()?).map_err(|cause| self.damage(cause))
    }

    pub(super) fn unpack_bytes(&self) -> Result<Vec<u8>> {
        thread_local! {
            // Making one takes a fifth as long as unpacking a block.
            static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
        }
        let bytes = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&self.data, self.raw_bytes as usize));
        bytes.map_err(|cause| self.damage(cause))
    }

    pub(super) fn damage(&self, cause: impl Display) -> ApiError {
        let (source, record) = (self.source, self.first_record);
        ApiError::internal(format!("the archive is damaged at record {record} of source {source}: {cause}"))
    }
}

/// Splits text at each newline, several times faster than `str::split_terminator` does.
pub fn records(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', text.as_bytes()).or((!text.is_empty()).then_some(text.len()))?;
        let record = &text[..end];
        text = text.get(end + 1..).unwrap_or_default();
        Some(record)
    })
}

pub struct Packer(Compressor<'static>);

impl Packer {
    pub fn new(level: i32) -> Result<Self> {
        let mut compressor = Compressor::new(level)?;
        compressor.set_parameter(CParameter::ChecksumFlag(true))?;
        Ok(Self(compressor))
    }

    /// One block's data.
    pub fn compress(&mut self, text: &str) -> Result<Vec<u8>> {
        let mut data = self.0.compress(text.as_bytes())?;
        data.shrink_to_fit();
        Ok(data)
    }

    /// Packs newline-ended records. The blocks' records are numbered from 0, and belong to no source yet.
    pub fn pack(&mut self, mut text: &str) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        let mut first_record = 0;
        while !text.is_empty() {
            let beyond = text.as_bytes().get(BLOCK_BYTES..).and_then(|rest| memchr::memchr(b'\n', rest));
            let (piece, rest) = text.split_at(beyond.map_or(text.len(), |newline| BLOCK_BYTES + newline + 1));
            let records = memchr::memchr_iter(b'\n', piece.as_bytes()).count() as i32;
            let data = self.compress(piece)?;
            blocks.push(Block { first_record, records, raw_bytes: piece.len() as i32, data, ..Block::default() });
            first_record += records;
            text = rest;
        }
        Ok(blocks)
    }
}

/// Blocks on their way into the archive.
pub struct Blocks(Rows);

impl Default for Blocks {
    fn default() -> Self {
        Self(Rows::of("blocks (source, first_record, records, generation, raw_bytes, modified_at, lines, data)"))
    }
}

impl Blocks {
    pub fn push(&mut self, block: Block) {
        let row = self.0.row().put(block.source).put(block.first_record).put(block.records).put(block.generation);
        row.put(block.raw_bytes).put(block.modified_at).put(block.lines).put(block.data);
    }

    pub async fn store(self, db: &mut PgConnection) -> Result<()> {
        self.0.copy(db).await
    }
}
