//! Finding the policy files that govern a folder, and remembering which of them the user trusts.

use std::{
    fmt, fs,
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use kcap_api::approvals::Decider;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{InForce, Invalid, Policies, Policy, Setting, normal_path};

pub(crate) const FILE_NAME: &str = "approvals.yaml";
pub(crate) const TRUST_FOLDER: &str = "trusted-policies";
const LARGEST_FILE: u64 = 256 << 10;
/// As many links as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// A file that is ignored as a whole.
#[derive(Debug, Clone, Serialize)]
pub struct Problem {
    pub by: Decider,
    pub file: PathBuf,
    pub why: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} policy at {} ignored: {}", self.by, self.file.display(), self.why)
    }
}

pub fn user_file(config_dir: &Path) -> PathBuf {
    config_dir.join(FILE_NAME)
}

pub fn repo_file(folder: &Path) -> PathBuf {
    folder.join(".kcap").join(FILE_NAME)
}

/// The top of the checkout that holds a folder, or else the folder.
pub fn project_of(folder: &Path) -> PathBuf {
    folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder).into()
}

/// A policy file's text, if there is such a file.
pub fn read(file: &Path) -> Result<Option<String>, Invalid> {
    match fs::metadata(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        // A repository can hold a link to a pipe or a device, which would hold up every tool call.
        Ok(found) if !found.is_file() => Err(Invalid("it is not a plain file".into())),
        Ok(found) if found.len() > LARGEST_FILE => Err(Invalid(format!("it is over {} KiB", LARGEST_FILE >> 10))),
        _ => fs::read_to_string(file).map(Some).map_err(|error| Invalid(format!("it cannot be read: {error}"))),
    }
}

impl Policies {
    /// The user's file, and the `.kcap/approvals.yaml` of `cwd` and of each folder above it.
    pub fn load(config_dir: &Path, home: &Path, cwd: &Path) -> Self {
        let setting = Setting { cwd: resolve(cwd), home: resolve(home), resolve };
        let cwd = setting.cwd.clone();
        let mut policies = Self { files: Vec::new(), problems: Vec::new(), setting };
        policies.add(Decider::User, user_file(config_dir), || project_of(&cwd), |_| true);
        for folder in cwd.ancestors() {
            let file = repo_file(folder);
            let is_trusted =
                |yaml: &str| fs::read_to_string(mark(config_dir, &file)).is_ok_and(|kept| kept == digest(yaml));
            policies.add(Decider::Repo, file.clone(), || folder.into(), is_trusted);
        }
        policies
    }

    /// Keeps the deny and ask rules of the folder that a session started in, after it has moved out of it.
    pub fn restrict_by(&mut self, folder: &Path) {
        let cwd = self.setting.cwd.clone();
        for folder in resolve(folder).ancestors().take_while(|folder| !cwd.starts_with(folder)) {
            self.add(Decider::Repo, repo_file(folder), || folder.into(), |_| false);
        }
    }

    fn add(
        &mut self,
        by: Decider,
        file: PathBuf,
        project: impl FnOnce() -> PathBuf,
        trusts: impl FnOnce(&str) -> bool,
    ) {
        let parsed =
            read(&file).and_then(|yaml| yaml.map(|yaml| Ok((Policy::parse(&yaml)?, trusts(&yaml)))).transpose());
        match parsed {
            Ok(Some((policy, trusted))) => self.files.push(InForce { by, file, policy, trusted, project: project() }),
            Ok(None) => {}
            Err(invalid) => self.problems.push(Problem { by, file, why: invalid.0 }),
        }
    }
}

/// Lets the allow rules of a repository's `file` count for as long as it holds exactly `yaml`.
pub fn trust(config_dir: &Path, file: &Path, yaml: &str) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(config_dir.join(TRUST_FOLDER))?;
    fs::write(mark(config_dir, file), digest(yaml))
}

pub fn distrust(config_dir: &Path, file: &Path) -> io::Result<()> {
    match fs::remove_file(mark(config_dir, file)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Trust belongs to a place too: `./build.sh` is another program in another repository.
fn mark(config_dir: &Path, file: &Path) -> PathBuf {
    config_dir.join(TRUST_FOLDER).join(digest(file.as_os_str().as_encoded_bytes()))
}

fn digest(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

/// Where a path leads, also when its end does not exist yet.
fn resolve(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        if let Ok(real) = path.canonicalize() {
            return real;
        }
        let Some(present) = path.ancestors().find(|start| start.symlink_metadata().is_ok()) else { break };
        let missing = path.strip_prefix(present).unwrap_or(Path::new(""));
        let next = match present.canonicalize() {
            Ok(real) => normal_path("", &real.join(missing), &real),
            // Writing through a link that leads nowhere creates its target.
            Err(_) => present.with_file_name(present.read_link().unwrap_or_default()).join(missing),
        };
        if std::mem::replace(&mut path, next) == path {
            break;
        }
    }
    normal_path("", &path, &path)
}
