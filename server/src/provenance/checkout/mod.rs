//! A working tree and its history, read through the `git` program.
//!
//! The command line, the MCP server and the dashboard all put their questions together here. Paths follow `--` and are
//! literal, and a revision becomes a hash before it is used, so no text is ever an option.

mod blame;
mod diff;

use std::{
    fs,
    path::{Path, PathBuf},
};

use kcap_api::{
    provenance::{Lead, Why, WhyQuestion},
    text::one_line,
};

use crate::{ApiError, Result, git};

const LARGEST_FILE: u64 = 2 << 20;
/// How many times text is followed from one file to another.
const MOST_MOVES: usize = 3;

#[derive(Debug, Clone)]
pub struct Checkout {
    /// The top of the working tree, with links resolved.
    pub root: PathBuf,
}

impl Checkout {
    /// The one that holds `folder`.
    pub fn around(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        folder.ancestors().find(|above| above.join(".git").exists()).map(|root| Self { root: root.into() })
    }

    /// What git printed, or `None` if it failed.
    pub async fn git(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = git::reading(&self.root).args(arguments).output().await.map_err(git::cannot_run)?;
        Ok(output.status.success().then(|| String::from_utf8_lossy_owned(output.stdout)))
    }

    /// The hash of the commit that a revision names.
    pub async fn resolve(&self, revision: &str) -> Result<Option<String>> {
        let commit = format!("{revision}^{{commit}}");
        let found = self.git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]).await?;
        Ok(found.map(|sha| sha.trim().to_owned()).filter(|sha| is_hash(sha)))
    }

    pub async fn tracked_files(&self) -> Result<Vec<String>> {
        let listed = self.git(&["ls-files", "-z"]).await?.unwrap_or_default();
        Ok(listed.split_terminator('\0').map(str::to_owned).collect())
    }

    /// A text file of the working tree. A link is never followed.
    fn read(&self, path: &str) -> Result<String> {
        let (whole, shown) = (self.root.join(path), one_line(path, 200));
        let refuse = |why: &str| Err(ApiError::bad_request(format!("{shown} {why}")));
        if !whole.starts_with(&self.root) || whole.canonicalize().ok().as_ref() != Some(&whole) || !whole.is_file() {
            return Err(ApiError::not_found(format!("{shown} is not a file of the working tree")));
        }
        if whole.metadata()?.len() > LARGEST_FILE {
            return refuse(&format!("is larger than the {} MiB that can be traced", LARGEST_FILE >> 20));
        }
        match fs::read(whole) {
            Ok(bytes) if bytes.contains(&0) => refuse("is not text"),
            Ok(bytes) => Ok(String::from_utf8_lossy_owned(bytes)),
            Err(cause) => refuse(&format!("cannot be read: {cause}")),
        }
    }

    /// Asks, and asks again as long as the answer points to a file from which lines have moved.
    pub async fn why<F>(&self, mut question: WhyQuestion, ask: impl Fn(WhyQuestion) -> F) -> Result<Why>
    where
        F: Future<Output = Result<Why>>,
    {
        question.root = self.root.to_string_lossy().into_owned();
        let mut answer = ask(question.clone()).await?;
        for _ in 0..MOST_MOVES {
            let mut has_news = false;
            for lead in answer.leads.iter().filter(|lead| self.has_moved(lead)) {
                let file =
                    question.files.get_mut(lead.file).filter(|file| !file.moved_from.contains(&lead.recorded_path));
                has_news |= file.map(|file| file.moved_from.push(lead.recorded_path.clone())).is_some();
            }
            if !has_news {
                break;
            }
            answer = ask(question.clone()).await?;
        }
        Ok(Why { leads: Vec::new(), ..answer })
    }

    /// A line that is still where the agent put it was copied here, perhaps by a person.
    fn has_moved(&self, lead: &Lead) -> bool {
        match &lead.path {
            Some(path) => self.read(path).map_or(true, |text| !text.contains(&lead.line)),
            None => !Path::new(&lead.recorded_path).exists(),
        }
    }
}

fn is_hash(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A path as git prints it, which quotes one that holds a quote, a backslash or a control character.
fn unquoted(path: &str) -> String {
    serde_json::from_str(path).unwrap_or_else(|_| path.to_owned())
}
