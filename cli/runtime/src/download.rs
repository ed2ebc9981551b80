//! Downloads of files whose size and checksum are known beforehand.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

pub struct PinnedFile {
    pub url: String,
    /// Within the folder that it is downloaded to.
    pub path: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

impl PinnedFile {
    pub(crate) fn is_in(&self, folder: &Path) -> bool {
        fs::read(folder.join(self.path)).is_ok_and(|content| hex::encode(Sha256::digest(content)) == self.sha256)
    }

    /// The file appears under its own name only once it is whole and verified.
    pub(crate) async fn download(&self, http: &reqwest::Client, folder: &Path, progress: impl Fn(u64)) -> Result<()> {
        let (target, partial) = (folder.join(self.path), folder.join("download.partial"));
        let mut response = http.get(&self.url).send().await?.error_for_status()?;
        fs::create_dir_all(target.parent().unwrap_or(folder))?;
        let (mut file, mut digest, mut received) = (File::create(&partial)?, Sha256::new(), 0);
        while let Some(chunk) = response.chunk().await? {
            received += chunk.len() as u64;
            ensure!(received <= self.bytes, "it is longer than the {} bytes expected", self.bytes);
            digest.update(&chunk);
            file.write_all(&chunk)?;
            progress(received);
        }
        ensure!(hex::encode(digest.finalize()) == self.sha256, "its checksum is not the one expected");
        file.sync_all()?;
        Ok(fs::rename(partial, target)?)
    }
}
