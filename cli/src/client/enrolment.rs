//! Taking a token for another server from the user, and trying it before it is saved.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::{Result, ensure};
use dialoguer::{Password, theme::ColorfulTheme};
use kcap_api::custody::Bearer;
use reqwest::Method;

use super::{
    Client,
    destination::{parse_address, variable},
};

pub struct Enrolment {
    /// Without a final slash.
    pub url: String,
    pub token: String,
    pub bearer: Bearer,
}

impl Enrolment {
    /// The token is in `KCAP_TOKEN`, else `saved`, else asked for or read from standard input: never in an argument,
    /// which other users can see.
    pub async fn with(address: &str, allow_http: bool, saved: Option<String>, can_ask: bool) -> Result<Self> {
        let url = parse_address(address, allow_http)?.as_str().trim_end_matches('/').to_owned();
        let token = match variable("KCAP_TOKEN") {
            Some(token) => token,
            None if !io::stdin().is_terminal() => io::stdin().lines().next().transpose()?.unwrap_or_default(),
            None if can_ask => {
                let prompt = if saved.is_some() { "Token (Enter keeps the saved one)" } else { "Token" };
                let theme = ColorfulTheme::default();
                Password::with_theme(&theme).with_prompt(prompt).allow_empty_password(true).interact()?
            }
            None => String::new(),
        };
        let token = Some(token.trim().to_owned()).filter(|token| !token.is_empty()).or(saved).unwrap_or_default();
        ensure!(!token.is_empty(), "put the token from `kcap machine create` in KCAP_TOKEN, or on standard input");
        let client = Client::allowing_http(&url, &token, allow_http)?;
        let request = client.request(Method::GET, &["api", "me", "token"]).timeout(Duration::from_secs(20));
        Ok(Self { bearer: client.fetch(request).await?, url, token })
    }
}
