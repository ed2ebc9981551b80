//! The running server's shared state, and its background work.

use std::{ops::Deref, path::PathBuf, sync::Arc, time::Duration};

use kcap_api::{Time, embedding::Provider};
use sqlx::{PgPool, postgres::PgConnectOptions};
use tokio::sync::{Mutex, Notify, Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Result,
    access::Keys,
    custody::{self, Redactor},
    db, hosting,
    search::Indexes,
    sessions,
    upkeep::Traffic,
    usage::PriceBook,
};

/// How many requests of records are held in memory at once.
pub(crate) const INGEST_SLOTS: u32 = 4;

pub struct Settings {
    pub database: PgConnectOptions,
    pub installation_id: String,
    /// Where the keyword index lives.
    pub index_dir: PathBuf,
    /// The user's own prices, if the file exists.
    pub prices_file: PathBuf,
    /// The provider of new vectors, if any.
    pub embeddings: Option<Provider>,
    /// The provider before it, which answers searches until history is embedded again.
    pub previous_embeddings: Option<Provider>,
    /// The address besides loopback's by which clients may reach the server.
    pub public_url: Option<url::Url>,
    pub config_file: PathBuf,
    /// The installation's folder.
    pub root: PathBuf,
    pub machine: Arc<dyn hosting::Machine>,
}

/// A handle on the server; cheap to clone. It needs a multi-threaded runtime.
#[derive(Clone)]
pub struct App(Arc<State>);

pub struct State {
    pub db: PgPool,
    pub settings: Settings,
    pub started_at: Time,
    /// The number of the latest committed change.
    pub head: watch::Sender<i64>,
    pub stopping: CancellationToken,
    pub(crate) epoch: String,
    pub(crate) writer: Arc<Mutex<PgPool>>,
    pub(crate) lookups: PgPool,
    pub(crate) shown: sessions::Shown,
    pub(crate) ingest_slots: Semaphore,
    pub(crate) rebuild_due: Notify,
    pub(crate) keys: Keys,
    pub(crate) prices: PriceBook,
    pub(crate) indexes: Indexes,
    pub(crate) traffic: Traffic,
    pub(crate) tasks: TaskTracker,
    starting: Mutex<()>,
    pub(crate) custody: custody::State,
    pub(crate) hosting: hosting::State,
    pub(crate) flows: crate::flows::State,
    pub(crate) intelligence: crate::intelligence::State,
}

impl Deref for App {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl App {
    /// Connects, migrates and starts the background work.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        let db = db::connect(settings.database.clone()).await?;
        let (epoch, last_change) = sqlx::query_as("select epoch, last_change from archive").fetch_one(&db).await?;
        let app = Self(Arc::new(State {
            started_at: Time::now(),
            head: watch::Sender::new(last_change),
            stopping: CancellationToken::new(),
            epoch,
            writer: Arc::new(Mutex::new(db::writer(&db))),
            lookups: db::lookups(&db),
            shown: Default::default(),
            ingest_slots: Semaphore::new(INGEST_SLOTS as usize),
            rebuild_due: Notify::new(),
            keys: Keys::load(&db).await?,
            prices: PriceBook::default(),
            indexes: Indexes::open(&settings)?,
            traffic: Traffic::default(),
            tasks: TaskTracker::new(),
            starting: Mutex::default(),
            custody: Default::default(),
            hosting: Default::default(),
            flows: Default::default(),
            intelligence: Default::default(),
            db,
            settings,
        }));
        if let Err(error) = crate::usage::refresh_prices(&app).await {
            tracing::error!("{error}");
        }
        crate::search::adopt_model(&app).await?;
        custody::settle(&app).await?;
        if let Err(error) = hosting::recover(&app).await {
            tracing::error!("cannot take up the hosted agents again: {error}");
        }
        crate::start_background_work(&app);
        Ok(app)
    }

    /// What removes secrets from anything that is about to be stored.
    pub fn redactor(&self) -> &Redactor {
        &self.custody.redactor
    }

    /// Runs background work until it finishes or the server stops. After a failure or a panic it starts again.
    pub fn keep_running<F>(&self, name: &'static str, work: fn(App) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        const LONGEST_PAUSE: Duration = Duration::from_secs(60);
        let app = self.clone();
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            // Work that began all at once would fill the pool with Postgres processes.
            let turn = app.starting.lock().await;
            tokio::time::sleep(Duration::from_millis(8)).await;
            drop(turn);
            let mut pause = Duration::ZERO;
            loop {
                let began = tokio::time::Instant::now();
                match futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(work(app.clone()))).await {
                    Ok(Ok(())) => return,
                    Ok(Err(error)) => tracing::warn!("{name} failed and will start again: {error}"),
                    Err(_) => tracing::error!("{name} panicked and will start again"),
                }
                pause = if began.elapsed() > LONGEST_PAUSE { Duration::ZERO } else { pause };
                pause = (pause * 2).clamp(Duration::from_millis(250), LONGEST_PAUSE);
                tokio::time::sleep(pause).await;
            }
        }));
    }
}

/// Runs CPU-bound work on so many bytes or postings. Handing the thread's other tasks over takes longer than a small job does.
pub(crate) fn crunch<T>(size: usize, work: impl FnOnce() -> T) -> T {
    if size > 1 << 20 { tokio::task::block_in_place(work) } else { work() }
}
