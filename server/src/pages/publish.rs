//! Publishing a page or a new version of one, and deleting a page.

use axum::http::StatusCode;
use kcap_api::{
    SessionId,
    pages::{MAX_PAGE_BYTES, Publication, Published},
    text::one_line,
};
use sqlx::types::Json;
use tokio::task::block_in_place;

use super::{answers, fields, read, reading::Reading};
use crate::{
    ApiError, App, Result,
    changes::{ChangeKind, Write},
    custody::scrub,
    sessions,
};

const LONGEST_TITLE: usize = 200;
const LONGEST_DESCRIPTION: usize = 1000;
const MOST_SOURCES: usize = 50;

fn check(asked: &Publication) -> Result<()> {
    if asked.html.len() > MAX_PAGE_BYTES {
        let message =
            format!("a page may have {MAX_PAGE_BYTES} bytes, and this has {}; shrink its images", asked.html.len());
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    let is_long = |text: &Option<String>, most| text.as_ref().is_some_and(|text| text.chars().nth(most).is_some());
    Err(ApiError::bad_request(match () {
        () if asked.html.trim().is_empty() => "the page is empty".into(),
        () if is_long(&asked.title, LONGEST_TITLE) => format!("`title` may have {LONGEST_TITLE} characters"),
        () if is_long(&asked.description, LONGEST_DESCRIPTION) => {
            format!("`description` may have {LONGEST_DESCRIPTION} characters")
        }
        () if asked.sources.iter().flatten().count() > MOST_SOURCES => {
            format!("a page may cite {MOST_SOURCES} sessions")
        }
        () if asked.visibility.as_ref().is_some_and(|audience| audience != "none") => {
            "this server has one user, so a page has no audience; leave `visibility` out".into()
        }
        () => return Ok(()),
    }))
}

/// A session that is not recorded cannot be cited, which is no reason to refuse its page.
async fn cited(app: &App, ids: &[SessionId], warnings: &mut Vec<String>) -> Result<Vec<i32>> {
    let mut rows = Vec::new();
    for found in futures_util::future::join_all(ids.iter().map(|id| sessions::find_soon(app, id))).await {
        match found {
            Err(error) if error.status == StatusCode::NOT_FOUND => {
                warnings.push(format!("A source is not cited: {error}"))
            }
            found => rows.push(found?.id),
        }
    }
    Ok(rows)
}

/// Publishes a new page, or with an id a new version of that one.
pub(super) async fn publish(app: &App, id: Option<&str>, asked: Publication) -> Result<Published> {
    check(&asked)?;
    let deadline = asked.response_schema.as_ref().and_then(|schema| schema.closes_at);
    let fields = asked.response_schema.map(|schema| fields::checked(app, schema.fields)).transpose()?;
    let given = asked.html.trim_start_matches('\u{feff}');
    let (html, reading, text) = block_in_place(|| {
        let html = app.redactor().text(given);
        let reading = Reading::of(&html);
        // Tags and entities can hide a secret from the first pass.
        let text = app.redactor().text(&reading.text).into_owned();
        (html, reading, text)
    });
    let mut warnings = Vec::new();
    warnings.extend((html != given).then(|| "Text that looks like a secret was redacted.".to_owned()));
    warnings.extend(
        reading.outside.map(|address| format!("{address} will not load: a page has no network, so inline it.")),
    );
    let sources = cited(app, &asked.sources.unwrap_or_default(), &mut warnings).await?;
    let line = |text: Option<String>, most| {
        text.map(|text| one_line(&app.redactor().text(&text), most)).filter(|text| !text.is_empty())
    };

    let mut write = Write::begin(app).await?;
    let before = match id {
        Some(id) => Some(read::find(write.db(), id, None).await?),
        None => None,
    };
    let title =
        line(asked.title.or(before.as_ref().map(|before| before.title.clone())).or(reading.title), LONGEST_TITLE)
            .ok_or_else(|| ApiError::bad_request("the page needs a title; pass one, or give it a <title>"))?;
    let sql = "insert into page_versions (page_id, version, title, description, html, text, fields, closes_at)
               select coalesce($1, short_id()), $2 + 1, $3, coalesce($4, b.description), $5, $6, nullif(coalesce($7, b.fields), '[]'), $8
               from (select) one left join page_versions b on b.page_id = $1 and b.version = $2 returning page_id, version";
    let insert = sqlx::query_as(sql).bind(id).bind(before.map_or(0, |before| before.version)).bind(title);
    let insert = insert.bind(line(asked.description, LONGEST_DESCRIPTION)).bind(html.as_ref()).bind(text);
    let (id, version): (String, i32) = insert.bind(fields.map(Json)).bind(deadline).fetch_one(write.db()).await?;
    let sql = "insert into page_sources select $1, $2, id from sessions where id = any($3)";
    sqlx::query(sql).bind(&id).bind(version).bind(&sources).execute(write.db()).await?;
    let artefact = read::find(write.db(), &id, None).await?;
    sources.into_iter().for_each(|session| write.session_changed(ChangeKind::Session, session));
    write.commit().await?;
    Ok(Published { artefact, warnings })
}

/// Deletes every version with its answers.
pub(super) async fn delete(app: &App, id: &str) -> Result<()> {
    let mut write = Write::begin(app).await?;
    if sqlx::query("delete from page_versions where page_id = $1").bind(id).execute(write.db()).await?.rows_affected()
        == 0
    {
        return Err(read::missing(id, None));
    }
    scrub::owe(write.db()).await?;
    write.commit().await?;
    answers::CHANGED.notify_waiters();
    Ok(())
}
