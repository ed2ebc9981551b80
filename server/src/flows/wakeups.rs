//! Prompts that a hosted agent leaves for its later self.

use axum::http::StatusCode;
use jiff::SignedDuration;
use kcap_api::{
    HostedId, Time, WakeupId,
    flows::{Asker, NewWakeup, Wakeup, WakeupState},
    hosting::NewMessage,
};

use super::{announce, asker::Driver};
use crate::{ApiError, App, Result, hosting};

const MOST_PROMPT_KIB: usize = 4;
const MOST_PENDING: i64 = 10;
/// Each costs a turn, and may schedule the next.
const MOST_IN_A_DAY: i64 = 100;
const MINUTES_IN_A_WEEK: i64 = 7 * 24 * 60;

/// The hosted agent that asks.
pub(super) async fn owner(app: &App, asker: &Asker) -> Result<HostedId> {
    let why = "only an agent that kcap hosts can be woken, and this session is not one; see `kcap agent start`";
    Ok(Driver::of(app, asker).await?.hosted.ok_or_else(|| ApiError::bad_request(why))?.id)
}

fn due(new: &NewWakeup) -> Result<Time> {
    let now = Time::now().0;
    let delay = match (new.delay_minutes, new.at) {
        (Some(minutes), None) => SignedDuration::from_secs(minutes.saturating_mul(60)),
        (None, Some(at)) => at.0.duration_since(now),
        _ => return Err(ApiError::bad_request("give one of `delay_minutes` and `at`")),
    };
    if !(SignedDuration::from_mins(1)..=SignedDuration::from_mins(MINUTES_IN_A_WEEK)).contains(&delay) {
        return Err(ApiError::bad_request(format!(
            "a wake-up is from a minute to a week away, and it is now {now:.0}"
        )));
    }
    Ok(Time(now + delay))
}

pub(super) async fn schedule(app: &App, new: NewWakeup) -> Result<Wakeup> {
    let agent = owner(app, &new.asker).await?;
    let (prompt, due_at) = (super::accepted(app, "prompt", &new.prompt, MOST_PROMPT_KIB)?, due(&new)?);
    let sql = "insert into wakeups (wakeup_id, agent, prompt, due_at) select $1, $2, $3, $4
               from wakeups where agent = $2
               having count(*) filter (where state = 'pending') < $5
                  and count(*) filter (where state = 'delivered' and settled_at > now() - interval '1 day') < $6
               returning *";
    let insert = sqlx::query_as(sql).bind(super::new_id::<WakeupId>()?).bind(agent).bind(prompt);
    let wakeup = insert.bind(due_at).bind(MOST_PENDING).bind(MOST_IN_A_DAY).fetch_optional(&app.db).await?;
    announce(app);
    wakeup.ok_or_else(|| {
        ApiError::conflict(format!("an agent may have {MOST_PENDING} wake-ups pending, and {MOST_IN_A_DAY} in a day"))
    })
}

/// Those of one agent, or of all, that are pending or were settled in the last day. The soonest first.
pub async fn wakeups(app: &App, agent: Option<&HostedId>) -> Result<Vec<Wakeup>> {
    let sql = "select * from wakeups
               where ($1::text is null or agent = $1) and (state = 'pending' or settled_at > now() - interval '1 day')
               order by state <> 'pending', due_at";
    Ok(sqlx::query_as(sql).bind(agent).fetch_all(&app.db).await?)
}

/// With `agent`, only if it is that agent's.
pub(super) async fn cancel(app: &App, id: &WakeupId, agent: Option<&HostedId>) -> Result<Wakeup> {
    let sql = "update wakeups
               set state = case state when 'pending' then 'cancelled' else state end, settled_at = coalesce(settled_at, now())
               where wakeup_id = $1 and ($2::text is null or agent = $2) returning *";
    let wakeup: Option<Wakeup> = sqlx::query_as(sql).bind(id).bind(agent).fetch_optional(&app.db).await?;
    announce(app);
    match wakeup.ok_or_else(|| ApiError::not_found(format!("there is no wake-up {id}")))? {
        wakeup if wakeup.state == WakeupState::Cancelled => Ok(wakeup),
        wakeup => Err(ApiError::conflict(format!("the wake-up {id} was {} already", wakeup.state))),
    }
}

/// Delivers those that are due, and returns when the next is.
pub(super) async fn deliver(app: &App) -> Result<Option<Time>> {
    loop {
        // The lock makes a cancellation wait, and then find it delivered.
        let mut tx = app.db.begin().await?;
        let next = sqlx::query_as("select * from wakeups where state = 'pending' order by due_at limit 1 for update");
        let Wakeup { wakeup_id, agent, prompt, .. } = match next.fetch_optional(&mut *tx).await? {
            Some(wakeup @ Wakeup { due_at, .. }) if due_at <= Time::now() => wakeup,
            later => return Ok(later.map(|wakeup| wakeup.due_at)),
        };
        // If the server dies before the commit, this is sent again, and hosting knows it by its id.
        let id = format!("wakeup-{wakeup_id}").parse().map_err(ApiError::internal)?;
        // After these words, the prompt is neither a slash command nor taken for the user's.
        let text = format!("This is the wake-up that you scheduled. You wrote:\n\n{prompt}");
        let (state, reason) = match hosting::send(app, &agent, NewMessage { id, text, environment: None }).await {
            Ok(_) => (WakeupState::Delivered, None),
            Err(busy) if busy.status == StatusCode::TOO_MANY_REQUESTS => {
                let postpone = "update wakeups set due_at = now() + interval '1 minute' where wakeup_id = $1";
                sqlx::query(postpone).bind(wakeup_id).execute(&mut *tx).await?;
                tx.commit().await?;
                continue;
            }
            Err(refusal) if refusal.status.is_client_error() => (WakeupState::Dropped, Some(refusal.message)),
            Err(error) => return Err(error),
        };
        let settle = sqlx::query("update wakeups set state = $2, reason = $3, settled_at = now() where wakeup_id = $1");
        settle.bind(wakeup_id).bind(state).bind(reason).execute(&mut *tx).await?;
        tx.commit().await?;
    }
}
