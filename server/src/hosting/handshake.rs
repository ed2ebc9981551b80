//! From a new process to an open session: a new one, or the one that the agent had.

use agent_client_protocol::{
    Error,
    schema::ProtocolVersion,
    v1::schema::{self as acp, InitializeRequest, InitializeResponse, NewSessionRequest},
};
use kcap_api::{SessionId, hosting::Role};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    catalog,
    journal::Journal,
    link::{Incoming, Link},
    run::End,
    settings,
    slot::Extras,
};

/// A shorter id is a counter, and would name another agent's session too.
const SHORTEST_UNIQUE_ID: usize = 16;

pub(super) async fn open(link: &mut Link, journal: &mut Journal, extras: &Extras) -> Result<(), End> {
    let forms = acp::ElicitationCapabilities::new().form(acp::ElicitationFormCapabilities::new());
    let hello = InitializeRequest::new(ProtocolVersion::V1)
        .client_capabilities(acp::ClientCapabilities::new().elicitation(forms))
        .client_info(acp::Implementation::new("kcap", env!("CARGO_PKG_VERSION")));
    let answer = call(link, journal, "initialize", hello).await?;
    let hello = serde_json::from_value::<InitializeResponse>(answer).ok();
    let Some(can) =
        hello.filter(|hello| hello.protocol_version == ProtocolVersion::V1).map(|hello| hello.agent_capabilities)
    else {
        return Err(End::Failed(format!("{} does not speak version 1 of ACP", journal.row.name())));
    };
    let can_resume = can.session_capabilities.resume.is_some();
    journal.row.can_load = can_resume || can.load_session;

    let servers = extras.mcp_servers.iter().map(|server| {
        let variables = server.environment.iter().map(|(name, value)| acp::EnvVariable::new(name, value)).collect();
        acp::McpServer::Stdio(
            acp::McpServerStdio::new(&server.name, &server.command).args(server.args.clone()).env(variables),
        )
    });
    let session =
        NewSessionRequest::new(&journal.row.cwd).mcp_servers(servers.collect()).meta(extras.session_meta.clone());
    let mut session = json!(session);
    let answer = if journal.row.items == 0 {
        let answer = call(link, journal, "session/new", session).await?;
        adopt(journal, answer["sessionId"].as_str().unwrap_or_default())?;
        answer
    } else {
        session["sessionId"] = json!(journal.row.own_session);
        call(link, journal, if can_resume { "session/resume" } else { "session/load" }, session).await?
    };
    // Not every agent says what it offers again when it resumes.
    if let offered @ [_, ..] = &settings::offered(&answer)[..] {
        journal.row.settings.0 = offered.to_vec();
    }
    choose(link, journal).await
}

/// Under the agent's own id, its transcript and this feed are one session.
fn adopt(journal: &mut Journal, own: &str) -> Result<(), End> {
    if own.is_empty() || own.len() > 1000 || own.contains('\0') {
        return Err(End::Failed(format!("{} gave its session no usable id", journal.row.name())));
    }
    if let Some(id) = own.parse::<SessionId>().ok().filter(|_| own.len() >= SHORTEST_UNIQUE_ID) {
        journal.row.session_id = id;
    }
    journal.row.own_session = own.into();
    Ok(())
}

async fn choose(link: &mut Link, journal: &mut Journal) -> Result<(), End> {
    let mut chosen = journal.row.chosen.0.clone();
    if let Some(known) = catalog::find(&journal.row.agent).filter(|_| journal.row.role == Role::ReadOnly)
        && settings::checked(&journal.row.settings, settings::MODE, known.asking_mode).is_ok()
    {
        chosen.entry(settings::MODE.into()).or_insert_with(|| known.asking_mode.into());
    }
    // What else is offered can depend on the model.
    for (id, value) in chosen.remove_entry(settings::MODEL).into_iter().chain(chosen) {
        let change = match settings::checked(&journal.row.settings, &id, &value) {
            Ok(change) => change,
            // A session is worth more than a model that is gone, but not more than the mode that restrains it.
            Err(_) if journal.row.items > 0 && id != settings::MODE => continue,
            Err(error) => return Err(error.into()),
        };
        let (method, params) = settings::request(&journal.row.own_session, &journal.row.settings, &change);
        let answer = call(link, journal, method, params).await?;
        settings::assign(&mut journal.row.settings, &change.id, &change.value);
        settings::take_options(&mut journal.row.settings, &answer);
    }
    Ok(())
}

/// Updates are dropped meanwhile: they replay a history that the archive already has.
async fn call(link: &mut Link, journal: &Journal, method: &str, params: impl Serialize) -> Result<Value, End> {
    let asked = link.request(method, params);
    loop {
        match link.next().await? {
            Incoming::Response { id, outcome } if id == asked => {
                let doing = if journal.row.items == 0 { "start" } else { "resume its session" };
                return outcome.map_err(|refusal| End::Failed(refusal.explained(&journal.row, doing)));
            }
            Incoming::Request { id, .. } => link.respond(id, Err(Error::method_not_found())),
            _ => {}
        }
    }
}
