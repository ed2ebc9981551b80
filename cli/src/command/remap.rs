//! `kcap remap`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{ArrayOfTables, Item, Table, value};

use crate::{
    config::{Config, Remap},
    output,
    paths::Paths,
    recorder::{
        remap::WILDCARD,
        rules::{expand, typed},
    },
    show,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap remap ~/dev/old-name ~/dev/new-name
  kcap remap '~/dev/app/worktrees/*' ~/dev/app")]
pub struct Args {
    /// The folder that sessions recorded. One part of it may be a quoted *, which matches any one name
    from: Option<PathBuf>,
    /// Where it is now
    to: Option<PathBuf>,
    /// Drop the rule for FROM
    #[arg(long, conflicts_with = "to", requires = "from")]
    remove: bool,
    /// Show the rules, as it does with no folder
    #[arg(long, conflicts_with_all = ["from", "remove"])]
    list: bool,
    /// Print the rules as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let mut rules = Config::load(paths)?.cwd_remap;
        if let Some(from) = &self.from {
            let (from, before) = (typed(from, &paths.home)?, rules.len());
            rules.retain(|rule| expand(&rule.from, &paths.home) != from);
            match &self.to {
                Some(to) => rules.push(rule(&from, &typed(to, &paths.home)?)?),
                None if !self.remove => bail!("say where it is now: `kcap remap FROM TO`"),
                None => ensure!(rules.len() < before, "no rule is for {}; --list shows them", from.display()),
            }
            save(paths, &rules)?;
            show::note(
                "Stored sessions follow in a moment; those of an agent that is not wired, with `kcap import --all`.",
            );
        }
        if self.json {
            output::json(&serde_json::json!({"cwd_remap": rules}))?;
        } else if rules.is_empty() {
            writeln!(io::stdout(), "No folder is remapped.")?;
        } else {
            for Remap { from, to } in &rules {
                writeln!(io::stdout(), "{} → {}", output::safe(from), output::safe(to))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn rule(from: &Path, to: &Path) -> Result<Remap> {
    let text =
        |path: &Path| path.to_str().map(str::to_owned).with_context(|| format!("{} is not UTF-8", path.display()));
    let rule = Remap { from: text(from)?, to: text(to)? };
    ensure!(!rule.to.contains(WILDCARD), "TO cannot hold a *; a rule already carries everything under FROM along");
    if !to.is_dir() {
        show::note(format_args!("There is no folder {} yet.", to.display()));
    }
    let (stars, whole) = (rule.from.matches(WILDCARD).count(), from.iter().filter(|&part| part == WILDCARD).count());
    ensure!(
        stars <= 1 && stars == whole,
        "FROM may hold one *, as a whole part of the path, such as 'app/worktrees/*'"
    );
    Ok(rule)
}

fn save(paths: &Paths, rules: &[Remap]) -> Result<()> {
    let table = |rule: &Remap| Table::from_iter([("from", value(&rule.from)), ("to", value(&rule.to))]);
    let tables = Item::ArrayOfTables(rules.iter().map(table).collect::<ArrayOfTables>());
    Config::edit(paths, |settings| {
        settings.insert("cwd_remap", tables);
        Ok(())
    })
    .map(drop)
}
