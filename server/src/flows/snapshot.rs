//! A copy of a working tree for a reviewer, with its diffs.
//!
//! Git works on a copy of the index and writes its objects beside that, so the user's repository is only read.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use kcap_api::{FlowId, flows::SNAPSHOTS, text::one_line};
use tokio::{process::Command, task::block_in_place};

use crate::{ApiError, App, Result, git, provenance::Checkout};

pub(super) const TREE: &str = "tree";
pub(super) const WHOLE_DIFF: &str = "changes.diff";
pub(super) const ROUND_DIFF: &str = "since-last-round.diff";
/// Ends the names of [`OBEYED`] files.
pub(super) const QUOTED: &str = ".quoted";
/// Agents take orders from these wherever they come upon them.
const OBEYED: [&str; 6] = ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "CONTEXT.md", "GEMINI.md", ".claude"];
const LARGEST_FILE: u64 = 8 << 20;
const MOST_BYTES: u64 = 2 << 30;
const MOST_FILES: usize = 250_000;

pub(super) struct Snapshot {
    /// It holds the view, and what the reviewer has no need to see.
    pub folder: PathBuf,
}

#[derive(Default)]
pub(super) struct Contents {
    pub changed_files: i32,
    pub left_out: Vec<String>,
}

pub(super) fn all(app: &App) -> PathBuf {
    app.settings.root.join(SNAPSHOTS)
}

pub(super) fn holds(app: &App, folder: &str) -> bool {
    Path::new(folder).canonicalize().is_ok_and(|real| all(app).canonicalize().is_ok_and(|all| real.starts_with(all)))
}

/// The commit at which `revision` and `HEAD` parted. A repository without commits has none.
pub(super) async fn base(top: &Path, revision: Option<&str>) -> Result<Option<String>> {
    let checkout = Checkout { root: top.into() };
    let Some(revision) = revision else { return checkout.resolve("HEAD").await };
    let refuse = |why| ApiError::bad_request(format!("`base` is {}, which {why}", one_line(revision, 80)));
    let commit = checkout.resolve(revision).await?.ok_or_else(|| refuse("is not a commit of this repository"))?;
    let parted = checkout.git(&["merge-base", &commit, "HEAD"]).await?;
    Ok(Some(parted.ok_or_else(|| refuse("shares no history with HEAD"))?.trim().into()))
}

impl Snapshot {
    pub fn of(app: &App, flow: &FlowId) -> Self {
        Self { folder: all(app).join(flow.as_str()) }
    }

    /// Where the reviewer works. The files are one folder down, so that the project's agent settings are not its own.
    pub fn view(&self) -> PathBuf {
        self.folder.join("view")
    }

    pub fn remove(&self) -> Result<()> {
        Ok(block_in_place(|| remove(&self.folder))?)
    }

    /// Leaves an empty view.
    pub fn clear(&self) -> Result<()> {
        block_in_place(|| remove(&self.view()))?;
        Ok(fs::DirBuilder::new().recursive(true).mode(0o700).create(self.view())?)
    }

