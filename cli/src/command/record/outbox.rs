//! Sends a run's events as they happen, and keeps them in a file for as long as the server is away.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use kcap_api::status::Scope;
use tokio::{sync::mpsc::UnboundedReceiver, time::timeout};

use super::traffic::{Line, Traffic};
use crate::{
    client::{Client, Destination},
    config::Config,
    installation,
    paths::{Paths, create_private_dir},
    recorder::{self, events},
};

const PATIENCE: Duration = Duration::from_secs(5);

pub struct Outbox {
    paths: Paths,
    client: Client,
    /// It exists while the server lacks some of this run's events.
    file: PathBuf,
}

impl Outbox {
    pub fn open(paths: Paths, folder: &Path) -> Result<Self> {
        let client = Client::to(&paths, &Destination::of_recording(&Config::load(&paths)?)?, Scope::Record)?;
        ensure!(recorder::is_recorded(&paths, folder)?, "its folder or repository is kept out of recording");
        installation::revive_if_down(&paths);
        Ok(Self { file: events::unsent(&paths).join(format!("{}.jsonl", uuid::Uuid::new_v4())), paths, client })
    }

    pub async fn drain(self, mut traffic: Traffic, mut lines: UnboundedReceiver<Line>) -> Result<()> {
        for left in events::unsent(&self.paths).read_dir().into_iter().flatten().flatten() {
            // Its run may still be going, and would otherwise add to it just before it is deleted.
            let claimed = left.path().with_file_name(format!("{}.jsonl", uuid::Uuid::new_v4()));
            if fs::rename(left.path(), &claimed).is_ok() {
                self.catch_up(&claimed).await;
            }
        }
        let mut waiting = Vec::new();
        while lines.recv_many(&mut waiting, 64).await > 0 {
            let events = waiting.drain(..).flat_map(|line| traffic.read(line));
            self.send(events.map(|event| events::line(&event)).collect()).await?;
        }
        self.send(traffic.closing().iter().map(events::line).collect()).await?;
        if self.file.exists() {
            let advice = format!(
                "the next `kcap record` sends them, and so does `kcap import --events {}`",
                self.file.display()
            );
            crate::show::note(format_args!("kcap's server did not take this run's events; {advice}"));
        }
        Ok(())
    }

    async fn send(&self, lines: String) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        // What is waiting goes first, or the session would be out of order.
        let is_behind = self.file.exists();
        if !is_behind && matches!(timeout(PATIENCE, events::post(&self.client, lines.clone())).await, Ok(Ok(_))) {
            return Ok(());
        }
        create_private_dir(&events::unsent(&self.paths))?;
        OpenOptions::new().append(true).create(true).mode(0o600).open(&self.file)?.write_all(lines.as_bytes())?;
        if is_behind {
            self.catch_up(&self.file).await;
        }
        Ok(())
    }

    /// Sends a file and deletes it, if the server is there.
    async fn catch_up(&self, file: &Path) {
        if matches!(timeout(PATIENCE, events::post(&self.client, String::new())).await, Ok(Ok(_)))
            && events::send_file(&self.paths, &self.client, file, &mut events::Sent::default()).await.is_ok()
        {
            let _ = fs::remove_file(file);
        }
    }
}
