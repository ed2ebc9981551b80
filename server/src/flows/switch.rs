//! Switching flows on and off. They are on for as long as a token of their scope is live.

use kcap_api::{
    FlowId,
    status::{IssuedToken, Scope},
};

use super::rounds;
use crate::{App, Result, access};

async fn tokens(app: &App) -> Result<Vec<String>> {
    let live = sqlx::query_scalar("select id from tokens where scope = $1 and revoked_at is null");
    Ok(live.bind(Scope::Flows).fetch_all(&app.db).await?)
}

pub async fn is_on(app: &App) -> Result<bool> {
    Ok(!tokens(app).await?.is_empty())
}

async fn revoke(app: &App) -> Result<()> {
    for token in tokens(app).await? {
        access::revoke(app, &token).await?;
    }
    Ok(())
}

/// The new token replaces any earlier one.
pub(super) async fn on(app: &App) -> Result<IssuedToken> {
    crate::hosting::ensure_on(app).await?;
    revoke(app).await?;
    access::issue(app, "flows server", Scope::Flows).await
}

/// Also ends what is under way. Agents that were started are the user's by now, and go on.
pub(super) async fn off(app: App) -> Result<()> {
    revoke(&app).await?;
    let sql = "update wakeups set state = 'dropped', reason = 'flows were switched off', settled_at = now()
               where state = 'pending'";
    sqlx::query(sql).execute(&app.db).await?;
    let open = sqlx::query_scalar::<_, FlowId>("select flow_run_id from flows where closed_at is null");
    for flow in open.fetch_all(&app.db).await? {
        rounds::close(app.clone(), flow).await?;
    }
    super::announce(&app);
    Ok(())
}
