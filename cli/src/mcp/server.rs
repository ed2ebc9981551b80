//! Speaking MCP on stdin and stdout.

use std::{env, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use kcap_api::{SessionId, Vendor, flows::SNAPSHOTS, text::one_line};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};

use super::{Arg, Call, Group, Tool, answer, call::Site, tool::Effect};
use crate::{briefing::SessionNote, client::Refused, current, paths::Paths};

struct Server {
    name: String,
    instructions: String,
    tools: Vec<Tool>,
    site: Site,
    /// Only under Claude Code: other agents run several sessions in one process, so the latest need not be the caller.
    note: Option<SessionNote>,
}

/// Serves `groups` as one server until the agent closes stdin.
pub async fn serve(paths: &Paths, groups: &[&Group], driver: Option<Vendor>) -> Result<()> {
    let folder: PathBuf = match env::var_os("CLAUDE_PROJECT_DIR") {
        Some(folder) if !folder.is_empty() => folder.into(),
        _ => env::current_dir().context("cannot find the current folder")?,
    };
    // A reviewer's own settings may start kcap's usual server, whose tools can write.
    let is_reviewers = paths.root.join(SNAPSHOTS).canonicalize().is_ok_and(|snapshots| folder.starts_with(snapshots));
    let groups: Vec<_> = groups.iter().filter(|group| !is_reviewers || group.name == "flow-result").collect();
    let mut tools: Vec<Tool> = Vec::new();
    for tool in groups.iter().flat_map(|group| (group.tools)()) {
        // Groups may share a tool, so that each is whole when it is served alone.
        if tools.iter().all(|known| known.name != tool.name) {
            tools.push(tool);
        }
    }
    let server = Server {
        name: if let [only] = groups[..] { format!("kcap-{}", only.name) } else { "kcap".into() },
        instructions: groups.iter().map(|group| group.instructions).collect::<Vec<_>>().join(" ").trim().into(),
        tools,
        site: Site {
            driver,
            folder,
            paths: paths.clone(),
            own_token: groups.first().and_then(|group| group.own_token),
        },
        note: env::var_os("CLAUDE_CODE_SESSION_ID").map(|_| SessionNote::open(paths)),
    };
    // With no opening enforced: a client may send `initialize`, `server/discover`, both or neither.
    rmcp::service::serve_directly(server, rmcp::transport::stdio(), None).waiting().await?;
    Ok(())
}

impl Server {
    /// Codex names its session in each call. Claude Code names it once, at launch, and a hook says when it changes.
    fn caller(&self, context: &RequestContext<RoleServer>) -> Option<SessionId> {
        let named = ["sessionId", "threadId"].iter().find_map(|key| context.meta.get(*key)?.as_str()?.parse().ok());
        named.or_else(|| self.note.as_ref()?.read()).or_else(current::session)
    }

    async fn answer(&self, tool: &Tool, mut given: JsonObject, caller: Option<SessionId>) -> Result<Vec<ContentBlock>> {
        let from = if tool.effect == Effect::Reads { given.remove(answer::FROM_BYTE) } else { None };
        let from = from.map(|from| Arg::integer(answer::FROM_BYTE, "").check(from)).transpose()?;
        let call = Call::new(tool, given, caller, &self.site)?;
        let answer = tokio::time::timeout(tool.patience, (tool.handler)(call)).await.ok();
        let answer = answer.context("the kcap server did not answer in time; see `kcap local status`")?;
        let answer = answer.map_err(|error| match (self.site.own_token, error.downcast_ref::<Refused>()) {
            (Some(token), Some(refused)) if refused.status == 401 => anyhow!(token.revoked),
            _ => error,
        })?;
        answer::page(tool, answer, from.and_then(|from| from.as_u64()).unwrap_or(0) as usize)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(&self.name, env!("CARGO_PKG_VERSION")));
        if self.instructions.is_empty() { info } else { info.with_instructions(&self.instructions) }
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.and_then(|page| page.cursor).is_some_and(|cursor| !cursor.is_empty()) {
            return Err(ErrorData::invalid_params("the tools come in one page, so there is no such cursor", None));
        }
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(Tool::listing).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.tools.iter().find(|tool| tool.name == request.name) else {
            return Err(ErrorData::invalid_params(format!("there is no tool {}", one_line(&request.name, 60)), None));
        };
        let answer = self.answer(tool, request.arguments.unwrap_or_default(), self.caller(&context));
        let result = match context.ct.run_until_cancelled(answer).await.context("the call was cancelled").flatten() {
            Ok(blocks) => CallToolResult::success(blocks),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(one_line(&format!("{error:#}"), 2000))]),
        };
        Ok(result.into())
    }
}
