//! One call of a tool: its checked arguments, who made it and where, and its requests to the server.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kcap_api::{SessionId, Vendor, status::Scope, text::one_line};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{OwnToken, Tool, arg::Fallback};
use crate::{client::Client, current, paths::Paths, recorder};

/// What all of a server's calls share.
#[derive(Clone)]
pub(super) struct Site {
    pub driver: Option<Vendor>,
    pub folder: PathBuf,
    pub paths: Paths,
    pub own_token: Option<OwnToken>,
}

#[derive(Clone)]
pub struct Call {
    /// Under the names that they are sent as, with defaults filled in.
    pub args: Map<String, Value>,
    /// The session of the agent that called, if it can be known.
    pub caller: Option<SessionId>,
    /// Which agent that is, if its settings say.
    pub driver: Option<Vendor>,
    /// The folder that the agent works in.
    pub folder: PathBuf,
    pub client: Client,
    pub paths: Paths,
}

impl Call {
    pub(super) fn new(
        tool: &Tool,
        mut given: Map<String, Value>,
        caller: Option<SessionId>,
        site: &Site,
    ) -> Result<Self> {
        let Site { driver, folder, paths, own_token } = site.clone();
        if let Some(unknown) = given.keys().find(|name| tool.args.iter().all(|arg| arg.name != *name)) {
            let known: Vec<_> = tool.args.iter().filter(|arg| arg.is_listed).map(|arg| arg.name).collect();
            bail!("{} has no argument `{}`; it takes: {}", tool.name, one_line(unknown, 40), known.join(", "));
        }
        let mut args = Map::new();
        for arg in &tool.args {
            // Some models fill every argument that they do not mean to give with null or nothing.
            let value = match (given.remove(arg.name).filter(|value| !value.is_null() && value != ""), &arg.fallback) {
                (Some(value), _) => Some(arg.check(value)?),
                (None, Fallback::Nothing) => None,
                (None, Fallback::Value(default)) => Some(default.clone()),
                (None, Fallback::Session) => caller.as_ref().map(|id| id.as_str().into()),
                (None, Fallback::Repo) => Some(current::repo_or_folder(&folder).into()),
            };
            match (value, &arg.fallback) {
                (Some(value), _) => drop(args.insert(arg.sent_as.into(), value)),
                (None, _) if !arg.is_required => {}
                (None, Fallback::Session) => bail!(
                    "kcap cannot tell which session is calling; pass `{}`, which you were told when the session started",
                    arg.name
                ),
                (None, _) => bail!("{} needs `{}`", tool.name, arg.name),
            }
        }
        // A client for each call follows a server that was restarted with another port or token.
        let client = own_token.map_or_else(|| Client::new(&paths, Scope::Agent), |token| (token.client)(&paths))?;
        Ok(Self { args, caller, driver, folder, client, paths })
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.args.get(name)?.as_str()
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        self.args.get(name)?.as_i64()
    }

    /// Adds to what is sent. A null takes the argument away.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => self.args.remove(name),
            value => self.args.insert(name.into(), value),
        };
    }

    /// For a tool that stores text from `folder`, which its user may have told kcap to keep nothing of.
    pub fn require_recorded(&self, folder: &Path) -> Result<()> {
        let is_recorded = recorder::is_recorded(&self.paths, folder)?;
        ensure!(is_recorded, "kcap is set to keep nothing from {}; see `kcap ignore --list`", folder.display());
        Ok(())
    }

    /// Calls a route such as `/api/plans/{plan_id}`. The arguments that it does not name go in the query of a GET or a
    /// DELETE, and otherwise in the body.
    pub async fn send<T: DeserializeOwned>(&self, method: Method, route: &str) -> Result<T> {
        let (mut rest, mut path) = (self.args.clone(), Vec::new());
        for segment in route.split('/').skip(1) {
            path.push(match segment.strip_circumfix('{', '}') {
                Some(name) => {
                    let value = rest.remove(name).with_context(|| format!("this needs `{name}`"))?;
                    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                    ensure!(text != "." && text != "..", "`{name}` cannot be {text}");
                    text
                }
                None => segment.to_owned(),
            });
        }
        let request = self.client.request(method.clone(), &path.iter().map(String::as_str).collect::<Vec<_>>());
        let in_query = method == Method::GET || method == Method::DELETE;
        let response = self.client.send(if in_query { request.query(&rest) } else { request.json(&rest) }).await?;
        let body = response.bytes().await.context("the server's answer was cut short; try again")?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .context("the server's answer was not understood")
    }
}
