//! Mistral Vibe: a folder for each thread, with a snapshot in chunks and a journal of later changes. Older versions
//! wrote a file of messages.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_api::ingest::SourceKind;
use serde_json::{Value, json};
use toml_edit::{Table, value};

use super::{relocated, text, time};
use crate::{
    Harness, Layout, Row, Rows, Source, Thread,
    read::{find_in_lines, json_document, json_if_there, parse},
    source::stamp_of,
    wiring::{
        Briefing, Edits, Flaw, Hooks, OWN_NAME, Server, Site, Wire, mcp,
        toml::{self, Tables},
    },
};

const HOOKS: Hooks = Hooks { renamed: &[("post_tool", "PostToolUse"), ("post_agent", "Stop")], ..Hooks::GROUPED };
const MESSAGES: &str = "messages.jsonl";

pub struct Vibe;

impl Harness for Vibe {
    fn id(&self) -> &'static str {
        "vibe"
    }

    fn alias(&self) -> Option<&'static str> {
        Some("mistral-vibe")
    }

    fn folder(&self, home: &Path) -> PathBuf {
        relocated("VIBE_HOME").unwrap_or_else(|| home.join(".vibe"))
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join("logs/session")]
    }

    fn enters(&self, parts: &[&str]) -> bool {
        !matches!(parts, [_, _, "unified", _, name] if *name != "journal")
    }

    fn sources(&self, path: &Path, parts: &[&str], _metadata: &Metadata) -> Result<Vec<Source>> {
        let (thread, depth, main) = match parts {
            [_, _, "unified", id, "CURRENT" | "meta.json"] => (id, 1, "CURRENT"),
            [_, _, "unified", id, "journal", _] => (id, 2, "CURRENT"),
            [_, _, .., name, MESSAGES | "meta.json"] => (name, 1, MESSAGES),
            _ => return Ok(Vec::new()),
        };
        let folder = path.ancestors().nth(depth).unwrap_or(path);
        let main = folder.join(main);
        let key = format!("vibe/{thread}");
        let mut source = Source::file(key, SourceKind::Transcript, Layout::Rows, thread, &main, &main.metadata()?);
        source.also_reads(&folder.join("meta.json"));
        // A new snapshot starts a segment with a new name, so the latest one tells how much was written.
        let segments = fs::read_dir(folder.join("journal")).into_iter().flatten().flatten().map(|entry| entry.path());
        if let Some(segment) = segments.max() {
            let first = segment.file_stem().and_then(|name| name.to_str()?.parse().ok()).unwrap_or(0);
            source.extent = stamp_of(&[first, source.also_reads(&segment) as i64]);
        }
        Ok(vec![source])
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let (path, name) = (&transcript.path, transcript.thread.as_str());
        let meta = json_if_there(&path.with_file_name("meta.json"))?;
        let cwd = text(&meta["environment"]["working_directory"]);
        let thread = Thread { id: name.into(), cwd, started_at: time(&meta["start_time"]), ..Thread::default() };
        if path.ends_with(MESSAGES) {
            let above = path.ancestors().nth(2).filter(|folder| folder.ends_with("agents")).and_then(Path::parent);
            let parent = above.and_then(|folder| Some(folder.file_name()?.to_str()?.to_owned()));
            let id = text(&meta["session_id"]).unwrap_or_else(|| name.rsplit('_').next().unwrap_or(name).into());
            return Ok(Some(Thread { id, parent, ..thread }));
        }
        let state = json_document(&generation(path)?.join("runtime-state.json"))?;
        let parent = text(&state["identity"]["parent_session_id"]).filter(|_| state["identity"]["kind"] == "subagent");
        Ok(Some(Thread { parent, cwd: text(&state["session_metadata"]["cwd"]).or(thread.cwd.clone()), ..thread }))
    }

    fn rows(&self, source: &Source) -> Result<Rows> {
        let meta = json_if_there(&source.path.with_file_name("meta.json"))?;
        let rows =
            if source.path.ends_with(MESSAGES) { messages(&source.path, &meta) } else { history(&source.path, &meta) };
        Ok(Box::new(rows?.into_iter().map(Ok)))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

/// The folder of the snapshot that a `CURRENT` file names.
fn generation(current: &Path) -> Result<PathBuf> {
    Ok(current.with_file_name("generations").join(file_name(&json_document(current)?["generation"])?))
}

/// The last part of a path that one of Vibe's files gives, which then cannot lead out of the session's folder.
fn file_name(path: &Value) -> Result<&str> {
    path.as_str().and_then(|path| Path::new(path).file_name()?.to_str()).context("it is not a Vibe session")
}

/// What is kept of `meta.json`, which in older versions holds all of the user's settings.
fn header(meta: &Value, model: Option<String>) -> Row {
    let mut kept = json!({"model": model});
    for field in ["session_id", "start_time", "git_commit", "git_branch", "title", "title_source", "environment"] {
        kept[field] = meta[field].clone();
    }
    Row::of("meta", &json!({"type": "meta", "meta": kept}))
}

fn model(meta: &Value) -> Option<String> {
    let config = &meta["config"];
    let mut models = config["models"].as_array().into_iter().flatten();
    let aliased = models.find(|model| model["alias"] == config["active_model"]).and_then(|model| text(&model["name"]));
    text(&config["model_name"]).or(aliased).or(text(&config["active_model"])).or(text(&meta["model"]))
}

fn messages(file: &Path, meta: &Value) -> Result<Vec<Row>> {
    // The messages have no times, and the folder is named after the session's start.
    let name = file.parent().and_then(|folder| folder.file_name()?.to_str()?.split_once('_')?.1.get(..15));
    let named = || json!({"start_time": name.map(|start| format!("{}Z", start.replace('_', "T")))});
    let mut rows = vec![if meta.is_null() { header(&named(), None) } else { header(meta, model(meta)) }];
    find_in_lines(file, |line| {
        rows.push(Row { key: rows.len().to_string(), line: line.to_owned() });
        None::<()>
    })?;
    let totals = json!({"session_id": meta["session_id"], "end_time": meta["end_time"], "stats": meta["stats"]});
    rows.push(Row::of("totals", &json!({"type": "totals", "meta": totals})));
    Ok(rows)
}

fn history(current: &Path, meta: &Value) -> Result<Vec<Row>> {
    let generation = generation(current)?;
    let manifest = json_document(&generation.join("manifest.json"))?;
    let mut envelope = json_document(&generation.join("projection-state.json"))?
        .get_mut("snapshot")
        .map(Value::take)
        .unwrap_or_default();
    let mut entries = Entries::default();
    entries.extend(envelope.pointer_mut("/history/entries").map(Value::take).unwrap_or_default());
    for chunk in manifest["projection_state"]["chunks"].as_array().into_iter().flatten() {
        entries.extend(json_document(&current.with_file_name("chunks").join(format!("{}.json", file_name(chunk)?)))?);
    }
    let journal = current.with_file_name("journal").join(file_name(&manifest["recovery_journal_segment"]["path"])?);
    if journal.exists() {
        find_in_lines(&journal, |line| {
            let record = line.contains(r#""projection_delta""#).then(|| parse(line).ok())??;
            // An entry that Vibe removes did still happen.
            for change in record["payload"]["delta"].as_array()? {
                match change["op"].as_str() {
                    Some("append_entry" | "replace_entry") => entries.put(change["entry"].clone()),
                    Some("set_envelope") => envelope = change["state"].clone(),
                    _ => {}
                }
            }
            None::<()>
        })?;
    }
    // A subagent's files do not name its model.
    let of_root = || {
        let root = current.parent()?.with_file_name(file_name(&envelope["session"]["rootSessionId"]).ok()?);
        model(&json_document(&root.join("meta.json")).ok()?)
    };
    // Text that is still streaming would be sent again with each word.
    let is_running = envelope["latestTurn"]["status"] == "in_progress";
    let settled =
        |entry: &&Value| !is_running || entry["type"] == "effect" || entry["generationStatus"] != "in_progress";
    let mut rows = vec![header(meta, model(meta).or_else(of_root))];
    rows.extend(entries.list.iter().filter(settled).map(|entry| Row::of(&entry["id"].to_string(), entry)));
    let state = json!({"type": "envelope", "session": envelope["session"], "latestTurn": envelope["latestTurn"]});
    rows.push(Row::of("envelope", &state));
    Ok(rows)
}

/// The latest form of each entry, in the order in which they first appeared.
#[derive(Default)]
struct Entries {
    list: Vec<Value>,
    places: HashMap<String, usize>,
}

impl Entries {
    fn extend(&mut self, entries: Value) {
        if let Value::Array(entries) = entries {
            entries.into_iter().for_each(|entry| self.put(entry));
        }
    }

    fn put(&mut self, entry: Value) {
        let place = *self.places.entry(entry["id"].to_string()).or_insert(self.list.len());
        match self.list.get_mut(place) {
            Some(old) => *old = entry,
            None => self.list.push(entry),
        }
    }
}

impl Wire for Vibe {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        let (commands, mut flaws) = (if wanted { HOOKS.commands(site)? } else { Vec::new() }, Vec::new());
        edits.toml(&site.folder.join("hooks.toml"), |file| {
            let (mut hooks, mut missing) = (Tables::of(file, "hooks")?, commands.clone());
            hooks.retain(|hook| {
                let (event, command) = (toml::text(hook, "type"), toml::text(hook, "command"));
                let is_this = |wanted: &(&str, String)| wanted.0 == event && wanted.1 == command;
                let keep = !site.program.is_our_hook(command) || missing.extract_if(.., |one| is_this(one)).count() > 0;
                if !keep {
                    flaws.push(if commands.iter().any(is_this) {
                        Flaw::Duplicated
                    } else {
                        site.program.flaw_of(command)
                    });
                }
                keep
            });
            flaws.extend((flaws.is_empty() && !missing.is_empty()).then_some(Flaw::Missing));
            for (event, command) in missing {
                let name = format!("{OWN_NAME}-{event}");
                hooks.push(Table::from_iter([
                    ("name", value(name)),
                    ("type", value(event)),
                    ("command", value(command)),
                ]));
            }
            Ok(())
        })?;
        edits.flaws.extend(flaws);
        Ok(())
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        let file = site.folder.join("config.toml");
        let is_taken = edits.toml(&file, |config| {
            let (mut servers, mut is_there, mut is_taken) = (Tables::of(config, "mcp_servers")?, false, false);
            servers.retain(|entry| {
                if toml::text(entry, "name") != server.name {
                    return true;
                }
                is_taken = !mcp::is_ours(entry, site.program);
                is_there = is_taken || wanted && toml::text(entry, "command") == site.program.binary;
                is_there
            });
            if wanted && !is_there {
                let mut entry = Table::from_iter([("name", value(server.name)), ("transport", value("stdio"))]);
                mcp::fill(&mut entry, server)?;
                servers.push(entry);
            }
            Ok(wanted && is_taken)
        })?;
        edits.notes.extend(is_taken.then(|| mcp::taken(server, &file)));
        Ok(())
    }

    /// No hook fires before the first tool call.
    fn briefing(&self) -> Option<Briefing> {
        let answer = |text: &str| json!({"hook_specific_output": {"additional_context": text}}).to_string();
        Some(Briefing { event: "PostToolUse", answer })
    }
}
