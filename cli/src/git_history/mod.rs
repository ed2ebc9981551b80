//! What a file, a commit, a branch or a pull request that someone names is in their checkout.

mod forge;
mod reviewed;
mod target;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kcap_api::provenance::{Why, WhyQuestion};
use kcap_server::{ApiError, provenance::Checkout};
pub use reviewed::{REVIEW_VARIABLE, Reviewed, sync_pulls};
pub use target::{Asked, why};

use crate::{client::Client, current};

/// Outside a repository the folder stands in for one, and every line counts as not committed.
fn checkout_or_folder(folder: &Path) -> Result<Checkout> {
    let alone =
        || -> Result<PathBuf> { folder.canonicalize().with_context(|| format!("cannot find {}", folder.display())) };
    Checkout::around(folder).map_or_else(|| Ok(Checkout { root: alone()? }), Ok)
}

async fn ask(client: &Client, checkout: &Checkout, question: WhyQuestion) -> Result<Why> {
    let question = WhyQuestion { repo: current::repo_at(&checkout.root).map(|repo| repo.hash), ..question };
    let post =
        |question: WhyQuestion| async move { client.post(&["api", "why"], &question).await.map_err(ApiError::from) };
    let mut why = checkout.why(question, post).await?;
    why.origins.iter_mut().for_each(|origin| origin.url.insert_str(0, &dashboard(client)));
    Ok(why)
}

/// The address that a dashboard's path is added to.
pub fn dashboard(client: &Client) -> String {
    client.url(&[]).as_str().trim_end_matches('/').to_owned()
}
