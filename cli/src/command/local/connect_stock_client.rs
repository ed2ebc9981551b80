//! `kcap local connect-stock-client`: pointing Kurrent's own client at this server.

use std::{
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use kcap_api::status::{IssuedToken, NewToken, Scope, TokenInfo};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    client::Client,
    installation::Installation,
    output,
    paths::{Paths, write_private},
    show,
};

const PROFILE: &str = "kcap-local";
/// What the stock client keeps in a profile about what not to record.
const PRIVACY_KEYS: [&str; 4] = ["excluded_repos", "allowed_repos", "excluded_paths", "allowed_paths"];

#[derive(clap::Args)]
pub struct Args {
    /// The stock client's settings folder [default: ~/.config/kcap]
    #[arg(long, value_name = "FOLDER")]
    config_dir: Option<PathBuf>,
    /// Print what was written as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        let folder = self.config_dir.unwrap_or_else(|| paths.home.join(".config/kcap"));
        let file = folder.join("config.json");
        let url = Installation::running(paths)?.url();
        let mut config = read_config(&file)?;
        let previous = activate(&mut config, &url).with_context(|| format!("{} was left as it is", file.display()))?;

        let owner = Client::at(&url, &paths.read_token(Scope::Owner)?)?;
        let name = format!("stock client in {}", std::path::absolute(&folder)?.display());
        let known: Vec<TokenInfo> = owner.get(&["api", "tokens"], &()).await?;
        let issued: IssuedToken =
            owner.post(&["api", "tokens"], &NewToken { name: name.clone(), scope: Scope::Agent }).await?;
        // The client counts as signed out without a user name, and renews with us only for this provider.
        let token = json!({
            "access_token": issued.token, "expires_at": "2099-01-01T00:00:00Z", "provider": "GitHubApp", "server_url": url,
            "github_username": env::var("USER").ok().filter(|user| !user.is_empty()).unwrap_or_else(|| "me".into()),
        });
        write_private(&folder.join(format!("tokens/{PROFILE}.json")), token.to_string())?;
        write_private(&file.canonicalize().unwrap_or(file.clone()), format!("{config:#}\n"))?;
        for old in known.iter().filter(|token| token.name == name && token.revoked_at.is_none()) {
            owner.send(owner.request(Method::DELETE, &["api", "tokens", &old.id])).await?;
        }

        if self.json {
            output::json(
                &json!({ "config": file, "profile": PROFILE, "server_url": url, "previous_profile": previous }),
            )?;
            return Ok(ExitCode::SUCCESS);
        }
        show::print(&format!(
            "The stock client now uses {url}, through the profile {PROFILE} in {}.\n",
            file.display()
        ))?;
        if let Some(previous) = previous {
            show::print(&show::hint(format!("To go back, run its `kcap use {} --global`.", show::cell(&previous))))?;
        }
        if has_other_routes(&config) {
            show::note("Repositories that its settings bind to another profile still go to that profile's server.");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn read_config(file: &Path) -> Result<Value> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.with_context(|| format!("cannot read {}", file.display()))?,
    };
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(json!({ "version": 2 })),
        text => serde_json::from_str(text)
            .with_context(|| format!("{} is not valid JSON, and was left as it is", file.display())),
    }
}

/// Adds our profile and makes it the active one. Returns the one that was active.
fn activate(config: &mut Value, url: &str) -> Result<Option<String>> {
    let is_table = |value: &Value| value.is_object() || value.is_null();
    if config["version"] != 2 || !is_table(&config["profiles"]) || !is_table(&config["profiles"][PROFILE]) {
        bail!("these are not the settings of version 2; run the stock client's `kcap status` once, which updates them");
    }
    let previous = config["active_profile"].as_str().filter(|name| *name != PROFILE).map(str::to_owned);
    if config["profiles"][PROFILE].is_null() {
        let active = &config["profiles"][previous.as_deref().unwrap_or("default")];
        let private = PRIVACY_KEYS.iter().filter_map(|key| Some(((*key).to_owned(), active.get(key)?.clone())));
        config["profiles"][PROFILE] = Value::Object(private.chain([("update_check".into(), false.into())]).collect());
    }
    config["profiles"][PROFILE]["server_url"] = url.into();
    config["active_profile"] = PROFILE.into();
    Ok(previous)
}

fn has_other_routes(config: &Value) -> bool {
    let entries = |key: &str| config[key].as_object().into_iter().flatten();
    entries("profile_bindings").any(|(_, profile)| profile != PROFILE)
        || entries("profiles").any(|(name, profile)| name != PROFILE && profile["remotes"].get(0).is_some())
}
