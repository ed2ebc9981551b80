//! The model that answers searches, and its vectors in memory.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use kcap_api::{EventKind, Time, status::Embeddings};
use kcap_search::{Embedded, Embedder, Filter, Found, Place, Purpose, Vector, Vectors};
use tokio::task::block_in_place;

use crate::{App, Settings};

/// A search waits this long for its query's vector, and then answers by keyword.
const PATIENCE: Duration = Duration::from_secs(3);
/// Vectors stay in memory for this long after a search.
const KEEP: Duration = Duration::from_secs(300);

pub(super) struct Meaning {
    /// The model that new vectors come from.
    pub current: Option<Arc<Embedder>>,
    pub previous: Option<Arc<Embedder>>,
    /// The model that answers searches. Vectors in memory are always its own.
    state: Mutex<State>,
    /// Held while vectors are read from Postgres, or are about to differ from it.
    pub loading: tokio::sync::Mutex<()>,
    health: Mutex<Embeddings>,
    /// Held from when vectors are stored until their passages are.
    pub making: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    searching_with: Option<Arc<Embedder>>,
    vectors: Option<(Vectors, Instant)>,
}

impl Meaning {
    pub fn new(settings: &Settings) -> Self {
        let [current, previous] = [&settings.embeddings, &settings.previous_embeddings]
            .map(|provider| provider.as_ref().map(Embedder::new).map(Arc::new));
        Self {
            current,
            previous,
            state: Mutex::default(),
            loading: Default::default(),
            health: Mutex::default(),
            making: Default::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn health(&self) -> MutexGuard<'_, Embeddings> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn searching_with(&self) -> Option<Arc<Embedder>> {
        self.state().searching_with.clone()
    }

    pub fn search_with(&self, model: Option<Arc<Embedder>>) {
        *self.state() = State { searching_with: model, vectors: None };
    }

    /// Whether searches still use the model before the current one.
    pub fn is_switching(&self) -> bool {
        self.searching_with().map(|model| model.name.clone()) != self.current.as_ref().map(|model| model.name.clone())
    }

    /// Changes the vectors in memory, if they are there.
    pub fn change(&self, change: impl FnOnce(&mut Vectors)) {
        if let Some((vectors, _)) = &mut self.state().vectors {
            change(vectors);
        }
    }

    fn rest(&self) {
        self.state().vectors.take_if(|(_, used)| used.elapsed() > KEEP);
    }
}

/// Why search by meaning cannot answer just now.
#[derive(Debug, thiserror::Error)]
#[error("Searched by keyword only: {0}.")]
pub struct Unavailable(String);

impl From<sqlx::Error> for Unavailable {
    fn from(cause: sqlx::Error) -> Self {
        Self(cause.to_string())
    }
}

fn model(app: &App) -> Result<Arc<Embedder>, Unavailable> {
    let off =
        || Unavailable("search by meaning is off, and `kcap setup --local --builtin-embeddings` turns it on".into());
    app.indexes.meaning.searching_with().ok_or_else(off)
}

/// Vectors for a few texts, with the name of the model that made them: only vectors under one name are comparable.
pub async fn embed(app: &App, texts: Vec<String>, purpose: Purpose) -> Result<(String, Vec<Vector>), Unavailable> {
    let model = model(app)?;
    // On a task of its own, so that a model that is slow to load is ready for the next search.
    let embedding =
        tokio::spawn(async move { model.embed(texts, purpose).await.map(|vectors| (model.name.clone(), vectors)) });
    let patience = if purpose == Purpose::Query { PATIENCE } else { Duration::from_secs(120) };
    let answer = tokio::time::timeout(patience, embedding)
        .await
        .map_err(|_| Unavailable("the embedding model did not answer in time".into()))?;
    answer.map_err(|cause| Unavailable(cause.to_string()))?.map_err(|cause| Unavailable(cause.to_string()))
}

/// Each turn's similarity to a text.
pub(super) async fn compare_text(app: &App, text: &str, filter: &Filter) -> Result<Vec<Found>, Unavailable> {
    let (embedded, loaded) = tokio::join!(embed(app, vec![text.into()], Purpose::Query), load(app));
    let ((name, vectors), ()) = (embedded?, loaded?);
    compare(app, &name, filter, |_| vectors.into_iter().next())
}

/// Each turn's similarity to a session as a whole.
pub(super) async fn compare_session(app: &App, session: i32, filter: &Filter) -> Result<Vec<Found>, Unavailable> {
    load(app).await?;
    compare(app, &model(app)?.name, filter, |vectors| vectors.centre_of(session))
}

fn compare(
    app: &App,
    model: &str,
    filter: &Filter,
    query: impl FnOnce(&Vectors) -> Option<Vector>,
) -> Result<Vec<Found>, Unavailable> {
    let not_yet = || Unavailable("nothing has been embedded for this yet".into());
    let mut state = app.indexes.meaning.state();
    let is_same_model = state.searching_with.as_ref().is_some_and(|current| current.name == model);
    let (vectors, used) = state.vectors.as_mut().filter(|_| is_same_model).ok_or_else(not_yet)?;
    *used = Instant::now();
    let (width, query) = (vectors.width().ok_or_else(not_yet)?, query(vectors).ok_or_else(not_yet)?);
    if query.width() != width {
        return Err(Unavailable(format!(
            "{model} answered with {} dimensions, and its stored vectors have {width}",
            query.width()
        )));
    }
    Ok(block_in_place(|| vectors.compare(&query, filter)))
}

async fn load(app: &App) -> Result<(), Unavailable> {
    let meaning = &app.indexes.meaning;
    if meaning.state().vectors.is_some() {
        return Ok(());
    }
    let _loading = meaning.loading.lock().await;
    let name = model(app)?.name.clone();
    if meaning.state().vectors.is_some() {
        return Ok(());
    }
    let sql = "select p.session, p.thread, p.turn, p.seq, p.kind, p.at, v.vector from passages p join vectors v on v.hash = p.hash and v.model = $1";
    let mut rows = sqlx::query_as::<_, (i32, i32, i32, i32, EventKind, Time, Vec<u8>)>(sql).bind(name).fetch(&app.db);
    let mut vectors = Vectors::default();
    while let Some((session, thread, turn, index, kind, at, bytes)) = rows.try_next().await? {
        vectors.add(Embedded {
            place: Place { session, thread, turn, index },
            kind,
            at: at.millis(),
            vector: Vector::from_bytes(&bytes),
        });
    }
    meaning.state().vectors = Some((vectors, Instant::now()));
    let app = app.clone();
    tokio::spawn(async move {
        while app.indexes.meaning.state().vectors.is_some() {
            tokio::time::sleep(KEEP / 2).await;
            app.indexes.meaning.rest();
        }
        kcap_memory::release();
    });
    Ok(())
}
