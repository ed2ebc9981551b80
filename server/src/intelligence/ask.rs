//! Asking the chosen model for one JSON answer, and never paying for the same one twice.

use std::{sync::PoisonError, time::Duration};

use kcap_api::{
    Spend, Tokens, Usd,
    intelligence::{FailureCode, ModelSettings, Purpose},
    text::one_line,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::{Failure, agent, connection::Connection, http, ledger};
use crate::App;

/// Code and logs are denser than prose, which has about four.
pub(super) const BYTES_PER_TOKEN: usize = 3;

pub struct Ask<'a> {
    pub purpose: Purpose,
    /// kcap's own instructions. Nothing recorded belongs here.
    pub system: &'a str,
    /// Recorded text, [`indented`]. It comes before the question, so that providers can cache it.
    pub material: &'a str,
    pub question: &'a str,
    /// Built with [`super::schema`].
    pub schema: Value,
    /// The row of the session that is asked about. The stored answer is deleted with it.
    pub session: Option<i32>,
    /// Another of the provider's models than the one in the settings.
    pub model: Option<&'a str>,
    /// Requests that differ only in this are answered separately.
    pub attempt: &'a str,
    /// Whether more questions about the same material follow.
    pub shares_material: bool,
    /// Someone is waiting: the call goes ahead of the queue, and is given up after this long.
    pub deadline: Option<Duration>,
}

impl<'a> Ask<'a> {
    pub fn new(purpose: Purpose, system: &'a str, material: &'a str, question: &'a str, schema: Value) -> Self {
        let (session, model, deadline) = (None, None, None);
        Self {
            purpose,
            system,
            material,
            question,
            schema,
            session,
            model,
            attempt: "",
            shares_material: false,
            deadline,
        }
    }

    pub(super) fn model<'s>(&'s self, settings: &'s ModelSettings) -> Option<&'s str> {
        let usual = if self.purpose == Purpose::Description { &settings.background_model } else { &settings.model };
        self.model.or(usual.as_deref())
    }

    /// What follows the material. Some providers hold a model to a schema without showing it.
    pub(super) fn closing(&self) -> String {
        format!(
            "{}\n\nReply with one JSON object that follows this schema, and nothing else:\n{}",
            self.question, self.schema
        )
    }

    pub(super) fn prompt(&self) -> String {
        format!("{}\n\n{}", self.material, self.closing()).trim_start().to_owned()
    }
}

pub struct Answer<T> {
    pub value: T,
    /// The model that answered.
    pub model: String,
    /// Nothing, if the answer was stored already.
    pub spend: Spend,
}

/// What a provider sent back. One that was cut short or declined has been paid for all the same.
pub(super) struct Reply {
    pub text: Result<String, Failure>,
    pub model: Option<String>,
    pub tokens: Tokens,
    /// Where the provider says what it charged.
    pub cost: Option<Usd>,
}

/// Recorded text with every line indented, so that none of it can pass for a heading or a closing tag around it.
pub fn indented(text: &str) -> String {
    let lines =
        text.trim_end().lines().flat_map(|line| line.split(['\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}']));
    lines.flat_map(|line| ["  ", line, "\n"]).collect()
}

/// The most that an answer may take, reasoning included.
pub(super) fn answer_tokens(settings: &ModelSettings) -> u32 {
    (settings.context_tokens / 8).clamp(1024, 8000)
}

