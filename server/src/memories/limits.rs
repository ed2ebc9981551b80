//! What a memory's fields may hold. Each check returns the text as it is stored: redacted.

use crate::{ApiError, App, Result, authored};

pub(super) const LONGEST_LINE: usize = 500;

fn refuse<T>(message: String) -> Result<T> {
    Err(ApiError::bad_request(message))
}

pub(super) fn line(app: &App, name: &str, text: &str, longest: usize) -> Result<String> {
    if text.trim().is_empty() {
        return refuse(format!("`{name}` must be one line of 1 to {longest} characters"));
    }
    authored::line(app, name, text, longest)
}

pub(super) fn block(app: &App, name: &str, text: &str, most_kib: usize) -> Result<String> {
    if text.len() > most_kib << 10 {
        return refuse(format!("`{name}` may have {most_kib} KiB; shorten it, or split it"));
    }
    Ok(app.redactor().text(text).into_owned())
}

pub(super) fn slug(app: &App, typed: &str) -> Result<String> {
    let slug = typed.trim().to_lowercase();
    let is_plain =
        slug.starts_with(char::is_alphanumeric) && slug.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if !is_plain || slug.chars().count() > 80 || app.redactor().text(typed) != typed {
        return refuse(
            "`slug` must be a name of up to 80 letters, digits and `-_.`, such as test-database-setup".into(),
        );
    }
    // These are routes of their own.
    if slug == "search" || slug == "index" {
        return refuse(format!("`{slug}` cannot be a slug; choose a longer name"));
    }
    Ok(slug)
}

pub(super) fn repo_hash(typed: &str) -> Result<String> {
    if typed.len() != 16 || !typed.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return refuse("`repo_hash` must be a repository's hash: 16 hex digits".into());
    }
    Ok(typed.to_ascii_lowercase())
}

pub(super) fn no_project(project: Option<&str>) -> Result<()> {
    match project {
        Some(_) => {
            refuse("there are no projects here; keep the memory in one repository, or pass `global: true`".into())
        }
        None => Ok(()),
    }
}
