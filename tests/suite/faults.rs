//! No acknowledged line is lost or doubled, whatever dies, breaks or races. A full disk is in `tests/operations`.
//!
//! `KCAP_FAULT_ROUNDS` and `KCAP_FAULT_SEED` make the run of random kills longer, or different.

mod damage;
mod kills;
mod load;

use crate::{
    custody::raw,
    support::{
        installation::{Installation, eventually},
        transcripts::Claude,
    },
};

/// A server with Claude Code wired.
fn recording() -> Installation {
    let kcap = Installation::bare();
    kcap.write(".claude/settings.json", "{}");
    kcap.setup(&["--no-embeddings", "--skip-import"]);
    kcap
}

/// Adds a turn whose text is like no other's.
fn with_turn(session: Claude) -> Claude {
    let word = format!("w{}x{}", &session.id[..8], session.records.len());
    session.prompt(&word).reply("Done.")
}

/// Waits until the session's lines are archived, and checks that each is there once, and was counted once.
#[track_caller]
fn assert_arrives(server: &Installation, session: &Claude) {
    let lines = session.lines();
    let stored =
        eventually("every line arrives", || Some(raw(server, &session.id)).filter(|raw| raw.len() >= lines.len()));
    assert_eq!(stored, lines);
    let counted = server.get(&format!("/api/sessions/{}", session.id)).1;
    assert_eq!(counted["event_count"], lines.len());
    assert_eq!(counted["spend"]["output_tokens"], lines.len() as i64 / 2 * session.usage[3]);
}
