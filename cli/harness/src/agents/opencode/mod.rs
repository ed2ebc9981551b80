//! OpenCode: sessions, messages and parts, as rows of one database or, in older versions, a JSON file each.

mod database;
mod storage;

use std::{
    fs::Metadata,
    iter,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::Time;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::{xdg_config, xdg_data};
use crate::{
    Harness, Row, Rows, Source, Thread,
    read::one_line,
    wiring::{Briefing, Edits, OWN_NAME, Server, Site, Wire, mcp::Listing},
};

/// Ends the name of a database's log, which changes with each word of a reply.
const LOG: &str = "-wal";
/// How many sessions are looked at when the log changes. A hook or a sweep looks at all.
const RECENT: i64 = 12;
/// OpenCode writes this line into a file that lacks it.
const SERVERS: Listing = Listing {
    section: "mcp",
    blank: "{\n  \"$schema\": \"https://opencode.ai/config.json\"\n}\n",
    entry: |Server { program, args, .. }| {
        let command = [&[program.binary.as_str()], &args[..]].concat();
        json!({"type": "local", "command": command, "environment": program.env})
    },
};

pub struct OpenCode;

/// The id and JSON of a message or a part.
type Entry = (String, String);

impl Harness for OpenCode {
    fn id(&self) -> &'static str {
        "opencode"
    }

    fn folder(&self, home: &Path) -> PathBuf {
        xdg_data(home).join("opencode")
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.to_owned()]
    }

    fn enters(&self, parts: &[&str]) -> bool {
        matches!(parts, [""] | ["storage"] | ["storage", "session", ..])
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        match parts {
            [file] if is_database(file) => database::sources(path, -1),
            [log] if let Some(file) = log.strip_suffix(LOG).filter(|file| is_database(file)) => {
                let database = path.with_file_name(file);
                if database.exists() { database::sources(&database, RECENT) } else { Ok(Vec::new()) }
            }
            ["storage", "session", _, file] if file.ends_with(".json") => {
                storage::source(path, metadata).map(|source| vec![source])
            }
            _ => Ok(Vec::new()),
        }
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let session = session(transcript)?;
        let text = |field: &str| session[field].as_str().map(str::to_owned);
        Ok(Some(Thread {
            id: transcript.thread.clone(),
            parent: text("parent_id"),
            cwd: text("directory"),
            remote: None,
            started_at: session["time_created"].as_i64().and_then(Time::from_millis),
        }))
    }

    fn rows(&self, source: &Source) -> Result<Rows> {
        let line = json!({"table": "session", "id": source.thread, "data": session(source)?}).to_string();
        let messages = if in_database(source) { database::messages(source)? } else { storage::messages(source)? };
        Ok(Box::new(iter::once(Ok(Row { key: String::new(), line })).chain(messages)))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

fn config(site: &Site) -> PathBuf {
    xdg_config(&site.program.home).join("opencode")
}

/// OpenCode has no command hooks, so a plugin runs ours.
impl Wire for OpenCode {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        let file = config(site).join(format!("plugins/{OWN_NAME}.ts"));
        edits.own(site.program, &file, wanted, site.plugin(include_str!("../../plugins/opencode.ts"))?)
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        let [plain, commented] = ["opencode.json", "opencode.jsonc"].map(|name| config(site).join(name));
        let in_commented = commented.exists() && !plain.exists();
        for (file, wanted) in [(plain, wanted && !in_commented), (commented, wanted && in_commented)] {
            SERVERS.set(server, &file, wanted, edits)?;
            if server.is_flows {
                ask_first(server, &file, wanted, edits)?;
            }
        }
        Ok(())
    }

    fn skills(&self, site: &Site) -> PathBuf {
        config(site).join("skills")
    }

    fn briefing(&self) -> Option<Briefing> {
        Some(Briefing::PLAIN)
    }
}

/// A build from another channel than the releases, such as a distribution's, has `opencode-CHANNEL.db`.
fn is_database(name: &str) -> bool {
    name == "opencode.db" || name.starts_with("opencode-") && name.ends_with(".db")
}

fn in_database(source: &Source) -> bool {
    source.path.extension().is_some_and(|extension| extension == "db")
}

fn session(source: &Source) -> Result<Value> {
    if in_database(source) { database::session(source) } else { storage::session(&source.path) }
}

/// A message's row, then those of its parts. Each part repeats what its decoder needs to know of the message.
fn message_rows(read: Result<(Entry, Vec<Entry>)>) -> Vec<Result<Row>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Message<'a> {
        role: Value,
        time: Value,
        #[serde(borrow)]
        summary: Option<&'a RawValue>,
    }
    let ((message_id, data), parts) = match read {
        Ok(read) => read,
        Err(error) => return vec![Err(error)],
    };
    let message: Message = serde_json::from_str(&data).unwrap_or_default();
    let summary = message.summary.is_some_and(|summary| summary.get() == "true");
    let part = |(id, data): Entry| {
        let (role, created) = (&message.role, &message.time["created"]);
        let head = json!({
            "table": "part", "id": id, "message_id": message_id, "role": role, "summary": summary, "created": created,
        });
        row(format!("{message_id}/{id}"), &head, &data)
    };
    let first = row(message_id.clone(), &json!({"table": "message", "id": message_id}), &data);
    iter::once(first).chain(parts.into_iter().map(part)).map(Ok).collect()
}

/// `head` with `data` as its last field, as OpenCode wrote it. Data that is not JSON is kept as a string.
fn row(key: String, head: &Value, data: &str) -> Row {
    let data = if serde_json::from_str::<IgnoredAny>(data).is_ok() { one_line(data) } else { json!(data).to_string() };
    let mut line = head.to_string();
    line.pop();
    Row { key, line: format!(r#"{line},"data":{data}}}"#) }
}

/// OpenCode runs a server's tools unasked unless a rule says otherwise. A rule of the user's for them stands.
fn ask_first(server: &Server, file: &Path, wanted: bool, edits: &mut Edits) -> Result<()> {
    let tools = format!("{}_*", server.name);
    edits.json_from(file, SERVERS.blank, |settings| {
        let rules = settings.value()?["permission"].clone();
        match (wanted, rules[&tools].as_str()) {
            (true, None) if !rules.is_string() => settings.set(&["permission", &tools], &json!("ask")),
            (false, Some("ask")) => settings.remove(&["permission", &tools]),
            _ => Ok(()),
        }
    })
}
