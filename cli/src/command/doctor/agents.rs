//! The checks of each agent: its wiring, and whether what it writes arrives.

use anyhow::Result;
use kcap_api::{ingest::SourceKind, status::ServerStatus};
use kcap_harness::wiring::Flaw;

use super::{Findings, Level};
use crate::{paths::Paths, recorder::Agent, show};

/// Agents go on writing bookkeeping for a while after their last event.
const LAG_MILLIS: i64 = 24 * 60 * 60 * 1000;

pub fn check(paths: &Paths, server: Option<&ServerStatus>, findings: &mut Findings) {
    let agents = Agent::everywhere(paths).unwrap_or_else(|error| {
        findings.add(Level::Problem, "Agents", format_args!("{error:#}"), "delete that file, and wire the agent again");
        Vec::new()
    });
    for agent in &agents {
        let is_usual = agent.folder == agent.harness.folder(&paths.home);
        let subject = match agent.label(paths) {
            Ok(label) if !is_usual => format!("{} ({label})", agent.name()),
            _ => agent.name().to_owned(),
        };
        let fix = match agent.id() {
            id if is_usual => format!("run `kcap plugin install --{id}`"),
            "claude" | "codex" => format!("run `kcap accounts rewire {}`", agent.account_id()),
            id => {
                format!("run `kcap plugin install --{id}` with the agent's variable set to {}", agent.folder.display())
            }
        };
        if let Err(error) = one(paths, agent, server, &subject, &fix, findings) {
            findings.add(
                Level::Problem,
                &subject,
                format_args!("{error:#}"),
                format_args!("correct that file, then {fix}"),
            );
        }
    }
}

fn one(
    paths: &Paths,
    agent: &Agent,
    server: Option<&ServerStatus>,
    subject: &str,
    fix: &str,
    findings: &mut Findings,
) -> Result<()> {
    let Some(parts) = agent.parts(paths)? else {
        if agent.inspect_hooks(paths).is_ok_and(|hooks| hooks.has_hooks) {
            findings.add(Level::Problem, subject, "it has kcap's hooks from another installation or machine", fix);
        } else if agent.detected() {
            findings.add(Level::Warning, subject, "found, and not recorded", fix);
        }
        return Ok(());
    };
    if parts.server && !agent.has_server(paths)? {
        findings.add(
            Level::Warning,
            subject,
            "kcap's MCP server is missing or out of date, or another has its name",
            fix,
        );
    }
    if !parts.hooks {
        findings.ok(subject, "it has kcap's tools and is not recorded, as you chose");
        return Ok(());
    }
    let flaws = agent.inspect_hooks(paths)?.flaws;
    for flaw in &flaws {
        let (finding, fix) = match flaw {
            Flaw::Moved => ("its hooks run a kcap that has moved or gone".into(), fix),
            Flaw::Missing => ("some of kcap's hooks are missing".into(), fix),
            Flaw::Outdated => ("its hooks are not as this version writes them".into(), fix),
            Flaw::Duplicated => ("a hook is installed twice".into(), fix),
            Flaw::Untrusted => ("it does not trust kcap's hooks, and skips them without a word".into(), fix),
            Flaw::Disabled(setting) => (format!("its hooks are turned off by {setting}"), "take that setting out"),
        };
        findings.add(Level::Problem, subject, finding, fix);
    }
    let mut catalog = agent.catalog();
    catalog.scan();
    if let Some((path, error)) = catalog.unreadable.first() {
        findings.add(
            Level::Problem,
            subject,
            format_args!("cannot read {}: {error:#}", path.display()),
            "make it readable",
        );
    }
    let transcripts = catalog.sources().filter(|source| source.kind == SourceKind::Transcript);
    let written = transcripts.map(|source| source.modified_at).max();
    let stored = server.and_then(|server| server.agents.iter().find(|stored| stored.vendor.as_str() == agent.id()));
    let recorded = stored.map(|stored| stored.last_recorded_at);
    let last = recorded.map_or("nothing recorded yet".into(), |at| format!("last recorded {}", show::ago(at)));
    match written {
        Some(written) if server.is_some() && recorded.is_none_or(|at| written.millis() - at.millis() > LAG_MILLIS) => {
            let finding = format!("{last}, though it wrote a session {}", show::ago(written));
            let fix = format!("`kcap import --{} --all` takes it in, or says why it is kept out", agent.id());
            findings.add(Level::Warning, subject, finding, fix);
        }
        _ if server.is_some() => findings.ok(subject, if flaws.is_empty() { format!("wired; {last}") } else { last }),
        _ if flaws.is_empty() => findings.ok(subject, "wired"),
        _ => {}
    }
    Ok(())
}
