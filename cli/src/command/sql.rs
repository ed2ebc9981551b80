//! `kcap sql`: one `SELECT` over the analytics views.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use kcap_api::{
    analytics::{Schema, SqlQuery, SqlResult},
    status::Scope,
    text::counted,
};

use crate::{
    client::Client,
    current, output,
    paths::Paths,
    show::{self, Column, Table},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap sql --schema
  kcap sql 'select model, sum(cost_usd) from v_an_cost group by 1'
  kcap sql --repo all --csv < report.sql > report.csv")]
pub struct Args {
    /// The statement [default: read it from stdin]
    #[arg(allow_hyphen_values = true)]
    sql: Option<String>,
    /// Describe the views and the rules instead
    #[arg(long, conflicts_with_all = ["sql", "csv"])]
    schema: bool,
    /// `owner/name`, a name, a folder or `all` [default: the current repository, else all]
    #[arg(long)]
    repo: Option<String>,
    /// The most rows to print
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    max_rows: u16,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let client = Client::new(paths, Scope::Agent)?;
        if self.schema {
            let schema: Schema = super::block_on(client.get(&["api", "analytics", "schema"], &()))?;
            if self.json {
                output::json(&schema)?
            } else {
                show::print(&schema.text)?
            }
            return Ok(ExitCode::SUCCESS);
        }
        let sql = match self.sql.filter(|sql| sql != "-") {
            Some(sql) => sql,
            None if io::stdin().is_terminal() => String::new(),
            None => io::read_to_string(io::stdin()).context("cannot read the statement as UTF-8 text")?,
        };
        ensure!(!sql.trim().is_empty(), "give a statement; `kcap sql --schema` describes the views");
        let scope = current::Scope::of(self.repo.as_deref());
        let repos = (!scope.is_everything()).then(|| vec![scope.filter.clone()]);
        let query = SqlQuery { sql, repos, max_rows: Some(self.max_rows.into()) };
        let result: SqlResult = super::block_on(client.post(&["api", "analytics", "query"], &query))?;
        if self.json {
            output::json(&result)?;
        } else if self.csv {
            show::print(&show::csv(std::iter::once(result.columns.clone()).chain(result.texts()))?)?;
        } else {
            show::print(&table(&result))?;
            show::note(format_args!("{}{}", counted(result.rows.len(), "row"), scope.suffix()));
        }
        if result.truncated {
            show::note("There are more rows; raise --max-rows, or narrow the query.");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn table(result: &SqlResult) -> String {
    let mut table = Table::new(result.columns.iter().enumerate().map(|(place, name)| match result.is_numeric(place) {
        true => Column::right(&show::cell(name)),
        false => Column::left(&show::cell(name)).flexible(),
    }));
    for row in result.texts() {
        table.row(row.iter().map(|text| if text.is_empty() { "-".into() } else { show::cell(text) }));
    }
    if result.rows.is_empty() { String::new() } else { table.render() }
}
