//! Other machines that record into this server, each with a token of its own.

use kcap_api::{
    custody::{Machine, MachineToken, NewMachine},
    status::Scope,
};

use crate::{ApiError, App, Result, access, changes::Write};

const LONGEST_NAME: usize = 63;

tokio::task_local! {
    /// The machine whose request is being answered.
    pub(crate) static SENDER: String;
}

/// Marks the sessions that this transaction created as the sender's. The archive's `last_id` moves only at its commit.
pub(crate) async fn label_new_sessions(write: &mut Write) -> Result<()> {
    if let Ok(machine) = SENDER.try_with(String::clone) {
        let sql = "update sessions set machine = $1 where id > (select last_id from archive)";
        sqlx::query(sql).bind(machine).execute(write.db()).await?;
    }
    Ok(())
}

pub async fn create(app: &App, NewMachine { name, scope }: NewMachine) -> Result<MachineToken> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric())
        || name.len() > LONGEST_NAME
        || !name.chars().all(is_allowed)
    {
        let rule = format!("a machine's name is up to {LONGEST_NAME} letters, digits, dashes, dots and underscores");
        return Err(ApiError::bad_request(rule));
    }
    if !matches!(scope, Scope::Record | Scope::Agent) {
        return Err(ApiError::bad_request("a machine's scope is record or agent"));
    }
    if live_token(app, &name).await?.is_some() {
        return Err(ApiError::conflict(format!("{name} has a token already; run `kcap machine revoke {name}` first")));
    }
    let token = access::issue_to_machine(app, &name, scope).await?.token;
    Ok(MachineToken { name, scope, token, public_url: app.settings.public_url.as_ref().map(ToString::to_string) })
}

/// Each name once, with its latest token.
pub async fn list(app: &App) -> Result<Vec<Machine>> {
    let sql = "select distinct on (lower(t.name)) t.name, t.scope, t.created_at, t.revoked_at, s.*
               from tokens t, lateral (
                   select count(*) as sessions, max(last_activity_at) as last_recorded_at
                   from sessions where listed and lower(machine) = lower(t.name)
               ) s
               where t.machine order by lower(t.name), t.created_at desc";
    Ok(sqlx::query_as(sql).fetch_all(&app.db).await?)
}

/// Its sessions stay.
pub async fn revoke(app: &App, name: &str) -> Result<Machine> {
    if let Some(token) = live_token(app, name).await? {
        access::revoke(app, &token).await?;
    }
    let machine = list(app).await?.into_iter().find(|machine| machine.name.eq_ignore_ascii_case(name));
    machine.ok_or_else(|| ApiError::not_found("there is no machine of that name; see `kcap machine list`"))
}

async fn live_token(app: &App, name: &str) -> Result<Option<String>> {
    let sql = "select id from tokens where machine and revoked_at is null and lower(name) = lower($1)";
    Ok(sqlx::query_scalar(sql).bind(name).fetch_optional(&app.db).await?)
}
