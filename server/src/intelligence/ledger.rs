//! What kcap's own calls cost, and the daily budget that they keep to.

use kcap_api::{
    Spend, Time, Tokens, Usd,
    intelligence::{FailureCode, ModelSettings, Purpose, PurposeSpend},
    text::one_line,
};

use super::{
    Ask, Failure,
    ask::{BYTES_PER_TOKEN, Reply},
};
use crate::{
    ApiError, App, Result,
    usage::{Metered, current_prices},
};

const USUAL_ANSWER_TOKENS: i64 = 600;
/// The budget takes a model without a price, or an alias such as `sonnet`, to cost what this one does.
const MIDDLING_MODEL: &str = "claude-sonnet-4-6";

pub(super) async fn since(app: &App, start: Time) -> Result<Vec<PurposeSpend>> {
    let sql = "select purpose, sum(input_tokens)::bigint as input_tokens, sum(cache_read_tokens)::bigint as cache_read_tokens,
                      sum(cache_write_tokens)::bigint as cache_write_tokens, sum(output_tokens)::bigint as output_tokens,
                      count(*) as calls, count(*) - count(cost) as unpriced_calls, sum(cost)::bigint as cost_usd
               from model_calls where at >= $1 group by purpose order by purpose";
    Ok(sqlx::query_as(sql).bind(start).fetch_all(&app.db).await?)
}

pub(super) fn midnight() -> Result<Time> {
    Ok(Time(jiff::ZonedDateTime::now().start_of_day().map_err(ApiError::internal)?.timestamp()))
}

/// Today's calls, and what they count for against the budget.
async fn counted_today(app: &App) -> Result<(i64, Usd)> {
    let sql = "select count(*), coalesce(sum(cost), 0)::bigint,
                      coalesce(sum(input_tokens + cache_write_tokens + cache_read_tokens / 10) filter (where cost is null), 0)::bigint,
                      coalesce(sum(output_tokens) filter (where cost is null), 0)::bigint
               from model_calls where at >= $1";
    let (calls, cost, input_tokens, output_tokens): (i64, i64, i64, i64) =
        sqlx::query_as(sql).bind(midnight()?).fetch_one(&app.db).await?;
    Ok((calls, Usd(cost.saturating_add(guess(app, Tokens { input_tokens, output_tokens, ..Tokens::default() }).0))))
}

fn guess(app: &App, tokens: Tokens) -> Usd {
    let call = Metered { at: Time::now(), model: MIDDLING_MODEL.into(), tokens, summed: true, ..Metered::default() };
    current_prices(app).cost(&call).unwrap_or_default()
}

fn price(app: &App, settings: &ModelSettings, model: &str, tokens: Tokens) -> Option<Usd> {
    let call = Metered { at: Time::now(), model: model.into(), tokens, ..Metered::default() };
    // A server of the user's own is free, unless it stands in front of a model that has a price.
    current_prices(app).cost(&call).or(settings.provider.is_self_hosted().then_some(Usd(0)))
}

/// A call that has been entered at an estimate.
pub(super) struct Entry {
    id: i64,
    model: String,
    estimate: Tokens,
}

/// Enters a call, if the day's budget has room for it.
pub(super) async fn open(app: &App, settings: &ModelSettings, ask: &Ask<'_>) -> Result<Entry, Failure> {
    let model = ask.model(settings).unwrap_or(settings.provider.into()).to_owned();
    let input_tokens = ((ask.system.len() + ask.material.len() + ask.question.len()) / BYTES_PER_TOKEN) as i64;
    let estimate = Tokens { input_tokens, output_tokens: USUAL_ANSWER_TOKENS, ..Tokens::default() };
    let cost = price(app, settings, &model, estimate);
    let _alone = app.intelligence.budget.lock().await;
    let (calls_made, spent) = counted_today(app).await?;
    // Work that nobody asked for leaves half of the day's budget to what they do ask for.
    let (share, whose) = if ask.purpose == Purpose::Description { (2, "background work's half of ") } else { (1, "") };
    let (budget, calls) = (settings.daily_budget_usd, settings.daily_calls);
    let used_up = |limit: String, flag: &str| {
        let advice = format!("wait for midnight, or raise it with `kcap local intelligence {flag}`");
        Err(Failure::new(
            FailureCode::SpendBudget,
            format!("{whose}today's budget of {limit} has no room for this call; {advice}"),
        ))
    };
    if ask.purpose != Purpose::Trial {
        if spent.0.saturating_add(cost.unwrap_or_else(|| guess(app, estimate)).0) > budget.0 / share {
            return used_up(budget.to_string(), "--daily-budget");
        }
        if calls_made >= i64::from(calls) / share {
            return used_up(format!("{calls} calls"), "--daily-calls");
        }
    }
    let sql = "insert into model_calls (purpose, model, input_tokens, output_tokens, cost) values ($1, $2, $3, $4, $5) returning id";
    let insert = sqlx::query_scalar(sql).bind(ask.purpose).bind(&model).bind(input_tokens).bind(USUAL_ANSWER_TOKENS);
    Ok(Entry { id: insert.bind(cost).fetch_one(&app.db).await?, model, estimate })
}

impl Entry {
    /// The provider refused the call, and charges nothing.
    pub async fn cancel(self, app: &App) -> Result<()> {
        sqlx::query("delete from model_calls where id = $1").bind(self.id).execute(&app.db).await?;
        Ok(())
    }

    /// Replaces the estimate with what the provider reported. Returns the model that answered, and its cost.
    pub async fn close(self, app: &App, settings: &ModelSettings, reply: &Reply) -> Result<(String, Spend)> {
        let model = one_line(reply.model.as_ref().unwrap_or(&self.model), 200);
        let tokens = if reply.tokens.total() > 0 { reply.tokens } else { self.estimate };
        let by_name = |name: &str| price(app, settings, name, tokens);
        let cost = reply.cost.filter(|cost| cost.0 >= 0).or_else(|| by_name(&model)).or_else(|| by_name(&self.model));
        let sql =
            "update model_calls set (model, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost)
                   = ($2, $3, $4, $5, $6, $7) where id = $1";
        let update =
            sqlx::query(sql).bind(self.id).bind(&model).bind(tokens.input_tokens).bind(tokens.cache_read_tokens);
        update.bind(tokens.cache_write_tokens).bind(tokens.output_tokens).bind(cost).execute(&app.db).await?;
        Ok((model, Spend { tokens, calls: 1, unpriced_calls: cost.is_none().into(), cost_usd: cost }))
    }
}
