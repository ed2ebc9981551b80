//! The archive: each source's records, numbered from 0 and compressed in blocks.

mod blocks;
mod read;
pub(crate) mod repack;
mod source;

pub use blocks::{Block, Blocks, Packer, records};
pub use read::{Records, Walk};
pub use source::{Precedence, Source};
