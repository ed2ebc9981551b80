//! Queueing evals and carrying them out.

use std::collections::HashSet;

use axum::http::StatusCode;
use futures_util::{StreamExt, TryStreamExt, stream};
use kcap_api::{
    evals::{EvalRequest, EvalRun, FailedQuestion, Question, QuestionResult, RunId},
    intelligence::{FailureCode, ModelSettings},
};
use sqlx::{PgConnection, types::Json};

use super::{
    judge::{Judge, Judged},
    record::{Record, USUAL_THRESHOLD},
    report,
};
use crate::{
    ApiError, App, Result,
    changes::{ChangeKind, Write},
    checks, intelligence, knowledge,
    sessions::{self, SessionRef},
};

/// Evidence longer than this is worth one question's head start, after which the others find it in the provider's cache.
const WORTH_CACHING: usize = 16_000;

#[derive(sqlx::FromRow)]
struct Queued {
    id: RunId,
    session_id: String,
    request: Json<EvalRequest>,
    questions: Json<Vec<Question>>,
}

/// Queues an eval. If the same one is under way, that is returned instead.
pub async fn begin(app: &App, session: &SessionRef, mut request: EvalRequest) -> Result<EvalRun> {
    let questions = super::questions(app, &request)?;
    if questions.is_empty() {
        return Err(ApiError::bad_request("that leaves no question to ask"));
    }
    request.model.as_deref().map_or(Ok(()), intelligence::check_model_name)?;
    let settings = intelligence::settings(app)?;
    if session.main_events == 0 {
        return Err(ApiError::conflict("the session has no events to judge yet"));
    }
    request.questions_file = None;
    let model = request.model.clone().or(settings.model).unwrap_or_else(|| settings.provider.to_string());
    let chain = sessions::chain_of(app, session, request.chain).await?;
    let earlier: Vec<i32> = chain.iter().map(|member| member.id).filter(|&id| id != session.id).collect();
    let mut write = Write::begin(app).await?;
    let sql = "select id, request = $2 and questions = $3 from eval_runs where session = $1 and finished_at is null";
    let under_way = sqlx::query_as(sql).bind(session.id).bind(Json(&request)).bind(Json(&questions));
    let id: RunId = match under_way.fetch_optional(write.db()).await? {
        Some((id, true)) => id,
        Some(_) => return Err(ApiError::conflict("another eval of this session is under way; wait for it to finish")),
        None => {
            let sql = "insert into eval_runs (session, request, questions, model, earlier, event_count)
                       select id, $2, $3, $4, $5, event_count from sessions where id = $1 returning id";
            let insert =
                sqlx::query_scalar(sql).bind(session.id).bind(Json(&request)).bind(Json(&questions)).bind(model);
            insert.bind(earlier).fetch_one(write.db()).await?
        }
    };
    write.session_changed(ChangeKind::Session, session.id);
    write.commit().await?;
    app.intelligence.evals_due.notify_one();
    report::run(app, &id).await
}

pub(super) async fn work(app: App) -> Result<()> {
    loop {
        let sql = "select r.*, s.session_id from eval_runs r join sessions s on s.id = r.session
                   where r.finished_at is null order by r.started_at limit 1";
        match sqlx::query_as(sql).fetch_optional(&app.db).await? {
            Some(run) => match carry_out(&app, &run).await {
                // Anything but a database that is away would happen again, and hold up every later run.
                Err(error) if error.status != StatusCode::SERVICE_UNAVAILABLE => abandon(&app, &run, error).await?,
                done => done?,
            },
            None => app.intelligence.evals_due.notified().await,
        }
    }
}

/// Ends a run, with its unanswered questions failed.
async fn abandon(app: &App, run: &Queued, error: ApiError) -> Result<()> {
    let mut write = Write::begin(app).await?;
    let sql = "update eval_runs set finished_at = clock_timestamp() where id = $1 returning session";
    let Some(session) = sqlx::query_scalar(sql).bind(&run.id).fetch_optional(write.db()).await? else { return Ok(()) };
    tracing::warn!("an eval was given up: {error}");
    for Question { category, id, .. } in run.questions.iter() {
        let (code, message) = (FailureCode::JudgeError, error.message.clone());
        let failed =
            FailedQuestion { category: *category, question_id: id.clone(), code, message, spend: Default::default() };
        store(write.db(), &run.id, &Err(failed)).await?;
    }
    write.session_changed(ChangeKind::Session, session);
    write.commit().await
}

