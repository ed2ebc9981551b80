//! Messages to an agent: each is stored before it is acknowledged, waits its turn, and is delivered once.

use kcap_api::{
    HostedId, MessageId,
    hosting::{Accepted, HostedState, MAX_MESSAGE_BYTES, NewMessage, TurnEnd},
};

use super::{life, machine::ensure_on, row::Row, slot::Order};
use crate::{ApiError, App, Result};

const LONGEST_QUEUE: i64 = 100;

pub(super) fn check(text: &str) -> Result<()> {
    let fault = match text {
        _ if text.trim().is_empty() => "the message is empty".into(),
        _ if text.contains('\0') => "a message cannot hold the character U+0000".into(),
        _ if text.len() > MAX_MESSAGE_BYTES => {
            format!("a message is at most {} MiB; put the rest in a file", MAX_MESSAGE_BYTES >> 20)
        }
        _ => return Ok(()),
    };
    Err(ApiError::bad_request(fault))
}

/// Queues a message, and resumes the agent if it was released or has failed.
pub async fn send(app: &App, id: &HostedId, message: NewMessage) -> Result<Accepted> {
    ensure_on(app).await?;
    check(&message.text)?;
    let slot = app.hosting.slot(id);
    let _turn = slot.turn.lock().await;
    let sql =
        "select count(*) filter (where id = $2), count(*) filter (where queued) from hosted_messages where agent = $1";
    let (same, queued): (i64, i64) = sqlx::query_as(sql).bind(id).bind(&message.id).fetch_one(&app.db).await?;
    if same > 0 {
        return Ok(Accepted { id: message.id, duplicate: true });
    }
    if queued >= LONGEST_QUEUE {
        return Err(ApiError::conflict(format!("{id} has {queued} messages queued; wait, or cancel its turn")));
    }

    let (row, live) = Row::settled(app, id).await?;
    let seat = match &live {
        Some(_) => None,
        None if !row.can_wake(app) => return Err(row.cannot_resume()),
        None if row.state == HostedState::Stopped => {
            return Err(ApiError::conflict(format!("{id} is stopped; `kcap agent resume {id}` starts it again")));
        }
        None => Some(life::seat(app).await?),
    };
    queue(app, id, &message.id, message.text).await?;
    if let Some(seat) = seat {
        if let Some(environment) = message.environment {
            slot.held().environment.get_or_insert(environment);
        }
        life::wake(app, row, seat).await?;
    }
    let _ = live.map(|live| live.orders.send(Order::Look));
    Ok(Accepted { id: message.id, duplicate: false })
}

/// The agent is given the text as it was typed, for as long as this server runs. What is stored is redacted.
pub(super) async fn queue(app: &App, agent: &HostedId, id: &MessageId, text: String) -> Result<()> {
    let (slot, stored) = (app.hosting.slot(agent), app.redactor().text(&text).into_owned());
    slot.held().messages.insert(id.clone(), text);
    let sql = "insert into hosted_messages (agent, id, epoch, text, queued)
               select id, $2, $3, case when recorded then $4 end, true from hosted_agents where id = $1";
    sqlx::query(sql).bind(agent).bind(id).bind(&app.epoch).bind(stored).execute(&app.db).await?;
    slot.announce(app);
    Ok(())
}

pub(super) async fn next(app: &App, agent: &HostedId) -> Result<Option<(MessageId, String)>> {
    let sql = "select id, text from hosted_messages where agent = $1 and queued order by place limit 1";
    while let Some((id, stored)) = sqlx::query_as(sql).bind(agent).fetch_optional(&app.db).await? {
        let typed = app.hosting.slot(agent).held().messages.get(&id).cloned();
        match typed.or(stored) {
            Some(text) => return Ok(Some((id, text))),
            // Its text was deleted with the session.
            None => _ = unqueue(app, agent, &id).await?,
        }
    }
    Ok(None)
}

/// Whether it was queued.
async fn unqueue(app: &App, agent: &HostedId, id: &MessageId) -> Result<bool> {
    let sql = "update hosted_messages set queued = false, text = null, ended = 'cancelled'
               where agent = $1 and id = $2 and queued";
    Ok(sqlx::query(sql).bind(agent).bind(id).execute(&app.db).await?.rows_affected() > 0)
}

/// Takes back a message that the agent has not been given.
pub async fn withdraw(app: &App, agent: &HostedId, id: &MessageId) -> Result<()> {
    let slot = app.hosting.slot(agent);
    let _queue = slot.queue.lock().await;
    if !unqueue(app, agent, id).await? {
        return Err(ApiError::conflict("that message is not queued; the agent may have it already"));
    }
    slot.held().messages.remove(id);
    slot.announce(app);
    Ok(())
}

/// Waits until a message's turn has ended, or the agent has ended without taking it.
pub async fn turn_end(app: &App, agent: &HostedId, id: &MessageId) -> Result<TurnEnd> {
    let mut changes = super::changes(app);
    loop {
        let sql = "select m.ended, a.state from hosted_messages m join hosted_agents a on a.id = m.agent
                   where m.agent = $1 and m.id = $2";
        let found = sqlx::query_as(sql).bind(agent).bind(id).fetch_optional(&app.db).await?;
        match found.ok_or_else(|| ApiError::not_found(format!("{agent} has no message {id}")))? {
            (Some(end), _) => return Ok(end),
            (None, HostedState::Failed) => return Ok(TurnEnd::Failed),
            (None, HostedState::Stopped) => return Ok(TurnEnd::Cancelled),
            (None, HostedState::Interrupted) => return Ok(TurnEnd::Interrupted),
            _ => changes.changed().await.map_err(ApiError::internal)?,
        }
    }
}
