//! Tells what a person typed from the other text that Claude Code files under the user's role.

use kcap_api::EventKind;

use super::record::Block;
use crate::{Body, Fact, Key, Reading, build::between, json::Content};

/// Context that Claude Code or an editor puts ahead of a prompt, or in a block beside it.
const CONTEXT_TAGS: &[&str] =
    &["system-reminder", "local-command-caveat", "ide_opened_file", "ide_selection", "ide_diagnostics"];
const OUTPUT_TAGS: &[&str] = &["local-command-stdout", "local-command-stderr", "bash-stdout", "bash-stderr"];
const NOTICE_TAGS: &[&str] = &["task-notification", "bash-notification", "teammate-message", "user-prompt-submit-hook"];

/// Adds the text and images of `content` as one event, of the kind `plain` unless its markup shows otherwise.
pub fn read(reading: &mut Reading, key: Key, plain: EventKind, content: &Content<Block>) {
    let mut body = Body::from(without_context(&content.text));
    for block in &content.blocks {
        body.append(without_context(&block.text));
        body.attach(&block.source.media_type, &block.source.data);
    }
    let text = &body.text;
    match opening_tag(text).unwrap_or_default() {
        "command-name" | "command-message" if let Some(name) = inside(text, "command-name") => {
            let arguments = inside(text, "command-args").unwrap_or_default();
            let command = format!("/{} {arguments}", name.trim_start_matches('/'));
            reading.say(key, EventKind::UserCommand, command.trim_end());
        }
        "bash-input" if let Some(command) = inside(text, "bash-input") => {
            reading.say(key, EventKind::UserCommand, format!("!{command}"));
        }
        tag if OUTPUT_TAGS.contains(&tag) => {
            let mut output = Body::default();
            OUTPUT_TAGS.iter().filter_map(|tag| inside(text, tag)).for_each(|stream| output.append(stream));
            reading.say(key, EventKind::Notice, output);
            reading.facts.push(Fact::TurnEnded);
        }
        tag if NOTICE_TAGS.contains(&tag) => reading.say(key, EventKind::Notice, body),
        _ if matches!(text.trim(), "[Request interrupted by user]" | "[Request interrupted by user for tool use]") => {
            reading.say(key, EventKind::Interrupt, text.trim().trim_matches(['[', ']']));
        }
        _ => reading.say(key, plain, body),
    }
}

fn opening_tag(text: &str) -> Option<&str> {
    text.trim_start().strip_prefix('<')?.split(['>', ' ']).next()
}

fn inside<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    between(text, &format!("<{tag}>"), &format!("</{tag}>"))
}

fn without_context(mut text: &str) -> &str {
    while let Some(tag) = opening_tag(text).filter(|tag| CONTEXT_TAGS.contains(tag))
        && let Some((_, rest)) = text.split_once(&format!("</{tag}>"))
    {
        text = rest.trim_start();
    }
    text
}
