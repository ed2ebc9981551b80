//! The tokens that an agent reports in its answer to a prompt. Agents send them, though the protocol has no such field.

use kcap_api::hosting::TurnUsage;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reported {
    total_tokens: u64,
    input_tokens: u64,
    output_tokens: u64,
    thought_tokens: Option<u64>,
    cached_read_tokens: Option<u64>,
    cached_write_tokens: Option<u64>,
}

/// Agents differ in whether input includes the cache, and output the thoughts. The total tells.
pub(super) fn of_turn(answer: &Value) -> Option<TurnUsage> {
    let usage = Reported::deserialize(&answer["usage"]).ok()?;
    let count = |tokens: Option<u64>| tokens.unwrap_or_default().min(u32::MAX.into());
    let (input, output) = (count(Some(usage.input_tokens)), count(Some(usage.output_tokens)));
    let (cache_read, cache_write) = (count(usage.cached_read_tokens), count(usage.cached_write_tokens));
    let (cached, thoughts) = (cache_read + cache_write, count(usage.thought_tokens));
    let (input, output) = match usage.total_tokens.saturating_sub(input + output) {
        rest if rest == cached => (input, output),
        0 => (input.saturating_sub(cached), output),
        rest if rest == thoughts => (input.saturating_sub(cached), output + thoughts),
        _ => (input, output + thoughts),
    };
    Some(TurnUsage { input, cache_read, cache_write, output })
}
