//! One session taking over another's plans, work items and claims.

use axum::http::StatusCode;
use kcap_api::{
    Activity, Session, SessionId, SetTitle, Status,
    work::{Chain, Continuation, Handoff, HandoffRequest, Takeover},
};

use super::{brief, items, loose_ends, plans};
use crate::{
    ApiError, App, Result,
    changes::{ChangeKind, Write},
    sessions::{self, SessionRef},
};

/// Doing it again changes nothing.
async fn take_over(mut write: Write, previous: &SessionRef, session: &SessionRef) -> Result<Takeover> {
    if previous.id == session.id {
        return Err(ApiError::bad_request("a session cannot continue itself; name the earlier one"));
    }
    for sql in [
        "insert into continuations values ($2, $1) on conflict (session, previous) do update set at = now()",
        "insert into work_links (item, session, source, at) select item, $2, 'continued', at from work_links
         where session = $1 and not is_detached on conflict do nothing",
        "update loose_ends set claimed_by = $2, claim_id = short_id(), claimed_at = now() where claimed_by = $1",
    ] {
        sqlx::query(sql).bind(previous.id).bind(session.id).execute(write.db()).await?;
    }
    let attached = "select item from work_links where session = $1 and not is_detached";
    let takeover = Takeover {
        previous_session_id: previous.session_id.clone(),
        session_id: session.session_id.clone(),
        plan_ids: plans::hand_on(&mut write, previous.id, session.id).await?,
        work_items: items::chosen(write.db(), attached, session.id).await?,
        loose_ends: loose_ends::chosen(write.db(), "e.holder = $1", session.id).await?,
    };
    write.session_changed(ChangeKind::Session, previous.id);
    write.session_changed(ChangeKind::Session, session.id);
    write.commit().await?;
    Ok(takeover)
}

fn still_running(session: &Session) -> ApiError {
    let (id, activity) = (&session.session_id, session.activity);
    let message = format!(
        "the session {id} may still be running (it is {activity}); close it, or use force once you know that it has stopped"
    );
    ApiError::new(StatusCode::LOCKED, message)
}

pub(super) async fn continue_session(app: &App, previous: &SessionRef, asked: Continuation) -> Result<Takeover> {
    let session = sessions::find_soon(app, &asked.current_session_id).await?;
    let state = sessions::get(app, previous).await?;
    if state.status == Status::Active && !state.stale && !asked.force && previous.id != session.id {
        return Err(still_running(&state));
    }
    take_over(Write::begin(app).await?, previous, &session).await
}

/// For a recorder that says which session a new one continues. Sessions that are not stored are passed over.
pub async fn note_continuation(app: &App, previous: &str, session: &SessionId) -> Result<()> {
    match tokio::try_join!(sessions::find(app, previous), sessions::find(app, session.as_str())) {
        Ok((previous, session)) if previous.id != session.id => {
            take_over(Write::begin(app).await?, &previous, &session).await.map(drop)
        }
        Err(error) if error.status.is_server_error() => Err(error),
        _ => Ok(()),
    }
}

/// Writes a brief with a new ticket. An agent that ran out of quota is still open, so only one at work is refused.
pub(super) async fn open(app: &App, previous: &SessionRef, asked: HandoffRequest) -> Result<Handoff> {
    let summary = sessions::summary(app, previous).await?;
    if summary.session.activity == Activity::Working && !asked.force {
        return Err(still_running(&summary.session));
    }
    let sql = "with expired as (delete from handoffs where at < now() - interval '7 days')
               insert into handoffs (previous) values ($1) returning ticket";
    let ticket: String = sqlx::query_scalar(sql).bind(previous.id).fetch_one(&app.db).await?;
    Ok(Handoff { brief: brief::write(app, previous, &summary, &ticket).await? })
}

/// Finds those of `sessions` that began with a brief. A transcript is all that this needs: no hook, and no tool call.
pub(super) async fn complete_begun(app: &App, sessions: &[i32]) -> Result<()> {
    let sql = "select distinct on (h.ticket) h.ticket, p.session_id, s.session_id
               from handoffs h join sessions p on p.id = h.previous
               join (select * from sessions where id = any($1) and strpos(first_prompt, $2) > 0) s
                 on s.id <> p.id and strpos(s.first_prompt, $2 || h.ticket) > 0
               where h.at > now() - interval '7 days' order by h.ticket, s.id";
    let begun = sqlx::query_as::<_, (String, SessionId, SessionId)>(sql).bind(sessions).bind(brief::TICKET_MARK);
    for (ticket, previous, session) in begun.fetch_all(&app.db).await? {
        complete(app, &ticket, &previous, &session).await?;
    }
    Ok(())
}

async fn complete(app: &App, ticket: &str, previous: &SessionId, session: &SessionId) -> Result<()> {
    let (previous, session) =
        tokio::try_join!(sessions::find(app, previous.as_str()), sessions::find(app, session.as_str()))?;
    let mut write = Write::begin(app).await?;
    sqlx::query("delete from handoffs where ticket = $1").bind(ticket).execute(write.db()).await?;
    take_over(write, &previous, &session).await?;
    // Or it would be named after the brief's first words.
    let title = sessions::get(app, &previous).await?.title;
    sessions::set_title(app, SetTitle { session_id: session.session_id, title, auto: true }).await.map(drop)
}

pub async fn chain(app: &App, session: &SessionRef) -> Result<Chain> {
    let earlier: Vec<i32> = sessions::chain_of(app, session, true)
        .await?
        .iter()
        .map(|link| link.id)
        .filter(|&id| id != session.id)
        .collect();
    let sql =
        "with recursive later (id) as (select $1 union select session from later join continuations on previous = id)
               select id from later join sessions using (id) where id <> $1 order by started_at, id";
    let later: Vec<i32> = sqlx::query_scalar(sql).bind(session.id).fetch_all(&app.db).await?;
    let ids = [earlier.as_slice(), &later].concat();
    let mut found = if ids.is_empty() { Default::default() } else { sessions::by_ids(app, &ids).await? };
    let mut take = |ids: &[i32]| ids.iter().filter_map(|id| found.remove(id)).collect();
    Ok(Chain { earlier: take(&earlier), later: take(&later) })
}
