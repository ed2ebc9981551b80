//! Starting a hosted agent at another agent's request.

use kcap_api::{
    HostedId, SetTitle,
    flows::{NewAgent, StartOptions, StartedAgent},
    hosting::{Role, Start},
};

use super::{
    admission,
    asker::{self, Driver},
};
use crate::{
    ApiError, App, Result,
    hosting::{self, Extras},
    sessions,
};

/// An agent that a person started has depth 0.
const DEEPEST: i32 = 2;
/// So that the user keeps room for agents of their own, and for reviews.
const MOST_LIVE: usize = 4;
const MOST_PROMPT_KIB: usize = 16;

pub(super) async fn options(app: &App) -> Result<StartOptions> {
    let hosting = hosting::overview(app).await?;
    let started: Vec<HostedId> =
        sqlx::query_scalar("select agent from flow_launches where depth is not null").fetch_all(&app.db).await?;
    let live =
        hosting::list(app).await?.into_iter().filter(|agent| agent.state.is_live() && started.contains(&agent.id));
    Ok(StartOptions {
        off: hosting.off,
        installed: hosting.agents.into_iter().filter(|agent| agent.installed).map(|agent| agent.agent).collect(),
        free_slots: MOST_LIVE.saturating_sub(live.count()).min(hosting.max_live.saturating_sub(hosting.live)),
    })
}

/// The asker chooses neither the program nor its permissions: the agent asks its user, as one that they started would.
pub(super) async fn start(app: App, new: NewAgent) -> Result<StartedAgent> {
    let driver = Driver::of(&app, &new.asker).await?;
    let prompt = super::accepted(&app, "prompt", &new.prompt, MOST_PROMPT_KIB)?;
    let cwd = new.cwd.unwrap_or(new.asker.folder);
    let (_, is_repository) = asker::project(&cwd)?;
    let depth = sqlx::query_scalar("select coalesce(max(depth), 0) + 1 from flow_launches where agent = $1");
    let depth: i32 = depth.bind(driver.hosted.map(|hosted| hosted.id)).fetch_one(&app.db).await?;
    if depth > DEEPEST {
        let why = format!("agents may start agents {DEEPEST} deep, and you are that deep; do the work yourself");
        return Err(ApiError::forbidden(why));
    }

    let turn = app.flows.starts.lock().await;
    hosting::ensure_on(&app).await?;
    let StartOptions { installed, free_slots, .. } = options(&app).await?;
    let Some(vendor) = new.vendor.or(driver.agent).filter(|vendor| installed.contains(vendor)) else {
        let choices: Vec<_> = installed.iter().map(|vendor| vendor.as_str()).collect();
        return Err(ApiError::bad_request(match choices.join(", ").as_str() {
            "" => "no agent that kcap can host is installed".into(),
            choices => format!("pass an agent that is installed as `vendor`: {choices}"),
        }));
    };
    if free_slots == 0 {
        let why =
            format!("there is no free slot, since agents may keep {MOST_LIVE} others live; the user can stop one");
        return Err(ApiError::conflict(why));
    }
    let start = Start {
        id: Some(admission::admit(&mut *app.db.acquire().await?, Some(depth)).await?),
        agent: vendor.to_string(),
        cwd,
        worktree: new.worktree.unwrap_or(is_repository),
        // After these words, the prompt cannot be one of the agent's slash commands, which could change its permissions.
        prompt: Some(format!("Another agent has handed you this task.\n\n{prompt}")),
        settings: new.model.into_iter().map(|model| ("model".into(), model)).collect(),
        ..Start::default()
    };
    let agent = hosting::launch(&app, start, Role::Worker, Extras::default()).await?;
    drop(turn);
    if let Some(title) = new.title
        && let Ok(session) = sessions::find_soon(&app, &agent.session_id).await
        && let Err(error) =
            sessions::set_title(&app, SetTitle { session_id: session.session_id, title, auto: false }).await
    {
        tracing::warn!("cannot name the session of {}: {error}", agent.id);
    }
    let branch = agent.worktree.map(|worktree| worktree.branch);
    Ok(StartedAgent { agent_id: agent.id, vendor, session_id: agent.session_id, cwd: agent.cwd, branch })
}
