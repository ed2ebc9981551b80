//! A conversation on a terminal, as it streams.

use std::collections::HashMap;

use console::style;
use kcap_api::{
    HostedId,
    hosting::{About, Answerer, Ask, Draft, Entry, Field, FieldKind, HostedState, ToolCall, ToolStatus, TurnEnd},
};

use super::list::coloured;
use crate::{
    output::safe,
    show::{self, cell},
};

/// Of an edit that is put to the user.
const EDIT_LINES: usize = 40;

#[derive(Default)]
pub struct Printer {
    /// The part of the draft that is on the screen.
    streamed: String,
    is_mid_line: bool,
    /// The last line printed for each call.
    calls: HashMap<String, String>,
}

impl Printer {
    /// Ends the line that a draft is being written on.
    pub fn line_end(&mut self) -> &'static str {
        if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" }
    }

    /// What a draft adds to the screen.
    pub fn draft(&mut self, Draft { thought, text }: &Draft) -> String {
        // Redaction can take back what was shown, and then the rest waits for the whole.
        let Some(more) = text.trim_start().strip_prefix(&self.streamed).filter(|more| !more.is_empty()) else {
            return String::new();
        };
        self.streamed.push_str(more);
        self.is_mid_line = !more.ends_with('\n');
        if *thought { style(safe(more)).dim().to_string() } else { safe(more).into_owned() }
    }

    fn whole(&mut self, thought: bool, text: &str) -> String {
        let mut shown = String::new();
        if !text.trim_start().starts_with(&self.streamed) {
            shown += self.line_end();
            self.streamed.clear();
        }
        shown += &self.draft(&Draft { thought, text: text.into() });
        self.streamed.clear();
        shown + self.line_end()
    }

    pub fn entry(&mut self, entry: &Entry) -> String {
        let aside = |text: &str| format!("{}\n", style(format!("· {}", cell(text))).dim());
        let trouble = |text: &str| format!("{} {}\n", style("!").red().bold(), cell(text));
        let shown = match entry {
            Entry::Reply { text } => return self.whole(false, text),
            Entry::Thought { text } => return self.whole(true, text),
            Entry::Prompt { text, .. } => {
                format!("\n{} {}\n", style(">").green().bold(), style(safe(text.trim())).bold())
            }
            Entry::Tool { call } => self.call(call),
            Entry::Plan { steps } => {
                let mark = |status: &str| if status == "completed" { 'x' } else { ' ' };
                steps.iter().map(|step| aside(&format!("[{}] {}", mark(&step.status), step.text))).collect()
            }
            Entry::Answered { by: Answerer::Nobody, .. } => String::new(),
            Entry::Answered { by: Answerer::User, text, .. } => aside(&format!("Answered: {text}")),
            Entry::Answered { accepted: true, text, .. } => aside(&format!("Allowed ({text})")),
            Entry::Answered { text, .. } => aside(&format!("Refused ({text})")),
            Entry::Notice { text } => aside(text),
            Entry::Started { resumed: true, .. } => aside("Resumed"),
            Entry::TurnEnded { reason: Some(reason), .. } => trouble(reason),
            Entry::TurnEnded { end: TurnEnd::Cancelled, .. } => aside("Cancelled"),
            Entry::TurnEnded { end: TurnEnd::Interrupted, .. } => {
                trouble("The server stopped in the middle of this turn")
            }
            Entry::Closed { state: HostedState::Stopped, .. } => aside("Stopped"),
            Entry::Started { .. }
            | Entry::Title { .. }
            | Entry::Asked { .. }
            | Entry::TurnEnded { .. }
            | Entry::Closed { .. } => String::new(),
        };
        if shown.is_empty() { shown } else { format!("{}{shown}", self.line_end()) }
    }

    fn call(&mut self, call: &ToolCall) -> String {
        let fitted = |line: String| format!("{}\n", show::fit(&line, show::width().min(240)));
        let line = show::event::call(Some(&call.tool), call.target.as_ref().unwrap_or(&call.title));
        // An agent may name a call before it knows its arguments.
        let is_described = call.target.is_some() || call.status != ToolStatus::Running;
        let mut shown = String::new();
        if is_described && self.calls.insert(call.id.clone(), line.clone()).as_ref() != Some(&line) {
            shown = fitted(format!("{} {line}", style("•").magenta()));
        }
        match call.status {
            ToolStatus::Failed => shown + &fitted(format!("  {} {}", style("failed").red(), cell(&call.output))),
            _ => shown,
        }
    }
}

