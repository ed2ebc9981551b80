//! Tools that have another agent review the caller's work.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kcap_api::{
    FlowId,
    flows::{Catalog, Flow, FlowQuery, FlowStatus, LONGEST_WAIT_SECONDS, Outcome, Wait, Workspace},
    text::{counted, quoted},
};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::ask;
use crate::mcp::{Arg, Call, Tool, answer::keep};

/// Under the minute that many agents allow a tool.
const SHORT_WAIT_SECONDS: u64 = 45;
/// These allow ten minutes or more; Codex because kcap's entry in its settings says so.
const PATIENT: [&str; 3] = ["claude", "codex", "gemini"];
const PATIENCE: Duration = Duration::from_secs(LONGEST_WAIT_SECONDS + 15);

pub fn tools() -> Vec<Tool> {
    let id = || Arg::text("flow_run_id", "");
    let waiting = |by_default: bool| [Arg::flag("wait", "").or(by_default), Arg::integer("timeout_s", "1 to 210")];
    let start = |name, description, definition: Arg| {
        let args = [
            definition.required().sent_as("definition_id"),
            Arg::text("context", "What you did and why, or the document").required(),
            Arg::text("target_title", "").sent_as("title"),
            Arg::text("base", "To include commits: the branch or commit before them"),
            Arg::text("vendor", "The reviewer: not your own kind"),
            Arg::text("model", ""),
        ];
        Tool::launches(name, description)
            .args(args)
            .args(waiting(true))
            .run(|call| begin(call, "/api/flows"))
            .quoting()
            .waiting(PATIENCE)
    };
    let send = |name, description, message| {
        let args = [id().required(), Arg::text(message, "").required().sent_as("message")];
        let only_role = Arg::one_of("role", &["reviewer"]).unlisted();
        let tool = Tool::launches(name, description).args(args).args([only_role]).args(waiting(true));
        tool.run(add_round).quoting().waiting(PATIENCE)
    };
    let status = |name, description| {
        let latest = Arg::text("flow_run_id", "Default: yours");
        Tool::reads(name, description).args([latest]).args(waiting(false)).run(status).waiting(PATIENCE)
    };
    let close = |name, description| Tool::overwrites(name, description).args([id().required()]).run(close);
    vec![
        Tool::reads("list_flow_definitions", "The kinds of review.").run(definitions).own_words(),
        Tool::reads("get_flow_definition", "What to send to one kind of review, and when to stop.")
            .args([Arg::text("definition_id", "").required()])
            .run(definition)
            .own_words(),
        start(
            "start_flow",
            "Have a different agent review your work. It reads a snapshot with your uncommitted changes, and cannot write.",
            Arg::text("definition_id", "code-review, spec-review, doc-review or the user's own"),
        ),
        send(
            "send_to_participant",
            "Start another round on a fresh snapshot. Say what you mended or reject.",
            "message",
        ),
        status("get_flow_status", "A flow's state and latest result."),
        close("close_flow", "End a flow, and remove its snapshot."),
        start("start_review_flow", "The same as start_flow.", Arg::text("kind", "A definition's id")),
        send("submit_review_round", "The same as send_to_participant.", "context"),
        status("get_review_flow_status", "The same as get_flow_status."),
        close("close_review_flow", "The same as close_flow."),
    ]
}

async fn definitions(call: Call) -> Result<Value> {
    let catalog: Catalog = call.send(Method::GET, "/api/flow-definitions").await?;
    let mut definitions = json!(catalog.definitions);
    keep(&mut definitions, &["id", "description"]);
    Ok(json!({"definitions": definitions, "problems": (!catalog.problems.is_empty()).then_some(catalog.problems)}))
}

async fn definition(call: Call) -> Result<Value> {
    let mut definition = call.send(Method::GET, "/api/flow-definitions/{definition_id}").await?;
    keep(&mut definition, &["id", "description", "guide", "workspace", "reviewers", "rounds"]);
    Ok(definition)
}

/// When a call has to answer, and whether to wait until then for the round.
struct Deadline {
    at: Instant,
    waits: bool,
}

impl Deadline {
    /// Takes its arguments out of the call.
    fn of(call: &mut Call) -> Result<Self> {
        let is_patient = call.driver.as_ref().is_some_and(|agent| PATIENT.contains(&agent.as_str()));
        let usual = if is_patient { LONGEST_WAIT_SECONDS } else { SHORT_WAIT_SECONDS };
        let seconds = call.args.remove("timeout_s").map_or(Some(usual), |given| given.as_u64());
        let seconds = seconds.filter(|seconds| (1..=LONGEST_WAIT_SECONDS).contains(seconds));
        let seconds = seconds.with_context(|| format!("`timeout_s` must be from 1 to {LONGEST_WAIT_SECONDS}"))?;
        let waits = call.args.remove("wait").is_some_and(|wait| wait == true);
        Ok(Self { at: Instant::now() + Duration::from_secs(seconds), waits })
    }

