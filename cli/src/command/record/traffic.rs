//! Turns MCP messages into neutral events.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use kcap_api::{Action, SessionId, Time, Vendor};
use kcap_transcript::{NeutralEvent, NeutralType};
use serde_json::{Value, value::to_raw_value};

use crate::{current, recorder::git};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

pub struct Line {
    pub side: Side,
    pub at: Time,
    /// `None` if it was too long to keep.
    pub bytes: Option<Vec<u8>>,
}

pub struct Traffic {
    pub folder: PathBuf,
    agent: Vendor,
    session: SessionId,
    title: Option<String>,
    client: Option<String>,
    server: String,
    /// How many events have been numbered. A client may use a request's id again.
    count: u64,
    /// The number of each call that has no answer yet, by its request's id.
    open: HashMap<String, u64>,
}

impl Traffic {
    pub fn new(agent: Vendor, title: Option<String>, server: String, folder: PathBuf) -> Result<Self> {
        let session = uuid::Uuid::new_v4().to_string().try_into()?;
        Ok(Self { folder, agent, session, title, client: None, server, count: 0, open: HashMap::new() })
    }

    pub fn read(&mut self, Line { side, at, bytes }: Line) -> Vec<NeutralEvent> {
        let is_new = self.count == 0;
        let mut events = match bytes
            .map(|bytes| serde_json::from_str(&kcap_transcript::tidy(&String::from_utf8_lossy(&bytes))))
        {
            Some(Ok(Value::Array(batch))) => batch.iter().filter_map(|message| self.message(side, message)).collect(),
            Some(Ok(message)) => self.message(side, &message).into_iter().collect(),
            Some(Err(_)) => Vec::new(),
            None => {
                let mut gap = self.numbered(NeutralType::Error);
                gap.text = "A message was too long to record".into();
                vec![gap]
            }
        };
        if is_new && !events.is_empty() {
            events.insert(0, self.opening());
        }
        events.iter_mut().for_each(|event| event.timestamp = at);
        events
    }

    /// The end of the session, if it began.
    pub fn closing(&self) -> Option<NeutralEvent> {
        (self.count > 0).then(|| self.event(NeutralType::SessionEnd))
    }

    fn opening(&self) -> NeutralEvent {
        let mut opening = self.event(NeutralType::Session);
        let names = self.client.as_ref().map_or(self.server.clone(), |client| format!("{client} with {}", self.server));
        opening.title = self.title.clone().or(Some(names));
        opening.cwd = Some(self.folder.to_string_lossy().into());
        opening.repo = current::repo_at(&self.folder).map(|repo| repo.to_string());
        opening.branch = opening.repo.as_ref().and_then(|_| git::branch(&self.folder));
        opening
    }

    fn message(&mut self, side: Side, message: &Value) -> Option<NeutralEvent> {
        let (params, result) = (&message["params"], &message["result"]);
        match (side, message["method"].as_str()) {
            (Side::Client, Some(method @ ("tools/call" | "resources/read" | "prompts/get"))) => {
                let mut call = self.numbered(NeutralType::ToolInvocation);
                let name = params["name"].as_str().filter(|_| method == "tools/call");
                call.input = to_raw_value(if name.is_some() { &params["arguments"] } else { params }).ok();
                (call.tool, call.action) = (Some(name.unwrap_or(method).into()), Some(Action::Mcp));
                self.open.insert(message["id"].to_string(), self.count);
                Some(call)
            }
            (Side::Client, Some("initialize")) => {
                self.client = params["clientInfo"]["name"].as_str().map(str::to_owned);
                None
            }
            (Side::Server, None) => {
                if let Some(name) = result["serverInfo"]["name"].as_str() {
                    self.server = name.into();
                }
                let mut answer = self.event(NeutralType::ToolResult);
                answer.id = Some(self.open.remove(&message["id"].to_string())?.to_string());
                answer.is_error = result["isError"] == true || !message["error"].is_null();
                answer.text = message["error"]["message"].as_str().map_or_else(|| text(result), str::to_owned);
                Some(answer)
            }
            _ => None,
        }
    }

    fn event(&self, kind: NeutralType) -> NeutralEvent {
        NeutralEvent::new(self.agent.clone(), self.session.clone(), kind)
    }

    fn numbered(&mut self, kind: NeutralType) -> NeutralEvent {
        self.count += 1;
        let mut event = self.event(kind);
        event.id = Some(self.count.to_string());
        event
    }
}

/// A result's text, with the type of each block that has none.
fn text(result: &Value) -> String {
    let blocks = result["content"].as_array().or(result["contents"].as_array()).filter(|blocks| !blocks.is_empty());
    let show = |block: &Value| match block["text"].as_str().or(block["resource"]["text"].as_str()) {
        Some(text) => text.to_owned(),
        None => {
            format!("[{}]", ["uri", "mimeType", "type"].iter().find_map(|name| block[name].as_str()).unwrap_or("data"))
        }
    };
    blocks.map_or_else(|| result.to_string(), |blocks| blocks.iter().map(show).collect::<Vec<_>>().join("\n"))
}
