//! What each view of a recap looks like.

use console::style;
use kcap_api::{
    RepoRecap, Session, Summary, Turn, TurnTrace,
    text::{compact, counted, duration},
    work::Chain,
};

use crate::{current, show};

const MOST_FILES: usize = 15;

fn section(name: &str, body: String) -> String {
    if body.trim().is_empty() { String::new() } else { format!("\n{}\n{body}", style(name).bold()) }
}

fn unless_zero(count: impl Into<i64>, describe: impl FnOnce(i64) -> String) -> String {
    Some(count.into()).filter(|&count| count > 0).map(describe).unwrap_or_default()
}

/// A session's title and facts.
pub fn head(summary: &Summary) -> String {
    let session = &summary.session;
    let identity = [
        style(&session.session_id).cyan().to_string(),
        show::activity(session),
        kcap_transcript::display_name(&session.vendor).to_owned(),
        show::cell(session.model.as_deref().unwrap_or_default()),
    ];
    let place = [
        show::project(session.repo.as_ref(), session.cwd.as_deref()),
        show::cell(session.branch.as_deref().unwrap_or_default()),
        show::moment(session.started_at),
        duration(session.last_activity_at.millis() - session.started_at.millis()),
        session
            .forked_from
            .as_ref()
            .map(|origin| format!("forked from {}", show::short_id(origin)))
            .unwrap_or_default(),
    ];
    let size = [
        counted(session.turn_count, "turn"),
        unless_zero(session.tool_count, |count| counted(count, "tool call")),
        unless_zero(session.error_count, |count| style(format!("{count} failed")).red().to_string()),
        unless_zero(session.subagent_count, |count| counted(count, "subagent")),
        unless_zero(session.spend.tokens.total(), |count| format!("{} tokens", compact(count))),
        unless_zero(session.spend.calls, |_| session.spend.cost_label()),
        unless_zero(summary.unread_records, |count| format!("{} not understood", counted(count, "record"))),
    ];
    let title = style(show::cell(&session.title)).bold().to_string();
    [title, show::facts(identity), show::facts(place), show::facts(size)].map(|line| show::wrapped(&line, "")).concat()
}

/// What the session achieved and changed, and a line or two for each turn.
pub fn outline(summary: &Summary, turns: &[Turn]) -> String {
    let prose = |text: &Option<String>| show::block(text.as_deref().unwrap_or_default(), "  ");
    let digits = turns.last().map_or(1, |last| last.turn_index.to_string().len());
    let room = show::width() - digits - 4;
    let mut lines = String::new();
    for turn in turns {
        let failures = unless_zero(turn.error_count, |count| format!(" ({count} failed)"));
        let prompt = if turn.user_prompt.is_empty() { "(no prompt)" } else { &turn.user_prompt };
        let prompt = show::line(prompt, room.saturating_sub(failures.len()));
        lines += &format!("  {:>digits$}  {prompt}{}\n", style(turn.turn_index).cyan(), style(failures).red());
        if let Some(answer) = turn.prose.as_ref().or(turn.last_reply.as_ref()) {
            lines += &format!("  {:digits$}  {}", "", show::hint(format!("→ {}", show::line(answer, room - 2))));
        }
    }
    [
        section("Summary", prose(&summary.outcome)),
        section("Note", prose(&summary.note)),
        section("Turns", lines),
        section("Files changed", files(summary)),
        section("Last reply", prose(&summary.last_reply)),
    ]
    .concat()
}

fn files(summary: &Summary) -> String {
    let shown = &summary.files[..summary.files.len().min(MOST_FILES)];
    let digits =
        shown.iter().map(|file| file.lines_added.max(file.lines_removed).to_string().len() + 1).max().unwrap_or(0);
    let mut text = String::new();
    for file in shown {
        let (added, removed) = (format!("+{}", file.lines_added), format!("-{}", file.lines_removed));
        let path = show::relative(&file.path, summary.session.cwd.as_deref());
        text += &format!("  {:>digits$} {:>digits$}  {path}\n", style(added).green(), style(removed).red());
    }
    text + &unless_zero((summary.files.len() - shown.len()) as i64, |more| show::hint(format!("  and {more} more")))
}

