//! Intent, decisions, tests and risks, picked out of the turns under review by rule.

use std::{collections::HashSet, sync::LazyLock};

use kcap_api::{
    Action, EventKind,
    provenance::{Cited, Place, Review, TestRun},
    text::one_line,
};
use kcap_policy::shell::{Act, Script};
use regex::Regex;

use super::{Scope, with_chosen};
use crate::{
    App, Result,
    checks::reports_success,
    provenance::{links, writes},
};

const MOST_LISTED: usize = 10;
const LONGEST: usize = 300;

static WEIGHS: LazyLock<Regex> = LazyLock::new(|| {
    cues(
        "instead of|rather than|because|decided|chose|opted|went with|trade-?offs?|alternatives?|so that|on purpose|deliberately",
    )
});
static WARNS: LazyLock<Regex> = LazyLock::new(|| {
    cues(
        "untested|unverified|(not|never|\\w+n['’]t) (yet |been |able to )*(test|run|verif|handle|cover|implement)\\w*|todo|follow-up|caveats?\
         |risks?|risky|limitations?|(may|might|could) (break|fail)|still fail\\w*|breaking change|workaround",
    )
});

fn cues(words: &str) -> Regex {
    Regex::new(&format!(r"(?i)\b({words})\b")).expect("a valid pattern")
}

#[derive(sqlx::FromRow)]
struct Step {
    #[sqlx(flatten)]
    place: Place,
    thread: i32,
    kind: EventKind,
    action: Option<Action>,
    label: Option<String>,
    /// On an invocation.
    result: Option<i32>,
    failed: Option<bool>,
}

impl Step {
    fn cite(&self, text: &str) -> Cited {
        Cited { text: one_line(text, LONGEST), place: self.place.clone() }
    }

    fn is_edit(&self) -> bool {
        self.action == Some(Action::Edit) && self.failed != Some(true)
    }
}

/// The part of a command line that runs tests.
fn test_command(line: &str) -> Option<String> {
    let runs_tests = |script: &Script| script.acts().contains(&Act::Tests);
    let script = Some(Script::parse(line)).filter(runs_tests)?;
    let mut commands = script.commands.iter().map(|command| one_line(&command.words.join(" "), LONGEST));
    commands.find(|command| runs_tests(&Script::parse(command)))
}

pub async fn review(app: &App, scope: Scope) -> Result<Review> {
    let sql = with_chosen!(
        "select s.session_id, c.turn_index, c.agent_id, c.seq as event_index, c.thread, c.kind, c.action, c.label,
                r.seq as result, r.is_error as failed
         from chosen c join sessions s on s.id = c.session
         left join lateral (select seq, is_error from events where thread = c.thread and key = ~c.key limit 1) r on c.kind = 'tool_invocation'
         where c.kind in ('user_message', 'assistant_message', 'thinking') or c.kind = 'tool_invocation' and c.action in ('shell', 'edit')
         order by c.at, c.thread, c.seq"
    );
    let (steps, commits): (Vec<Step>, _) =
        tokio::try_join!(scope.rows(app, sql), links::commits_in(app, &scope.turns))?;
    // A label is only the start of its command, with the lines run together.
    let key = |step: &Step| (step.thread, step.place.event_index);
    let shells: Vec<_> = steps.iter().filter(|step| step.action == Some(Action::Shell)).map(key).collect();
    let shells = writes::read_events(app, shells.into_iter()).await?;
    let runs: Vec<_> = steps
        .iter()
        .enumerate()
        .filter_map(|(order, step)| {
            Some((order, test_command(shells.get(&key(step))?.whole_target.as_deref()?)?, step.result?))
        })
        .collect();
    let prose = steps.iter().filter(|step| step.kind.is_prose()).map(|step| (step.thread, step.place.event_index));
    let events =
        writes::read_events(app, prose.chain(runs.iter().map(|&(order, _, result)| (steps[order].thread, result))))
            .await?;
    let text = |thread: i32, index: i32| events.get(&(thread, index)).map_or("", |found| found.event.text.as_str());
    let said = |step: &Step| text(step.thread, step.place.event_index);

    let mut tests: Vec<TestRun> = Vec::new();
    for (order, command, result) in &runs {
        let step = &steps[*order];
        let passed = step.failed != Some(true) && reports_success(text(step.thread, *result)) != Some(false);
        let earlier = tests.iter().position(|run| run.command == *command).map_or(0, |index| tests.remove(index).runs);
        tests.push(TestRun { command: command.clone(), passed, runs: earlier + 1, place: step.place.clone() });
    }
    tests.drain(..tests.len().saturating_sub(MOST_LISTED));

    let failing = tests.iter().filter(|run| !run.passed);
    let mut risks: Vec<_> = failing
        .map(|run| Cited { text: format!("The last run of {} failed.", run.command), place: run.place.clone() })
        .collect();
    if let Some(edit) = steps[runs.last().map_or(0, |(order, ..)| *order)..].iter().rfind(|step| step.is_edit()) {
        let file = writes::file_name(edit.label.as_deref().unwrap_or_default());
        let untested = format!("No test was run after the last edit, to {file}.");
        risks.push(edit.cite(&untested));
    }
    // What was said last is the most likely to hold still.
    let replies = || steps.iter().filter(|step| step.kind == EventKind::AssistantMessage);
    risks.extend(sentences(replies().rev(), said, &WARNS));
    let thoughts = steps.iter().filter(|step| step.kind == EventKind::Thinking);
    let mut decisions = sentences(replies().chain(thoughts), said, &WEIGHS);
    decisions.retain(|decision| risks.iter().all(|risk| risk.text != decision.text));

    let working: HashSet<_> = steps
        .iter()
        .filter(|step| step.is_edit())
        .map(|step| (&step.place.session_id, step.place.turn_index))
        .collect();
    let mut opened = HashSet::new();
    let prompts = steps.iter().filter(|step| step.kind == EventKind::UserMessage).filter(|step| {
        let is_first = opened.insert(&step.place.session_id);
        is_first
            || working.contains(&(&step.place.session_id, step.place.turn_index))
                && said(step).split_whitespace().count() > 3
    });
    let intent = prompts.take(MOST_LISTED).map(|step| step.cite(said(step))).collect();

    let Scope { pull_request, branch, sessions, .. } = scope;
    let spend = sessions.iter().map(|session| session.spend).sum();
    Ok(Review { pull_request, branch, spend, sessions, commits, intent, decisions, tests, risks })
}

/// The first few sentences with a cue, outside code blocks, each once.
fn sentences<'a>(steps: impl Iterator<Item = &'a Step>, said: impl Fn(&Step) -> &'a str, cue: &Regex) -> Vec<Cited> {
    let mut seen = HashSet::new();
    let cited = steps.flat_map(|step| {
        let lines =
            said(step).split("```").step_by(2).flat_map(str::lines).filter(|line| !line.starts_with(['#', '|']));
        let sentences = lines.flat_map(|line| line.trim_start().trim_start_matches("- ").split_inclusive(". "));
        sentences
            .filter(|sentence| sentence.len() > 20 && cue.is_match(sentence))
            .map(|sentence| step.cite(&sentence.replace("**", "")))
    });
    cited.filter(|cited| seen.insert(cited.text.clone())).take(MOST_LISTED).collect()
}
