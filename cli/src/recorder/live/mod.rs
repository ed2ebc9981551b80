//! Records sessions as they run. One thread sleeps until a file changes or a hook fires, and then ships what is new.

mod follower;
mod limits;
mod recorder;
mod watches;

use std::{
    collections::HashSet,
    mem,
    path::PathBuf,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::server::Server;
use crate::{client::Client, paths::Paths};
use recorder::Recorder;
use watches::Watches;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

enum Wake {
    Changed(PathBuf),
    /// Created, moved or deleted.
    Replaced(PathBuf),
    /// Events were lost.
    Sweep,
    Stop,
}

/// What happened since the last pass.
#[derive(Default)]
struct News {
    changed: HashSet<PathBuf>,
    replaced: HashSet<PathBuf>,
    sweep: bool,
}

/// Records until `stop`. It outlasts any failure, of the server or of a file, and tries again.
pub async fn watch(paths: Paths, client: Client, stop: CancellationToken) -> Result<()> {
    let (wake, wakes) = mpsc::channel();
    let server = Server::new(client, stop.clone());
    let watches = Watches::new(wake.clone());
    let recording = tokio::task::spawn_blocking(move || record(&paths, &server, watches, &wakes));
    let stopper = tokio::spawn(async move {
        // Dropped with the runtime, this still lets the thread go.
        let _stop = StopOnDrop(wake);
        stop.cancelled().await;
    });
    let recorded = recording.await;
    stopper.abort();
    Ok(recorded?)
}

struct StopOnDrop(mpsc::Sender<Wake>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let _ = self.0.send(Wake::Stop);
    }
}

fn record(paths: &Paths, server: &Server, mut watches: Watches, wakes: &Receiver<Wake>) {
    let mut recorder: Option<Recorder> = None;
    let mut news = News { sweep: true, ..News::default() };
    let mut pause = FIRST_PAUSE;
    loop {
        let mut pass = || -> Result<Instant> {
            let recorder = match &mut recorder {
                Some(recorder) => recorder,
                none => none.insert(Recorder::new(paths, server)?),
            };
            recorder.pass(mem::take(&mut news), &mut watches)
        };
        let going = match pass() {
            Ok(next_sweep) => {
                pause = FIRST_PAUSE;
                listen(wakes, &mut news, next_sweep, true)
            }
            Err(error) => {
                if !server.is_stopping() {
                    tracing::warn!("recording will be tried again in {pause:?}: {error:#}");
                }
                let until = Instant::now() + pause;
                (pause, news.sweep) = (LONGEST_PAUSE.min(pause * 2), true);
                listen(wakes, &mut news, until, false)
            }
        };
        if !going {
            if let Some(Err(error)) = recorder.map(|mut recorder| recorder.save_exclusions()) {
                tracing::warn!("{error:#}");
            }
            return;
        }
    }
}

/// Gathers news until `deadline`, or if `eager` only until there is some. Returns false when told to stop.
fn listen(wakes: &Receiver<Wake>, news: &mut News, mut deadline: Instant, eager: bool) -> bool {
    loop {
        match wakes.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Wake::Changed(path)) => drop(news.changed.insert(path)),
            Ok(Wake::Replaced(path)) => {
                news.changed.insert(path.clone());
                news.replaced.insert(path);
            }
            Ok(Wake::Sweep) => news.sweep = true,
            Ok(Wake::Stop) | Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => return true,
        }
        if eager {
            deadline = Instant::now();
        }
    }
}
