//! Prints what `kcap import --discover` found.

use std::io::{self, Write};

use anyhow::Result;
use console::style;
use kcap_api::text::{counted, one_line};

use crate::{
    recorder::import::{Counts, Discovery},
    show::date,
};

pub fn print(found: &Discovery) -> Result<()> {
    let out = &mut io::stdout().lock();
    writeln!(out, "{} on disk", counted(found.total.sessions, "session"))?;
    for window in &found.total.windows {
        if let Some(since) = window.since {
            writeln!(out, "{:>8}  with --since {}", window.sessions, date(since))?;
        }
    }
    table(out, "Repositories", found.repositories.iter().map(|one| (one.repo.as_str(), &one.counts)))?;
    let folders =
        found.unmatched_folders.iter().map(|one| (one.folder.as_deref().unwrap_or("(no folder)"), &one.counts));
    table(out, "In no repository (take them with --folder or --all; if one has moved, see `kcap remap`)", folders)?;
    if found.excluded_sessions > 0 {
        writeln!(out, "\nYour ignore and allow lists keep out {} more.", found.excluded_sessions)?;
    }
    for (file, why) in &found.unreadable {
        writeln!(out, "Cannot read {}", one_line(&format!("{file}: {why}"), 500))?;
    }
    Ok(())
}

fn table<'a>(
    out: &mut impl Write,
    heading: &str,
    rows: impl ExactSizeIterator<Item = (&'a str, &'a Counts)>,
) -> Result<()> {
    if rows.len() > 0 {
        writeln!(out, "\n{}\n{}", style(heading).bold(), style("sessions  latest").dim())?;
    }
    for (name, counts) in rows {
        let agents = counts.vendors.keys().copied().collect::<Vec<_>>().join(", ");
        let latest = counts.last_started_at.map(date).unwrap_or_default();
        writeln!(out, "{:>8}  {latest}  {}  {}", counts.sessions, one_line(name, 300), style(agents).dim())?;
    }
    Ok(())
}
