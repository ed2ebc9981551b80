//! The fields of Claude Code's records that kcap reads.

use serde::Deserialize;

use crate::{
    Body,
    json::{Content, Flag, Number, Object, Raw, Stamp, Text},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Record<'a> {
    pub r#type: Text<'a>,
    pub subtype: Text<'a>,
    pub uuid: Text<'a>,
    pub parent_uuid: Text<'a>,
    pub timestamp: Stamp,
    pub cwd: Text<'a>,
    pub git_branch: Text<'a>,
    pub is_sidechain: Flag,
    pub agent_id: Text<'a>,
    pub is_meta: Flag,
    pub is_compact_summary: Flag,
    pub is_api_error_message: Flag,
    pub prompt_source: Text<'a>,
    pub origin: Object<Origin<'a>>,
    pub forked_from: Object<Origin<'a>>,
    pub request_id: Text<'a>,
    pub message: Object<Message<'a>>,
    pub tool_use_result: Object<ToolOutcome<'a>>,
    pub attachment: Object<Attachment<'a>>,
    pub content: Text<'a>,
    pub error: Raw<'a>,
    pub summary: Text<'a>,
    pub ai_title: Text<'a>,
    pub custom_title: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Origin<'a> {
    pub kind: Text<'a>,
    pub session_id: Text<'a>,
}

impl Origin<'_> {
    pub fn is_machine(&self) -> bool {
        !matches!(&*self.kind, "" | "human")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Message<'a> {
    pub id: Text<'a>,
    role: Text<'a>,
    pub model: Text<'a>,
    pub content: Content<'a, Block<'a>>,
    pub stop_reason: Text<'a>,
    pub usage: Object<Usage<'a>>,
}

impl Message<'_> {
    pub fn is_blank(&self) -> bool {
        self.id.is_empty() && self.role.is_empty() && self.content.text.is_empty() && self.content.blocks.is_empty()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    pub r#type: Text<'a>,
    pub text: Text<'a>,
    pub thinking: Text<'a>,
    pub source: Object<Source<'a>>,
    pub id: Text<'a>,
    pub name: Text<'a>,
    pub input: Raw<'a>,
    pub tool_use_id: Text<'a>,
    pub content: Content<'a, Output<'a>>,
    pub is_error: Flag,
}

/// A block within a tool's result.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Output<'a> {
    text: Text<'a>,
    source: Object<Source<'a>>,
    tool_name: Text<'a>,
    title: Text<'a>,
    url: Text<'a>,
    pub error_code: Text<'a>,
}

impl Content<'_, Output<'_>> {
    pub fn into_body(self) -> Body {
        let mut body = Body::from(self.text);
        for block in self.blocks {
            body.attach(&block.source.media_type, &block.source.data);
            for text in [block.text, block.tool_name, block.title, block.url, block.error_code] {
                body.append(text.0);
            }
        }
        body
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Source<'a> {
    pub media_type: Text<'a>,
    pub data: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Usage<'a> {
    pub input_tokens: Number,
    pub cache_read_input_tokens: Number,
    pub cache_creation_input_tokens: Number,
    pub output_tokens: Number,
    pub cache_creation: Object<UsageDetail>,
    pub server_tool_use: Object<UsageDetail>,
    pub speed: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UsageDetail {
    pub ephemeral_1h_input_tokens: Number,
    pub web_search_requests: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct ToolOutcome<'a> {
    pub agent_id: Text<'a>,
    pub agent_type: Text<'a>,
    pub description: Text<'a>,
    pub search_count: Number,
    pub interrupted: Flag,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Attachment<'a> {
    pub r#type: Text<'a>,
    pub content: Raw<'a>,
    pub prompt: Content<'a, Block<'a>>,
    pub command_mode: Text<'a>,
    pub origin: Object<Origin<'a>>,
    pub is_meta: Flag,
    pub blocking_error: Raw<'a>,
    pub stderr: Raw<'a>,
    pub message: Raw<'a>,
}

/// A subagent's `.meta.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct SubagentMeta<'a> {
    pub agent_type: Text<'a>,
    pub description: Text<'a>,
    pub tool_use_id: Text<'a>,
}
