//! How agents, their settings and their changes look on a terminal.

use anyhow::Result;
use console::style;
use kcap_api::{
    hosting::{Choice, Diff, Hosted, HostedState, Setting},
    text::counted,
};

use crate::{
    output,
    show::{self, Column, Table},
};

pub fn agents(mut agents: Vec<Hosted>, all: bool, json: bool) -> Result<()> {
    let known = agents.len();
    agents.retain(|hosted| all || hosted.state != HostedState::Stopped || hosted.worktree.is_some());
    if json {
        return output::json(&agents);
    }
    let columns = ["ID", "SESSION", "AGENT", "STATE"].map(Column::left).into_iter();
    let more = [Column::left("SINCE").optional(), Column::left("FOLDER").optional(), Column::left("TITLE").flexible()];
    let mut table = Table::new(columns.chain(more));
    for hosted in &agents {
        let folder = hosted.worktree.as_ref().map_or(&hosted.cwd, |worktree| &worktree.origin);
        let branch = if hosted.worktree.is_some() { " (worktree)" } else { "" };
        let folder = format!("{}{branch}", show::cell(folder.rsplit('/').next().unwrap_or_default()));
        let about = show::cell(hosted.reason.as_ref().or(hosted.title.as_ref()).map_or("", String::as_str));
        table.row([
            hosted.id.to_string(),
            session(hosted).unwrap_or_else(|| "-".into()),
            hosted.agent.to_string(),
            state(hosted),
            show::ago(hosted.changed_at),
            folder,
            about,
        ]);
    }
    match agents.is_empty() {
        true => show::note("No agent is hosted; `kcap agent start AGENT` starts one"),
        false => show::print(&table.render())?,
    }
    if known > agents.len() {
        show::note(format_args!("--all adds {}", counted(known - agents.len(), "stopped agent")));
    }
    Ok(())
}

fn state(hosted: &Hosted) -> String {
    let state = match hosted.state {
        HostedState::Working | HostedState::Starting => style(hosted.state).green(),
        HostedState::Waiting => style(hosted.state).yellow().bold(),
        HostedState::Failed | HostedState::Interrupted => style(hosted.state).red(),
        HostedState::Idle => style(hosted.state),
        HostedState::Released | HostedState::Stopped => style(hosted.state).dim(),
    };
    match hosted.queue.len() {
        0 => state.to_string(),
        queued => format!("{state}, {queued} queued"),
    }
}

/// How an agent is left, and the way back to it.
pub fn parting(hosted: &Hosted) -> String {
    let (id, state) = (&hosted.id, state(hosted));
    let way_back = match hosted.state {
        HostedState::Stopped if hosted.resumable => format!("; `kcap agent resume {id}` starts it again"),
        _ if hosted.resumable || hosted.state.is_live() => format!("; `kcap agent attach {id}` returns to it"),
        _ => String::new(),
    };
    let worktree = hosted.worktree.as_ref().map(|worktree| format!("\nIts work is in {}", show::cell(&worktree.path)));
    format!("{id} is {state}{way_back}{}", worktree.unwrap_or_default() + &recap_line(hosted))
}

/// The start of its session's id, once that is recorded.
fn session(hosted: &Hosted) -> Option<String> {
    hosted.title.as_ref().map(|_| show::short_id(&hosted.session_id).to_owned())
}

pub fn recap_line(hosted: &Hosted) -> String {
    session(hosted).map_or_else(String::new, |session| format!("\n`kcap recap {session}` sums up its session"))
}

pub fn settings(settings: &[Setting]) -> String {
    let setting = |setting: &Setting| {
        let choice = |Choice { value, name }: &Choice| match name.eq_ignore_ascii_case(value) {
            true => show::cell(value),
            false => show::cell(&format!("{value} ({name})")),
        };
        let choices: Vec<_> = setting.choices.iter().map(choice).collect();
        let choices = style(show::wrapped(&choices.join(", "), "  ")).dim();
        format!("{}: {}\n{choices}", style(show::cell(&setting.id)).bold(), show::cell(&setting.value))
    };
    if settings.is_empty() { "The agent offers no settings\n".into() } else { settings.iter().map(setting).collect() }
}

pub fn diff(diff: &Diff, stat: bool) -> Result<()> {
    if diff.files.is_empty() {
        show::note("Nothing has changed");
        return Ok(());
    }
    if stat {
        let mut table = Table::new([Column::right("ADDED"), Column::right("REMOVED"), Column::left("FILE")]);
        let count = |lines: Option<u32>| lines.map_or_else(|| "binary".into(), |lines| lines.to_string());
        diff.files.iter().for_each(|file| table.row([count(file.added), count(file.removed), show::cell(&file.path)]));
        return show::print(&table.render());
    }
    show::print(&output::safe(&diff.patch).lines().map(coloured).collect::<String>())?;
    if diff.truncated {
        show::note("The diff is cut short; --stat lists every file");
    }
    Ok(())
}

/// A line of a diff that is already safe to print.
pub fn coloured(line: &str) -> String {
    let styled = match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] | [b'd', ..] => style(line).bold(),
        [b'+', ..] => style(line).green(),
        [b'-', ..] => style(line).red(),
        [b'@', ..] => style(line).cyan(),
        _ => style(line),
    };
    format!("{styled}\n")
}
