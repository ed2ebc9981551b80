//! Google Antigravity: for each conversation, a file of steps and a database of usage. Only a parent names its subagents.

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::ingest::SourceKind;
use serde_json::{Value, json};

use super::{gemini::Gemini, time};
use crate::{
    Harness, Layout, ListSubagents, Row, Rows, Source, Thread,
    read::{database, find_in_lines, first_record, parse},
    wiring::{Edits, Hooks, OWN_NAME, Server, Site, Wire, mcp::Listing},
};

/// The editor's, the CLI's and the IDE's.
const PRODUCTS: [&str; 3] = ["antigravity", "antigravity-cli", "antigravity-ide"];
const LOGS: [&str; 2] = [".system_generated", "logs"];
const HOOKS: Hooks = Hooks {
    renamed: &[("PreInvocation", "UserPromptSubmit"), ("Stop", "Stop")],
    entry: |command| json!({"type": "command", "command": command}),
    ..Hooks::GROUPED
};

pub struct Antigravity;

impl Harness for Antigravity {
    fn id(&self) -> &'static str {
        "antigravity"
    }

    fn programs(&self) -> Vec<&'static str> {
        vec!["antigravity", "agy"]
    }

    fn folder(&self, home: &Path) -> PathBuf {
        Gemini.folder(home)
    }

    fn traces(&self, folder: &Path) -> Vec<PathBuf> {
        PRODUCTS.map(|product| folder.join(product)).into()
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        self.traces(folder).iter().flat_map(|product| [product.join("brain"), product.join("conversations")]).collect()
    }

    fn enters(&self, parts: &[&str]) -> bool {
        parts.get(3..).is_none_or(|below| LOGS.starts_with(below))
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        Ok(match parts {
            [_, "brain", id, _, _, file @ ("transcript.jsonl" | "transcript_full.jsonl")] => {
                let key = format!("antigravity/{id}");
                let steps = Source::file(key, SourceKind::Transcript, Layout::Lines, id, path, metadata);
                vec![if *file == "transcript.jsonl" { steps } else { steps.preferred() }]
            }
            [_, "conversations", file] if let Some(id) = file.trim_end_matches("-wal").strip_suffix(".db") => {
                let (key, path) = (format!("antigravity/usage/{id}"), path.with_extension("db"));
                let mut usage = Source::file(key, SourceKind::Sidecar, Layout::Rows, id, &path, &path.metadata()?);
                usage.also_reads(&database::companion(&path, "-wal"));
                vec![usage]
            }
            _ => Vec::new(),
        })
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let id = transcript.thread.clone();
        Ok(first_record(&transcript.path)?.map(|step| Thread {
            id,
            started_at: time(&step["created_at"]),
            ..Thread::default()
        }))
    }

    fn subagents(&self) -> Option<ListSubagents> {
        Some(|transcript| {
            let mut ids = Vec::new();
            find_in_lines(&transcript.path, |line| {
                let step = line.contains("INVOKE_SUBAGENT").then(|| parse(line).ok())??;
                let content = step["content"].as_str().filter(|_| step["type"] == "INVOKE_SUBAGENT")?;
                let named = content.split(r#""conversationId":"#).skip(1);
                ids.extend(named.filter_map(|rest| Some(rest.split('"').nth(1)?.to_owned())));
                None::<()>
            })?;
            Ok(ids)
        })
    }

    fn rows(&self, usage: &Source) -> Result<Rows> {
        let database = database::open(&usage.path)?;
        if !database.table_exists(None::<&str>, "gen_metadata")? {
            return Ok(Row::only(String::new()));
        }
        let mut query = database.prepare("SELECT idx, data FROM gen_metadata ORDER BY idx")?;
        let rows = query.query_map([], |row| {
            let id = format!("{}/{}", usage.thread, row.get::<_, i64>(0)?);
            Ok(Row::of(&id, &generation(&id, row.get_ref(1)?.as_bytes().unwrap_or_default())))
        })?;
        Ok(Box::new(rows.map(|row| Ok(row?)).collect::<Vec<_>>().into_iter()))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

/// The figures in one model call's protobuf. Its other fields repeat the conversation.
fn generation(id: &str, message: &[u8]) -> Value {
    let number = |path: &[u64]| varint(&mut field(message, path)?);
    let name = |path: &[u64]| str::from_utf8(field(message, path)?).ok();
    // An alias such as `gemini-pro-default` stands for different models over time.
    let model = name(&[1, 19]).filter(|model| !model.ends_with("-default")).or(name(&[1, 21])).or(name(&[1, 19]));
    json!({
        "id": name(&[1, 4, 11]).unwrap_or(id),
        "at": number(&[1, 9, 4, 1]).map(|seconds| seconds.saturating_mul(1000)),
        "model": model,
        "input": number(&[1, 4, 2]),
        "output": number(&[1, 4, 3]),
        "cache_read": number(&[1, 4, 5]),
    })
}

/// The bytes of the first field with this path of numbers.
fn field<'a>(mut message: &'a [u8], path: &[u64]) -> Option<&'a [u8]> {
    let Some((&wanted, below)) = path.split_first() else { return Some(message) };
    loop {
        let tag = varint(&mut message)?;
        let length = match tag & 7 {
            0 => message.iter().position(|byte| byte & 0x80 == 0)? + 1,
            1 => 8,
            2 => varint(&mut message)?.try_into().ok()?,
            5 => 4,
            _ => return None,
        };
        let value = message.split_off(..length)?;
        if tag >> 3 == wanted {
            return field(value, below);
        }
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

/// It takes context only as a message from the user, which it would not be.
impl Wire for Antigravity {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        let plugin = site.folder.join("config/plugins").join(OWN_NAME);
        let (manifest, hooks) = (json!({"name": OWN_NAME, "version": "1.0.0"}), json!({OWN_NAME: HOOKS.table(site)?}));
        edits.own(site.program, &plugin.join("plugin.json"), wanted, format!("{manifest:#}\n"))?;
        edits.own(site.program, &plugin.join("hooks.json"), wanted, format!("{hooks:#}\n"))
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        Listing::USUAL.set(server, &site.folder.join("config/mcp_config.json"), wanted, edits)
    }
}