pub(super) async fn store(
    db: &mut PgConnection,
    run: &RunId,
    answer: &Result<QuestionResult, FailedQuestion>,
) -> Result<()> {
    let insert =
        sqlx::query("insert into eval_answers values ($1, $2, $3, $4, $5, $6) on conflict do nothing").bind(run);
    let insert = match answer {
        Ok(result) => insert
            .bind(&result.question_id)
            .bind(result.category)
            .bind(result.outcome)
            .bind(result.score)
            .bind(Json(result)),
        Err(failed) => insert
            .bind(&failed.question_id)
            .bind(failed.category)
            .bind(None::<&str>)
            .bind(None::<i32>)
            .bind(Json(failed)),
    };
    insert.execute(db).await?;
    Ok(())
}

/// What tells this asking of a question from an earlier one whose stored answer is not wanted.
async fn attempt(app: &App, session: &SessionRef, run: &Queued, question: &Question) -> Result<String> {
    let sql = "select count(*) from eval_runs r join eval_answers a on a.run = r.id
               where r.session = $1 and a.question = $2 and (a.outcome is null or r.request->'fresh' = 'true')";
    let superseded: i64 = sqlx::query_scalar(sql).bind(session.id).bind(&question.id).fetch_one(&app.db).await?;
    Ok((superseded + i64::from(run.request.fresh)).to_string())
}

fn room(settings: Option<ModelSettings>, request: &EvalRequest) -> usize {
    const SMALLEST: usize = 2000;
    let asked = request.trace_token_budget.map_or(usize::MAX, |tokens| tokens.saturating_mul(4));
    settings.as_ref().map_or(0, intelligence::room).min(asked).max(SMALLEST)
}

async fn carry_out(app: &App, run: &Queued) -> Result<()> {
    let session = &sessions::find(app, &run.session_id).await?;
    let (request, room) = (&run.request, room(intelligence::settings(app).ok(), &run.request));
    let record =
        Record::read(app, session, request.chain, request.threshold.unwrap_or(USUAL_THRESHOLD), room / 5).await?;
    let whole = record.whole(room);
    let flagged = match whole {
        Some(_) => Vec::new(),
        None => {
            let checks = checks::for_session(app, session).await?.checks.into_iter();
            checks
                .flat_map(|check| check.findings.into_iter().take(5))
                .flat_map(|finding| finding.events.into_iter().take(4))
                .collect()
        }
    };
    let sql = "select question from eval_answers where run = $1";
    let answered: HashSet<String> =
        sqlx::query_scalar(sql).bind(&run.id).fetch_all(&app.db).await?.into_iter().collect();
    let mut waiting: Vec<_> =
        (0..run.questions.len()).filter(|&place| !answered.contains(&run.questions[place].id)).collect();
    let shares_evidence = waiting.len() > 1 && whole.as_ref().is_some_and(|whole| whole.text.len() > WORTH_CACHING);
    let judge = Judge { app, session: session.id, model: request.model.as_deref(), record: &record, shares_evidence };

    let (judge, whole, flagged) = (&judge, &whole, &flagged);
    let answer = |place: usize| async move {
        let (question, selected) = (&run.questions[place], std::sync::OnceLock::new());
        let evidence = whole
            .as_ref()
            .unwrap_or_else(|| selected.get_or_init(|| judge.record.select(question.focus, flagged, room)));
        let Judged { answer, model } =
            judge.question(question, evidence, &attempt(app, session, run, question).await?).await;
        let mut write = Write::begin(app).await?;
        store(write.db(), &run.id, &answer).await?;
        let sql = "update eval_runs set model = coalesce($2, model) where id = $1";
        sqlx::query(sql).bind(&run.id).bind(model).execute(write.db()).await?;
        write.session_changed(ChangeKind::Session, session.id);
        write.commit().await
    };
    if shares_evidence {
        answer(waiting.remove(0)).await?;
    }
    // The provider's own limit on parallel calls is the one that binds.
    stream::iter(waiting).map(answer).buffer_unordered(16).try_collect::<()>().await?;

    let (results, _) = report::answers(app, &run.id, &run.questions).await?;
    for result in &results {
        if let Some(lesson) = &result.lesson {
            let (finding, citations) = (Some(result.finding.as_str()), &result.evidence_coverage.citations[..]);
            knowledge::learn(
                app,
                session,
                knowledge::Found { category: result.category, text: lesson, finding, citations },
            )
            .await?;
        }
    }
    let (retrospective, spend) = match results.iter().filter(|result| result.score.is_some()).count() {
        0 | 1 => Default::default(),
        _ => judge.retrospective(&results, room).await,
    };
    let mut write = Write::begin(app).await?;
    let sql = "update eval_runs set (finished_at, retrospective, retrospective_spend) = (clock_timestamp(), $2, $3) where id = $1";
    sqlx::query(sql).bind(&run.id).bind(retrospective.map(Json)).bind(Json(spend)).execute(write.db()).await?;
    write.session_changed(ChangeKind::Session, session.id);
    write.commit().await
}
