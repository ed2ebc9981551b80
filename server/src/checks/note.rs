//! What the checks need of an event's text.

use kcap_api::{Action, EditKind, EventKind, FileEdit};
use kcap_policy::shell::{Act, Hazard, Script};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::wording::{self, Claimed};
use crate::sessions::events::Located;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// The kinds of secret in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub acts: Vec<Act>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hazards: Vec<Hazard>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<(Claimed, String)>,
    /// The files in which an edit turns a test off.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skips_tests_in: Vec<String>,
    /// Equal for two calls that failed with the same target, and for two failures with the same words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<u32>,
    /// What a command's output says of the tests or the build.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reports_success: Option<bool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
}

impl Note {
    pub fn of(Located { event, whole_target, .. }: &Located) -> Self {
        let mut note = Self { secrets: wording::secrets(&event.text), ..Self::default() };
        let target = whole_target.as_deref().unwrap_or_default();
        match event.kind {
            EventKind::AssistantMessage => note.claims = wording::claims(&event.text),
            EventKind::ToolInvocation => {
                // Codex types into a running program with `write_stdin`.
                if event.action == Some(Action::Shell) && event.tool.as_deref() != Some("write_stdin") {
                    let script = Script::parse(target);
                    (note.acts, note.hazards) = (script.acts(), script.hazards());
                }
                if event.action == Some(Action::Edit) && !note.secrets.is_empty() {
                    note.secrets = added_secrets(&event.edits);
                }
                let written = event.edits.iter().filter(|edit| edit.kind != EditKind::Delete);
                note.acts.splice(..0, written.map(|edit| Act::Writes(edit.path.clone())));
                note.skips_tests_in =
                    event.edits.iter().filter(|edit| skips_tests(edit)).map(|edit| edit.path.clone()).collect();
                // A shorter target is whole in the event's row.
                let is_whole = !target.is_empty() && event.target.as_deref() == Some(target);
                note.digest = (!is_whole)
                    .then(|| xxh3_64(if target.is_empty() { &event.text } else { target }.as_bytes()) as u32);
            }
            EventKind::ToolResult => {
                if event.action == Some(Action::Shell) {
                    note.reports_success = wording::reports_success(&event.text);
                }
                note.refused = event.is_error && wording::is_refusal(&event.text);
                if event.is_error || note.reports_success == Some(false) {
                    note.digest = Some(failure_digest(&event.text));
                }
            }
            _ => {}
        }
        note
    }
}

/// Times, addresses and line numbers differ from one run of a failure to the next.
fn failure_digest(output: &str) -> u32 {
    xxh3_64(&output.bytes().filter(u8::is_ascii_alphabetic).collect::<Vec<_>>()) as u32
}

/// An edit that takes a secret out, or only has one beside it, does not spread it.
fn added_secrets(edits: &[FileEdit]) -> Vec<String> {
    let added = edits.iter().flat_map(|edit| &edit.hunks).flat_map(|hunk| {
        let before = wording::secrets(&hunk.old);
        wording::secrets(&hunk.new).into_iter().filter(move |kind| !before.contains(kind))
    });
    added.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// Only in a test that was there before: a new one may well be written to be run by hand.
fn skips_tests(edit: &FileEdit) -> bool {
    let skips = |hunk: &kcap_api::Hunk| {
        wording::skipped_tests(&hunk.new) > wording::skipped_tests(&hunk.old)
            && hunk.new.lines().count() <= hunk.old.lines().count() + 2
    };
    edit.kind == EditKind::Edit && wording::is_code(&edit.path, Some("/")) && edit.hunks.iter().any(skips)
}
