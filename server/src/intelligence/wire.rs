//! Each HTTP provider's request and reply.

use kcap_api::{
    Tokens, Usd,
    intelligence::{FailureCode, ModelSettings, Provider},
};
use serde_json::{Value, json};

use super::{
    Ask, Failure,
    ask::{Reply, answer_tokens},
};

/// The path under the provider's address, and the body. No request offers a tool.
pub(super) fn request(settings: &ModelSettings, ask: &Ask<'_>) -> (&'static str, Value) {
    let (model, most, schema) = (ask.model(settings), answer_tokens(settings), &ask.schema);
    let messages = json!([{ "role": "system", "content": ask.system }, { "role": "user", "content": ask.prompt() }]);
    match settings.provider {
        Provider::Anthropic => {
            let format = json!({ "format": { "type": "json_schema", "schema": schema } });
            let messages = json!([{ "role": "user", "content": cacheable(ask) }]);
            (
                "v1/messages",
                json!({ "model": model, "max_tokens": most, "system": ask.system, "messages": messages, "output_config": format }),
            )
        }
        Provider::Cohere => {
            let format = json!({ "type": "json_object", "json_schema": schema });
            ("v2/chat", json!({ "model": model, "max_tokens": most, "messages": messages, "response_format": format }))
        }
        Provider::Ollama => {
            // Without `num_ctx`, Ollama drops the start of a long prompt and says nothing.
            let options = json!({ "num_ctx": settings.context_tokens, "num_predict": most });
            let mut body = json!({ "model": model, "messages": messages, "format": schema, "options": options });
            // A model that can think does so unless told not to, and `num_predict` runs out before it answers.
            ["stream", "truncate", "think"].into_iter().for_each(|switch| body[switch] = false.into());
            ("api/chat", body)
        }
        provider => {
            let format =
                json!({ "type": "json_schema", "json_schema": { "name": "answer", "strict": true, "schema": schema } });
            let mut body = json!({ "model": model, "messages": messages, "response_format": format });
            // OpenAI's reasoning models refuse the older name, and most other servers know no other.
            body[if provider == Provider::Openai { "max_completion_tokens" } else { "max_tokens" }] = most.into();
            match provider {
                // A project may be set to keep every call that does not say this.
                Provider::Openai => body["store"] = false.into(),
                Provider::Openrouter => body["messages"][1]["content"] = cacheable(ask),
                _ => {}
            }
            ("chat/completions", body)
        }
    }
}

/// Writing to Anthropic's cache costs extra, so only material that will be read again is marked.
fn cacheable(ask: &Ask<'_>) -> Value {
    if !ask.shares_material {
        return ask.prompt().into();
    }
    let material = json!({ "type": "text", "text": ask.material, "cache_control": { "type": "ephemeral" } });
    json!([material, { "type": "text", "text": ask.closing() }])
}

/// A token count. No call has a billion, and a sum of absurd ones would overflow.
pub(super) fn count(value: &Value) -> i64 {
    value.as_f64().map_or(0, |count| count.clamp(0.0, 1e9) as i64)
}

pub(super) fn anthropic_tokens(usage: &Value) -> Tokens {
    Tokens {
        input_tokens: count(&usage["input_tokens"]),
        cache_read_tokens: count(&usage["cache_read_input_tokens"]),
        cache_write_tokens: count(&usage["cache_creation_input_tokens"]),
        output_tokens: count(&usage["output_tokens"]),
    }
}

/// From counts in which the input includes what was cached.
pub(super) fn inclusive_tokens([input, read, written, output]: [&Value; 4]) -> Tokens {
    let (cache_read_tokens, cache_write_tokens) = (count(read), count(written));
    let input_tokens = (count(input) - cache_read_tokens - cache_write_tokens).max(0);
    Tokens { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens: count(output) }
}

fn text_of(content: &Value) -> Option<String> {
    let blocks = || Some(content.as_array()?.iter().filter_map(|block| block["text"].as_str()).collect());
    content.as_str().map(Into::into).or_else(blocks)
}

pub(super) fn reply(provider: Provider, body: &Value) -> Reply {
    let (usage, none) = (&body["usage"], &Value::Null);
    let (content, stop, tokens) = match provider {
        Provider::Anthropic => (&body["content"], &body["stop_reason"], anthropic_tokens(usage)),
        Provider::Cohere => {
            let billed = &usage["billed_units"];
            let tokens = inclusive_tokens([&billed["input_tokens"], none, none, &billed["output_tokens"]]);
            (&body["message"]["content"], &body["finish_reason"], tokens)
        }
        Provider::Ollama => {
            let counts = [&body["prompt_eval_count"], &body["prompt_eval_cached_count"], none, &body["eval_count"]];
            (&body["message"]["content"], &body["done_reason"], inclusive_tokens(counts))
        }
        _ => {
            let (choice, cache) = (&body["choices"][0], &usage["prompt_tokens_details"]);
            let counts = [
                &usage["prompt_tokens"],
                &cache["cached_tokens"],
                &cache["cache_write_tokens"],
                &usage["completion_tokens"],
            ];
            (&choice["message"]["content"], &choice["finish_reason"], inclusive_tokens(counts))
        }
    };
    let refusal = body["choices"][0]["message"]["refusal"].as_str().filter(|refusal| !refusal.is_empty());
    let text = match refusal.map_or(stop.as_str().unwrap_or_default(), |_| "refusal").to_lowercase().as_str() {
        "max_tokens" | "length" | "model_context_window_exceeded" => {
            Err(Failure::new(FailureCode::Truncated, "the model ran out of room before it finished its answer"))
        }
        "refusal" | "content_filter" => Err(Failure::new(FailureCode::Refused, "the model declined to answer")),
        "schema_enforcement_failed" => Err(Failure::malformed("the provider found that it breaks the schema")),
        "error" | "timeout" => {
            Err(Failure::new(FailureCode::Unavailable, "the model failed part of the way through its answer"))
        }
        _ => text_of(content).ok_or_else(|| Failure::malformed("the reply holds no text")),
    };
    let cost = if provider == Provider::Openrouter { openrouter_cost(usage) } else { None };
    Reply { text, model: body["model"].as_str().map(Into::into), tokens, cost }
}

/// With the user's own key for the model's maker, `cost` is only OpenRouter's fee.
fn openrouter_cost(usage: &Value) -> Option<Usd> {
    let makers =
        if usage["is_byok"] == true { usage["cost_details"]["upstream_inference_cost"].as_f64()? } else { 0.0 };
    Some((usage["cost"].as_f64()? + makers).into())
}
