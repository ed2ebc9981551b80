//! A build of kcap: what it says of itself, and putting one beside the installed one.

use std::{
    cmp::Ordering,
    fs::{self, File, Permissions},
    io::{self, Read, Seek},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use kcap_server::custody::Schema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::paths::create_private_dir;

const GZIP: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub version: String,
    pub schema: Schema,
}

impl Build {
    pub fn running() -> Self {
        Self { version: env!("CARGO_PKG_VERSION").into(), schema: Schema::of_this_build() }
    }

    /// Asks the program itself, which also shows that it runs on this machine.
    pub fn of(program: &Path) -> Result<Self> {
        let output = Command::new(program).args(["local", "build"]).stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "it failed ({})", output.status);
        serde_json::from_slice(&output.stdout).context("it does not answer as kcap does")
    }

    /// Whether it is behind, level with or ahead of `installed`. `None` if neither could take over the other's data.
    pub fn compared_to(&self, installed: &Self) -> Option<Ordering> {
        let (ahead, behind) = (self.schema.continues(&installed.schema), installed.schema.continues(&self.schema));
        match precedence(&self.version).cmp(&precedence(&installed.version)) {
            Ordering::Less => Some(Ordering::Less),
            Ordering::Greater => ahead.then_some(Ordering::Greater),
            Ordering::Equal => (ahead || behind).then(|| ahead.cmp(&behind)),
        }
    }
}

/// A release comes after its pre-releases, which are told apart as builds of one version are.
fn precedence(version: &str) -> (Vec<u64>, bool) {
    let (numbers, rest) = version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
    (numbers.split('.').filter_map(|number| number.parse().ok()).collect(), !rest.starts_with('-'))
}

/// Copies a binary, or the one in a release archive, to `staged`. Returns whether it came from an archive.
pub fn stage(source: &Path, staged: &Path) -> Result<bool> {
    create_private_dir(staged.parent().context("the binary needs a folder")?)?;
    let (mut input, mut start) = (File::open(source)?, Vec::new());
    input.by_ref().take(GZIP.len() as u64).read_to_end(&mut start)?;
    input.rewind()?;
    let (mut copy, modified) = (File::create_new(staged)?, input.metadata()?.modified()?);
    if start == GZIP {
        unpack(input, &mut copy)?;
    } else {
        io::copy(&mut input, &mut copy)?;
    }
    copy.set_permissions(Permissions::from_mode(0o755))?;
    copy.set_modified(modified)?;
    copy.sync_all()?;
    Ok(start == GZIP)
}

fn unpack(archive: File, copy: &mut File) -> Result<()> {
    let (mut archive, mut found) = (tar::Archive::new(GzDecoder::new(archive)), false);
    for entry in archive.entries()? {
        let mut entry = entry?;
        if !found && entry.header().entry_type().is_file() && entry.path()?.ends_with("kcap") {
            io::copy(&mut entry, copy)?;
            found = true;
        }
    }
    // gzip's checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    if !found {
        bail!("the archive holds no program named kcap");
    }
    Ok(())
}

pub fn is_same_file(one: &Path, other: &Path) -> Result<bool> {
    Ok(one.metadata()?.len() == other.metadata()?.len() && fs::read(one)? == fs::read(other)?)
}

pub fn sha256(file: &Path) -> Result<String> {
    Ok(hex::encode(Sha256::digest(fs::read(file)?)))
}
