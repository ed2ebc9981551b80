//! Opening a flow, adding rounds to it, and closing it.

use std::time::Duration;

use kcap_api::{
    FlowId, Time, Vendor,
    flows::{Definition, Flow, FlowStatus, NewFlow, NewRound, Outcome, Workspace},
    text::{counted, one_line},
};
use sqlx::{Postgres, Transaction};

use super::{
    accepted, admission, announce,
    asker::{self, Driver},
    brief, definitions, read,
    restraint::REVIEWERS,
    reviewer::{Assignment, Reviewer},
    snapshot::{self, Contents, Snapshot},
    starting,
};
use crate::{ApiError, App, Result, hosting};

/// Each has a copy of a working tree.
const MOST_OPEN: i64 = 12;
/// A whole document may be the message.
const MOST_MESSAGE_KIB: usize = 256;

/// Starts the first round. `url` is where its reviewer is to report.
pub(super) async fn open(app: App, new: NewFlow, url: String) -> Result<Flow> {
    let (driver, definition) = (Driver::of(&app, &new.asker).await?, definitions::find(&app, &new.definition_id)?);
    let message = accepted(&app, "context", &new.context, MOST_MESSAGE_KIB)?;
    hosting::ensure_on(&app).await?;
    if new.model.is_some() && new.vendor.is_none() {
        return Err(ApiError::bad_request("a `model` belongs to one agent, so pass `vendor` too"));
    }
    let installed = starting::options(&app).await?.installed;
    let reviewer = choose(new.vendor, &definition, driver.agent.as_ref(), installed)?;
    let (top, is_repository) = asker::project(&new.asker.folder)?;
    let workspace = match definition.workspace {
        Workspace::Changes if !is_repository => {
            let why = format!("{} reviews a change, and {} is not in a git repository", definition.id, top.display());
            return Err(ApiError::bad_request(why));
        }
        workspace if is_repository => workspace,
        _ => Workspace::None,
    };
    let flow = Flow {
        flow_run_id: super::new_id()?,
        title: one_line(&app.redactor().text(new.title.as_deref().unwrap_or(&message)), 120),
        definition_id: definition.id.clone(),
        folder: top.display().to_string(),
        workspace,
        base: if workspace == Workspace::None { None } else { snapshot::base(&top, new.base.as_deref()).await? },
        driver: driver.agent,
        session_id: None,
        reviewer,
        model: new.model.map(|model| one_line(&model, 200)),
        status: FlowStatus::Running,
        created_at: Time::now(),
        rounds: Vec::new(),
    };

    let _turn = app.flows.reviews.lock().await;
    let mut tx = app.db.begin().await?;
    let sql = "insert into flows (flow_run_id, definition_id, title, folder, workspace, base, driver, session, reviewer, model)
               select $1, $2, $3, $4, $5, $6, $7, $8, $9, $10
               where (select count(*) from flows where closed_at is null) < $11";
    let insert =
        sqlx::query(sql).bind(&flow.flow_run_id).bind(&flow.definition_id).bind(&flow.title).bind(&flow.folder);
    let insert = insert.bind(workspace).bind(&flow.base).bind(&flow.driver).bind(driver.session).bind(&flow.reviewer);
    if insert.bind(&flow.model).bind(MOST_OPEN).execute(&mut *tx).await?.rows_affected() == 0 {
        return Err(ApiError::conflict(format!("{MOST_OPEN} flows are open; close one that `kcap flows list` shows")));
    }
    if let Err(error) = begin_round(&app, tx, &flow, &definition, &message, &url).await {
        Snapshot::of(&app, &flow.flow_run_id).remove()?;
        return Err(error);
    }
    read::get(&app, &flow.flow_run_id).await
}

/// Work goes to an agent that somebody named, or to the only other one, and never to the driver's own kind.
fn choose(
    named: Option<Vendor>,
    definition: &Definition,
    driver: Option<&Vendor>,
    mut able: Vec<Vendor>,
) -> Result<Vendor> {
    able.retain(|agent| Some(agent) != driver && REVIEWERS.contains(&agent.as_str()));
    if !definition.reviewers.is_empty() {
        able = definition.reviewers.iter().filter(|agent| able.contains(agent)).cloned().collect();
    }
    let choices = able.iter().map(Vendor::as_str).collect::<Vec<_>>().join(", ");
    let why = match (named, &able[..]) {
        (Some(named), _) if able.contains(&named) => return Ok(named),
        (None, [only]) => return Ok(only.clone()),
        (None, [first, ..]) if !definition.reviewers.is_empty() => return Ok(first.clone()),
        (_, []) if definition.reviewers.is_empty() => {
            format!("a review needs a second agent; install another of {} to be hosted", REVIEWERS.join(", "))
        }
        (_, []) => format!("none of the `reviewers` of {} is both installed and a different agent", definition.id),
        (Some(named), _) if Some(&named) == driver => {
            format!("{named} cannot review its own work; choose from {choices}")
        }
        (Some(named), _) => format!("{named} cannot review this here; choose from {choices}"),
        (None, _) => format!("ask the user which agent is to review, and pass it as `vendor`: {choices}"),
    };
    Err(ApiError::bad_request(why))
}

