//! Intent, decisions, tests and risks, picked out of the turns under review by rule.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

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
/// Of a very long branch, decisions are taken from this many of the first replies and thoughts, and risks from the last.
const MOST_READ: usize = 200;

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
    fn key(&self) -> (i32, i32) {
        (self.thread, self.place.event_index)
    }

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

/// A step that ran tests, by its place among all steps.
struct Run {
    order: usize,
    command: String,
    result: i32,
}

async fn test_runs(app: &App, steps: &[Step]) -> Result<Vec<Run>> {
    // A label has its command's lines run together, so the command is read: once for each label, unless that is cut short.
    let (mut firsts, mut shells) = (HashMap::new(), Vec::new());
    for (order, step) in steps.iter().enumerate().filter(|(_, step)| step.action == Some(Action::Shell)) {
        let whole = step.label.as_deref().filter(|label| !label.ends_with('…'));
        shells.push((order, whole.map_or(step.key(), |label| *firsts.entry(label).or_insert(step.key()))));
    }
    let read = writes::read_events(app, shells.iter().map(|(_, key)| *key).collect::<Vec<_>>().into_iter()).await?;
    let commands: HashMap<_, _> =
        read.iter().filter_map(|(key, found)| Some((key, test_command(found.whole_target.as_deref()?)?))).collect();
    let run = |(order, key): (usize, _)| {
        Some(Run { order, command: commands.get(&key)?.clone(), result: steps[order].result? })
    };
    Ok(shells.into_iter().filter_map(run).collect())
}

/// Each session's first prompt, and those of more than a few words that led to an edit.
fn telling_prompts(steps: &[Step]) -> Vec<&Step> {
    let edits = steps.iter().filter(|step| step.is_edit());
    let working: HashSet<_> = edits.map(|step| (&step.place.session_id, step.place.turn_index)).collect();
    let mut opened = HashSet::new();
    let prompts = steps.iter().filter(|step| step.kind == EventKind::UserMessage).filter(|step| {
        let words = step.label.as_deref().unwrap_or_default().split_whitespace().count();
        opened.insert(&step.place.session_id)
            || words > 3 && working.contains(&(&step.place.session_id, step.place.turn_index))
    });
    prompts.take(MOST_LISTED).collect()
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
    let runs = test_runs(app, &steps).await?;
    let mut last_runs: Vec<(&Run, usize)> = Vec::new();
    for run in runs.iter().rev() {
        match last_runs.iter().position(|(last, _)| last.command == run.command) {
            Some(place) => last_runs[place].1 += 1,
            None if last_runs.len() < MOST_LISTED => last_runs.push((run, 1)),
            None => {}
        }
    }
    let of_kind = |kind: EventKind| steps.iter().filter(move |step| step.kind == kind);
    let prompts = telling_prompts(&steps);
    let late: Vec<_> = of_kind(EventKind::AssistantMessage).rev().take(MOST_READ).collect();
    let early = [EventKind::AssistantMessage, EventKind::Thinking].map(|kind| of_kind(kind).take(MOST_READ));
    let early: Vec<_> = early.into_iter().flatten().collect();
    let mut wanted: Vec<_> = prompts.iter().chain(&late).chain(&early).map(|step| step.key()).collect();
    wanted.extend(last_runs.iter().map(|(run, _)| (steps[run.order].thread, run.result)));
    let events = writes::read_events(app, wanted.into_iter()).await?;
    let text = |key: (i32, i32)| events.get(&key).map_or("", |found| found.event.text.as_str());
    let said = |step: &Step| text(step.key());

    let tested = |&(run, runs): &(&Run, usize)| {
        let step = &steps[run.order];
        let passed = step.failed != Some(true) && reports_success(text((step.thread, run.result))) != Some(false);
        TestRun { command: run.command.clone(), passed, runs, place: step.place.clone() }
    };
    let tests: Vec<_> = last_runs.iter().rev().map(tested).collect();
    let failing = tests.iter().filter(|run| !run.passed);
    let mut risks: Vec<_> = failing
        .map(|run| Cited { text: format!("The last run of {} failed.", run.command), place: run.place.clone() })
        .collect();
    if let Some(edit) = steps[runs.last().map_or(0, |run| run.order)..].iter().rfind(|step| step.is_edit()) {
        let file = writes::file_name(edit.label.as_deref().unwrap_or_default());
        let untested = format!("No test was run after the last edit, to {file}.");
        risks.push(edit.cite(&untested));
    }
    // What was said last is the most likely to hold still.
    risks.extend(sentences(late.into_iter(), said, &WARNS));
    let mut decisions = sentences(early.into_iter(), said, &WEIGHS);
    decisions.retain(|decision| risks.iter().all(|risk| risk.text != decision.text));

    let intent = prompts.iter().map(|step| step.cite(said(step))).collect();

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
