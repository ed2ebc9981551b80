//! A model call's row.

use kcap_api::{Time, Tokens, Usd};
use kcap_transcript::ModelCall;

use super::{label, thread::Thread};
use crate::{
    Result,
    changes::Write,
    db::Rows,
    usage::{Metered, Prices},
};

/// Far above any real call, and low enough that no sum of them overflows.
const MOST_TOKENS: i64 = 10_000_000_000;

#[derive(Debug, Clone, sqlx::FromRow)]
pub(crate) struct CallRow {
    pub key: i64,
    pub identity: i64,
    pub thread: i32,
    pub turn: i32,
    pub branch: String,
    pub copied: bool,
    pub cost: Option<Usd>,
    #[sqlx(flatten)]
    pub metered: Metered,
}

impl CallRow {
    pub fn new(thread: &Thread, call: ModelCall, at: Time, predates_source: bool, prices: &Prices) -> Self {
        let bounded = |count: i64| count.clamp(0, MOST_TOKENS);
        let tokens = Tokens {
            input_tokens: bounded(call.tokens.input_tokens),
            cache_read_tokens: bounded(call.tokens.cache_read_tokens),
            cache_write_tokens: bounded(call.tokens.cache_write_tokens),
            output_tokens: bounded(call.tokens.output_tokens),
        };
        let metered = Metered {
            at,
            model: Some(label(&call.model)).filter(|model| !model.is_empty()).unwrap_or_else(|| "unknown".into()),
            tokens,
            cache_write_1h_tokens: call.cache_write_1h_tokens.clamp(0, tokens.cache_write_tokens),
            web_searches: call.web_searches.clamp(0, 1_000_000),
            fast: call.fast,
            summed: call.summed,
        };
        Self {
            key: call.key.0,
            identity: call.identity.0,
            thread: thread.id(),
            turn: thread.turn(),
            branch: thread.row().branch.clone().unwrap_or_default(),
            copied: call.copied || predates_source,
            cost: prices.cost(&metered),
            metered,
        }
    }
}

/// Stores the changed calls as billed, and returns their identities so that any copies can be found.
pub(super) async fn save(write: &mut Write, threads: &[Thread]) -> Result<Vec<i64>> {
    let mut rows = Rows::of(
        "calls (key, identity, thread, session, turn, branch, copied, billed, cost, at, model, input_tokens, cache_read_tokens,
                cache_write_tokens, output_tokens, cache_write_1h_tokens, web_searches, fast, summed)",
    );
    let (mut stale, mut identities) = (Vec::new(), Vec::new());
    for thread in threads {
        for (call, was_stored) in thread.changed_calls() {
            stale.extend(was_stored.then_some((call.thread, call.key)));
            identities.push(call.identity);
            let Metered { at, ref model, tokens, cache_write_1h_tokens, web_searches, fast, summed } = call.metered;
            let row = rows.row().put(call.key).put(call.identity).put(call.thread).put(thread.session()).put(call.turn);
            let row = row.put(&call.branch).put(call.copied).put(true).put(call.cost).put(at).put(model);
            let row = row.put(tokens.input_tokens).put(tokens.cache_read_tokens).put(tokens.cache_write_tokens);
            row.put(tokens.output_tokens).put(cache_write_1h_tokens).put(web_searches).put(fast).put(summed);
        }
    }
    super::delete_by(write, "calls", "key", stale).await?;
    rows.copy(write.db()).await?;
    Ok(identities)
}
