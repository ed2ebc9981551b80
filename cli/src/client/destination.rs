//! Which server a command talks to, with which token, and whether a token may travel there.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use kcap_api::status::Scope;
use url::{Host, Url};

use crate::{
    config::{Config, Profile},
    installation::NOT_SET_UP,
    paths::Paths,
};

/// The name of the server that setup chose, which this machine records into.
pub const DEFAULT_PROFILE: &str = "default";

pub struct Destination {
    /// `None` for a `KCAP_URL` that no profile has.
    pub profile: Option<String>,
    pub url: String,
    pub allow_http: bool,
}

impl Destination {
    /// `KCAP_URL`, else `KCAP_PROFILE`, else the profile that `kcap use` chose, else setup's server.
    pub fn of_commands(config: &Config) -> Result<Self> {
        let name = variable("KCAP_PROFILE").or(config.profile.clone());
        Self::from_variable(config).map_or_else(|| Self::named(config, name.as_deref().unwrap_or(DEFAULT_PROFILE)), Ok)
    }

    /// `KCAP_URL`, else setup's server. Choosing a profile never sends running sessions somewhere new.
    pub fn of_recording(config: &Config) -> Result<Self> {
        Self::from_variable(config).map_or_else(|| Self::named(config, DEFAULT_PROFILE), Ok)
    }

    pub fn named(config: &Config, name: &str) -> Result<Self> {
        Self::all(config).find(|known| known.profile.as_deref() == Some(name)).with_context(|| match name {
            DEFAULT_PROFILE => NOT_SET_UP.to_owned(),
            _ => format!("there is no profile {name}; see `kcap profile list`"),
        })
    }

    pub fn all(config: &Config) -> impl Iterator<Item = Self> {
        let default = config.server_url.clone().map(|server_url| Profile { server_url, allow_http: config.allow_http });
        let profiles = default.map(|default| (DEFAULT_PROFILE.to_owned(), default)).into_iter();
        profiles.chain(config.profiles.clone()).map(|(name, Profile { server_url, allow_http })| Self {
            profile: Some(name),
            url: server_url,
            allow_http,
        })
    }

    fn from_variable(config: &Config) -> Option<Self> {
        let url = variable("KCAP_URL")?;
        let known = Self::all(config).find(|known| known.url.trim_end_matches('/') == url.trim_end_matches('/'));
        let allow_http = variable("KCAP_ALLOW_HTTP").is_some_and(|value| value == "1");
        Some(match known {
            Some(known) => Self { allow_http: allow_http || known.allow_http, ..known },
            None => Self { profile: None, url, allow_http },
        })
    }

    /// A saved token goes only to the server that it was saved for.
    pub fn token(&self, paths: &Paths, scope: Scope) -> Result<String> {
        if let Some(token) = variable("KCAP_TOKEN") {
            return Ok(token);
        }
        match self.profile.as_deref().context("KCAP_URL names a server that has no saved token; set KCAP_TOKEN too")? {
            DEFAULT_PROFILE => paths.read_token(scope),
            name => {
                let token = fs::read_to_string(Self::token_file(paths, name));
                Ok(token.with_context(|| format!("the profile {name} has no token; add it again"))?.trim().to_owned())
            }
        }
    }

    pub fn token_file(paths: &Paths, profile: &str) -> PathBuf {
        paths.config_dir.join("tokens/profiles").join(profile)
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Reads a server's address, and refuses one to which a token would travel unencrypted against the user's will.
pub fn parse_address(text: &str, allow_http: bool) -> Result<Url> {
    let url = text.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.with_context(|| format!("{text} is not a server's address, such as https://kcap.example.com"))?;
    ensure!(url.username().is_empty() && url.password().is_none(), "a server's address cannot hold a user or password");
    ensure!(
        url.scheme() == "https" || is_loopback(&url) || allow_http,
        "tokens and sessions would cross the network to {text} unencrypted; use https, or agree to that with \
         --allow-http (with KCAP_URL, set KCAP_ALLOW_HTTP=1)"
    );
    Ok(url)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
