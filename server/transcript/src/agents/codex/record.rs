//! The fields of Codex's records that kcap reads.

use std::collections::BTreeMap;

use kcap_api::Tokens;
use serde::Deserialize;

use crate::{
    Body,
    json::{Content, Flag, Number, Object, Raw, Stamp, Strings, Text},
    message::cache_included,
};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Line<'a> {
    pub timestamp: Stamp,
    pub ordinal: Number,
    pub r#type: Text<'a>,
    pub payload: Option<Payload<'a>>,
}

/// The payload of any record but `session_meta`, whose rarely needed fields are in [`Meta`].
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Payload<'a> {
    pub r#type: Text<'a>,
    pub id: Text<'a>,
    pub turn_id: Text<'a>,
    pub model: Text<'a>,
    pub cwd: Text<'a>,
    pub service_tier: Text<'a>,
    pub thread_settings: Raw<'a>,
    pub thread_name: Text<'a>,
    pub record_type: Text<'a>,
    pub role: Text<'a>,
    pub message: Text<'a>,
    pub text: Text<'a>,
    pub reason: Text<'a>,
    pub error: Raw<'a>,
    pub images: Strings<'a>,
    pub content: Raw<'a>,
    pub summary: Raw<'a>,
    pub call_id: Text<'a>,
    pub name: Text<'a>,
    pub namespace: Text<'a>,
    pub arguments: Raw<'a>,
    pub input: Text<'a>,
    pub action: Raw<'a>,
    pub status: Text<'a>,
    pub output: Content<'a, Block<'a>>,
    pub item: Raw<'a>,
    pub started_at_ms: Stamp,
    pub response_id: Text<'a>,
    pub usage: Object<Usage>,
    pub info: Object<Totals>,
    pub num_turns: Number,
    pub new_thread_id: Text<'a>,
    pub new_agent_role: Text<'a>,
    #[serde(rename = "internal_chat_message_metadata_passthrough")]
    pub passthrough: Object<Passthrough<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Passthrough<'a> {
    content_item_metadata: Content<'a, Provenance>,
}

impl Passthrough<'_> {
    pub fn is_from_hook(&self) -> bool {
        self.content_item_metadata.blocks.iter().any(|block| block.provenance.hook.0)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Provenance {
    provenance: Object<Hook>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    hook: Flag,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    pub text: Text<'a>,
    image_url: Text<'a>,
    data: Text<'a>,
    #[serde(rename = "mimeType")]
    mime_type: Text<'a>,
    /// Early releases wrap an output as `{content, success}`.
    content: Text<'a>,
}

impl Content<'_, Block<'_>> {
    pub fn into_body(self) -> Body {
        let mut body = Body::from(self.text);
        for block in self.blocks {
            body.attach_url(&block.image_url);
            body.attach(&block.mime_type, &block.data);
            body.append(block.text.0);
            body.append(block.content.0);
        }
        body
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub total_token_usage: Object<Usage>,
    pub last_token_usage: Object<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: Number,
    cached_input_tokens: Number,
    cache_write_input_tokens: Number,
    output_tokens: Number,
}

impl Usage {
    pub fn tokens(&self) -> Tokens {
        cache_included(self.input_tokens, self.cached_input_tokens, self.cache_write_input_tokens, self.output_tokens)
    }

    /// The figures as written, which tell one running total from the next however large they grow.
    pub fn figures(&self) -> [i64; 3] {
        [self.input_tokens, self.cached_input_tokens, self.output_tokens].map(|number| number.0.unwrap_or(0))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct MetaLine<'a> {
    pub payload: Meta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Meta<'a> {
    pub id: Text<'a>,
    pub cwd: Text<'a>,
    pub git: Object<Git<'a>>,
    pub forked_from_id: Text<'a>,
    pub history_base: Raw<'a>,
    pub thread_source: Text<'a>,
    pub source: Object<Source<'a>>,
    pub subagent_history_start_ordinal: Number,
    pub agent_role: Text<'a>,
    pub agent_nickname: Text<'a>,
    pub agent_path: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Git<'a> {
    pub branch: Text<'a>,
    pub repository_url: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Source<'a> {
    pub subagent: Raw<'a>,
}

/// What an `item_completed` record reports.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Item<'a> {
    pub r#type: Text<'a>,
    pub id: Text<'a>,
    pub content: Content<'a, Block<'a>>,
    pub text: Text<'a>,
    pub summary_text: Strings<'a>,
    pub raw_content: Strings<'a>,
    pub command: Strings<'a>,
    pub source: Text<'a>,
    pub status: Text<'a>,
    pub exit_code: Number,
    pub aggregated_output: Text<'a>,
    pub changes: Object<BTreeMap<String, Change<'a>>>,
    pub stdout: Text<'a>,
    pub stderr: Text<'a>,
    pub server: Text<'a>,
    pub tool: Text<'a>,
    pub arguments: Raw<'a>,
    pub result: Object<McpResult<'a>>,
    pub error: Strings<'a>,
    pub kind: Text<'a>,
    pub agent_thread_id: Text<'a>,
    pub receiver_thread_ids: Strings<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Change<'a> {
    pub r#type: Text<'a>,
    pub content: Text<'a>,
    pub unified_diff: Text<'a>,
    pub move_path: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct McpResult<'a> {
    pub content: Content<'a, Block<'a>>,
    pub is_error: Flag,
}

/// A command's output as older releases wrap it.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct WrappedOutput<'a> {
    pub output: Text<'a>,
    pub metadata: Exit,
}

#[derive(Deserialize)]
pub struct Exit {
    pub exit_code: Number,
}
