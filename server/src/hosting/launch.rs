//! Starting a new agent, and removing one.

use std::{
    env, iter,
    path::{Path, PathBuf},
};

use kcap_api::{
    HostedId, Time,
    hosting::{Hosted, HostedState, Role, Start},
    text::one_line,
};
use sqlx::types::Json;
use tokio::task::block_in_place;

use super::{
    catalog,
    journal::redacted,
    life,
    machine::ensure_on,
    messages,
    row::{self, Row},
    slot::Extras,
    worktree,
};
use crate::{ApiError, App, Result};

/// The id of the message that an agent is started with.
const FIRST_MESSAGE: &str = "first";

/// Starts an agent, and returns once its session is open. A launch that fails leaves nothing behind.
pub async fn launch(app: &App, start: Start, role: Role, extras: Extras) -> Result<Hosted> {
    ensure_on(app).await?;
    let id = match start.id.clone() {
        Some(id) => id,
        None => hex::encode(rand::random::<[u8; 4]>()).parse().map_err(ApiError::internal)?,
    };
    let slot = app.hosting.slot(&id);
    let turn = slot.turn.lock().await;
    if let Some(row) = Row::load_if_any(app, &id).await? {
        return row.view(app).await;
    }
    let opened = async {
        let prompt = start.prompt.clone();
        prompt.as_deref().map_or(Ok(()), messages::check)?;
        let row = create(app, &id, start, role, extras).await?;
        if let Some(prompt) = prompt {
            messages::queue(app, &id, &FIRST_MESSAGE.parse().map_err(ApiError::internal)?, prompt).await?;
        }
        life::wake(app, row, life::seat(app).await?).await
    };
    let opened = opened.await;
    // A stop must be able to reach an agent that never opens its session.
    drop(turn);
    match async { opened?.await.map_err(ApiError::internal)? }.await {
        Ok(()) => row::get(app, &id).await,
        Err(error) => {
            let _ = remove(app, &id, false).await;
            app.hosting.forget(&id);
            Err(error)
        }
    }
}

async fn create(app: &App, id: &HostedId, start: Start, role: Role, extras: Extras) -> Result<Row> {
    let agent = catalog::named(&start.agent, &start.command)?;
    let folder = folder(&start.cwd)?;
    let recorded = block_in_place(|| app.settings.machine.recorded_workspace(&folder))?.is_some();
    let (command, chosen) = (redacted_command(app, &start.command), redacted(app, &start.settings)?);
    let (cwd, worktree) = match start.worktree {
        true => worktree::create(&folder, id).await.map(|(cwd, worktree)| (cwd, Some(worktree)))?,
        false => (folder, None),
    };
    let sql =
        "insert into hosted_agents (id, agent, session_id, own_session, recorded, command, path, cwd, worktree, role,
                   has_extras, state, can_load, settings, chosen, items, started_at, changed_at)
               values ($1, $2, $3, '', $4, $5, '', $6, $7, $8, $9, $10, false, '[]', $11, 0, $12, $12) returning *";
    let insert = sqlx::query_as(sql).bind(id).bind(agent).bind(uuid::Uuid::new_v4().to_string()).bind(recorded);
    let insert = insert.bind(command).bind(cwd.to_string_lossy()).bind(worktree.map(Json)).bind(role);
    let insert = insert.bind(!extras.is_empty()).bind(HostedState::Starting).bind(Json(chosen)).bind(Time::now());
    let row = insert.fetch_one(&app.db).await?;
    let slot = app.hosting.slot(id);
    let mut held = slot.held();
    (held.environment, held.command, held.extras) = (start.environment, Some(start.command), Some(extras));
    Ok(row)
}

/// Each word is read after the one before it, since only its flag tells that the value of `--token` is a secret.
fn redacted_command(app: &App, words: &[String]) -> Vec<String> {
    let clean = |(before, word): (&str, &String)| {
        let pair = app.redactor().text(&format!("{before} {word}")).into_owned();
        pair.strip_prefix(&format!("{before} ")).map_or_else(|| app.redactor().text(word).into_owned(), str::to_owned)
    };
    iter::once("").chain(words.iter().map(String::as_str)).zip(words).map(clean).collect()
}

fn folder(typed: &str) -> Result<PathBuf> {
    let home = || PathBuf::from(env::var_os("HOME").unwrap_or_default());
    let path = Path::new(typed).strip_prefix("~").map_or_else(|_| typed.into(), |below| home().join(below));
    let found = Some(path).filter(|path| path.is_absolute()).and_then(|path| path.canonicalize().ok());
    found.filter(|path| path.is_dir() && path.to_str().is_some()).ok_or_else(|| {
        let advice = if typed.starts_with(['/', '~']) { "" } else { "; give its absolute path" };
        ApiError::bad_request(format!("there is no folder {:?}{advice}", one_line(typed, 200)))
    })
}

/// Stops an agent, removes its worktree and takes it off the list. Its session stays recorded.
pub async fn remove(app: &App, id: &HostedId, force: bool) -> Result<()> {
    let slot = app.hosting.slot(id);
    let _turn = slot.turn.lock().await;
    let worktree = Row::load(app, id).await?.worktree;
    if let Some(worktree) = &worktree {
        let sql = "select id from hosted_agents where starts_with(worktree ->> 'path', $1 || '/') limit 1";
        let inner: Option<HostedId> = sqlx::query_scalar(sql).bind(&worktree.path).fetch_optional(&app.db).await?;
        if let Some(inner) = inner {
            let why = format!("the worktree of {inner} is inside that of {id}; `kcap agent rm {inner}` comes first");
            return Err(ApiError::conflict(why));
        }
    }
    // Before, so that a refusal stops nothing. The removal looks again, since the agent may still have been writing.
    if let Some(worktree) = worktree.as_ref().filter(|_| !force) {
        worktree::ensure_nothing_to_lose(worktree).await?;
    }
    life::end(&slot, HostedState::Stopped).await;
    if let Some(worktree) = &worktree {
        worktree::remove(worktree, force).await?;
    }
    sqlx::query("delete from hosted_agents where id = $1").bind(id).execute(&app.db).await?;
    app.hosting.forget(id);
    slot.announce(app);
    Ok(())
}
