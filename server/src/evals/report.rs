//! Reading a run: its progress, and its answers added up.

use std::collections::BTreeMap;

use kcap_api::{
    SessionId, Spend, Time,
    evals::{
        CategoryResult, EvalQuery, EvalResult, EvalRun, FailedQuestion, Question, QuestionProgress, QuestionResult,
        QuestionState, Retrospective, RunId, RunSummary, Verdict,
    },
    text::one_line,
};
use serde_json::Value;
use sqlx::{Postgres, QueryBuilder, types::Json};

use crate::{
    ApiError, App, Result,
    sessions::{Filter, SessionRef},
};

#[derive(sqlx::FromRow)]
struct Row {
    id: RunId,
    session_id: SessionId,
    started_at: Time,
    finished_at: Option<Time>,
    questions: Json<Vec<Question>>,
    model: String,
    verified: bool,
    retrospective: Option<Json<Retrospective>>,
    retrospective_spend: Option<Json<Spend>>,
    mean_score: Option<f64>,
    events_since: i32,
}

/// A run's answers and its failures, in the order of its questions.
pub(super) async fn answers(
    app: &App,
    run: &RunId,
    questions: &[Question],
) -> Result<(Vec<QuestionResult>, Vec<FailedQuestion>)> {
    let sql =
        "select outcome is not null, answer from eval_answers where run = $1 order by array_position($2, question)";
    let ids: Vec<_> = questions.iter().map(|question| question.id.as_str()).collect();
    let (mut results, mut failed) = (Vec::new(), Vec::new());
    for (is_judged, answer) in sqlx::query_as::<_, (bool, Value)>(sql).bind(run).bind(ids).fetch_all(&app.db).await? {
        if is_judged {
            results.push(serde_json::from_value(answer)?)
        } else {
            failed.push(serde_json::from_value(answer)?)
        }
    }
    Ok((results, failed))
}

/// The session's latest run, if it has had one.
pub async fn latest(app: &App, session: &SessionRef) -> Result<Option<EvalRun>> {
    let sql = "select id from eval_runs where session = $1 order by started_at desc limit 1";
    match sqlx::query_scalar(sql).bind(session.id).fetch_optional(&app.db).await? {
        Some(id) => run(app, &id).await.map(Some),
        None => Ok(None),
    }
}

pub async fn run(app: &App, id: &RunId) -> Result<EvalRun> {
    let sql = "select r.*, s.session_id, greatest(s.event_count - r.event_count, 0) as events_since
               from eval_run_view r join sessions s on s.id = r.session where r.id = $1";
    let row: Option<Row> = sqlx::query_as(sql).bind(id).fetch_optional(&app.db).await?;
    let row = row.ok_or_else(|| ApiError::not_found(format!("there is no eval {}", one_line(&id.0, 60))))?;
    let (results, failed) = answers(app, id, &row.questions).await?;
    let progress = |question: &Question| {
        let result = results.iter().find(|result| result.question_id == question.id);
        let state = match result {
            Some(_) => QuestionState::Judged,
            None if failed.iter().any(|failed| failed.question_id == question.id) => QuestionState::Failed,
            None => QuestionState::Waiting,
        };
        let Question { category, id: question_id, title, .. } = question.clone();
        let (outcome, score) = (result.map(|result| result.outcome), result.and_then(|result| result.score));
        QuestionProgress { category, question_id, title, state, outcome, score }
    };
    Ok(EvalRun {
        eval_run_id: row.id.clone(),
        session_id: row.session_id.clone(),
        started_at: row.started_at,
        is_terminal: row.finished_at.is_some(),
        failure_reason: (row.finished_at.is_some() && results.is_empty())
            .then(|| not_judged(&failed, row.questions.len())),
        total_questions: row.questions.len(),
        questions: row.questions.iter().map(progress).collect(),
        events_since: row.events_since,
        completed_result: row.finished_at.map(|at| added_up(row, at, results, failed)),
    })
}

fn not_judged(failed: &[FailedQuestion], total: usize) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    failed.iter().for_each(|failed| *counts.entry(failed.code).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(code, count)| format!("{code}: {count}")).collect();
    format!("{} of {total} questions not judged ({})", failed.len(), counts.join(", "))
}

fn added_up(row: Row, evaluated_at: Time, results: Vec<QuestionResult>, failed: Vec<FailedQuestion>) -> EvalResult {
    let category = |questions: &[QuestionResult]| {
        let scores: Vec<_> = questions.iter().filter_map(|result| result.score).collect();
        let mean = (!scores.is_empty()).then(|| f64::from(scores.iter().sum::<i32>()) / scores.len() as f64);
        let (score, mean_score) =
            (mean.map(|mean| mean.round() as i32), mean.map(|mean| (mean * 100.0).round() / 100.0));
        CategoryResult {
            name: questions[0].category,
            score,
            verdict: score.map(Verdict::of),
            mean_score,
            questions: questions.to_vec(),
        }
    };
    let count = |verdict| results.iter().filter(|result| result.verdict == Some(verdict)).count();
    let (assessed, total) = (results.iter().filter(|result| result.score.is_some()).count(), row.questions.len());
    let (pass, warn, fail) = (count(Verdict::Pass), count(Verdict::Warn), count(Verdict::Fail));
    let mut summary = format!("{assessed} of {total} questions assessed: {pass} pass, {warn} warn, {fail} fail");
    if !failed.is_empty() {
        summary += &format!("; {}", not_judged(&failed, total));
    }
    let spends = results.iter().map(|result| result.spend).chain(failed.iter().map(|failed| failed.spend));
    EvalResult {
        eval_run_id: row.id,
        judge_model: row.model,
        evaluated_at,
        overall_score: row.mean_score.map(|mean| mean.round() as i32),
        mean_score: row.mean_score,
        summary,
        categories: results.chunk_by(|a, b| a.category == b.category).map(category).collect(),
        retrospective: row.retrospective.map(|stored| stored.0),
        assessed_questions: assessed,
        unassessed_questions: results.len() - assessed,
        judged_questions: results.len(),
        total_questions: total,
        verified: row.verified,
        spend: spends.chain(row.retrospective_spend.map(|stored| stored.0)).sum(),
        failed_questions: failed,
    }
}

async fn listed(app: &App, narrow: impl FnOnce(&mut QueryBuilder<Postgres>), limit: i64) -> Result<Vec<RunSummary>> {
    let mut sql = QueryBuilder::new(
        "select r.id as eval_run_id, s.session_id, s.title, r.model as judge_model, r.started_at, r.finished_at as evaluated_at,
                r.mean_score, r.failed_questions
         from eval_run_view r join session_view s on s.id = r.session where true",
    );
    narrow(&mut sql);
    Ok(sql.push(" order by r.started_at desc limit ").push_bind(limit).build_query_as().fetch_all(&app.db).await?)
}

/// The latest runs, newest first.
pub async fn runs(app: &App, query: &EvalQuery) -> Result<Vec<RunSummary>> {
    let filter = Filter { repo: query.repo.as_deref(), since: query.since, ..Filter::default() };
    listed(app, |sql| filter.push(sql), query.limit.unwrap_or(20).clamp(0, 500)).await
}

/// One session's runs, newest first.
pub async fn runs_of(app: &App, session: &SessionRef) -> Result<Vec<RunSummary>> {
    listed(app, |sql| _ = sql.push(" and s.id = ").push_bind(session.id), 50).await
}
