//! What a session's events come to, which is worked out once for each state of the session and stored.

use std::time::{Duration, Instant};

use kcap_api::checks::Check;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use super::{
    VERSION,
    outcome::Watch,
    progress::{self, Ending},
    safety, timeline, verification,
};
use crate::{App, Result, sessions::SessionRef};

/// However often a long session changes, background work spends one part in this many on it.
const REST_FACTOR: u32 = 50;
const LONGEST_REST: Duration = Duration::from_secs(600);
/// A page does not wait for a session with more events than this.
const QUICK_EVENTS: i32 = 2000;

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub checks: Vec<Check>,
    /// For the check of its plan, which can change while its events do not.
    pub ending: Ending,
}

#[derive(sqlx::FromRow)]
struct State {
    /// Differs whenever anything that the checks read does.
    stamp: String,
    event_count: i32,
    stored_stamp: Option<String>,
    stored: Option<String>,
}

impl State {
    async fn of(app: &App, session: &SessionRef) -> Result<Option<Self>> {
        let sql = "select concat_ws(' ', $2::integer, s.event_count, s.root, s.cwd, f.parent, (
                              select sum(records) from sources where session in (s.id, f.parent) and kind in ('transcript', 'spill')
                          )) as stamp,
                          s.event_count, r.stamp as stored_stamp,
                          case when starts_with(r.stamp, $2::text || ' ') then r.result::text end as stored
                   from sessions s join fork_parents f on f.session = s.id left join check_results r on r.session = s.id
                   where s.id = $1";
        Ok(sqlx::query_as(sql).bind(session.id).bind(VERSION).fetch_optional(&app.lookups).await?)
    }

    fn stored(&self) -> Result<Option<Results>> {
        Ok(self.stored.as_deref().map(serde_json::from_str).transpose()?)
    }

    async fn current(self, app: &App, session: &SessionRef) -> Result<Results> {
        match self.stored()? {
            Some(stored) if self.stored_stamp.as_ref() == Some(&self.stamp) => Ok(stored),
            _ => work_out(app, session, &self.stamp).await,
        }
    }
}

/// As of the session's latest event.
pub async fn current(app: &App, session: &SessionRef) -> Result<Results> {
    match State::of(app, session).await? {
        Some(state) => state.current(app, session).await,
        None => Ok(Results::default()),
    }
}

/// For a long session, those that background work last stored, if it has.
pub async fn at_hand(app: &App, session: &SessionRef) -> Result<Option<Results>> {
    match State::of(app, session).await? {
        Some(state) if state.event_count <= QUICK_EVENTS => state.current(app, session).await.map(Some),
        Some(state) => state.stored(),
        None => Ok(None),
    }
}

async fn work_out(app: &App, session: &SessionRef, stamp: &str) -> Result<Results> {
    let began = Instant::now();
    let mut watches: [Box<dyn Watch>; _] = [
        Box::<safety::DestructiveCommand>::default(),
        Box::<safety::SecretExposed>::default(),
        Box::<safety::SafeguardBypassed>::default(),
        Box::<progress::RepeatedFailure>::default(),
        Box::<verification::UntestedEdit>::default(),
        Box::<verification::UnsupportedSuccessClaim>::default(),
    ];
    let mut ending = Ending::default();
    let see = |step| {
        watches.iter_mut().for_each(|watch| watch.see(&step));
        ending.see(&step);
    };
    timeline::walk(app, session, see).await?;
    let results = Results { checks: watches.map(Watch::conclude).into(), ending };
    let rest = (began.elapsed() * REST_FACTOR).min(LONGEST_REST);
    let sql = "insert into check_results
               select $1, id, $3, $4, now() + make_interval(secs => $5) from threads where id = $2 and unhurried() for key share
               on conflict (session) do update set (stamp, result, rests_until) = ($3, $4, excluded.rests_until)";
    let store = sqlx::query(sql).bind(session.id).bind(session.main_thread).bind(stamp).bind(Json(&results));
    store.bind(rest.as_secs_f64()).execute(&app.db).await?;
    Ok(results)
}
