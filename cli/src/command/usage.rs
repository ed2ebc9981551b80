//! `kcap usage`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use console::style;
use jiff::tz::TimeZone;
use kcap_api::{
    SessionId, Spend, Time, Vendor,
    status::Scope,
    text::compact,
    usage::{Grouping, UsageQuery, UsageReport},
};

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, Column, Table, flags},
};

/// From this width on, there is room for every digit of the token counts.
const WIDE: usize = 110;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap usage --since 7d                  the last week, day by day
  kcap usage --by month --then-by model  each month, split by model
  kcap usage --by session --limit 10     the ten costliest sessions
  kcap usage --by branch --repo .        what each branch here cost
  kcap usage --by repo --csv > cost.csv  for a spreadsheet")]
pub struct Args {
    /// What each row stands for
    #[arg(long, default_value = "day", value_parser = flags::named::<Grouping>())]
    by: Grouping,
    /// Split each row further
    #[arg(long, value_parser = flags::named::<Grouping>())]
    then_by: Option<Grouping>,
    /// The zone in which days begin, such as Europe/Berlin [default: yours]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// Calls from this time: a date, an instant, or an age such as 36h or 14d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Calls before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// owner/name, a name, a hash, a folder, or `.` for this repository
    #[arg(long, default_value = current::EVERYWHERE)]
    repo: String,
    /// Only this agent's calls: claude, codex and so on
    #[arg(long)]
    agent: Option<Vendor>,
    /// Only calls to this model
    #[arg(long)]
    model: Option<String>,
    /// Only calls made on this branch
    #[arg(long)]
    branch: Option<String>,
    /// Only this session's calls, with its subagents'
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Keep only the costliest rows, or for times the latest. The total still covers all
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print the server's answer as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let zone = match &self.tz {
            Some(name) => TimeZone::get(name)
                .ok()
                .with_context(|| format!("{name} is not a time zone; use a name such as Europe/Berlin"))?,
            None => show::ZONE.clone(),
        };
        // A date means that day in the report's own zone.
        let time = |text: Option<String>| text.map(|text| Time::from_human(&text, &zone)).transpose();
        let query = UsageQuery {
            by: Some(self.by),
            then_by: self.then_by,
            tz: zone.iana_name().map(str::to_owned),
            since: time(self.since)?,
            until: time(self.until)?,
            repo: Some(current::Scope::of(Some(&self.repo)).filter),
            vendor: self.agent,
            model: self.model,
            branch: self.branch,
            session_id: self.session,
            limit: self.limit,
        };
        let client = Client::new(paths, Scope::Agent)?;
        let report: UsageReport = super::block_on(client.get(&["api", "usage"], &query))?;
        if self.json {
            output::json(&report)?;
        } else if self.csv {
            show::print(&csv(&report, self.then_by)?)?;
        } else if report.total.calls == 0 {
            super::block_on(current::check_agent(&Client::new(paths, Scope::Agent)?, query.vendor.as_ref()))?;
            show::print("No model call matches. Try fewer filters, or bring in history with `kcap import`.\n")?;
        } else {
            show::print(&(table(&report, self.then_by) + "\n" + &footnotes(&report, paths)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Keys as people read them, with sessions' ids shortened.
fn labels<'a>(by: Option<Grouping>, keys: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    if by == Some(Grouping::Session)
        && let Ok(ids) = keys.clone().map(str::parse).collect::<Result<Vec<SessionId>, _>>()
    {
        return show::short_ids(&ids).into_iter().map(|id| style(id).cyan().to_string()).collect();
    }
    keys.map(show::cell).collect()
}

fn table(report: &UsageReport, then_by: Option<Grouping>) -> String {
    let key_column = |by: Grouping| {
        let column = Column::left(&by.to_string().to_uppercase());
        if by == Grouping::Session { column } else { column.flexible() }
    };
    let mut table = Table::new([
        key_column(report.by),
        then_by.map_or(Column::left(""), key_column),
        Column::left("TITLE").flexible(),
        Column::right("INPUT").optional(),
        Column::right("OUTPUT").optional(),
        Column::right("CACHE READ").optional(),
        Column::right("CACHE WRITE").optional(),
        Column::right("CALLS").optional(),
        Column::right("TOKENS"),
        Column::right("COST"),
    ]);
    let keys = labels(Some(report.by), report.rows.iter().map(|row| row.key.as_str()));
    let subkeys = labels(then_by, report.rows.iter().map(|row| row.subkey.as_deref().unwrap_or_default()));
    for ((row, key), subkey) in report.rows.iter().zip(keys).zip(subkeys) {
        let title = show::cell(row.title.as_deref().unwrap_or_default());
        table.row([key, subkey, title].into_iter().chain(amounts(&row.spend)));
    }
    let bold = |cell: String| style(cell).bold().to_string();
    table.row([bold("Total".into()), String::new(), String::new()].into_iter().chain(amounts(&report.total).map(bold)));
    table.render()
}

fn amounts(spend: &Spend) -> [String; 7] {
    let count = if show::width() >= WIDE { show::grouped } else { compact };
    let tokens = spend.tokens;
    [
        count(tokens.input_tokens),
        count(tokens.output_tokens),
        count(tokens.cache_read_tokens),
        count(tokens.cache_write_tokens),
        show::grouped(spend.calls),
        count(tokens.total()),
        spend.cost_label(),
    ]
}

fn footnotes(report: &UsageReport, paths: &Paths) -> String {
    let mut notes = format!("Costs are at API rates, from the price table of {}.", report.prices_as_of);
    if report.by.is_time() {
        notes += &format!(" Times are in {}.", report.tz);
    }
    if !report.unpriced_models.is_empty() {
        let file = paths.prices_file();
        let file = file.strip_prefix(&paths.home).map_or(file.clone(), |inside| std::path::Path::new("~").join(inside));
        let models = report.unpriced_models.join(", ");
        notes += &format!("\nUnpriced, and left out of the costs: {models}. Add prices to {}.", file.display());
    }
    show::hint(show::block(&notes, "").trim_end())
}

/// An unpriced row's cost is empty, so that nothing sums it as zero unawares.
fn csv(report: &UsageReport, then_by: Option<Grouping>) -> Result<String> {
    let has_titles = report.by == Grouping::Session;
    let keys =
        [report.by].into_iter().chain(then_by).map(|by| by.to_string()).chain(has_titles.then(|| "title".into()));
    let amounts = "input_tokens cache_read_tokens cache_write_tokens output_tokens calls unpriced_calls cost_usd";
    let headings = keys.chain(amounts.split(' ').map(str::to_owned)).collect();
    let rows = report.rows.iter().map(|row| {
        let Spend { tokens, calls, unpriced_calls, cost_usd } = row.spend;
        let mut cells = vec![row.key.clone()];
        cells.extend(row.subkey.clone());
        cells.extend(has_titles.then(|| row.title.clone().unwrap_or_default()));
        let used = [tokens.input_tokens, tokens.cache_read_tokens, tokens.cache_write_tokens, tokens.output_tokens];
        cells.extend(used.into_iter().chain([calls, unpriced_calls]).map(|count| count.to_string()));
        cells.push(cost_usd.map(|cost| f64::from(cost).to_string()).unwrap_or_default());
        cells
    });
    show::csv([headings].into_iter().chain(rows))
}
