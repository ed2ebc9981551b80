//! The runtime folder, which installations may share.

use std::{
    env::consts::DLL_EXTENSION,
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{PinnedFile, Progress, cluster, conda, lock, platform};

/// Written last into a program's folder. It holds the folder's path, because a moved program does not work.
const MARKER: &str = ".complete";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Program {
    Postgres,
    OnnxRuntime,
}

impl Program {
    pub fn title(self) -> &'static str {
        match self {
            Self::Postgres => "Postgres 18",
            Self::OnnxRuntime => "ONNX Runtime",
        }
    }

    fn folder(self) -> &'static str {
        match self {
            Self::Postgres => "postgres-18",
            Self::OnnxRuntime => "onnxruntime-1.24",
        }
    }

    fn spec(self) -> &'static str {
        match self {
            Self::Postgres => "postgresql 18.*",
            // Without `*cpu` the solver may choose a CUDA build ten times the size.
            Self::OnnxRuntime => "onnxruntime-cpp >=1.24,<1.25 *cpu",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Runtime {
    folder: PathBuf,
}

impl Runtime {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub fn prefix(&self, program: Program) -> PathBuf {
        self.folder.join(program.folder())
    }

    pub fn onnx_library(&self) -> PathBuf {
        self.prefix(Program::OnnxRuntime).join("lib/libonnxruntime").with_extension(DLL_EXTENSION)
    }

    pub fn model_folder(&self, name: &str) -> PathBuf {
        self.folder.join("models").join(name)
    }

    pub fn has(&self, program: Program) -> bool {
        let Ok(prefix) = self.prefix(program).canonicalize() else { return false };
        fs::read(prefix.join(MARKER)).is_ok_and(|installed_at| installed_at == prefix.as_os_str().as_bytes())
    }

    /// Installs a program from conda-forge. One that is already here needs no network.
    pub async fn fetch(&self, program: Program, progress: Progress) -> Result<()> {
        if self.has(program) {
            return Ok(());
        }
        let _turn = self.take_turn().await?;
        if self.has(program) {
            return Ok(());
        }
        let folder = self.folder.canonicalize()?;
        let (prefix, cache) = (folder.join(program.folder()), folder.join("cache"));
        remove_folder(&prefix)?;
        remove_folder(&cache)?;
        let installed = conda::install(program.spec(), &prefix, &cache, progress).await;
        remove_folder(&cache)?;
        installed.with_context(|| format!("cannot fetch {} from conda-forge; check your network", program.title()))?;
        if program == Program::Postgres {
            cluster::make_template(&prefix).await?;
        }
        platform::flush_disk(&prefix)?;
        Ok(fs::write(prefix.join(MARKER), prefix.as_os_str().as_bytes())?)
    }

    pub fn has_model(&self, name: &str, files: &[PinnedFile]) -> bool {
        files.iter().all(|file| file.is_in(&self.model_folder(name)))
    }

    /// Downloads those of a model's files that are missing or damaged.
    pub async fn fetch_model(&self, name: &str, files: &[PinnedFile], progress: Progress) -> Result<()> {
        let _turn = self.take_turn().await?;
        let folder = self.model_folder(name);
        let lacking: Vec<_> = files.iter().filter(|file| !file.is_in(&folder)).collect();
        let total = lacking.iter().map(|file| file.bytes).sum();
        let (http, mut done) = (crate::http_client()?, 0);
        for file in lacking {
            let downloaded = file.download(&http, &folder, |received| progress(done + received, total)).await;
            downloaded.with_context(|| format!("cannot download {}", file.url))?;
            done += file.bytes;
        }
        Ok(())
    }

    async fn take_turn(&self) -> Result<File> {
        fs::create_dir_all(&self.folder).with_context(|| format!("cannot create {}", self.folder.display()))?;
        let turn = lock::take(&self.folder.join("fetch.lock"), Duration::from_secs(3600)).await?;
        turn.with_context(|| format!("another kcap has been filling {} for an hour; stop it", self.folder.display()))
    }
}

pub(crate) fn remove_folder(folder: &Path) -> Result<()> {
    let absent_is_fine = |error: io::Error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) };
    fs::remove_dir_all(folder).or_else(absent_is_fine).with_context(|| format!("cannot remove {}", folder.display()))
}
