//! What a request says about the page that is wanted: its address, and the reader's time zone.

use std::fmt::Display;

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};
use jiff::tz::TimeZone;
use kcap_server::{ApiError, Result};
use serde::de::DeserializeOwned;

/// Displays as its address, so `visit.with("sort", "cost")` is a link to this page with one thing changed.
#[derive(Debug, Clone)]
pub struct Visit {
    path: String,
    /// Without the fields that a form left blank.
    query: Vec<(String, String)>,
    pub zone: TimeZone,
}

pub(crate) fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(';')).find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

impl<S: Sync> FromRequestParts<S> for Visit {
    type Rejection = !;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, !> {
        let mut query: Vec<(String, String)> =
            serde_urlencoded::from_str(parts.uri.query().unwrap_or_default()).unwrap_or_default();
        query.retain(|(_, value)| !value.is_empty());
        let zone = cookie(&parts.headers, "kcap_zone").and_then(|name| TimeZone::get(name).ok());
        Ok(Self { path: parts.uri.path().to_owned(), query, zone: zone.unwrap_or_else(TimeZone::system) })
    }
}

impl Visit {
    /// A parameter's value, or nothing.
    pub fn get(&self, name: &str) -> &str {
        self.query.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn has(&self, name: &str, value: &str) -> bool {
        self.get(name) == value
    }

    pub fn given(&self, name: &str) -> Option<String> {
        Some(self.get(name).to_owned()).filter(|value| !value.is_empty())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_urlencoded::from_str(&self.encoded())
            .map_err(|fault| ApiError::bad_request(format!("this address is not understood: {fault}")))
    }

    /// The same page with a parameter set, or with an empty value removed. Any other change starts from the first row.
    pub fn with(&self, name: &str, value: impl Display) -> Self {
        let (mut next, value) = (self.clone(), value.to_string());
        next.query.retain(|(key, _)| key != name && key != "offset");
        next.query.extend((!value.is_empty()).then(|| (name.to_owned(), value)));
        next
    }

    /// Sets a parameter, or removes it if it has this value already.
    pub fn toggled(&self, name: &str, value: impl Display) -> Self {
        let value = value.to_string();
        self.with(name, if self.get(name) == value { "" } else { &value })
    }

    /// Another page with the same parameters.
    pub fn at(&self, path: &str) -> Self {
        Self { path: path.to_owned(), ..self.clone() }
    }

    fn encoded(&self) -> String {
        serde_urlencoded::to_string(&self.query).unwrap_or_default()
    }
}

impl Display for Visit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mark = if self.query.is_empty() { "" } else { "?" };
        write!(f, "{}{mark}{}", self.path, self.encoded())
    }
}
