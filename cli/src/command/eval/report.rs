//! Checks, questions and verdicts as a terminal shows them.

use console::{StyledObject, style};
use kcap_api::{
    AgentId,
    checks::{CheckFinding, CheckVerdict, SessionChecks},
    evals::{AnswerOutcome, EvalResult, EvalRun, Question, QuestionResult, Retrospective, Verdict},
    text::counted,
};
use serde_json::{Value, json};

use crate::show;

const MOST_FINDINGS: usize = 5;
const INDENT: &str = "      ";

fn mark(verdict: Option<Verdict>) -> StyledObject<&'static str> {
    match verdict {
        Some(Verdict::Pass) => style("✓").green(),
        Some(Verdict::Warn) => style("!").yellow().bold(),
        Some(Verdict::Fail) => style("✗").red().bold(),
        None => style("–").dim(),
    }
}

fn place(agent: Option<&AgentId>, index: i32) -> String {
    agent.map_or_else(|| format!("#{index}"), |agent| format!("{agent}#{index}"))
}

fn cited(finding: &CheckFinding) -> String {
    let mut events: Vec<_> = finding.events.iter().take(6).map(|event| (&event.agent_id, event.event_index)).collect();
    events.sort();
    let places: Vec<_> = events.iter().map(|(agent, index)| place(agent.as_ref(), *index)).collect();
    match places.as_slice() {
        [] => String::new(),
        [only] => format!("(event {only})"),
        _ => format!("(events {})", places.join(", ")),
    }
}

fn detail(label: &str, recorded: &str) -> String {
    show::labelled(&format!("{INDENT}{}", style(label).dim()), &show::cell(recorded))
}

pub fn questions(questions: &[Question]) -> String {
    let group = |group: &[Question]| {
        let rows =
            group.iter().map(|question| show::labelled(&format!("  {:23} ", question.id), &show::cell(&question.text)));
        format!("{}\n{}", style(group[0].category).bold(), rows.collect::<String>())
    };
    questions.chunk_by(|a, b| a.category == b.category).map(group).collect::<Vec<_>>().join("\n")
}

pub fn checks(checks: &SessionChecks) -> String {
    let mut text = format!("{}\n", style(format!("Checks of {}", show::short_id(&checks.session_id))).bold());
    for check in &checks.checks {
        let verdict = match check.verdict {
            CheckVerdict::Pass => Some(Verdict::Pass),
            CheckVerdict::Warn => Some(Verdict::Warn),
            CheckVerdict::Fail => Some(Verdict::Fail),
            CheckVerdict::NotApplicable => None,
        };
        let is_repeated = check.findings.first().is_some_and(|finding| finding.message == check.summary);
        let summary = if is_repeated { counted(check.finding_count, "finding") } else { show::cell(&check.summary) };
        text += &show::labelled(&format!("  {} {:26} ", mark(verdict), check.id.to_string()), &summary);
        for finding in check.findings.iter().take(MOST_FINDINGS) {
            text +=
                &show::wrapped(&format!("{} {}", show::cell(&finding.message), style(cited(finding)).dim()), INDENT);
        }
        if check.finding_count > MOST_FINDINGS {
            text += &show::hint(format!("{INDENT}and {} more; see --json", check.finding_count - MOST_FINDINGS));
        }
    }
    text
}

fn answer(result: &QuestionResult) -> String {
    let (mark, score) = match (result.outcome, result.score) {
        (_, Some(score)) => (mark(result.verdict), format!("{score}/5")),
        (AnswerOutcome::InsufficientEvidence, _) => (style("?").yellow(), "insufficient evidence".into()),
        _ => (mark(None), "not applicable".into()),
    };
    let mut text = format!("  {mark} {:26} {score}\n{}", show::cell(&result.question_id), detail("", &result.finding));
    let coverage = &result.evidence_coverage;
    for citation in &coverage.citations {
        text += &detail(
            "cites: ",
            &format!("{} “{}”", place(citation.agent_id.as_ref(), citation.event_index), citation.quote),
        );
    }
    text.extend(
        result
            .evidence
            .iter()
            .filter(|_| coverage.citations.is_empty())
            .map(|evidence| detail("unverified: ", evidence)),
    );
    text.extend(result.recommendation.iter().map(|advice| detail("instead: ", advice)));
    text.extend(coverage.gaps().map(|gaps| detail("coverage: ", &gaps)));
    text
}

