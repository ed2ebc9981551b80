//! Pi: a file of lines for each session. It has no command hooks, so an extension runs ours.

use std::{
    env,
    fs::Metadata,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kcap_api::ingest::SourceKind;

use super::{relocated, text, time};
use crate::{
    Harness, Layout, Source, Thread,
    read::{first_record, json_if_there},
    wiring::{Briefing, Edits, OWN_NAME, Server, Site, Wire, mcp::Listing},
};

pub struct Pi;

impl Harness for Pi {
    fn id(&self) -> &'static str {
        "pi"
    }

    fn folder(&self, home: &Path) -> PathBuf {
        relocated("PI_CODING_AGENT_DIR").unwrap_or_else(|| home.join(".pi/agent"))
    }

    fn roots(&self, folder: &Path) -> Vec<PathBuf> {
        let moved = [relocated("PI_CODING_AGENT_SESSION_DIR"), session_dir_setting(folder)];
        [folder.join("sessions")].into_iter().chain(moved.into_iter().flatten()).collect()
    }

    fn sources(&self, path: &Path, parts: &[&str], metadata: &Metadata) -> Result<Vec<Source>> {
        let session = parts.last().and_then(|file| {
            let name = file.strip_suffix(".jsonl")?;
            let thread = name.split_once('_').map_or(name, |(_, id)| id);
            Some(Source::file(format!("pi/{file}"), SourceKind::Transcript, Layout::Lines, thread, path, metadata))
        });
        Ok(session.into_iter().collect())
    }

    fn describe(&self, transcript: &Source) -> Result<Option<Thread>> {
        Ok(first_record(&transcript.path)?.map(|header| Thread {
            id: text(&header["id"])
                .filter(|_| header["type"] == "session")
                .unwrap_or_else(|| transcript.thread.clone()),
            cwd: text(&header["cwd"]),
            started_at: time(&header["timestamp"]),
            ..Thread::default()
        }))
    }

    fn wire(&self) -> &dyn Wire {
        self
    }
}

/// A relative one is another folder for each project, which kcap cannot list.
fn session_dir_setting(folder: &Path) -> Option<PathBuf> {
    let setting = PathBuf::from(text(&json_if_there(&folder.join("settings.json")).ok()?["sessionDir"])?);
    match setting.strip_prefix("~") {
        Ok(below) => Some(env::home_dir()?.join(below)),
        Err(_) => setting.is_absolute().then_some(setting),
    }
}

impl Wire for Pi {
    fn hooks(&self, site: &Site, wanted: bool, edits: &mut Edits) -> Result<()> {
        let file = site.folder.join(format!("extensions/{OWN_NAME}.ts"));
        edits.own(site.program, &file, wanted, site.plugin(include_str!("../plugins/pi.ts"))?)
    }

    fn server(&self, site: &Site, server: &Server, wanted: bool, edits: &mut Edits) -> Result<()> {
        Listing::USUAL.set(server, &site.folder.join("mcp.json"), wanted, edits)
    }

    fn briefing(&self) -> Option<Briefing> {
        Some(Briefing::PLAIN)
    }
}
