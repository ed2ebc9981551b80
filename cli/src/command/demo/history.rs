//! Laying the stories out over recent weeks.

use std::{fs, path::Path};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp, ToSpan, ZonedDateTime, civil::Weekday};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::{
    script::{self, Step, Story},
    writer::{Agent, Writer},
};

const STORIES: &str = include_str!("stories.txt");
/// Stories with blanks for a repository, a module and its name in code.
const CHORES: &str = include_str!("chores.txt");
const DAYS: i32 = 60;
const MODULES: [(&str, [&str; 7]); 3] = [
    ("storefront", ["cart", "checkout", "catalog", "reviews", "wishlist", "coupons", "accounts"]),
    ("dispatch", ["routes", "couriers", "tracking", "labels", "depots", "returns", "manifests"]),
    ("backoffice", ["invoices", "reports", "suppliers", "stock", "audit", "payroll", "exports"]),
];

#[derive(Clone, Copy)]
enum State {
    /// It stopped this many minutes ago.
    Stopped(i64),
    /// This many of its steps are yet to come.
    Working(usize),
}

/// Who tells each of [`STORIES`], and how far it has got.
const CAST: [(Agent, State); 8] = [
    (Agent::Claude, State::Stopped(75)),
    (Agent::Claude, State::Stopped(4)),
    (Agent::Claude, State::Working(9)),
    (Agent::Codex, State::Working(6)),
    (Agent::Gemini, State::Stopped(170)),
    (Agent::Codex, State::Stopped(290)),
    (Agent::Claude, State::Stopped(21)),
    (Agent::Claude, State::Stopped(1300)),
];

/// A session that is still going on. When its story runs out, it takes up its repository's chores.
pub struct Working {
    writer: Writer,
    steps: std::vec::IntoIter<Step>,
}

impl Working {
    pub fn advance(&mut self) -> Result<()> {
        let Some(step) = self.steps.next() else { return Ok(()) };
        self.writer.step(&step);
        self.writer.save(Timestamp::now())
    }
}

fn chores() -> Vec<Story> {
    let filled = |repo: &str, module: &str| {
        let name = module[..1].to_uppercase() + &module[1..];
        script::stories(&CHORES.replace("REPO", repo).replace("MODULE", module).replace("NAME", &name))
    };
    MODULES.iter().flat_map(|(repo, modules)| modules.iter().flat_map(|module| filled(repo, module))).collect()
}

/// Enough of a repository for git to name its remote.
fn start(home: &Path, agent: Agent, story: &Story, random: &mut StdRng) -> Result<Writer> {
    let folder = home.join("code").join(&story.repo);
    for part in ["objects", "refs"] {
        fs::create_dir_all(folder.join(".git").join(part))?;
    }
    fs::write(folder.join(".git/HEAD"), "ref: refs/heads/main\n")?;
    fs::write(
        folder.join(".git/config"),
        format!("[remote \"origin\"]\nurl = git@git.example:larkspur/{}.git\n", story.repo),
    )?;
    Writer::start(home, &folder, agent, story, random.random())
}

/// Writes every session under `home`, as its agent would have.
pub fn write(home: &Path) -> Result<Vec<Working>> {
    let (mut random, now, mut chores) = (StdRng::seed_from_u64(7), ZonedDateTime::now(), chores());
    chores.shuffle(&mut random);
    let more = |repo: &str, skip: usize| {
        let same: Vec<_> = chores.iter().filter(|chore| chore.repo == repo).collect();
        same.into_iter().cycle().skip(skip)
    };
    let mut fresh = chores.iter().cycle();
    for back in 1..=DAYS {
        let day = now.checked_sub(back.days())?.start_of_day()?;
        let sessions = if matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday) { 0..2 } else { 3..6 };
        for story in fresh.by_ref().take(random.random_range(sessions)) {
            let agent = [Agent::Claude, Agent::Claude, Agent::Claude, Agent::Codex, Agent::Codex, Agent::Gemini]
                [random.random_range(0..6)];
            let mut writer = start(home, agent, story, &mut random)?;
            let sequels = more(&story.repo, random.random_range(0..40)).take(random.random_range(0..7));
            std::iter::once(story).chain(sequels).flat_map(|story| &story.steps).for_each(|step| writer.step(step));
            let minute = 7 * 60 + random.random_range(0..600) + random.random_range(0..120);
            writer.save(day.timestamp().checked_add(SignedDuration::from_mins(minute))?)?;
        }
    }
    let mut working = Vec::new();
    for (story, (agent, state)) in script::stories(STORIES).iter().zip(CAST) {
        let mut writer = start(home, agent, story, &mut random)?;
        let (minutes, left) = match state {
            State::Stopped(minutes) => (minutes, 0),
            State::Working(left) => (0, left),
        };
        let (told, untold) = story.steps.split_at(story.steps.len() - left);
        told.iter().for_each(|step| writer.step(step));
        writer.save(now.timestamp().checked_sub(SignedDuration::from_mins(minutes))?)?;
        if left > 0 {
            let steps: Vec<_> =
                untold.iter().chain(more(&story.repo, 0).take(90).flat_map(|chore| &chore.steps)).cloned().collect();
            working.push(Working { writer, steps: steps.into_iter() });
        }
    }
    Ok(working)
}
