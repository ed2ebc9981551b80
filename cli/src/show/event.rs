//! Events: in brief as they stream by, and whole as part of a turn.

use console::{StyledObject, style};
use kcap_api::{Event, EventKind, TraceEntry, text::both_ends};
use serde_json::{Map, Value};

use super::{block, cell, clock, fit, width, wrapped};

/// How much of each end of a tool's input or output a transcript keeps.
const TOOL_END_BYTES: usize = 3000;
const BRIEF_LINES: usize = 6;
const LABEL_COLUMNS: usize = "assistant".len();

/// Who or what an event is from, in a word.
pub fn label(kind: EventKind, is_error: bool) -> StyledObject<&'static str> {
    match kind {
        EventKind::UserMessage => style("user").green().bold(),
        EventKind::UserCommand => style("command").green(),
        EventKind::Task => style("task").green(),
        EventKind::AssistantMessage => style("assistant").blue().bold(),
        EventKind::Thinking => style("thinking").dim(),
        EventKind::ToolInvocation => style("call").magenta(),
        EventKind::ToolResult if is_error => style("failed").red().bold(),
        EventKind::ToolResult => style("result").dim(),
        EventKind::Compaction => style("compacted").yellow(),
        EventKind::Interrupt => style("stopped").yellow(),
        EventKind::Error => style("error").red().bold(),
        EventKind::Notice => style("notice").dim(),
    }
}

/// A few lines of what a person or the model said, and one line of anything else.
pub fn brief(event: &Event) -> String {
    let head = format!("{} {:LABEL_COLUMNS$} ", style(clock(event.timestamp)).dim(), label(event.kind, event.is_error));
    let indent = " ".repeat(console::measure_text_width(&head));
    let text = match event.kind {
        EventKind::UserMessage | EventKind::AssistantMessage if !event.text.trim().is_empty() => {
            let said = block(event.text.trim(), &indent);
            let mut lines = said.split_inclusive('\n').filter(|line| !line.trim().is_empty());
            let mut shown: String = lines.by_ref().take(BRIEF_LINES).collect();
            if lines.next().is_some() {
                shown += &format!("{indent}…\n");
            }
            return head + shown.trim_prefix(&indent);
        }
        EventKind::ToolInvocation => call(event.tool.as_deref(), event.target.as_deref().unwrap_or(&event.text)),
        _ if event.is_error => cell(&event.text),
        _ => style(cell(&event.text)).dim().to_string(),
    };
    format!("{}\n", fit(&(head + &text), width().min(240)).trim_end())
}

/// A tool's name, and what it was called on.
pub fn call(tool: Option<&str>, target: &str) -> String {
    format!("{} {}", style(cell(tool.unwrap_or("tool"))).bold(), cell(target)).trim_end().to_owned()
}

/// An event under a line that says what it is.
pub fn whole(entry: &TraceEntry) -> String {
    let text = entry.text.as_deref().or(entry.output.as_deref()).unwrap_or_default();
    let label = label(entry.kind, entry.is_error);
    match entry.kind {
        EventKind::ToolInvocation => {
            let target = entry.target.as_deref().unwrap_or_default();
            let head = wrapped(&format!("{label} {}", call(entry.tool.as_deref(), target)), "");
            format!("\n{head}{}", input(entry, text, target))
        }
        EventKind::ToolResult => {
            let tool = style(cell(entry.tool.as_deref().unwrap_or("tool"))).dim();
            format!("{label} {tool}\n{}", block(&both_ends(text, TOOL_END_BYTES), "  "))
        }
        _ => format!("\n{label} {}\n{}", style(clock(entry.timestamp)).dim(), block(text, "  ")),
    }
}

/// A call's arguments by name, without the one that its first line shows.
fn input(entry: &TraceEntry, text: &str, target: &str) -> String {
    let named = entry.arguments.as_ref().and_then(|json| serde_json::from_str::<Map<String, Value>>(json.get()).ok());
    let Some(named) = named else {
        return if text.trim() == target { String::new() } else { block(&both_ends(text, TOOL_END_BYTES), "  ") };
    };
    let argument = |(name, value): (&String, &Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let (name, value) = (style(format!("{}:", cell(name))).dim(), both_ends(&value, TOOL_END_BYTES));
        match value.trim_end() {
            shown if shown == target => String::new(),
            lines if lines.contains('\n') => format!("  {name}\n{}", block(lines, "    ")),
            line => wrapped(&format!("{name} {}", crate::output::safe(line)), "  "),
        }
    };
    named.iter().map(argument).collect()
}
