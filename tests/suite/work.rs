//! Work that outlives a session.

mod handoff;
mod items;

use std::path::Path;

use serde_json::json;

use crate::support::transcripts::Claude;

/// A session that ended long ago.
fn on_branch(number: u32, folder: &Path, branch: &str) -> Claude {
    let session = Claude::new(number).at("2026-01-05T10:00:00Z").in_folder(folder);
    Claude { branch: branch.into(), ..session }.prompt("Tend the trees").reply("Yes.")
}

/// An empty session that began a minute ago.
fn recent(number: u32, folder: &Path) -> Claude {
    Claude::new(number).in_folder(folder).at(&(jiff::Timestamp::now() - jiff::SignedDuration::from_mins(1)).to_string())
}

fn todos(session: Claude) -> Claude {
    let todos = [("Dig", "completed"), ("Water", "in_progress"), ("Mulch", "pending")];
    let todos = todos.map(|(content, status)| json!({"content": content, "status": status}));
    session.tool("TodoWrite", json!({"todos": todos}), "Noted.", false)
}