    async fn answer(&self, call: &Call, id: &FlowId) -> Result<Value> {
        let left = self.at.saturating_duration_since(Instant::now()).as_secs_f64().round() as u64;
        let wait = Wait { wait_seconds: if self.waits { left } else { 0 } };
        Ok(describe(&call.client.get(&["api", "flows", id.as_str()], &wait).await?).into())
    }
}

async fn add_round(mut call: Call) -> Result<Value> {
    call.args.remove("role");
    begin(call, "/api/flows/{flow_run_id}/rounds").await
}

async fn begin(mut call: Call, route: &str) -> Result<Value> {
    call.require_recorded(&call.folder)?;
    let deadline = Deadline::of(&mut call)?;
    // However short the wait, a refusal is worth a few seconds.
    match timeout_at(deadline.at.max(Instant::now() + Duration::from_secs(10)), ask::<Flow>(&call, route)).await {
        Ok(flow) => deadline.answer(&call, &flow?.flow_run_id).await,
        Err(_) => {
            Ok("The snapshot is still being taken. Do not repeat this call; call get_flow_status shortly.".into())
        }
    }
}

async fn status(mut call: Call) -> Result<Value> {
    let deadline = Deadline::of(&mut call)?;
    let id = match call.text("flow_run_id") {
        Some(id) => id.parse()?,
        None => own_flow(&call).await?,
    };
    deadline.answer(&call, &id).await
}

/// The caller's one open flow, or else its latest.
async fn own_flow(call: &Call) -> Result<FlowId> {
    let here = FlowQuery { folder: Some(call.folder.to_string_lossy().into_owned()), ..FlowQuery::default() };
    let mut flows: Vec<Flow> = call.client.get(&["api", "flows"], &here).await?;
    flows.retain(|flow| {
        flow.session_id.as_ref().zip(call.caller.as_ref()).is_none_or(|(its, own)| its.key() == own.key())
    });
    ensure!(!flows.is_empty(), "you have started no flow here");
    let open = flows.iter().filter(|flow| flow.status != FlowStatus::Closed);
    let open: Vec<_> =
        open.map(|flow| format!("{} ({}, {})", flow.flow_run_id, flow.definition_id, flow.status)).collect();
    if open.len() > 1 {
        bail!("several flows are open; pass one as `flow_run_id`: {}", open.join(", "));
    }
    Ok(flows.swap_remove(0).flow_run_id)
}

async fn close(call: Call) -> Result<Value> {
    let flow: Flow = call.send(Method::POST, "/api/flows/{flow_run_id}/close").await?;
    Ok(format!("The flow {} is closed, after {}.", flow.flow_run_id, counted(flow.rounds.len(), "round")).into())
}

/// The reviewer's words come last and are quoted, so that they cannot pass for kcap's.
fn describe(flow: &Flow) -> String {
    let Flow { flow_run_id, status, reviewer, .. } = flow;
    let mut text = format!("flow_run_id: {flow_run_id}\nstatus: {status}\nreviewer: {reviewer}\n");
    let Some(round) = flow.rounds.last() else { return text };
    text += &format!("round {}: {}\n", round.number, round.outcome);
    text += &match flow.workspace {
        Workspace::None => "workspace: none; the reviewer sees only your messages\n".into(),
        _ => format!("workspace: a snapshot with uncommitted work; {} changed\n", counted(round.changed_files, "file")),
    };
    if !round.left_out.is_empty() {
        text += &format!("left out, as very large or another repository: {}\n", json!(round.left_out));
    }
    text += match round.outcome {
        _ if *status == FlowStatus::Closed => "",
        Outcome::Running => "Still running. Do not start it again; call get_flow_status with wait: true.\n",
        Outcome::Findings => "Check each finding before you act on it. Then call send_to_participant, or close_flow.\n",
        Outcome::Clean => "Call close_flow when you are done.\n",
        _ => "Nothing was reviewed, so this is no approval. send_to_participant tries again; close_flow gives up.\n",
    };
    text + &round.report.as_deref().map(|report| format!("\n{}", quoted(report))).unwrap_or_default()
}
