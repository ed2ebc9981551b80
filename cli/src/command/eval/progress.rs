//! Following an eval while the server carries it out.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use kcap_api::evals::{EvalRun, QuestionState};

use crate::{client::Client, show};

/// Shows each answer on stderr as it arrives: in a bar on a terminal, and elsewhere as a line.
pub async fn follow(client: &Client, mut run: EvalRun) -> Result<EvalRun> {
    let look = ProgressStyle::with_template("{spinner:.cyan} Judging {bar:20.cyan} {pos} of {len} {wide_msg:.dim}")?;
    let bar = ProgressBar::new(run.total_questions as u64).with_style(look.progress_chars("━╸ "));
    let (mut seen, mut pause) = (HashSet::new(), Duration::from_millis(20));
    while !run.is_terminal {
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(200));
        run = client.get(&["api", "eval", "runs", &run.eval_run_id.0], &()).await?;
        for question in run.questions.iter().filter(|question| question.state != QuestionState::Waiting) {
            if seen.insert(question.question_id.clone()) {
                let outcome = question.outcome.map_or("failed".into(), |outcome| outcome.to_string());
                let line = format!(
                    "{}: {}",
                    question.question_id,
                    question.score.map_or(outcome, |score| format!("{score}/5"))
                );
                if bar.is_hidden() {
                    show::note(format_args!("[{}/{}] {line}", seen.len(), run.total_questions));
                }
                bar.set_message(show::cell(&line));
            }
        }
        bar.set_position(seen.len() as u64);
        bar.tick();
    }
    bar.finish_and_clear();
    Ok(run)
}
