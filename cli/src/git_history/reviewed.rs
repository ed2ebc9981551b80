//! The pull request or branch under review, and the turns that wrote its lines.

use std::path::Path;

use anyhow::{Context, Result};
use kcap_api::{
    Repo,
    provenance::{Confidence, PullRequest, ReviewQuery, Subject, WhyQuestion, pull_request_named},
};
use kcap_server::provenance::Checkout;
use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, Serialize};

use super::forge;
use crate::{client::Client, current};

/// Tells the MCP server what it was started for: a [`Reviewed`] as JSON, or a name to find one by.
pub const REVIEW_VARIABLE: &str = "KCAP_REVIEW";
const TRUNKS: [&str; 5] = ["origin/HEAD", "main", "master", "trunk", "develop"];
/// Turns travel in an address.
const MOST_TURNS: usize = 500;

#[derive(Serialize, Deserialize)]
pub struct Reviewed {
    pub repo: Repo,
    pub subject: Subject,
    pub name: String,
    query: ReviewQuery,
}

/// Tells the server what the forge says about one pull request, or about the latest.
pub async fn sync_pulls(client: &Client, folder: &Path, repo: &Repo, number: Option<i32>) -> Result<Vec<PullRequest>> {
    let pulls = if repo.is_local() { Vec::new() } else { forge::pulls(folder, number).await };
    if !pulls.is_empty() {
        client.send(client.request(Method::POST, &["api", "repositories", &repo.hash, "pulls"]).json(&pulls)).await?;
    }
    Ok(pulls)
}

impl Reviewed {
    /// Reads an address, `owner/name#12`, `12` or a branch. Without one, the branch that is checked out.
    pub async fn find(client: &Client, folder: &Path, named: Option<&str>, base: Option<&str>) -> Result<Self> {
        let here = current::repo_at(folder).zip(Checkout::around(folder));
        let elsewhere = named.and_then(pull_request_named);
        let is_here =
            |(repo, _): &(Repo, Checkout)| elsewhere.as_ref().is_none_or(|(named, _)| named.hash == repo.hash);
        let Some((repo, checkout)) = here.filter(is_here) else {
            let (repo, number) = elsewhere
                .context("this is not a repository; name a pull request by its address or as owner/name#12")?;
            return Ok(Self { repo, subject: Subject::Pulls, name: number.to_string(), query: ReviewQuery::default() });
        };
        let number = elsewhere.map(|(_, number)| number).or_else(|| named?.trim_start_matches(['#', '!']).parse().ok());
        let (subject, name, pull) = match (number, named) {
            (Some(number), _) => {
                (Subject::Pulls, number.to_string(), sync_pulls(client, folder, &repo, Some(number)).await?.pop())
            }
            (None, Some(branch)) => (Subject::Branches, branch.trim_prefix("origin/").to_owned(), None),
            (None, None) => {
                let branch = checkout.git(&["symbolic-ref", "--short", "--quiet", "HEAD"]).await?;
                (
                    Subject::Branches,
                    branch.context("no branch is checked out; name one, or a pull request")?.trim().to_owned(),
                    None,
                )
            }
        };
        let (head, target) = pull.map_or((None, None), |pull| (pull.branch, pull.base));
        let head = head.or_else(|| (subject == Subject::Branches).then(|| name.clone()));
        if let Some(base) = base {
            checkout.resolve(base).await?.context("--base names no commit here")?;
        }
        let turns = match head {
            Some(head) => writing_turns(client, &checkout, &head, base.or(target.as_deref())).await?,
            None => None,
        };
        Ok(Self { repo, subject, name, query: ReviewQuery { turns } })
    }

    /// A request to one of the review's routes.
    pub fn request(&self, client: &Client, method: Method, below: &[&str]) -> RequestBuilder {
        let path = ["api", "review", &self.repo.owner, &self.repo.name, self.subject.into(), &self.name];
        client.request(method, &[&path[..], below].concat()).query(&self.query)
    }
}

/// The turns that wrote what a branch adds, on whatever branch they ran. Nothing if the checkout lacks the branch.
async fn writing_turns(
    client: &Client,
    checkout: &Checkout,
    branch: &str,
    base: Option<&str>,
) -> Result<Option<String>> {
    let Some(head) = tips(checkout, &[branch]).await?.into_iter().next() else { return Ok(None) };
    let bases = tips(checkout, base.as_ref().map_or(&TRUNKS[..], std::slice::from_ref)).await?;
    let merge_base: Vec<&str> = ["merge-base", &head].into_iter().chain(bases.iter().map(String::as_str)).collect();
    let Some(fork_point) = checkout.git(&merge_base).await? else { return Ok(None) };
    let (files, _) = checkout.change(Some(fork_point.trim()), &head).await?;
    let why = super::ask(client, checkout, WhyQuestion { files, ..WhyQuestion::default() }).await?;
    let sure = why.origins.iter().filter(|origin| origin.confidence > Confidence::Low).take(MOST_TURNS);
    Ok(Some(
        sure.map(|origin| format!("{}/{}", origin.place.session_id, origin.place.turn_index))
            .collect::<Vec<_>>()
            .join(","),
    ))
}

/// The commits that these branches are at, here and on `origin`.
async fn tips(checkout: &Checkout, branches: &[&str]) -> Result<Vec<String>> {
    let names: Vec<_> = branches.iter().flat_map(|branch| [(*branch).to_owned(), format!("origin/{branch}")]).collect();
    let found = futures_util::future::try_join_all(names.iter().map(|name| checkout.resolve(name))).await?;
    Ok(found.into_iter().flatten().collect())
}
