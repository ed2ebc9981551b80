//! `kcap eval`.

mod progress;
mod report;

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use kcap_api::{
    SessionId,
    checks::{CheckVerdict, SessionChecks},
    evals::{EvalRequest, EvalRun, Question},
    status::Scope,
    text::counted,
};
use reqwest::{Method, StatusCode};
use serde_json::json;

use crate::{client::Client, current, output, paths::Paths, show};

/// The flags that concern a new run of the judge.
const JUDGING: [&str; 8] =
    ["model", "chain", "threshold", "questions", "skip", "questions_file", "fresh", "list_questions"];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap eval                            the current session, or the latest here
  kcap eval 3f2a9c1e --checks-only     no model, no cost
  kcap eval --questions safety         four of the questions
  kcap eval --fail-under 3.5 --json    for CI

Exit codes: 0 done; 1 every question failed, or the session is below --fail-under or --fail-on; 2 wrong arguments.")]
pub struct Args {
    /// An id, or the start of one [default: the current session, else the latest here]
    session: Option<SessionId>,
    /// Run only the checks that need no model
    #[arg(long, conflicts_with_all = JUDGING, conflicts_with_all = ["last", "fail_under", "baseline_out"])]
    checks_only: bool,
    /// Show the latest eval, and start none
    #[arg(long, conflicts_with_all = JUDGING)]
    last: bool,
    /// Judge with another of the provider's models
    #[arg(long)]
    model: Option<String>,
    /// Also read the sessions that it was forked from
    #[arg(long)]
    chain: bool,
    /// Bytes to keep of each tool call and result [default: 2000]
    #[arg(long, value_name = "BYTES")]
    threshold: Option<usize>,
    /// The most evidence in one prompt [default: what the model's context allows]
    #[arg(long, value_name = "TOKENS", env = "KCAP_EVAL_TRACE_TOKEN_BUDGET")]
    trace_token_budget: Option<usize>,
    /// Ask only these categories or questions
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    questions: Vec<String>,
    /// Leave these categories or questions out
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    skip: Vec<String>,
    /// Also ask the questions in this TOML file
    #[arg(long, value_name = "FILE")]
    questions_file: Option<PathBuf>,
    /// Print the questions, and ask none
    #[arg(long)]
    list_questions: bool,
    /// Pay for new answers, even if the session has not changed
    #[arg(long)]
    fresh: bool,
    /// Exit 1 unless every question was judged and the overall score is at least this
    #[arg(long, value_name = "SCORE", value_parser = score)]
    fail_under: Option<f64>,
    /// Exit 1 if a check's verdict is this grave
    #[arg(long, value_name = "VERDICT", value_parser = ["warn", "fail"])]
    fail_on: Option<String>,
    /// Also write each question's usage, route and timing to this file, as JSON
    #[arg(long, value_name = "FILE")]
    baseline_out: Option<PathBuf>,
    /// Print the checks and the eval as JSON
    #[arg(long)]
    json: bool,
}

fn score(text: &str) -> Result<f64> {
    let score = text.parse()?;
    ensure!((1.0..=5.0).contains(&score), "scores go from 1 to 5");
    Ok(score)
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        super::block_on(self.evaluate(&Client::new(paths, Scope::Agent)?))
    }

    fn request(&self) -> Result<EvalRequest> {
        let read = |file: &PathBuf| fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()));
        Ok(EvalRequest {
            model: self.model.clone(),
            chain: self.chain,
            threshold: self.threshold,
            trace_token_budget: self.trace_token_budget,
            questions: self.questions.clone(),
            skip: self.skip.clone(),
            questions_file: self.questions_file.as_ref().map(read).transpose()?,
            fresh: self.fresh,
        })
    }

    async fn evaluate(&self, client: &Client) -> Result<ExitCode> {
        let request = self.request()?;
        if self.list_questions {
            let questions: Vec<Question> = client.post(&["api", "eval", "questions"], &request).await?;
            if self.json {
                output::json(&questions)?
            } else {
                show::print(&report::questions(&questions))?
            }
            return Ok(ExitCode::SUCCESS);
        }
        let id = current::session_or_latest(client, self.session.clone()).await?;
        let checks: SessionChecks = client.get(&["api", "sessions", id.as_str(), "checks"], &()).await?;
        if !self.json {
            show::print(&report::checks(&checks))?;
        }
        let run = if self.checks_only { None } else { Some(self.judge(client, &checks.session_id, &request).await?) };
        if self.json {
            let mut printed =
                run.as_ref().map_or_else(|| Ok(json!({})), |run| serde_json::to_value(&run.completed_result))?;
            (printed["session_id"], printed["checks"]) = (json!(checks.session_id), json!(checks.checks));
            if let Some(run) = &run {
                printed["failure_reason"] = json!(run.failure_reason);
            }
            output::json(&printed)?;
        } else if let Some(run) = &run {
            show::print(&report::eval(run))?;
        }
        if let (Some(file), Some(run)) = (&self.baseline_out, &run) {
            fs::write(file, format!("{:#}\n", report::baseline(run)))
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        if run.as_ref().is_some_and(|run| run.failure_reason.is_some()) {
            return Ok(ExitCode::FAILURE);
        }
        self.gate(&checks, run.as_ref())?;
        Ok(ExitCode::SUCCESS)
    }

    async fn judge(&self, client: &Client, id: &SessionId, request: &EvalRequest) -> Result<EvalRun> {
        let run = if self.last {
            let answer =
                client.send(client.request(Method::GET, &["api", "sessions", id.as_str(), "eval-progress"])).await?;
            ensure!(
                answer.status() != StatusCode::NO_CONTENT,
                "this session has had no eval; run `kcap eval {}`",
                show::short_id(id)
            );
            answer.json().await?
        } else {
            client.post(&["api", "sessions", id.as_str(), "evals"], request).await?
        };
        progress::follow(client, run).await
    }

    /// A question that was not judged might have been the one that fails, so it does not pass.
    fn gate(&self, checks: &SessionChecks, run: Option<&EvalRun>) -> Result<()> {
        if let Some(grave) = self.fail_on.as_deref().map(str::parse::<CheckVerdict>).transpose()? {
            let ids: Vec<_> =
                checks.checks.iter().filter(|check| check.verdict >= grave).map(|check| check.id.to_string()).collect();
            ensure!(ids.is_empty(), "--fail-on {grave} is met by {}", ids.join(", "));
        }
        if let (Some(least), Some(result)) = (self.fail_under, run.and_then(|run| run.completed_result.as_ref())) {
            let failed = result.failed_questions.len();
            ensure!(failed == 0, "{} could not be judged, so --fail-under is not met", counted(failed, "question"));
            let score = result.mean_score.context("the session was not scored, so --fail-under is not met")?;
            ensure!(score >= least, "the score of {score} is under {least}");
        }
        Ok(())
    }
}
