//! Cursor: a file of lines for each thread, or in older versions one of plain text. Titles are in the editor's database,
//! and usage is only in a hook.

use std::{
    env,
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::ingest::SourceKind;
use kcap_transcript::{NeutralEvent, NeutralTokens, NeutralType};
use rusqlite::OptionalExtension;
use serde_json::json;

use super::{editor_config, text};
use crate::{
    Harness, Layout, Row, Rows, Source, Thread,
    hook::{Likeness, Payload},
    read::{database, document},
    wiring::{Briefing, Edits, Hooks, Server, Site, Wire, mcp::Listing},
};

const HOOKS: Hooks = Hooks {
    events: &[],
    renamed: &[
        ("sessionStart", "SessionStart"),
        ("beforeSubmitPrompt", "UserPromptSubmit"),
        ("stop", "Stop"),
        ("sessionEnd", "SessionEnd"),
    ],
    entry: |command| json!({"command": command}),
    blank: "{\n  \"version\": 1\n}\n",
};
/// The same database holds the user's login, which is never selected.
const TITLE: &str = "SELECT json_extract(text, '$.name')
    FROM (SELECT CAST(value AS TEXT) AS text FROM cursorDiskKV WHERE key = 'composerData:' || ?) WHERE json_valid(text)";

pub struct Cursor;

impl Harness for Cursor {
    fn id(&self) -> &'static str {
        "cursor"
    }

    fn programs(&self) -> Vec<&'static str> {
        vec!["cursor", "cursor-agent"]
    }

    fn folder(&self, home: &Path) -> PathBuf {
        home.join(".cursor")
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join("projects")]
    }

    fn enters(&self, parts: &[&str]) -> bool {
        parts.get(2).is_none_or(|name| *name == "agent-transcripts")
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        let [_, _, "agent-transcripts", .., file] = parts else { return Ok(Vec::new()) };
        let has_lines = |id| {
            [format!("{id}.jsonl"), format!("{id}/{id}.jsonl")].iter().any(|name| path.with_file_name(name).exists())
        };
        let (id, layout) = match file.rsplit_once('.') {
            Some((id, "jsonl")) => (id, Layout::Lines),
            Some((id, "txt")) if !has_lines(id) => (id, Layout::Rows),
            _ => return Ok(Vec::new()),
        };
        let transcript = Source::file(format!("cursor/{id}"), SourceKind::Transcript, layout, id, path, metadata);
        // The database changes all the time, so a title is looked up only when its transcript changes.
        let title = Source {
            key: format!("cursor/title/{id}"),
            kind: SourceKind::Sidecar,
            layout: Layout::Rows,
            ..transcript.clone()
        };
        Ok(vec![transcript, title])
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        let above = |name: &str| {
            let folder = transcript.path.ancestors().find(|folder| folder.ends_with(name))?;
            Some(folder.parent()?.file_name()?.to_str()?.to_owned())
        };
        let cwd = above("agent-transcripts").and_then(|slug| unslug(Path::new("/"), &slug));
        let thread = Thread { id: transcript.thread.clone(), parent: above("subagents"), cwd, ..Thread::default() };
        Ok((transcript.extent > 0).then_some(thread))
    }

    fn rows(&self, source: &Source) -> Result<Rows> {
        if source.kind == SourceKind::Transcript {
            return Ok(messages(&document(&source.path)?));
        }
        let store = env::home_dir().map(|home| editor_config(&home).join("Cursor/User/globalStorage/state.vscdb"));
        let name: Option<String> =
            match store.filter(|store| store.is_file()).map(|store| database::open(&store)).transpose()? {
                Some(store) if store.table_exists(None::<&str>, "cursorDiskKV")? => {
                    store.query_row(TITLE, [&source.thread], |row| row.get(0)).optional()?.flatten()
                }
                _ => None,
            };
        Ok(Row::only(name.map(|name| json!({"name": name}).to_string()).unwrap_or_default()))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

/// A row for each message of a transcript in plain text, where a role on a line of its own starts one.
fn messages(transcript: &str) -> Rows {
    let mut messages = vec![("", String::new())];
    for line in transcript.lines() {
        match (line.trim_end().strip_suffix(':'), messages.last_mut()) {
            (Some(role @ ("user" | "assistant")), _) => messages.push((role, String::new())),
            (_, message) => message.into_iter().for_each(|(_, text)| text.extend([line, "\n"])),
        }
    }
    let row = |(place, (role, text)): (usize, (&str, String))| {
        let record = json!({"role": role, "place": place, "plain": text.trim_end()});
        (!text.trim_end().is_empty()).then(|| Ok(Row::of(&place.to_string(), &record)))
    };
    Box::new(messages.into_iter().enumerate().filter_map(row).collect::<Vec<_>>().into_iter())
}

/// The folder under `above` whose path, with dashes for all punctuation, is `slug`. Only the disk can tell which dashes
/// were slashes.
fn unslug(above: &Path, slug: &str) -> Option<String> {
    let words = |name: &str| {
        name.split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-")
    };
    let slug = words(slug);
    let mut folders: Vec<_> = fs::read_dir(above).ok()?.flatten().map(|entry| entry.file_name()).collect();
    folders.sort_by_key(|name| (name.as_encoded_bytes().starts_with(b"."), name.clone()));
    folders.into_iter().find_map(|name| {
        let (folder, own) = (above.join(&name), words(name.to_str()?));
        match slug.strip_prefix(&own).filter(|_| !own.is_empty() && folder.is_dir())? {
            "" => folder.into_os_string().into_string().ok(),
            rest => unslug(&folder, rest.strip_prefix('-')?),
        }
    })
}

impl Wire for Cursor {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        HOOKS.set(site, &site.folder.join("hooks.json"), wanted, edits).map(drop)
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        Listing::USUAL.set(server, &site.folder.join("mcp.json"), wanted, edits)
    }

    fn likeness(&self, payload: &Payload) -> Likeness {
        Likeness::of(!payload.field("cursorversion").is_null(), false)
    }

    fn briefing(&self) -> Option<Briefing> {
        Some(Briefing { answer: |text| json!({"additional_context": text}).to_string(), ..Briefing::USUAL })
    }

    fn usage(&self, payload: &Payload) -> Option<NeutralEvent> {
        let count = |name| payload.field(name).as_u64().and_then(|count| u32::try_from(count).ok());
        let (cache_read, cache_write) = (count("cachereadtokens").unwrap_or(0), count("cachewritetokens").unwrap_or(0));
        let input = count("inputtokens")?.saturating_sub(cache_read).saturating_sub(cache_write);
        let mut usage = NeutralEvent::new(self.id().parse().ok()?, payload.session_id.clone(), NeutralType::Usage);
        usage.tokens = Some(NeutralTokens { input, cache_read, cache_write, output: count("outputtokens")? });
        (usage.id, usage.model) = (Some(text(payload.field("generationid"))?), text(payload.field("model")));
        usage.summed = true;
        Some(usage)
    }
}