fn retrospective(told: &Retrospective) -> String {
    let mut text = format!("\n{}\n{}", style("Retrospective").bold(), show::wrapped(&show::cell(&told.overall), "  "));
    let suggestions = told
        .suggestions
        .iter()
        .map(|suggestion| ("→", format!("{} (for the {})", suggestion.text, suggestion.audience)));
    let items =
        told.strengths.iter().map(|item| ("+", item.clone())).chain(told.issues.iter().map(|item| ("-", item.clone())));
    text.extend(items.chain(suggestions).map(|(sign, item)| show::labelled(&format!("  {sign} "), &show::cell(&item))));
    text
}

fn scored(mean: Option<f64>) -> String {
    mean.map_or("not scored".into(), |mean| format!("{mean}/5"))
}

fn answers(result: &EvalResult) -> impl Iterator<Item = &QuestionResult> {
    result.categories.iter().flat_map(|category| &category.questions)
}

pub fn eval(run: &EvalRun) -> String {
    let Some(result) = &run.completed_result else { return String::new() };
    let mut text = String::new();
    for category in &result.categories {
        text += &format!("\n{}  {}\n", style(category.name.title()).bold(), scored(category.mean_score));
        text.extend(category.questions.iter().map(answer));
    }
    if !result.failed_questions.is_empty() {
        text += &format!("\n{}\n", style("Not judged").bold());
    }
    for alike in result.failed_questions.chunk_by(|a, b| a.message == b.message) {
        text.extend(
            alike.iter().map(|failed| {
                format!("  {} {:26} {}\n", style("×").red(), show::cell(&failed.question_id), failed.code)
            }),
        );
        text += &detail("", &alike[0].message);
    }
    text.extend(result.retrospective.iter().map(retrospective));
    text += &match &run.failure_reason {
        Some(reason) => format!("\n{}\n", style(format!("Evaluation failed: {reason}")).red().bold()),
        None => format!("\n{}  {}\n", style(format!("Overall: {}", scored(result.mean_score))).bold(), result.summary),
    };
    let (spend, lessons) = (result.spend, answers(result).filter(|answer| answer.lesson.is_some()).count());
    text + &show::hint(show::facts([
        format!("judge {}", show::cell(&result.judge_model)),
        if spend.calls > 0 {
            format!("{}, {}", counted(spend.calls, "call"), spend.cost_label())
        } else {
            "no call paid for".into()
        },
        if run.events_since > 0 { format!("{} since", counted(run.events_since, "new event")) } else { String::new() },
        if lessons > 0 { format!("{} to review: kcap curate list", counted(lessons, "lesson")) } else { String::new() },
    ]))
}

/// What each question used, to compare judges or settings by.
pub fn baseline(run: &EvalRun) -> Value {
    let Some(result) = &run.completed_result else { return Value::Null };
    let measured = |answer: &QuestionResult| {
        let coverage = &answer.evidence_coverage;
        let route = if coverage.events_read == coverage.events_total { "whole" } else { "selected" };
        json!({
            "question_id": answer.question_id, "outcome": answer.outcome, "score": answer.score, "route": route,
            "events_read": coverage.events_read, "usage": answer.spend, "duration_ms": answer.duration_ms,
        })
    };
    json!({
        "session_id": run.session_id, "eval_run_id": run.eval_run_id, "judge_model": result.judge_model, "usage": result.spend,
        "questions": answers(result).map(measured).collect::<Vec<_>>(), "failed_questions": result.failed_questions,
    })
}
