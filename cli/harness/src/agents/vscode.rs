//! VS Code's chats: one object for each, kept whole or as a log of changes that the editor may rewrite.

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_api::ingest::SourceKind;
use serde_json::{Value, json};

use super::{editor_config, local_path, time};
use crate::{
    Harness, Layout, Row, Rows, Source, Thread,
    hook::{Likeness, Payload},
    read::{find_in_lines, json_document, json_if_there, parse},
    wiring::{
        Briefing, Edits, Hooks, OWN_NAME, Server, Site, Wire,
        mcp::{self, Listing},
    },
};

const EDITIONS: [&str; 3] = ["Code", "Code - Insiders", "VSCodium"];
const STORES: [&str; 3] =
    ["workspaceStorage", "globalStorage/emptyWindowChatSessions", "globalStorage/transferredChatSessions"];
const HOOKS: Hooks = Hooks {
    events: &["SessionStart", "UserPromptSubmit", "Stop"],
    entry: |command| json!({"type": "command", "command": command, "timeout": 10}),
    ..Hooks::GROUPED
};
const SERVERS: Listing =
    Listing { section: "servers", entry: |server| mcp::entry(server, json!({"type": "stdio"})), ..Listing::USUAL };

pub struct VsCode;

/// The user folder of each edition, given that of the first.
fn editions(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let config = folder.ancestors().nth(2).filter(|_| folder.ends_with("Code/User"));
    let others = config.into_iter().flat_map(|config| EDITIONS[1..].iter().map(|name| config.join(name).join("User")));
    [folder.to_owned()].into_iter().chain(others.filter(|other| other.is_dir()))
}

impl Harness for VsCode {
    fn id(&self) -> &'static str {
        "vscode"
    }

    /// Having the editor does not mean using its agent.
    fn programs(&self) -> Vec<&'static str> {
        Vec::new()
    }

    fn folder(&self, home: &Path) -> PathBuf {
        editor_config(home).join(EDITIONS[0]).join("User")
    }

    fn traces(&self, folder: &Path) -> Vec<PathBuf> {
        editions(folder)
            .flat_map(|user| ["globalStorage/github.copilot-chat", STORES[1]].map(|trace| user.join(trace)))
            .collect()
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        editions(folder).flat_map(|user| STORES.map(|store| user.join(store))).collect()
    }

    fn enters(&self, parts: &[&str]) -> bool {
        !matches!(parts, [.., "workspaceStorage", _, name] if *name != "chatSessions")
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        let ([.., "chatSessions", file] | [.., "globalStorage", _, file]) = parts else { return Ok(Vec::new()) };
        let chat = |id| Source::file(format!("vscode/{id}"), SourceKind::Transcript, Layout::Rows, id, path, metadata);
        Ok(match file.rsplit_once('.') {
            Some((id, "jsonl")) => vec![chat(id).preferred()],
            Some((id, "json")) => vec![chat(id)],
            _ => Vec::new(),
        })
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let (chat, unread) = replay(&transcript.path)?;
        let workspace = json_if_there(&transcript.path.with_file_name("../workspace.json"))?;
        let folder = |address: &Value| local_path(address.as_str()?);
        let beside_file = || Some(Path::new(&folder(&workspace["workspace"])?).parent()?.to_str()?.to_owned());
        Ok((chat["requests"][0].is_object() || !unread.is_empty()).then(|| Thread {
            id: transcript.thread.clone(),
            cwd: folder(&chat["workingDirectory"]).or_else(|| folder(&workspace["folder"])).or_else(beside_file),
            started_at: time(&chat["creationDate"]),
            ..Thread::default()
        }))
    }

    /// The rest of the object holds the unsent draft and the name of the account, and stays out.
    fn rows(&self, source: &Source) -> Result<Rows> {
        let (chat, unread) = replay(&source.path)?;
        let header = json!({"sessionId": source.thread, "creationDate": chat["creationDate"], "customTitle": chat["customTitle"]});
        let requests = chat["requests"].as_array().into_iter().flatten();
        let mut rows = vec![Row::of("", &header)];
        rows.extend(requests.map(|request| Row::of(&request["requestId"].to_string(), request)));
        rows.extend(unread.into_iter().map(|line| Row { key: line.clone(), line }));
        Ok(Box::new(rows.into_iter().map(Ok)))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

/// A chat as it stands, and the lines of its log that could not be applied.
fn replay(file: &Path) -> Result<(Value, Vec<String>)> {
    let (mut chat, mut unread) = (Value::Null, Vec::new());
    if file.extension().is_some_and(|extension| extension == "json") {
        return Ok((json_document(file).context("it is not a VS Code chat")?, unread));
    }
    find_in_lines(file, |line| {
        if parse(line).ok().and_then(|change| apply(&mut chat, change)).is_none() {
            unread.push(line.to_owned());
        }
        None::<()>
    })?;
    Ok((chat, unread))
}

fn apply(chat: &mut Value, mut change: Value) -> Option<()> {
    let value = change.get_mut("v").map(Value::take).unwrap_or_default();
    let kind = change["kind"].as_u64().filter(|&kind| kind <= 3)?;
    let mut place = chat;
    for step in change["k"].as_array().into_iter().flatten() {
        if place.is_null() {
            *place = json!({});
        }
        place = match (place, step) {
            (Value::Object(fields), Value::String(name)) => fields.entry(name).or_insert(Value::Null),
            (Value::Array(items), index) => items.get_mut(usize::try_from(index.as_u64()?).ok()?)?,
            _ => return None,
        };
    }
    if kind != 2 {
        *place = value;
        return Some(());
    }
    if place.is_null() {
        *place = json!([]);
    }
    let items = place.as_array_mut()?;
    items.truncate(change["i"].as_u64().and_then(|length| length.try_into().ok()).unwrap_or(usize::MAX));
    if let Value::Array(more) = value {
        items.extend(more);
    }
    Some(())
}

impl Wire for VsCode {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        let hooks = json!({"version": 1, "hooks": HOOKS.table(site)?});
        let file = site.program.home.join(format!(".copilot/hooks/{OWN_NAME}-vscode.json"));
        edits.own(site.program, &file, wanted, format!("{hooks:#}\n"))
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        editions(site.folder).try_for_each(|user| SERVERS.set(server, &user.join("mcp.json"), wanted, edits))
    }

    fn skills(&self, site: &Site) -> PathBuf {
        site.program.home.join(".copilot/skills")
    }

    /// Copilot CLI runs the same file's hooks with the same fields, so only the transcript tells them apart.
    fn likeness(&self, payload: &Payload) -> Likeness {
        Likeness::of(payload.transcript_has("workspaceStorage") || payload.transcript_has("globalStorage"), false)
    }

    fn briefing(&self) -> Option<Briefing> {
        Some(Briefing::USUAL)
    }
}
