//! What agents are told about kcap: the briefing at a session's start, and the skills.

pub mod documents;
mod session_note;

use std::{path::Path, time::Duration};

use anyhow::Result;
use kcap_api::{
    briefing::{Briefing, BriefingRequest, Start, Topic},
    status::Scope,
};
use kcap_harness::hook::Payload;
pub use session_note::SessionNote;
use sha2::{Digest, Sha256};

use crate::{
    client::{Client, Destination},
    config::Config,
    current,
    mcp::Group,
    paths::Paths,
};

/// The agent waits for its hook, so a slower server goes unheard.
const PATIENCE: Duration = Duration::from_millis(300);

/// The name and `SKILL.md` of each skill that is installed with the hooks.
pub const SKILLS: &[(&str, &str)] = &[
    ("kcap-recall", include_str!("../../skills/recall.md")),
    ("kcap-recap", include_str!("../../skills/recap.md")),
    ("kcap-plans", include_str!("../../skills/plans.md")),
    ("kcap-validate-plan", include_str!("../../skills/validate-plan.md")),
];

/// The context that the agent should be given at this event, if any.
pub fn on_hook(paths: &Paths, agent: &str, payload: &Payload) -> Option<String> {
    match payload.hook_event_name.as_str() {
        "SessionStart" => {
            SessionNote::update(paths, &payload.session_id);
            brief(paths, agent, payload).ok().filter(|text| !text.is_empty())
        }
        "PostToolUse" | "Stop" => {
            // A refresh that fails is tried again at the next event.
            let _ = documents::refresh(paths, &payload.session_id);
            None
        }
        _ => None,
    }
}

fn brief(paths: &Paths, agent: &str, payload: &Payload) -> Result<String> {
    let start = match payload.source.as_deref() {
        // The conversation still holds the briefing that it began with.
        Some("resume") => return Ok(String::new()),
        Some("fork") => Start::Fork,
        Some("compact") => Start::Compact,
        _ => Start::Fresh,
    };
    let config = Config::load(paths)?;
    let topics = topics(&config);
    if topics.is_empty() {
        return Ok(String::new());
    }
    let asked = BriefingRequest {
        session_id: payload.session_id.clone(),
        vendor: agent.parse()?,
        start,
        repo_hash: payload.cwd.as_deref().and_then(|cwd| current::repo_at(Path::new(cwd))).map(|repo| repo.hash),
        machine: Some(machine()),
        topics,
    };
    let client = client(paths, &config)?;
    Ok(briefly(client.post::<Briefing>(&["api", "briefing"], &asked))?.text)
}

/// A topic that points at tools is left out when the agent does not have them.
fn topics(config: &Config) -> Vec<Topic> {
    let topics = [
        (Topic::SessionId, config.disable_session_id, None),
        (Topic::OpenPlan, config.disable_open_plan, None),
        (Topic::PlansNudge, config.disable_plans_nudge, Some("plans")),
        (Topic::MemoryIndex, config.disable_memory_index, Some("memory")),
        (Topic::Guidelines, config.disable_session_guidelines, None),
        (Topic::WorkItems, config.disable_workitems_nudge, Some("workitems")),
        (Topic::NextWork, config.disable_nextwork_nudge, Some("workitems")),
    ];
    let wanted = topics.into_iter().filter(|&(_, disabled, _)| !disabled);
    wanted.filter(|(.., group)| group.is_none_or(|group| Group::is_offered(group, config))).map(|row| row.0).collect()
}

/// Unlike [`Client::new`], this does not wait for a server that is starting.
fn client(paths: &Paths, config: &Config) -> Result<Client> {
    Client::to(paths, &Destination::of_recording(config)?, Scope::Agent)
}

fn briefly<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, request).await });
    // A name may still be resolving on another thread.
    runtime.shutdown_background();
    answer?
}

/// A tag that tells this machine from others that record into the same server, and says nothing about it.
pub fn machine() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the pointer and the length are those of `name`.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    let identity = std::fs::read("/etc/machine-id").ok().filter(|id| !id.is_empty()).unwrap_or(name.into());
    hex::encode(&Sha256::digest(identity)[..6])
}
