//! A session as Markdown. Recorded text is quoted or fenced, so that it cannot pass for the document's own structure.

use kcap_api::{
    EventKind, Export,
    text::{self, code_span, fenced, quoted},
};

use super::{ThreadRef, events::Located};

pub(super) fn head(export: &Export) -> String {
    let facts = [
        ("Session", Some(code_span(export.session_id.as_str()))),
        ("Agent", Some(kcap_transcript::display_name(&export.vendor).to_owned())),
        ("Repository", export.repo.as_ref().map(|repo| code_span(&repo.to_string()))),
        ("Branch", export.branch.as_deref().map(code_span)),
        ("Folder", export.cwd.as_deref().map(code_span)),
        ("Forked from", export.forked_from.as_ref().map(|origin| code_span(origin.as_str()))),
        ("Started", Some(export.started_at.0.strftime("%Y-%m-%d %H:%M UTC").to_string())),
        ("Cost at API rates", Some(export.spend.cost_label())),
    ];
    let lines = facts.into_iter().filter_map(|(name, value)| Some(format!("- {name}: {}\n", value?)));
    format!("# {}\n\n{}", export.title.replace('<', "\\<").replace('[', "\\["), lines.collect::<String>())
}

pub(super) fn thread(thread: &ThreadRef) -> String {
    let kind = thread.agent_type.as_deref().map(|kind| format!(" ({})", code_span(kind))).unwrap_or_default();
    thread.agent_id.as_ref().map(|id| format!("\n## Subagent {}{kind}\n", code_span(id.as_str()))).unwrap_or_default()
}

pub(super) fn event(Located { event, whole_target, .. }: &Located) -> String {
    let tool = code_span(event.tool.as_deref().unwrap_or("tool"));
    let (heading, body) = match event.kind {
        EventKind::UserMessage => (format!("## Turn {}\n\n**User**", event.turn_index), quoted(&event.text)),
        EventKind::Task => ("**Task**".into(), quoted(&event.text)),
        EventKind::AssistantMessage => ("**Assistant**".into(), quoted(&event.text)),
        EventKind::Thinking => ("**Thinking**".into(), quoted(&event.text)),
        EventKind::Compaction => ("**Context compacted**".into(), quoted(&event.text)),
        EventKind::ToolInvocation => {
            let took =
                event.outcome.map(|outcome| format!(" ({})", text::duration(outcome.duration_ms))).unwrap_or_default();
            let input = event.arguments.as_ref().filter(|_| whole_target.as_ref() != Some(&event.text));
            (
                format!("**Call** {tool}{took}"),
                input.map_or_else(|| fenced(&event.text, ""), |json| fenced(json.get(), "json")),
            )
        }
        EventKind::ToolResult => {
            (format!("**{}** {tool}", if event.is_error { "Failed" } else { "Result" }), fenced(&event.text, ""))
        }
        EventKind::UserCommand => ("**Command**".into(), fenced(&event.text, "")),
        EventKind::Interrupt => ("**Interrupted**".into(), String::new()),
        EventKind::Error => ("**Error**".into(), fenced(&event.text, "")),
        EventKind::Notice => ("**Notice**".into(), fenced(&event.text, "")),
    };
    let images = if event.images.is_empty() {
        String::new()
    } else {
        format!(" with {}", text::counted(event.images.len(), "image"))
    };
    if event.text.is_empty() { format!("\n{heading}{images}\n") } else { format!("\n{heading}{images}\n\n{body}") }
}
