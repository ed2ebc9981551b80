//! One reviewer, from its launch until its round has an outcome and it is stopped.

use std::time::Duration;

use kcap_api::{
    HostedId, MessageId,
    flows::{Flow, Outcome, REVIEW_PASS, REVIEW_URL, ResultKind, ReviewResult},
    hosting::{Entry, NewMessage, Role, Start, TurnEnd},
    text::{duration, one_line},
};
use tokio::time::{sleep, timeout};

use super::{announce, restraint, snapshot::Snapshot};
use crate::{
    ApiError, App, Result,
    access::Loan,
    hosting::{self, Extras, McpServer},
    sessions,
};

/// So that a result and what kcap says of it fit in one answer of a tool.
const MOST_FINDINGS_KIB: usize = 20;
/// How long a reviewer that has reported may take to end its turn, which completes its transcript.
const PARTING: Duration = Duration::from_secs(10);
const MOST_REMINDERS: usize = 2;
const REMINDER: &str = "Your review has not been delivered. You can only read; finish, and call submit_review_result.";
pub(super) const INTERRUPTED: &str = "The server stopped during the round.";

pub(super) struct Reviewer {
    pub credential: Loan,
    start: Start,
    extras: Extras,
    patience: Duration,
}

pub(super) struct Assignment<'a> {
    pub flow: &'a Flow,
    pub agent: HostedId,
    pub prompt: String,
    pub patience: Duration,
    /// This server's address, as the driver reached it.
    pub url: &'a str,
}

impl Reviewer {
    pub fn prepare(app: &App, Assignment { flow, agent, prompt, patience, url }: Assignment) -> Result<Self> {
        let credential = Loan::for_review(app)?;
        let server = McpServer {
            name: restraint::SERVER.into(),
            command: app.settings.root.join("bin/current/kcap"),
            args: vec!["mcp".into(), "flow-result".into()],
            environment: [(REVIEW_URL.into(), url.into()), (REVIEW_PASS.into(), credential.token.clone())].into(),
        };
        let mut start = Start {
            id: Some(agent),
            agent: flow.reviewer.to_string(),
            prompt: Some(prompt),
            settings: flow.model.iter().map(|model| ("model".into(), model.clone())).collect(),
            ..Start::default()
        };
        let extras = restraint::apply(&flow.reviewer, &Snapshot::of(app, &flow.flow_run_id), server, &mut start)?;
        Ok(Self { credential, start, extras, patience })
    }

    /// Its round is stored as running. A server that stops first settles it at its next start.
    pub async fn run(self, app: App) {
        let Self { credential, start, extras, patience } = self;
        let agent = match hosting::launch(&app, start, Role::ReadOnly, extras).await {
            Ok(agent) => agent,
            Err(error) => {
                return fail(&app, &credential.id, Outcome::Failed, &format!("The reviewer did not start: {error}"))
                    .await;
            }
        };
        let (outcome, why) = match watch(&app, &credential.id, &agent.id, patience).await {
            Ok(ending) => ending,
            Err(error) => (Outcome::Failed, format!("kcap lost track of the reviewer: {error}")),
        };
        fail(&app, &credential.id, outcome, &why).await;
        if let Err(error) = hosting::stop(&app, &agent.id).await {
            tracing::warn!("cannot stop the reviewer {}: {error}", agent.id);
        }
        if let Ok(session) = sessions::find_soon(&app, &agent.session_id).await {
            let link = sqlx::query("update flow_rounds set session = $2 where credential = $1");
            let _ = link.bind(&credential.id).bind(session.id).execute(&app.db).await;
        }
    }
}

/// Waits until the reviewer is to stop. Returns the outcome that its round gets if it has none by then.
async fn watch(app: &App, credential: &str, agent: &HostedId, patience: Duration) -> Result<(Outcome, String)> {
    let link = sqlx::query("update flow_rounds set agent = $2 where credential = $1");
    link.bind(credential).bind(agent).execute(&app.db).await?;
    let end = tokio::select! {
        end = timeout(patience, turns(app, credential, agent)) => end.ok().transpose()?,
        dismissed = dismissed(app, credential) => dismissed.map(|()| Some(TurnEnd::Cancelled))?,
    };
    let reason = async || hosting::find(app, agent.as_str()).await.ok().and_then(|agent| agent.reason);
    Ok(match end {
        None => {
            (Outcome::TimedOut, format!("The reviewer was stopped after {}.", duration(patience.as_millis() as i64)))
        }
        Some(TurnEnd::Completed) => (Outcome::NoResult, "The reviewer ended its turn without reporting.".into()),
        Some(TurnEnd::Cut) => (Outcome::NoResult, "The reviewer's model refused, or reached one of its limits.".into()),
        Some(TurnEnd::Cancelled) => (Outcome::Failed, "The reviewer was stopped before it reported.".into()),
        Some(TurnEnd::Interrupted) => (Outcome::Failed, INTERRUPTED.into()),
        Some(TurnEnd::Failed) => (
            Outcome::Failed,
            format!("The reviewer failed: {}", reason().await.as_deref().unwrap_or("see its session")),
        ),
    })
}

