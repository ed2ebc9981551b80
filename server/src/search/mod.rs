//! Search: keeping both indexes in step with the archive, and answering from them.

mod answer;
mod context;
mod embedding;
mod handover;
mod hits;
mod indexing;
mod meaning;
mod routes;
mod scan;

use std::sync::Arc;

pub use answer::search;
pub use context::pack_context;
pub use embedding::embeddings;
pub(crate) use embedding::{adopt_model, drop_unused_vectors, embed_turns, is_embedded, queue_turns};
pub use indexing::settle;
pub(crate) use indexing::{index_keywords, index_resumes_at, indexed_through, is_settled, keep_pace};
use kcap_api::status::Pending;
use kcap_search::KeywordIndex;
pub use meaning::embed;
pub(crate) use routes::routes;
use tokio::{sync::Mutex, task::block_in_place};

use crate::{ApiError, App, Result, Settings};

pub(crate) struct Indexes {
    pub keywords: KeywordIndex,
    pub handover: handover::Handover,
    progress: indexing::Progress,
    /// Held during a merge at rest, which keeps the files that it reads and writes.
    merging: Arc<Mutex<()>>,
    meaning: meaning::Meaning,
}

impl Indexes {
    pub fn open(settings: &Settings) -> Result<Self> {
        Ok(Self {
            keywords: KeywordIndex::open(&settings.index_dir)?,
            handover: Default::default(),
            merging: Arc::default(),
            progress: Default::default(),
            meaning: meaning::Meaning::new(settings),
        })
    }
}

impl From<kcap_search::Error> for ApiError {
    fn from(cause: kcap_search::Error) -> Self {
        Self::internal(cause)
    }
}

pub async fn pending(app: &App) -> Result<Pending> {
    let sql = "select (select coalesce(sum(last_event - first_event + 1), 0) from changes where id > $1), (select count(*) from embedding_queue)";
    let (keyword, vectors): (i64, i64) = sqlx::query_as(sql).bind(indexed_through(app)).fetch_one(&app.db).await?;
    Ok(Pending { keyword, vectors: vectors + i64::from(vectors == 0 && app.indexes.meaning.is_switching()) })
}

/// Removes every trace of deleted text from the keyword index, which must have [`settle`]d.
pub(crate) async fn purge(app: App) -> Result<()> {
    app.indexes.handover.clear();
    let _alone = app.indexes.merging.lock().await;
    Ok(block_in_place(|| app.indexes.keywords.purge())?)
}

/// Unmaps the keyword index until the next search.
pub(crate) fn rest(app: &App) {
    app.indexes.keywords.stop_reading();
}
