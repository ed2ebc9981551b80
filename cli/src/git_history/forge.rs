//! What `gh` or `glab` says about pull requests, where one of them is installed and signed in.

use std::{path::Path, process::Stdio, time::Duration};

use kcap_api::{
    Time,
    provenance::{PullRequest, PullState},
};
use serde::Deserialize;
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(15);
const FIELDS: &str = "number,url,title,headRefName,baseRefName,state,closedAt";

/// Under GitHub's names, or GitLab's.
#[derive(Deserialize)]
struct Told {
    #[serde(alias = "iid")]
    number: i32,
    #[serde(alias = "web_url")]
    url: Option<String>,
    title: Option<String>,
    #[serde(rename = "headRefName", alias = "source_branch")]
    branch: Option<String>,
    #[serde(rename = "baseRefName", alias = "target_branch")]
    base: Option<String>,
    state: String,
    #[serde(rename = "closedAt", alias = "closed_at")]
    closed_at: Option<Time>,
    merged_at: Option<Time>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Several(Vec<Told>),
    One(Told),
}

impl From<Told> for PullRequest {
    fn from(Told { number, url, title, branch, base, state, closed_at, merged_at }: Told) -> Self {
        let state = state.parse().unwrap_or(PullState::Open);
        let closed_at = merged_at.or(closed_at).filter(|_| state != PullState::Open);
        Self { number, url, title, branch, base, state: Some(state), closed_at }
    }
}

/// One pull request of the repository in `folder`, or its latest hundred. Nothing if neither program can tell.
pub async fn pulls(folder: &Path, number: Option<i32>) -> Vec<PullRequest> {
    let number = number.map(|number| number.unsigned_abs().to_string());
    let (gh, glab) = match &number {
        Some(number) => (vec!["pr", "view", number], vec!["mr", "view", number]),
        None => {
            (vec!["pr", "list", "--state", "all", "--limit", "100"], vec!["mr", "list", "--all", "--per-page", "100"])
        }
    };
    for (program, words, format) in [("gh", gh, ["--json", FIELDS]), ("glab", glab, ["--output", "json"])] {
        let mut command = Command::new(program);
        command.args(words).args(format).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
        let Ok(Ok(output)) = tokio::time::timeout(PATIENCE, command.output()).await else { continue };
        match serde_json::from_slice(&output.stdout) {
            Ok(Answer::Several(pulls)) => return pulls.into_iter().map(PullRequest::from).collect(),
            Ok(Answer::One(pull)) => return vec![pull.into()],
            Err(_) => {}
        }
    }
    Vec::new()
}