pub(super) async fn add(app: App, id: FlowId, new: NewRound, url: String) -> Result<Flow> {
    Driver::of(&app, &new.asker).await?;
    let message = accepted(&app, "message", &new.message, MOST_MESSAGE_KIB)?;
    hosting::ensure_on(&app).await?;
    let _turn = app.flows.reviews.lock().await;
    let flow = read::get(&app, &id).await?;
    let definition = definitions::find(&app, &flow.definition_id)?;
    let reviewed =
        flow.rounds.iter().filter(|round| matches!(round.outcome, Outcome::Findings | Outcome::Clean)).count();
    let why = match flow.status {
        FlowStatus::Closed => "this flow is closed; start another".into(),
        FlowStatus::Running => format!("round {} is still running; wait for it", brief::next_round(&flow) - 1),
        _ if reviewed >= definition.rounds => {
            format!(
                "this flow has had its {}; close it, and tell the user what is unsettled",
                counted(reviewed, "round")
            )
        }
        _ => {
            begin_round(&app, app.db.begin().await?, &flow, &definition, &message, &url).await?;
            return read::get(&app, &id).await;
        }
    };
    Err(ApiError::conflict(why))
}

/// Takes the snapshot before it returns, so that what the driver does next is not in it.
async fn begin_round(
    app: &App,
    mut tx: Transaction<'static, Postgres>,
    flow: &Flow,
    definition: &Definition,
    message: &str,
    url: &str,
) -> Result<()> {
    let (agent, snapshot) = (admission::admit(&mut tx, None).await?, Snapshot::of(app, &flow.flow_run_id));
    snapshot.clear()?;
    let seen = match flow.workspace {
        Workspace::None => Contents::default(),
        _ => snapshot.fill(flow.folder.as_ref(), flow.base.as_deref()).await?,
    };
    if flow.workspace == Workspace::Changes && seen.changed_files == 0 && flow.rounds.is_empty() {
        let why =
            "there is no change to review; for work that is committed, pass the branch or commit before it as `base`";
        return Err(ApiError::bad_request(why));
    }
    let prompt = brief::write(&snapshot.view(), definition, flow, message, &seen)?;
    let patience = Duration::from_secs(definition.timeout_seconds);
    let reviewer = Reviewer::prepare(app, Assignment { flow, agent, prompt, patience, url })?;
    let sql = "with used as (update flows set used_at = now() where flow_run_id = $1)
               insert into flow_rounds (flow_run_id, number, message, changed_files, left_out, credential, started_at)
               values ($1, $2, $3, $4, $5, $6, $7)";
    let insert = sqlx::query(sql).bind(&flow.flow_run_id).bind(brief::next_round(flow)).bind(message);
    let insert = insert.bind(seen.changed_files).bind(&seen.left_out).bind(&reviewer.credential.id).bind(Time::now());
    insert.execute(&mut *tx).await?;
    tx.commit().await?;
    announce(app);
    app.tasks.spawn(app.stopping.clone().run_until_cancelled_owned(reviewer.run(app.clone())));
    Ok(())
}

/// Stops its reviewer and removes its snapshot. Closing it again changes nothing.
pub(super) async fn close(app: App, id: FlowId) -> Result<Flow> {
    let _turn = app.flows.reviews.lock().await;
    let sql = "with cancelled as (
                   update flow_rounds set outcome = 'cancelled', ended_at = now() where flow_run_id = $1 and outcome = 'running'
               )
               update flows set closed_at = now() where flow_run_id = $1 and closed_at is null";
    sqlx::query(sql).bind(&id).execute(&app.db).await?;
    announce(&app);
    let flow = read::get(&app, &id).await?;
    Snapshot::of(&app, &id).remove()?;
    Ok(flow)
}
