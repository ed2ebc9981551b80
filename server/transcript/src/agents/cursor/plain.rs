//! A reply in the plain text that older versions of Cursor write: prose, and parts that start with a mark.

use std::collections::VecDeque;

use kcap_api::EventKind;
use serde_json::{Map, value::to_raw_value};

use crate::{Body, Key, Reading, tool};

/// Arguments that hold a file's text, whose lines may look like further arguments.
const FILE_TEXTS: [&str; 3] = ["contents", "old_string", "new_string"];
const MOST_ARGUMENTS: usize = 32;

enum Part<'a> {
    Prose,
    Thinking,
    Call(&'a str),
    Result,
}

pub fn read_reply(reading: &mut Reading, key: Key, reply: &str) {
    let mut unanswered = VecDeque::new();
    for (index, (part, lines)) in parts(reply).into_iter().enumerate() {
        let (key, text) = (key.nth(index), lines.join("\n"));
        match part {
            Part::Prose => reading.say(key, EventKind::AssistantMessage, text.trim()),
            Part::Thinking => reading.say(key, EventKind::Thinking, text.trim()),
            Part::Call(name) => {
                reading.push(key, EventKind::ToolInvocation, call(name, &lines));
                unanswered.push_back(key);
            }
            // Most versions write the mark alone.
            Part::Result => match (unanswered.pop_front(), text.trim()) {
                (Some(call), output) if !output.is_empty() => _ = reading.result(call, output, false),
                (_, output) => reading.say(key, EventKind::Notice, output),
            },
        }
    }
}

fn parts(reply: &str) -> Vec<(Part<'_>, Vec<&str>)> {
    let mut parts: Vec<(Part, Vec<&str>)> = Vec::new();
    for line in reply.lines() {
        let is_at_margin = line.starts_with(|first: char| !first.is_whitespace());
        match parts.last_mut() {
            _ if let Some(thought) = line.strip_prefix("[Thinking]") => parts.push((Part::Thinking, vec![thought])),
            _ if let Some(name) = line.strip_prefix("[Tool call] ") => parts.push((Part::Call(name.trim()), vec![])),
            _ if line.starts_with("[Tool result]") => parts.push((Part::Result, vec![])),
            // An argument's later lines are not indented.
            Some((Part::Prose | Part::Call(_), lines)) => lines.push(line),
            Some((_, lines)) if !is_at_margin => lines.push(line),
            _ => parts.push((Part::Prose, vec![line])),
        }
    }
    parts
}

/// A call whose arguments each start with `  name: `.
fn call(tool: &str, lines: &[&str]) -> Body {
    let mut arguments: Vec<(&str, String)> = Vec::new();
    let end = lines.iter().rposition(|line| !line.trim().is_empty()).map_or(0, |last| last + 1);
    for line in &lines[..end] {
        let in_file_text = arguments.last().is_some_and(|(name, _)| FILE_TEXTS.contains(name));
        let named = line.strip_prefix("  ").and_then(|line| line.split_once(':')).filter(|(name, _)| {
            let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            let may_follow = !in_file_text || matches!(*name, "path" | "new_string" | "replace_all");
            is_name
                && may_follow
                && arguments.len() < MOST_ARGUMENTS
                && arguments.iter().all(|(earlier, _)| earlier != name)
        });
        match (named, arguments.last_mut()) {
            (Some((name, value)), _) => arguments.push((name, value.trim_prefix(' ').into())),
            (None, Some((_, value))) => value.extend(["\n", line]),
            (None, None) => arguments.push(("input", line.trim_start().into())),
        }
    }
    let arguments: Map<_, _> = arguments.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    tool::by_name(tool, to_raw_value(&arguments).ok().as_deref())
}