pub fn subject(ask: &Ask) -> String {
    match &ask.about {
        About::Permission { call, .. } => show::line(call.target.as_ref().unwrap_or(&call.title), 100),
        About::Question { message, .. } => show::line(message, 100),
    }
}

/// An ask in full. With `agent`, it ends with the command that answers it.
pub fn ask(ask: &Ask, agent: Option<&HostedId>) -> String {
    let mark = style("?").yellow().bold();
    let (mut shown, how) = match &ask.about {
        About::Permission { call, options, reason } => {
            let mut shown = format!("{mark} Allow {}\n{}", style(cell(&call.title)).bold(), details(call));
            shown.extend(reason.iter().map(|reason| format!("  Held by {}\n", cell(reason))));
            shown.extend(
                options.iter().zip(1..).map(|(option, number)| format!("  {number}. {}\n", cell(&option.name))),
            );
            (shown, "yes|no|NUMBER")
        }
        About::Question { message, fields } => {
            let fields = fields.iter().filter(|_| agent.is_some()).map(field).collect::<String>();
            (format!("{mark} {}\n{fields}", style(safe(message)).bold()), "VALUE...")
        }
    };
    if let Some(agent) = agent {
        shown += &format!("  {}\n", style(format!("kcap agent answer {agent} --ask {} {how}", ask.id)).dim());
    }
    shown
}

/// Nothing of a command is left out: it is what the user agrees to.
fn details(call: &ToolCall) -> String {
    let input = call.input.as_ref().filter(|_| call.edits.is_empty()).map(ToString::to_string);
    let target = call.target.clone().or(input).filter(|target| !call.title.ends_with(target) || target.contains('\n'));
    let mut shown = target.map_or_else(String::new, |target| show::block(&target, "    "));
    if call.target.is_none() && !call.output.trim().is_empty() {
        shown += &show::block(&call.output, "    ");
    }
    // The target is only the first of them.
    let others = call.edits.iter().filter(|edit| call.target.as_ref() != Some(&edit.path));
    shown.extend(others.map(|edit| show::block(&edit.path, "    ")));
    let hunks = call.edits.iter().flat_map(|edit| &edit.hunks);
    let patch: String =
        hunks.map(|hunk| similar::TextDiff::from_lines(&hunk.old, &hunk.new).unified_diff().to_string()).collect();
    shown.extend(safe(&patch).lines().take(EDIT_LINES).map(|line| format!("    {}", coloured(line))));
    if let Some(rest @ 1..) = patch.lines().count().checked_sub(EDIT_LINES) {
        shown += &format!("    … and {rest} more lines\n");
    }
    shown
}

pub fn field(field: &Field) -> String {
    let kind = match field.kind {
        FieldKind::Text => "",
        FieldKind::Number | FieldKind::Integer => " (a number)",
        FieldKind::Boolean => " (yes or no)",
        FieldKind::Several => " (any, with commas)",
    };
    let about = field.description.as_ref().map_or_else(String::new, |about| format!(": {}", cell(about)));
    let optional = if field.required { "" } else { " (optional)" };
    let choices =
        field.choices.iter().zip(1..).map(|(choice, number)| format!("    {number}. {}\n", cell(&choice.name)));
    format!("  {}{about}{kind}{optional}\n{}", cell(&field.title), choices.collect::<String>())
}
