//! Speaking MCP on stdin and stdout.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use kcap_api::{SessionId, text::one_line};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, DiscoverRequestMethod, DiscoverResult,
        Implementation, JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};

use super::{Arg, Call, Group, Tool, answer, tool::Effect};
use crate::{briefing::SessionNote, current, paths::Paths};

struct Server {
    name: String,
    instructions: String,
    tools: Vec<Tool>,
    folder: PathBuf,
    /// Only under Claude Code: other agents run several sessions in one process, so the latest need not be the caller.
    note: Option<SessionNote>,
    paths: Paths,
}

/// Serves `groups` as one server until the agent closes stdin.
pub async fn serve(paths: &Paths, groups: &[&Group]) -> Result<()> {
    let mut tools: Vec<Tool> = Vec::new();
    for tool in groups.iter().flat_map(|group| (group.tools)()) {
        // Groups may share a tool, so that each is whole when it is served alone.
        if tools.iter().all(|known| known.name != tool.name) {
            tools.push(tool);
        }
    }
    let server = Server {
        name: if let [only] = groups { format!("kcap-{}", only.name) } else { "kcap".into() },
        instructions: groups.iter().map(|group| group.instructions).collect::<Vec<_>>().join(" ").trim().into(),
        tools,
        folder: match env::var_os("CLAUDE_PROJECT_DIR") {
            Some(folder) if !folder.is_empty() => folder.into(),
            _ => env::current_dir().context("cannot find the current folder")?,
        },
        note: env::var_os("CLAUDE_CODE_SESSION_ID").map(|_| SessionNote::open(paths)),
        paths: paths.clone(),
    };
    // Without the handshake's order being enforced, since agents send `server/discover` before `initialize`.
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
        let call = Call::new(tool, given, caller, self.folder.clone(), &self.paths)?;
        let answer = tokio::time::timeout(tool.patience, (tool.handler)(call)).await.ok();
        let answer = answer.context("the kcap server did not answer in time; see `kcap local status`")??;
        answer::page(tool, answer, from.and_then(|from| from.as_u64()).unwrap_or(0) as usize)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(&self.name, env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.instructions)
    }

    /// Refused, upon which Claude Code and Codex go on with `initialize`.
    async fn discover(&self, _: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        Err(ErrorData::method_not_found::<DiscoverRequestMethod>())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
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
