//! A session's title, star, tags and note.

use kcap_api::{Annotation, Session, SetTitle, TitleSet, text::one_line};

use super::SessionRef;
use crate::{
    ApiError, App, Result,
    changes::{ChangeKind, Write},
};

const LONGEST_TITLE: usize = 120;
const LONGEST_TAG: usize = 40;
const MOST_TAGS: usize = 30;
const LONGEST_NOTE: usize = 64 << 10;

pub async fn set_title(app: &App, request: SetTitle) -> Result<TitleSet> {
    let title = one_line(&app.redactor().text(&request.title), LONGEST_TITLE);
    if title.is_empty() {
        return Err(ApiError::bad_request("a title cannot be empty"));
    }
    let mut write = Write::begin(app).await?;
    let session = super::find_in(write.db(), request.session_id.as_str()).await?;
    let sql = if request.auto {
        "insert into annotations (session, generated_title) values ($1, $2) on conflict (session) do update set generated_title = $2"
    } else {
        "insert into annotations (session, title) values ($1, $2) on conflict (session) do update set title = $2"
    };
    sqlx::query(sql).bind(session.id).bind(&title).execute(write.db()).await?;
    write.session_changed(ChangeKind::Described, session.id);
    write.commit().await?;
    let shown = super::get(app, &session).await?.title;
    Ok(TitleSet { applied: shown == title, title: shown })
}

pub async fn annotate(app: &App, session: &SessionRef, change: Annotation) -> Result<Session> {
    let tags = change.tags.map(|tags| {
        let tags = tags.iter().map(|tag| one_line(&app.redactor().text(tag), LONGEST_TAG).to_lowercase());
        tags.filter(|tag| !tag.is_empty()).collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    });
    if tags.as_ref().is_some_and(|tags| tags.len() > MOST_TAGS)
        || change.note.as_ref().is_some_and(|note| note.len() > LONGEST_NOTE)
    {
        return Err(ApiError::bad_request(format!(
            "a session takes {MOST_TAGS} tags and a note of {} KiB",
            LONGEST_NOTE >> 10
        )));
    }
    let note = change.note.map(|note| app.redactor().text(note.trim()).into_owned());
    let mut write = Write::begin(app).await?;
    let sql = "insert into annotations as a (session, starred, tags, note) values ($1, coalesce($2, false), coalesce($3, '{}'), nullif($4, ''))
               on conflict (session) do update
               set starred = coalesce($2, a.starred), tags = coalesce($3, a.tags), note = nullif(coalesce($4, a.note), '')";
    sqlx::query(sql).bind(session.id).bind(change.starred).bind(tags).bind(note).execute(write.db()).await?;
    write.session_changed(ChangeKind::Described, session.id);
    write.commit().await?;
    super::get(app, session).await
}
