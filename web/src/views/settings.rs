//! Settings: the state of recording, search and storage, and who has access.

use axum::Extension;
use kcap_api::{
    overview::DiskUse,
    status::{Scope, ServerStatus, TokenInfo, Unread, VectorState},
};
use kcap_server::{
    access::{self, Caller},
    overview, status,
};
use serde::Deserialize;

use super::share;
use crate::prelude::*;

/// The part of `config.toml` that says what is not recorded.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Rules {
    excluded_paths: Vec<String>,
    excluded_repos: Vec<String>,
    allowed_paths: Vec<String>,
    allowed_repos: Vec<String>,
}

#[derive(Template)]
#[template(path = "settings.html")]
struct Settings<'a> {
    app: &'a App,
    caller: Caller,
    status: ServerStatus,
    unread: Vec<Unread>,
    /// Each rule's label and entry, or why the file cannot be read.
    rules: Result<Vec<(&'static str, String)>, String>,
    disk: DiskUse,
    tokens: Vec<TokenInfo>,
}

async fn rules(app: &App) -> Result<Vec<(&'static str, String)>, String> {
    let text = match tokio::fs::read_to_string(&app.settings.config_file).await {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        read => read.map_err(|error| error.to_string())?,
    };
    let rules: Rules = toml::from_str(&text).map_err(|error| error.message().to_owned())?;
    let lists = [
        ("Ignored folder", rules.excluded_paths),
        ("Ignored repository", rules.excluded_repos),
        ("Only in folder", rules.allowed_paths),
        ("Only in repository", rules.allowed_repos),
    ];
    Ok(lists.into_iter().flat_map(|(label, entries)| entries.into_iter().map(move |entry| (label, entry))).collect())
}

pub async fn page(State(app): State<App>, Extension(caller): Extension<Caller>) -> Result<Page> {
    let (status, unread, disk, mut tokens) =
        tokio::try_join!(status::status(&app), status::unread(&app), overview::disk_use(&app), access::list(&app))?;
    tokens.retain(|token| caller.scope == Scope::Owner && token.revoked_at.is_none());
    Page::new("Settings", &Settings { app: &app, caller, status, unread, rules: rules(&app).await, disk, tokens })
}

impl Settings<'_> {
    /// Each part's name, size and colour.
    fn disk_parts(&self) -> [(&str, i64, &str); 4] {
        let DiskUse { archive, tables, keyword_index, vectors, .. } = self.disk;
        [
            ("Archive", archive, "s0"),
            ("Tables", tables, "s1"),
            ("Keyword index", keyword_index, "s2"),
            ("Vectors", vectors, "s3"),
        ]
    }

    fn disk_total(&self) -> i64 {
        self.disk_parts().iter().map(|part| part.1).sum()
    }

    fn disk_bar(&self) -> Markup {
        chart::split(&self.disk_parts().map(|(_, size, colour)| (share(&size, &self.disk_total()), colour)))
    }
}
