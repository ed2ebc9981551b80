//! This machine's part in hosting agents: the settings and rules that the server asks for, and what a stop interrupts.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::Result;
use kcap_api::{
    hosting::{Hosted, HostedState},
    ingest::Workspace,
    status::Scope,
};
use kcap_policy::Policies;
use kcap_server::hosting::{Machine, Switch};
use reqwest::Method;

use super::Installation;
use crate::{approval, client::Client, config::Config, paths::Paths, recorder::rules, show};

const MAX_LIVE: u16 = 8;
const IDLE_MINUTES: u16 = 30;

pub struct ThisMachine {
    paths: Paths,
    is_exposed: bool,
    program: PathBuf,
}

impl ThisMachine {
    pub fn new(paths: &Paths, installation: &Installation) -> Result<Self> {
        let network = &installation.network;
        // A public address on a loopback listener means a proxy in front of it.
        let is_exposed =
            network.public_url.is_some() || network.listen.is_some_and(|listen| !listen.ip().is_loopback());
        Ok(Self { paths: paths.clone(), is_exposed, program: env::current_exe()? })
    }
}

impl Machine for ThisMachine {
    fn switch(&self) -> Result<Switch> {
        let config = Config::load(&self.paths)?;
        Ok(Switch {
            on: config.hosting,
            is_exposed: self.is_exposed,
            max_live: config.hosting_max_live.unwrap_or(MAX_LIVE).into(),
            idle: Duration::from_mins(config.hosting_idle_minutes.unwrap_or(IDLE_MINUTES).into()),
        })
    }

    fn recorded_workspace(&self, folder: &Path) -> Result<Option<Workspace>> {
        let branch = || crate::recorder::git::branch(folder);
        Ok(rules::recorded_workspace(&self.paths, folder)?.map(|workspace| Workspace { branch: branch(), ..workspace }))
    }

    fn policies(&self, folder: &Path) -> Policies {
        approval::policies(&self.paths, folder)
    }

    fn guard(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["agent", "guard", "--"]);
        command
    }
}

/// The local server's hosted agents, if it says so promptly.
pub async fn agents(paths: &Paths) -> Vec<Hosted> {
    let ask = async {
        let client = Client::at(&Installation::load(paths)?.url(), &paths.read_token(Scope::Owner)?)?;
        client.fetch(client.request(Method::GET, &["api", "hosted"]).timeout(Duration::from_secs(2))).await
    };
    ask.await.unwrap_or_default()
}

/// Says which agents are about to lose a turn, or their session.
pub async fn announce_stop(paths: &Paths) {
    for hosted in agents(paths).await.into_iter().filter(|hosted| hosted.state.is_live()) {
        let fate = match (hosted.state, hosted.resumable) {
            (HostedState::Idle, true) => continue,
            (_, true) => "its turn ends, and its next message resumes it",
            (_, false) => "it cannot be resumed",
        };
        let title = hosted.title.map_or_else(String::new, |title| format!(", {}", show::line(&title, 50)));
        show::note(format_args!("Interrupting the hosted agent {} ({}{title}): {fate}", hosted.id, hosted.agent));
    }
}
