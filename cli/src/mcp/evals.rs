//! Tools that read evals.

use anyhow::{Context, Result, ensure};
use kcap_api::{
    checks::{CheckVerdict, SessionChecks},
    evals::{EvalResult, EvalRun, QuestionResult, TrendGroup},
};
use reqwest::Method;
use serde_json::{Value, json};
use strum::VariantNames;

use super::{Arg, Call, Tool};

pub const INSTRUCTIONS: &str = "";
const MOST_SESSIONS: usize = 25;

pub fn tools() -> Vec<Tool> {
    let ids = json!({"type": "array", "items": {"type": "string"}});
    vec![
        Tool::reads("get_eval_report", "A session's failing checks and its latest eval, with findings and evidence.")
            .args([Arg::session().required(), Arg::text("repo", "").unlisted()])
            .run(report),
        Tool::reads("get_session_evals", "The latest eval scores of up to 25 sessions.")
            .args([Arg::json("session_ids", "", ids).required()])
            .run(scores),
        Tool::reads("list_eval_runs", "The latest evals; with `by`, mean scores by repo, agent, model or week.")
            .args([Arg::repo(), Arg::one_of("by", TrendGroup::VARIANTS), Arg::integer("limit", "").or(20)])
            .run(async |call: Call| {
                call.send(Method::GET, if call.text("by").is_some() { "/api/eval/trends" } else { "/api/eval/runs" })
                    .await
            }),
    ]
}

async fn latest(call: &Call) -> Result<Option<EvalRun>> {
    call.send(Method::GET, "/api/sessions/{session_id}/eval-progress").await
}

fn outline(run: Option<&EvalRun>) -> Value {
    let Some(run) = run else { return json!({ "status": "never_evaluated" }) };
    let Some(result) = &run.completed_result else { return json!({ "status": "running" }) };
    let categories: serde_json::Map<_, _> =
        result.categories.iter().map(|category| (category.name.to_string(), json!(category.mean_score))).collect();
    json!({
        "status": if run.failure_reason.is_some() { "failed" } else { "completed" }, "evaluated_at": result.evaluated_at,
        "judge_model": result.judge_model, "overall_score": result.mean_score, "categories": categories,
        "summary": result.summary, "verified": result.verified,
    })
}

fn findings(result: &EvalResult) -> Vec<Value> {
    let finding = |answer: &QuestionResult| {
        let coverage = &answer.evidence_coverage;
        let cites = coverage
            .citations
            .iter()
            .map(|cited| json!({ "agent_id": cited.agent_id, "event_index": cited.event_index, "quote": cited.quote }));
        json!({
            "question_id": answer.question_id, "outcome": answer.outcome, "score": answer.score, "finding": answer.finding,
            "recommendation": answer.recommendation, "cites": cites.collect::<Vec<_>>(), "unread": coverage.gaps(),
        })
    };
    result.categories.iter().flat_map(|category| &category.questions).map(finding).collect()
}

async fn report(call: Call) -> Result<Value> {
    let mut checks: SessionChecks = call.send(Method::GET, "/api/sessions/{session_id}/checks").await?;
    checks.checks.retain(|check| check.verdict >= CheckVerdict::Warn);
    checks.checks.iter_mut().for_each(|check| check.findings.truncate(5));
    let run = latest(&call).await?;
    let mut report = outline(run.as_ref());
    (report["session_id"], report["failing_checks"]) = (json!(checks.session_id), json!(checks.checks));
    if let Some(result) = run.and_then(|run| run.completed_result) {
        (report["questions"], report["retrospective"]) = (findings(&result).into(), json!(result.retrospective));
    }
    Ok(report)
}

async fn scores(mut call: Call) -> Result<Value> {
    let ids: Vec<String> = serde_json::from_value(call.args.remove("session_ids").unwrap_or_default())
        .context("`session_ids` must be strings")?;
    ensure!((1..=MOST_SESSIONS).contains(&ids.len()), "give 1 to {MOST_SESSIONS} sessions");
    let mut sessions = Vec::new();
    for id in ids {
        call.set("session_id", id.as_str());
        let mut entry = match latest(&call).await {
            Ok(run) => outline(run.as_ref()),
            Err(error) if error.is::<crate::client::Refused>() => {
                json!({ "status": "not_found", "error": error.to_string() })
            }
            Err(error) => return Err(error),
        };
        entry["session_id"] = id.into();
        sessions.push(entry);
    }
    Ok(sessions.into())
}