/// Waits for the reviewer's last turn. One that stops short is reminded, which costs less than a new round.
async fn turns(app: &App, credential: &str, agent: &HostedId) -> Result<TurnEnd> {
    let named = |id: &str| id.parse::<MessageId>().map_err(ApiError::internal);
    let mut end = hosting::turn_end(app, agent, &named("first")?).await?;
    for number in 1..=MOST_REMINDERS {
        let stopped_short = match end {
            TurnEnd::Completed => true,
            // Codex cancels its own turn when it is refused a write. One that the user cancelled stays so.
            TurnEnd::Cancelled => (hosting::feed(app, agent, -5).await?.items.iter())
                .any(|item| matches!(item.entry, Entry::Answered { accepted: false, .. })),
            _ => false,
        };
        let id = named(&format!("reminder-{number}"))?;
        let reminder = NewMessage { id: id.clone(), text: REMINDER.into(), environment: None };
        if !stopped_short
            || outcome(app, credential).await? != Some(Outcome::Running)
            || hosting::send(app, agent, reminder).await.is_err()
        {
            break;
        }
        end = hosting::turn_end(app, agent, &id).await?;
    }
    Ok(end)
}

async fn outcome(app: &App, credential: &str) -> Result<Option<Outcome>> {
    let outcome = sqlx::query_scalar("select outcome from flow_rounds where credential = $1").bind(credential);
    Ok(outcome.fetch_optional(&app.db).await?)
}

/// Waits until the round no longer needs its reviewer.
async fn dismissed(app: &App, credential: &str) -> Result<()> {
    let mut changed = app.flows.changed.subscribe();
    loop {
        match outcome(app, credential).await? {
            Some(Outcome::Running) => changed.changed().await.map_err(ApiError::internal)?,
            Some(Outcome::Findings | Outcome::Clean) => {
                sleep(PARTING).await;
                return Ok(());
            }
            _ => return Ok(()),
        }
    }
}

/// The driver is waiting, so this outlasts a database that is briefly away.
async fn fail(app: &App, credential: &str, outcome: Outcome, why: &str) {
    let why = one_line(&app.redactor().text(why), 1000);
    while let Err(error) = settle(app, credential, outcome, Some(&why)).await {
        tracing::warn!("cannot end a review's round yet: {error}");
        sleep(Duration::from_secs(5)).await;
    }
}

/// The first outcome stands. Returns whether this was it.
async fn settle(app: &App, credential: &str, outcome: Outcome, report: Option<&str>) -> Result<bool> {
    let sql = "update flow_rounds set outcome = $2, report = $3, ended_at = now()
               where credential = $1 and outcome = 'running'";
    let settled = sqlx::query(sql).bind(credential).bind(outcome).bind(report).execute(&app.db).await?;
    announce(app);
    Ok(settled.rows_affected() > 0)
}

/// Takes the result of the round that `credential` was made for.
pub(super) async fn submit(app: &App, credential: &str, result: ReviewResult) -> Result<()> {
    let findings = result.findings.filter(|findings| !findings.trim().is_empty());
    let outcome = match (result.kind, &findings) {
        (ResultKind::Clean, _) => Outcome::Clean,
        (ResultKind::Findings, Some(_)) => Outcome::Findings,
        (ResultKind::Findings, None) => return Err(ApiError::bad_request("give the `findings`, or report `clean`")),
    };
    let report = findings.map(|findings| super::accepted(app, "findings", &findings, MOST_FINDINGS_KIB)).transpose()?;
    if !settle(app, credential, outcome, report.as_deref()).await? {
        return Err(ApiError::conflict("this round is over and takes no further result; end your turn"));
    }
    Ok(())
}