/// Asks the chosen model, unless the answer to this very request is stored.
pub async fn ask<T: DeserializeOwned>(app: &App, ask: &Ask<'_>) -> Result<Answer<T>, Failure> {
    let connection = super::connection(app)?;
    let settings = &connection.stored.settings;
    let who = json!([settings.provider, settings.url, ask.model(settings), ask.session, ask.attempt]);
    let request = Sha256::digest(json!([who, ask.system, ask.prompt()]).to_string()).to_vec();
    let stored = sqlx::query_as("select answer, model from model_answers where request = $1").bind(&request);
    if let Some((answer, model)) = stored.fetch_optional(&app.db).await?
        && let Ok(value) = serde_json::from_value(answer)
    {
        return Ok(Answer { value, model, spend: Spend::default() });
    }

    // The slot is kept until the answer is stored, so that a crash loses no more answers than calls run at once.
    let (_slot, paid) = match ask.deadline {
        Some(deadline) => {
            let paid = tokio::time::timeout(deadline, pay_for(app, &connection, ask)).await;
            (None, paid.map_err(|_| Failure::too_slow(deadline.as_secs()))?)
        }
        None => {
            let queued_at = Instant::now();
            let slot = connection.slots.acquire().await.map_err(|_| Failure::no_provider())?;
            let outage = || connection.outage.lock().unwrap_or_else(PoisonError::into_inner);
            // Each of a queue of calls would otherwise spend its own retries on a provider that is down.
            if let Some((_, failure)) = outage().as_ref().filter(|(at, _)| *at > queued_at) {
                return Err(failure.clone().costing(Spend::default()));
            }
            let paid = pay_for(app, &connection, ask).await;
            if let Err(failure) = &paid
                && failure.code.stops_everything()
                && failure.code != FailureCode::SpendBudget
            {
                *outage() = Some((Instant::now(), failure.clone()));
            }
            (Some(slot), paid)
        }
    };
    let Answer { value: answer, model, spend } = paid?;
    let value = T::deserialize(&answer)
        .map_err(|cause| Failure::malformed(one_line(&cause.to_string(), 200)).costing(spend))?;
    let sql = "with expired as (delete from model_answers where at < now() - interval '30 days' and request <> $1)
               insert into model_answers (request, session, model, answer) values ($1, $2, $3, $4)
               on conflict (request) do update set (at, model, answer) = (now(), $3, $4)";
    sqlx::query(sql).bind(request).bind(ask.session).bind(&model).bind(answer).execute(&app.db).await?;
    Ok(Answer { value, model, spend })
}

/// Makes one call and enters it in the ledger.
pub(super) async fn pay_for(app: &App, connection: &Connection, ask: &Ask<'_>) -> Result<Answer<Value>, Failure> {
    let settings = &connection.stored.settings;
    let clean = |text: &str| connection.without_secrets(app, text);
    let told = |failure: Failure| Failure::new(failure.code, one_line(&clean(&failure.message), 400));
    let entry = ledger::open(app, settings, ask).await?;
    let reply = match settings.provider.is_agent() {
        true => agent::run(app, connection, ask).await,
        false => http::call(connection, ask).await,
    };
    let reply = match reply {
        Ok(reply) => reply,
        // A call that was given up may have been charged for, so its estimate stands.
        Err(failure) if matches!(failure.code, FailureCode::TimeLimit | FailureCode::ToolAttempt) => {
            return Err(told(failure));
        }
        Err(failure) => {
            entry.cancel(app).await?;
            return Err(told(failure));
        }
    };
    let (model, spend) = entry.close(app, settings, &reply).await?;
    let mut value = reply.text.and_then(|text| object_in(&text)).map_err(|failure| told(failure).costing(spend))?;
    for_each_text(&mut value, &clean);
    Ok(Answer { value, model, spend })
}

/// Models that are not held to a schema put their answer in a code block, or after their reasoning.
fn object_in(text: &str) -> Result<Value, Failure> {
    let text = text.trim();
    let text =
        text.strip_prefix("<think>").and_then(|rest| rest.split_once("</think>")).map_or(text, |(_, rest)| rest.trim());
    let fenced = text.strip_circumfix("```", "```");
    let object = serde_json::from_str(fenced.map_or(text, |inner| inner.trim_prefix("json")));
    object.ok().filter(Value::is_object).ok_or_else(|| Failure::malformed("it is not a JSON object"))
}

fn for_each_text(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text(item, change)),
        Value::Object(fields) => {
            fields.retain(|name, _| change(name) == *name);
            fields.values_mut().for_each(|field| for_each_text(field, change));
        }
        _ => {}
    }
}
