//! What the agents' own planning tools say, as a task list and a document.

use std::collections::HashMap;

use kcap_api::{
    Event, Time,
    plans::{TaskEntry, TaskStatus},
    text::one_line,
};
use regex::regex;
use serde_json::{Map, Value};

use super::tasks::{Checklist, LONGEST_TITLE, MOST_TASKS};

/// A fold over a thread's planning calls.
#[derive(Default)]
pub(super) struct NativePlan {
    pub list: Checklist,
    /// The latest plan-mode document: its path, its text and its time.
    pub document: Option<(Option<String>, String, Time)>,
    /// Claude Code's number for each task that `TaskCreate` made, and its place in `list`.
    numbered: HashMap<String, usize>,
}

fn text<'a>(object: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| object[name].as_str()).filter(|text| !text.trim().is_empty())
}

fn status(object: &Value) -> Option<TaskStatus> {
    match object["status"].as_str()? {
        "cancelled" => Some(TaskStatus::Skipped),
        name => name.parse().ok(),
    }
}

fn title(object: &Value, names: &[&str]) -> Option<String> {
    text(object, names).map(|title| one_line(title, LONGEST_TITLE))
}

/// In code mode, Codex records only the JavaScript that called `update_plan`. Steps that it wrote out are read from that.
fn steps_in_script(script: &str) -> Vec<Value> {
    let fields = regex!(r#"\b(step|status|explanation)["']?\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"#);
    let (mut steps, mut step) = (Vec::new(), Map::new());
    for (_, [name, literal]) in fields.captures_iter(script).map(|field| field.extract()) {
        let text = serde_json::from_str(literal).unwrap_or_else(|_| literal[1..literal.len() - 1].replace("\\'", "'"));
        step.insert(name.into(), text.into());
        if step.contains_key("step") && step.contains_key("status") {
            steps.push(std::mem::take(&mut step).into());
        }
    }
    steps
}

impl NativePlan {
    /// `result` is the text of the call's result, where it has arrived.
    pub fn take(&mut self, call: &Event, result: Option<&str>) {
        let input = call.arguments.as_ref().and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok());
        let (input, at) = (input.unwrap_or_default(), call.timestamp);
        match call.tool.as_deref() {
            Some("TaskCreate") => self.create(&input, result, at),
            Some("TaskUpdate") => self.update(&input, at),
            Some("exec") => self.replace(&steps_in_script(&call.text), at),
            // A whole list is `todos` in Claude Code, Gemini CLI and OpenCode, and `plan` in Codex.
            _ => match input["todos"].as_array().or(input["plan"].as_array()) {
                Some(steps) => self.replace(steps, at),
                None => {
                    let path = text(&input, &["planFilePath"]).map(str::to_owned);
                    self.document =
                        text(&input, &["plan"]).map(|plan| (path, plan.into(), at)).or(self.document.take());
                }
            },
        }
    }

    fn replace(&mut self, steps: &[Value], at: Time) {
        let entry = |step: &Value| {
            let title = title(step, &["content", "step", "description"])?;
            Some(TaskEntry { title, task_id: None, status: status(step), note: None })
        };
        let entries: Vec<_> = steps.iter().filter_map(entry).take(MOST_TASKS).collect();
        // Agents empty a list when they are done with it, and what it held is what is worth seeing.
        if !entries.is_empty() {
            self.list.replace(entries, at);
        }
    }

    fn create(&mut self, input: &Value, result: Option<&str>, at: Time) {
        let Some(title) = title(input, &["subject"]) else { return };
        let listed = self.list.items.iter().filter(|item| item.ordinal.is_some()).count();
        if listed == MOST_TASKS {
            return;
        }
        let told = result.and_then(|result| result.split_once('#')?.1.split(|c: char| !c.is_ascii_digit()).next());
        let number = told.map_or_else(|| (self.numbered.len() + 1).to_string(), str::to_owned);
        self.numbered.insert(number, self.list.items.len());
        self.list.add(TaskEntry { title, task_id: None, status: None, note: None }, listed as i32 + 1, at);
    }

    fn update(&mut self, input: &Value, at: Time) {
        let number = input["taskId"].as_str().map_or_else(|| input["taskId"].to_string(), str::to_owned);
        let Some(&place) = self.numbered.get(&number) else { return };
        if let Some(title) = title(input, &["subject"]) {
            self.list.items[place].title = title;
        }
        if let Some(status) = status(input) {
            self.list.set(place, status, None, at);
        } else if input["status"] == "deleted"
            && let Some(gone) = self.list.items[place].ordinal.take()
        {
            let ordinals = self.list.items.iter_mut().filter_map(|item| item.ordinal.as_mut());
            ordinals.filter(|ordinal| **ordinal > gone).for_each(|ordinal| *ordinal -= 1);
        }
    }
}
