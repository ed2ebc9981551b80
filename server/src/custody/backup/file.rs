//! A backup's container: a signature, sections, and the SHA-256 of all that.
//!
//! A section is zstd frames, each after its length in four bytes, and ends with a length of 0.

use std::io::{ErrorKind, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use zstd::{bulk::Compressor, zstd_safe::CParameter};

const SIGNATURE: &[u8; 14] = b"kcap backup 1\n";
const PIECE_BYTES: usize = 1 << 20;
/// The archive's blocks, which are most of a backup, are compressed already.
const LEVEL: i32 = 1;
const DAMAGED: &str = "the backup is damaged";

pub struct Writer<W> {
    out: W,
    digest: Sha256,
    compressor: Compressor<'static>,
    piece: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Result<Self> {
        let mut compressor = Compressor::new(LEVEL)?;
        compressor.set_parameter(CParameter::ChecksumFlag(true))?;
        let mut writer = Self { out, digest: Sha256::new(), compressor, piece: Vec::with_capacity(PIECE_BYTES) };
        writer.write(SIGNATURE)?;
        Ok(writer)
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((fits, rest)) = bytes.split_at_checked(PIECE_BYTES - self.piece.len()) {
            self.piece.extend(fits);
            self.write_piece()?;
            bytes = rest;
        }
        self.piece.extend(bytes);
        Ok(())
    }

    pub fn end_section(&mut self) -> Result<()> {
        if !self.piece.is_empty() {
            self.write_piece()?;
        }
        self.write(&0u32.to_be_bytes())
    }

    pub fn finish(mut self) -> Result<()> {
        self.out.write_all(&self.digest.finalize())?;
        Ok(self.out.flush()?)
    }

    fn write_piece(&mut self) -> Result<()> {
        let frame = self.compressor.compress(&self.piece)?;
        self.piece.clear();
        self.write(&u32::try_from(frame.len())?.to_be_bytes())?;
        self.write(&frame)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.digest.update(bytes);
        Ok(self.out.write_all(bytes)?)
    }
}

pub struct Reader<R> {
    input: R,
    digest: Sha256,
}

impl<R: Read> Reader<R> {
    pub fn new(mut input: R) -> Result<Self> {
        let mut signature = Vec::new();
        input.by_ref().take(SIGNATURE.len() as u64).read_to_end(&mut signature)?;
        ensure!(signature == SIGNATURE, "it is not a file that `kcap local backup` wrote");
        Ok(Self { input, digest: Sha256::new_with_prefix(SIGNATURE) })
    }

    /// `None` at the end of a section.
    pub fn next_piece(&mut self) -> Result<Option<Vec<u8>>> {
        let mut length = [0; 4];
        self.read(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        ensure!(length <= 2 * PIECE_BYTES, "{DAMAGED}: a piece's length is wrong");
        if length == 0 {
            return Ok(None);
        }
        let mut frame = vec![0; length];
        self.read(&mut frame)?;
        Ok(Some(zstd::bulk::decompress(&frame, PIECE_BYTES).context(DAMAGED)?))
    }

    /// A section that is one piece.
    pub fn only_piece(&mut self) -> Result<Vec<u8>> {
        match (self.next_piece()?, self.next_piece()?) {
            (Some(piece), None) => Ok(piece),
            _ => bail!("{DAMAGED}: it has no manifest"),
        }
    }

    pub fn finish(self) -> Result<()> {
        let (expected, mut found) = (self.digest.finalize(), Vec::new());
        self.input.take(expected.len() as u64 + 1).read_to_end(&mut found)?;
        ensure!(found == expected[..], "{DAMAGED}: its checksum does not match");
        Ok(())
    }

    fn read(&mut self, bytes: &mut [u8]) -> Result<()> {
        match self.input.read_exact(bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!("{DAMAGED}: it is cut short"),
            read => read?,
        }
        self.digest.update(bytes);
        Ok(())
    }
}
