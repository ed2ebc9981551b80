//! `kcap config`.

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use kcap_api::text::counted;
use serde_json::{Value, json};
use toml_edit::{Array, Item};

use crate::{config::Config, output, paths::Paths, recorder::rules::typed, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print every setting (the default)
    Show,
    /// Print one setting, a list one item to a line
    Get { key: String },
    /// Change a setting. Give a list as several values or with commas; "" empties it
    Set {
        key: String,
        #[arg(required = true)]
        values: Vec<String>,
    },
    /// Put a setting back to its default
    Unset { key: String },
    /// Print where the settings file is
    Path,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (as_json, as_text) = match self.command.unwrap_or(Command::Show) {
            Command::Show => {
                let config = Config::load(paths)?;
                (json!(config), toml::to_string(&config)?)
            }
            Command::Get { key } => setting(&Config::load(paths)?, &key)?,
            Command::Set { key, values } => {
                let item = parse(paths, &key, &values)?;
                let config = Config::edit(paths, |document| {
                    document[&key] = item;
                    Ok(())
                })?;
                if key == "retention_days" && config.retention_days > 0 {
                    show::note(format_args!(
                        "Within an hour, sessions that have been silent for over {} are deleted for good, unless starred. \
                         `kcap config unset retention_days` keeps them.",
                        counted(i64::from(config.retention_days), "day")
                    ));
                }
                setting(&config, &key)?
            }
            Command::Unset { key } => {
                let config = Config::edit(paths, |document| match document.remove(&key) {
                    // A misspelt key in the file can be removed too.
                    Some(_) => Ok(()),
                    None => setting(&Config::default(), &key).map(drop),
                })?;
                setting(&config, &key).unwrap_or_default()
            }
            Command::Path => (json!(paths.config_file()), format!("{}\n", paths.config_file().display())),
        };
        if self.json {
            output::json(&as_json)?;
        } else {
            io::stdout().write_all(output::safe(&as_text).as_bytes())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A setting, as JSON and as lines.
fn setting(config: &Config, key: &str) -> Result<(Value, String)> {
    let mut settings: serde_json::Map<String, Value> = serde_json::from_value(json!(config))?;
    let Some(value) = settings.remove(key) else {
        bail!(
            "there is no setting {key}; the settings are {}",
            settings.keys().cloned().collect::<Vec<_>>().join(", ")
        );
    };
    let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    let line = |item: &Value| item.as_str().map_or_else(|| format!("{item}\n"), |text| format!("{text}\n"));
    let lines = items.iter().filter(|item| !item.is_null()).map(line).collect();
    Ok((value, lines))
}

fn parse(paths: &Paths, key: &str, values: &[String]) -> Result<Item> {
    setting(&Config::default(), key)?;
    let takes = |sample: Value| serde_json::from_value::<Config>(json!({ key: sample })).is_ok();
    ensure!(key != "cwd_remap", "change cwd_remap with `kcap remap`");
    ensure!(!key.starts_with("profile"), "change profiles with `kcap profile` and `kcap use`");
    // The saved tokens would go to the new address.
    ensure!(key != "server_url", "choose the server with `kcap setup --local` or `kcap setup --server-url URL`");
    if takes(json!([])) {
        let items = values.iter().flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty());
        let written = |item| if key.ends_with("_paths") { absolute(paths, item) } else { Ok(str::to_owned(item)) };
        return Ok(toml_edit::value(items.map(written).collect::<Result<Array>>()?));
    }
    let [value] = values else { bail!("{key} takes one value") };
    if takes(json!(true)) {
        return match value.to_lowercase().as_str() {
            "true" | "on" | "yes" => Ok(toml_edit::value(true)),
            "false" | "off" | "no" => Ok(toml_edit::value(false)),
            _ => bail!("{key} is true or false"),
        };
    }
    let number = value.parse::<u16>().ok().with_context(|| format!("{key} is a whole number up to {}", u16::MAX))?;
    Ok(toml_edit::value(i64::from(number)))
}

/// A relative folder would match no session, and so keep nothing out.
fn absolute(paths: &Paths, folder: &str) -> Result<String> {
    Ok(typed(Path::new(folder), &paths.home)?.to_string_lossy().into_owned())
}
