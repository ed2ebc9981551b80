//! `kcap why`: the turns that wrote a line, a file or a commit.

use std::{path::Path, process::ExitCode};

use anyhow::Result;
use console::style;
use kcap_api::{
    provenance::{Confidence, FileQuestion, Origin, Why},
    status::Scope,
    text::counted,
};

use crate::{
    client::Client,
    git_history::{self, Asked},
    output,
    paths::Paths,
    show,
};

/// So many lines, or fewer, are shown above their origins.
const MOST_QUOTED: usize = 12;
const MOST_PLACES: usize = 6;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap why src/auth.rs:42       one line
  kcap why src/auth.rs:40-60    a range
  kcap why src/auth.rs -a       the file, with each line's session and turn
  kcap why HEAD~2               the lines that a commit added")]
pub struct Args {
    /// A file, with or without lines, or a commit
    #[arg(value_name = "FILE[:LINE[-LINE]] | COMMIT")]
    target: String,
    /// Print every line beside its origin
    #[arg(short, long, conflicts_with = "json")]
    annotate: bool,
    /// How many origins to tell in full; the others get a line each
    #[arg(short = 'n', long, default_value_t = 3, value_name = "N")]
    limit: usize,
    /// Print the origins as JSON, best first
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (client, explain) = (Client::new(paths, Scope::Agent)?, if self.annotate { 0 } else { self.limit });
        let (asked, why) = super::block_on(git_history::why(&client, Path::new("."), &self.target, explain))?;
        if self.json {
            return output::json(&why).map(|()| ExitCode::SUCCESS);
        }
        let mut text = match &asked {
            Asked::File(file) if self.annotate || why.lines_asked <= MOST_QUOTED => annotated(file, &why),
            Asked::File(_) => String::new(),
            Asked::Commit(sha) => committed(sha, &why),
        };
        let (told, listed) = why.origins.split_at(explain.min(why.origins.len()));
        text.extend(told.iter().map(story));
        text.extend((!listed.is_empty()).then(|| "\n".to_owned()));
        text.extend(listed.iter().map(|origin| show::fit(&heading(origin), show::width()) + "\n"));
        show::print(format!("{text}\n{}", total(&why)).trim_start_matches('\n'))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn turn(origin: &Origin) -> String {
    format!("{} turn {}", show::short_id(&origin.place.session_id), origin.place.turn_index)
}

fn annotated(file: &FileQuestion, why: &Why) -> String {
    let lines: Vec<&str> = file.text.lines().collect();
    let mut labels = vec![String::new(); lines.len()];
    for origin in &why.origins {
        for written in &origin.lines {
            let doubt = if written.confidence == Confidence::Low { "?" } else { "" };
            labels[written.lines.within(lines.len())].fill(format!("{}{doubt}", turn(origin)));
        }
    }
    let (label_width, digits) = (labels.iter().map(String::len).max().unwrap_or(0), lines.len().to_string().len());
    let row = |place: usize| {
        let label = style(format!("{:label_width$}", labels[place])).cyan();
        let row = format!("{label} {} {}", style(format!("{:digits$} │", place + 1)).dim(), output::safe(lines[place]));
        show::fit(&row, show::width()) + "\n"
    };
    file.asked.iter().flat_map(|asked| asked.within(lines.len())).map(row).collect()
}

fn committed(sha: &str, why: &Why) -> String {
    let made = why.committed_by.as_ref().map(|link| {
        format!(
            ", made in {} turn {}: {}",
            show::short_id(&link.place.session_id),
            link.place.turn_index,
            show::cell(&link.subject)
        )
    });
    show::wrapped(&format!("Commit {}{}", style(&sha[..10]).yellow(), made.unwrap_or_default()), "")
}

fn heading(origin: &Origin) -> String {
    let facts = [origin.vendor.to_string(), show::ago(origin.timestamp), counted(origin.line_count, "line")];
    format!(
        "{}  {}  {}",
        style(turn(origin)).cyan(),
        style(show::line(&origin.title, 60)).bold(),
        style(show::facts(facts)).dim()
    )
}

fn story(origin: &Origin) -> String {
    let mut text = format!("\n{}\n", show::fit(&heading(origin), show::width()));
    let mut add = |label: &str, shown: String| {
        text += &show::labelled(&format!("  {} ", style(format!("{label:10}")).dim()), &shown)
    };
    let mut places: Vec<_> = origin
        .lines
        .iter()
        .take(MOST_PLACES)
        .map(|written| format!("{}:{}", show::cell(&written.path), written.lines))
        .collect();
    places.extend((origin.lines.len() > MOST_PLACES).then(|| "…".to_owned()));
    add("Wrote", places.join(", "));
    add("Confidence", format!("{}: {}", origin.confidence, origin.evidence));
    for (label, said) in [("Prompt", &origin.prompt), ("Subagent", &origin.task)] {
        said.iter().for_each(|said| add(label, show::cell(said)));
    }
    for attempt in &origin.failed_attempts {
        let call = attempt.target.as_ref().or(attempt.tool.as_ref()).map_or("", String::as_str);
        add("Failed", format!("{} → {}", show::line(call, 100), style(show::line(&attempt.error, 200)).red()));
    }
    origin
        .reasoning
        .iter()
        .zip(["Reasoning"].into_iter().chain(std::iter::repeat("")))
        .for_each(|(said, label)| add(label, show::line(said, 800)));
    origin.reply.iter().for_each(|said| add("Reply", show::line(said, 400)));
    text + &format!("  {}\n", style(&origin.url).underlined())
}

fn total(why: &Why) -> String {
    let skipped = (!why.skipped.is_empty())
        .then(|| format!(" Too large to look at: {}.", show::line(&why.skipped.join(", "), 200)));
    let total = match (why.lines_explained, why.lines_asked) {
        (_, 0) => "There are no new lines to trace.".to_owned(),
        (0, 1) => "No recorded agent wrote this line.".to_owned(),
        (0, _) => "No recorded agent wrote these lines.".to_owned(),
        (1, 1) => return String::new(),
        (explained, asked) => format!("Recorded agents wrote {explained} of {}.", counted(asked, "line")),
    };
    show::hint(total + &skipped.unwrap_or_default())
}
