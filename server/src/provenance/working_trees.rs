//! The working trees on the server's own machine in which sessions ran. These are the only files that it shows.

use std::{collections::HashMap, path::Path};

use kcap_api::{
    Time,
    provenance::{Why, WhyQuestion},
    text::one_line,
};

use super::{Checkout, writes};
use crate::{ApiError, App, Result};

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct WorkingTree {
    pub root: String,
    pub repo_hash: String,
    /// `owner/name`.
    pub repo: String,
}

/// A tracked file that an agent edited under its present name.
pub struct EditedFile {
    pub path: String,
    pub edits: i64,
    pub last_at: Time,
}

/// The one in which a session ran last comes first.
pub async fn all(app: &App) -> Result<Vec<WorkingTree>> {
    let sql = "select * from (
                   select distinct on (root) root, repo_hash, project_of(s) as repo, last_activity_at from sessions s
                   where listed and root is not null and repo_hash is not null order by root, last_activity_at desc
               ) s order by last_activity_at desc";
    let mut trees: Vec<WorkingTree> = sqlx::query_as(sql).fetch_all(&app.db).await?;
    trees.retain(|tree| tree.checkout().is_some());
    Ok(trees)
}

impl WorkingTree {
    fn checkout(&self) -> Option<Checkout> {
        let root = Path::new(&self.root);
        Checkout::around(root).filter(|checkout| root.canonicalize().is_ok_and(|root| root == checkout.root))
    }

    async fn tracked(&self) -> Result<(Checkout, Vec<String>)> {
        let checkout = self.checkout().ok_or_else(|| ApiError::not_found("that working tree is gone"))?;
        let files = checkout.tracked_files().await?;
        Ok((checkout, files))
    }

    /// The latest first.
    pub async fn edited_files(&self, app: &App) -> Result<Vec<EditedFile>> {
        let sql = "select whole_path(s.cwd, s.recorded_cwd, d.path), s.root, sum(d.edits)::bigint,
                          max((select at from events where thread = d.thread and seq = d.last_edit))
                   from sessions s join edited_paths d on d.session = s.id where s.repo_hash = $1 group by 1, 2";
        type Row = (String, Option<String>, i64, Time);
        let rows: Vec<Row> = sqlx::query_as(sql).bind(&self.repo_hash).fetch_all(&app.db).await?;
        let mut edited = HashMap::<String, (i64, Time)>::new();
        for (path, root, count, at) in rows {
            if let Some(path) = writes::below(root.as_deref().unwrap_or(&self.root), &writes::absolute(None, &path)) {
                let known = edited.entry(path.to_owned()).or_default();
                *known = (known.0 + count, known.1.max(at));
            }
        }
        let listed = |path: String| edited.get(&path).map(|&(edits, last_at)| EditedFile { path, edits, last_at });
        let mut files: Vec<_> = self.tracked().await?.1.into_iter().filter_map(listed).collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.last_at));
        Ok(files)
    }

    /// A tracked file's text, and the origins of all its lines, without their stories.
    pub async fn annotate(&self, app: &App, path: &str) -> Result<(String, Why)> {
        let (checkout, tracked) = self.tracked().await?;
        if !tracked.iter().any(|file| file == path) {
            let path = one_line(path, 200);
            return Err(ApiError::not_found(format!(
                "git does not track {path} there; `kcap why` also reads untracked files"
            )));
        }
        let file = checkout.file(path, None).await?;
        let text = file.text.clone();
        let question =
            WhyQuestion { repo: Some(self.repo_hash.clone()), files: vec![file], explain: 0, ..WhyQuestion::default() };
        Ok((text, checkout.why(question, |question| super::why(app, question)).await?))
    }
}
