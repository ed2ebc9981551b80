//! The server's hosting routes, as the owner.

use std::{env, time::Duration};

use anyhow::{Context, Result, ensure};
use kcap_api::{
    MessageId,
    hosting::{Accepted, Environment, Feed, FeedQuery, Hosted, NewMessage},
    status::Scope,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    client::{Client, Destination, Refused},
    config::Config,
    installation::Installation,
    paths::Paths,
};

const RETRIES: usize = 5;

pub struct Remote {
    pub client: Client,
    /// The server is this installation's own.
    pub is_local: bool,
}

impl Remote {
    pub fn new(paths: &Paths) -> Result<Self> {
        let url = Destination::of_commands(&Config::load(paths)?)?.url;
        let is_local = Installation::find(paths)?.is_some_and(|local| local.url() == url.trim_end_matches('/'));
        Ok(Self { client: Client::new(paths, Scope::Owner)?, is_local })
    }

    /// This shell's environment, keys and all, which never goes to another machine.
    pub fn environment(&self) -> Option<Environment> {
        let texts = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        self.is_local.then(|| texts.collect())
    }

    pub async fn find(&self, agent: &str) -> Result<Hosted> {
        self.client.get(&["api", "hosted", agent], &()).await
    }

    pub async fn named_or_only(&self, agent: Option<String>) -> Result<Hosted> {
        if let Some(agent) = agent {
            return self.find(&agent).await;
        }
        let mut agents: Vec<Hosted> = self.client.get(&["api", "hosted"], &()).await?;
        if agents.iter().any(|hosted| hosted.state.is_live()) {
            agents.retain(|hosted| hosted.state.is_live());
        }
        ensure!(agents.len() < 2, "say which agent; `kcap agent ls` lists them");
        agents.pop().context("no agent is hosted; `kcap agent start AGENT` starts one")
    }

    pub async fn end_of_feed(&self, agent: &str) -> Result<Feed> {
        self.client.get(&["api", "hosted", agent, "feed"], &FeedQuery { from: Some(i32::MAX) }).await
    }

    pub async fn post<T: DeserializeOwned>(&self, agent: &str, route: &[&str], body: &impl Serialize) -> Result<T> {
        self.client.post(&[&["api", "hosted", agent], route].concat(), body).await
    }

    /// Tries again if the answer is lost, which the message's id makes safe.
    pub async fn send(&self, agent: &str, id: Option<MessageId>, text: String) -> Result<Accepted> {
        let id = id.map_or_else(|| uuid::Uuid::new_v4().to_string().parse(), Ok)?;
        let message = NewMessage { id, text, environment: self.environment() };
        for _ in 0..RETRIES {
            match self.post(agent, &["messages"], &message).await {
                Err(error) if !error.is::<Refused>() => tokio::time::sleep(Duration::from_secs(1)).await,
                outcome => return outcome,
            }
        }
        self.post(agent, &["messages"], &message).await
    }
}