    /// Fills the view with the working tree at `top` as it is now.
    pub async fn fill(&self, top: &Path, base: Option<&str>) -> Result<Contents> {
        let git = Git::beside(top, &self.folder).await?;
        let untracked = git.run(["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        let (_, mut left_out) = block_in_place(|| sort_out(top, &untracked))?;
        let excluded =
            left_out.iter().map(|path| OsString::from_iter([":(exclude,literal)".as_ref(), path.as_os_str()]));
        git.run(["add", "--all", "--", "."].map(OsString::from).into_iter().chain(excluded)).await?;
        let tree = git.text(["write-tree"]).await?;

        let listed = git.run(["ls-files", "-z"]).await?;
        block_in_place(|| -> Result<()> {
            let ((files, large), copies) = (sort_out(top, &listed)?, self.view().join(TREE));
            left_out.extend(large);
            fs::create_dir(&copies)?;
            files.into_iter().try_for_each(|path| copy(top, path, &copies))
        })?;

        let base = match base {
            Some(commit) => commit.to_owned(),
            None => git.text(["hash-object", "-t", "tree", "/dev/null"]).await?,
        };
        git.diff(&base, &tree, &self.view().join(WHOLE_DIFF)).await?;
        let last_tree = self.folder.join("last-tree");
        if let Ok(earlier) = fs::read_to_string(&last_tree) {
            git.diff(&earlier, &tree, &self.view().join(ROUND_DIFF)).await?;
        }
        fs::write(last_tree, &tree)?;
        let changed = git.run(["diff-tree", "-r", "-z", "--find-renames", "--name-only", &base, &tree]).await?;
        Ok(Contents {
            changed_files: paths(&changed).count() as i32,
            left_out: left_out.iter().take(20).map(|path| one_line(&path.to_string_lossy(), 200)).collect(),
        })
    }
}

struct Git<'a> {
    top: &'a Path,
    environment: Vec<(&'static str, PathBuf)>,
}

impl<'a> Git<'a> {
    /// Git for the working tree at `top`, which writes only in `own`.
    async fn beside(top: &'a Path, own: &Path) -> Result<Self> {
        let theirs = Self { top, environment: Vec::new() };
        let (index, objects) = (own.join("index"), own.join("objects"));
        let their_index = top.join(theirs.text(["rev-parse", "--git-path", "index"]).await?);
        let their_objects = top.join(theirs.text(["rev-parse", "--git-path", "objects"]).await?);
        fs::create_dir_all(objects.join("info"))?;
        fs::write(objects.join("info/alternates"), their_objects.as_os_str().as_bytes())?;
        // A crash may have left either.
        let _ = (fs::remove_file(&index), fs::remove_file(own.join("index.lock")));
        match File::open(their_index) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            original => {
                let (mut original, mut copy) = (original?, File::create(&index)?);
                io::copy(&mut original, &mut copy)?;
                // Git reads again any file that is as new as the index, and would trust a newer index too far.
                copy.set_modified(original.metadata()?.modified()?)?;
            }
        }
        Ok(Self { top, environment: vec![("GIT_INDEX_FILE", index), ("GIT_OBJECT_DIRECTORY", objects)] })
    }

    async fn command(&self) -> Result<Command> {
        let mut command = git::command(self.top).await?;
        let settings =
            ["core.splitIndex=false", "core.safecrlf=false", &format!("core.bigFileThreshold={LARGEST_FILE}")];
        command.args(settings.into_iter().flat_map(|setting| ["-c", setting]));
        // Git LFS would copy each changed file into the repository's own store.
        for (_, objects) in self.environment.iter().filter(|(name, _)| *name == "GIT_OBJECT_DIRECTORY") {
            command.arg("-c").arg(OsString::from_iter(["lfs.storage=".as_ref(), objects.join("lfs").as_os_str()]));
        }
        command.arg("--no-literal-pathspecs").envs(self.environment.clone());
        Ok(command)
    }

    async fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>> {
        let output = self.command().await?.args(arguments).output().await?;
        if !output.status.success() {
            let why = one_line(&String::from_utf8_lossy(&output.stderr), 400);
            return Err(ApiError::conflict(format!("cannot take a snapshot of {}: {why}", self.top.display())));
        }
        Ok(output.stdout)
    }

    async fn text<const N: usize>(&self, arguments: [&str; N]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments).await?).trim_end().to_owned())
    }

    async fn diff(&self, from: &str, to: &str, file: &Path) -> Result<()> {
        let output = OsString::from_iter(["--output=".as_ref(), file.as_os_str()]);
        let arguments = ["diff-tree", "-r", "--patch-with-stat", "--find-renames", from, to].map(OsString::from);
        self.run(arguments.into_iter().chain([output])).await.map(drop)
    }
}

fn paths(listed: &[u8]) -> impl Iterator<Item = &Path> {
    listed.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).as_ref())
}

/// The files to copy, and those to leave out: very large ones, and other repositories.
fn sort_out<'a>(top: &Path, listed: &'a [u8]) -> Result<(Vec<&'a Path>, Vec<&'a Path>)> {
    let (mut kept, mut left_out, mut bytes) = (Vec::new(), Vec::new(), 0);
    for path in paths(listed) {
        // A sparse checkout lists files that it does not have.
        let Ok(found) = top.join(path).symlink_metadata() else { continue };
        if found.is_symlink() || found.is_file() && found.len() <= LARGEST_FILE {
            kept.push(path);
            bytes += found.len();
        } else {
            left_out.push(path);
        }
        if bytes > MOST_BYTES || kept.len() > MOST_FILES {
            let (top, gib) = (top.display(), MOST_BYTES >> 30);
            let why =
                format!("{top} has over {gib} GiB or {MOST_FILES} files to review; add what is built to .gitignore");
            return Err(ApiError::bad_request(why));
        }
    }
    Ok((kept, left_out))
}

/// A link becomes a file that holds its target, as in a diff, so that none leads out of the snapshot.
fn copy(top: &Path, path: &Path, copies: &Path) -> Result<()> {
    let quote = |name: &OsStr| {
        let is_obeyed = OBEYED.iter().any(|obeyed| name.eq_ignore_ascii_case(obeyed));
        OsString::from_iter([name, if is_obeyed { QUOTED } else { "" }.as_ref()])
    };
    let (from, to) = (top.join(path), copies.join(PathBuf::from_iter(path.iter().map(quote))));
    fs::create_dir_all(to.parent().unwrap_or(copies))?;
    let copied = match from.read_link() {
        Ok(target) => fs::write(&to, target.as_os_str().as_bytes()),
        Err(_) => fs::copy(&from, &to).map(drop),
    };
    match copied {
        // It was deleted meanwhile.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        copied => copied.map_err(|error| ApiError::conflict(format!("cannot copy {}: {error}", from.display()))),
    }
}

pub(super) fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