/// A block of facts for each turn.
pub fn index(summary: &Summary, turns: &[Turn]) -> String {
    let mut text = String::new();
    for turn in turns {
        let facts = show::facts([
            style(format!("Turn {}", turn.turn_index)).cyan().bold().to_string(),
            show::moment(turn.first_event_at),
            duration(turn.last_event_at.millis() - turn.first_event_at.millis()),
            unless_zero(turn.total_tokens, |count| format!("{} tokens", compact(count))),
            unless_zero(turn.spend.calls, |_| turn.spend.cost_label()),
            unless_zero(turn.error_count, |count| style(format!("{count} failed")).red().to_string()),
            unless_zero(turn.compacted, |_| "compacted".into()),
        ]);
        text += &format!("\n{}", show::wrapped(&facts, ""));
        let tools = turn.tools.iter().map(|tool| format!("{} ×{}", show::cell(&tool.name), tool.count));
        let files = turn.files.iter().map(|path| show::relative(path, summary.session.cwd.as_deref()));
        let reply = turn.prose.as_deref().or(turn.last_reply.as_deref()).unwrap_or_default();
        let rows = [
            ("prompt", show::cell(&turn.user_prompt)),
            ("tools", show::facts(tools)),
            ("files", show::facts(files)),
            ("reply", show::cell(reply)),
        ];
        for (name, value) in rows.into_iter().filter(|(_, value)| !value.is_empty()) {
            text += &show::labelled(&format!("  {:8}", style(name).dim()), &value);
        }
    }
    text
}

/// The sessions before and after one.
pub fn chain(chain: &Chain) -> String {
    let line = |session: &Session| {
        let (id, agent) =
            (style(show::short_id(&session.session_id)).cyan(), kcap_transcript::display_name(&session.vendor));
        format!("{}\n", show::fit(&format!("  {id}  {agent}  {}", show::cell(&session.title)), show::width()))
    };
    section("Continues", chain.earlier.iter().map(line).collect())
        + &section("Continued in", chain.later.iter().map(line).collect())
}

/// How to read further.
pub fn pointer(summary: &Summary, turns: &[Turn]) -> String {
    let id = show::short_id(&summary.session.session_id);
    let hint = |last: &Turn| show::hint(format!("\nRead a turn: kcap recap {id} --get-turn {}", last.turn_index));
    turns.last().map(hint).unwrap_or_default()
}

/// Every event of a turn, each subagent's under its name.
pub fn trace(turn: &TurnTrace) -> String {
    let began = turn.trace.first().map(|first| show::moment(first.timestamp)).unwrap_or_default();
    let mut text = format!("{} · {began}\n", style(format!("Turn {}", turn.turn_index)).cyan().bold());
    for thread in turn.trace.chunk_by(|one, next| one.agent_id == next.agent_id) {
        if let Some(agent) = &thread[0].agent_id {
            let kind = show::cell(thread[0].agent_type.as_deref().unwrap_or_default());
            text += &format!("\n{}\n", style(show::facts([format!("Subagent {agent}"), kind])).cyan());
        }
        text.extend(thread.iter().map(show::event::whole));
    }
    text
}

pub fn repository(recaps: &[RepoRecap], scope: &current::Scope) -> String {
    if recaps.is_empty() {
        return format!(
            "No session is recorded{} yet. `kcap import` brings in your agents' history.\n",
            scope.suffix()
        );
    }
    let one = |(recap, id): (&RepoRecap, &str)| {
        let title = style(show::cell(&recap.title)).bold();
        let head = format!("{}  {}  {title}", style(id).cyan(), show::moment(recap.started_at));
        // A summary that no model wrote opens with the title.
        let summary = recap.summary.strip_prefix(&format!("{}\n\n", recap.title)).unwrap_or(&recap.summary);
        format!("{}\n{}", show::fit(&head, show::width()), show::block(&summary.replace("\n\n", "\n"), "  "))
    };
    let ids = show::short_ids(recaps.iter().map(|recap| &recap.session_id));
    recaps.iter().zip(ids).map(one).collect::<Vec<_>>().join("\n")
}
