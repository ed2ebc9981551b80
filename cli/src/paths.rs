//! Where an installation keeps its files.

use std::{
    env, fs,
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_api::status::Scope;

#[derive(Debug, Clone)]
pub struct Paths {
    pub home: PathBuf,
    /// Settings and tokens.
    pub config_dir: PathBuf,
    /// The binary, data, spool and logs.
    pub root: PathBuf,
    /// Postgres, ONNX Runtime and models. Installations may share it.
    pub runtime: PathBuf,
}

impl Paths {
    pub fn from_env() -> Result<Self> {
        let home = env::home_dir().context("cannot find your home folder; set HOME")?;
        let chosen = |variable: &str, default: PathBuf| match env::var_os(variable) {
            Some(folder) if !folder.is_empty() => path::absolute(folder),
            _ => Ok(default),
        };
        let root = chosen("KCAP_LOCAL_ROOT", home.join(".local/share/kcap-local"))?;
        Ok(Self {
            config_dir: chosen("KCAP_CONFIG_DIR", home.join(".config/kcap-local"))?,
            runtime: chosen("KCAP_RUNTIME_DIR", root.join("runtime"))?,
            root,
            home,
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_dir.join("config.toml")
    }

    pub fn prices_file(&self) -> PathBuf {
        self.config_dir.join("prices.toml")
    }

    pub fn token_file(&self, scope: Scope) -> PathBuf {
        self.config_dir.join("tokens").join(scope.to_string())
    }

    pub fn read_token(&self, scope: Scope) -> Result<String> {
        let token = fs::read_to_string(self.token_file(scope));
        let token =
            token.with_context(|| format!("there is no {scope} token; run `kcap local restart` to make one"))?;
        Ok(token.trim().to_owned())
    }

    /// The installed binary, which hooks and the server run.
    pub fn binary(&self) -> PathBuf {
        self.root.join("bin/current/kcap")
    }

    pub fn data(&self) -> PathBuf {
        self.root.join("data")
    }

    /// Locks and sockets.
    pub fn run(&self) -> PathBuf {
        self.root.join("run")
    }

    pub fn spool(&self) -> PathBuf {
        self.root.join("spool")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }
}

/// Creates a folder, and any above it, for this user alone.
pub fn create_private_dir(folder: &Path) -> Result<()> {
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(|| format!("cannot create {}", folder.display()))
}

/// Replaces a file in one step, for this user alone.
pub fn write_private(file: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let folder = file.parent().context("a file needs a folder")?;
    create_private_dir(folder)?;
    let write = || -> std::io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content.as_ref())?;
        draft.as_file().sync_all()?;
        draft.persist(file)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}
