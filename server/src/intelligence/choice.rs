//! Choosing a provider: its defaults, the checks, and the one call that tries it.

use kcap_api::{
    Time, Usd,
    intelligence::{Choice, Intelligence, ModelSettings, Provider, Purpose, Secret},
    text::one_line,
};
use url::Url;

use super::{
    Ask, Failure, ask,
    connection::{Connection, Stored, forget, save},
    schema,
};
use crate::{ApiError, App, Result};

fn defaults(provider: Provider) -> ModelSettings {
    let (model, background_model, url) = match provider {
        Provider::Claude => (Some("sonnet"), Some("haiku"), None),
        Provider::Codex | Provider::Compatible => (None, None, None),
        Provider::Anthropic => (Some("claude-sonnet-4-6"), Some("claude-haiku-4-5"), Some("https://api.anthropic.com")),
        Provider::Openai => (Some("gpt-5.4"), Some("gpt-5.4-mini"), Some("https://api.openai.com/v1")),
        Provider::Openrouter => (
            Some("anthropic/claude-sonnet-4.6"),
            Some("anthropic/claude-haiku-4.5"),
            Some("https://openrouter.ai/api/v1"),
        ),
        Provider::Cohere => (Some("command-a-03-2025"), Some("command-a-03-2025"), Some("https://api.cohere.com")),
        Provider::Ollama => (None, None, Some("http://127.0.0.1:11434")),
    };
    let own = provider.is_self_hosted();
    ModelSettings {
        provider,
        model: model.map(Into::into),
        background_model: background_model.map(Into::into),
        url: url.map(Into::into),
        context_tokens: if own { 8192 } else { 100_000 },
        parallel: if own { 1 } else { 4 },
        timeout_seconds: 600,
        daily_budget_usd: Usd::from(5.0),
        daily_calls: if own { 5000 } else { 500 },
        import_outcomes: true,
    }
}

fn merged(earlier: Option<&Stored>, choice: Choice) -> Result<Stored> {
    let provider = choice.provider.or(earlier.map(|earlier| earlier.settings.provider));
    let provider = provider.ok_or_else(Failure::no_provider)?;
    let same = earlier.filter(|earlier| earlier.settings.provider == provider);
    let mut base = same.map_or_else(|| defaults(provider), |same| same.settings.clone());
    if let Some(earlier) = earlier {
        base.daily_budget_usd = earlier.settings.daily_budget_usd;
        base.import_outcomes = earlier.settings.import_outcomes;
    }
    let url = choice.url.map(|url| url.trim().trim_end_matches('/').to_owned()).or(base.url);
    // A stored key goes to no address but the one that it was given for.
    let same = same.filter(|same| same.settings.url == url);
    let key = choice.key.map(|key| Secret(key.0.trim().to_owned())).filter(|key| !key.0.is_empty());
    let mut environment = choice.environment;
    environment.retain(|name, _| provider.inherits(name));
    if let Some(same) = same.filter(|_| environment.is_empty()) {
        environment = same.environment.clone();
    }
    let settings = ModelSettings {
        provider,
        background_model: choice.background_model.or(choice.model.clone()).or(base.background_model),
        model: choice.model.or(base.model),
        url,
        context_tokens: choice.context_tokens.unwrap_or(base.context_tokens),
        parallel: choice.parallel.unwrap_or(base.parallel),
        timeout_seconds: choice.timeout_seconds.unwrap_or(base.timeout_seconds),
        daily_budget_usd: choice.daily_budget_usd.unwrap_or(base.daily_budget_usd),
        daily_calls: choice.daily_calls.unwrap_or(base.daily_calls),
        import_outcomes: choice.import_outcomes.unwrap_or(base.import_outcomes),
    };
    let since = earlier.map_or_else(Time::now, |earlier| earlier.since);
    Ok(Stored { settings, key: key.or_else(|| same?.key.clone()), environment, since })
}

/// A model's name reaches an agent's command line.
pub(crate) fn check_model_name(name: &str) -> Result<()> {
    let plain = name.len() <= 200 && name.chars().all(|c| c.is_ascii_graphic());
    if name.is_empty() || name.starts_with('-') || !plain {
        return Err(ApiError::bad_request(format!("{:?} is not a model's name", one_line(name, 60))));
    }
    Ok(())
}

fn check(Stored { settings, key, .. }: &Stored) -> Result<()> {
    let provider = settings.provider;
    let require = |holds: bool, or: &str| if holds { Ok(()) } else { Err(ApiError::bad_request(or)) };
    require(settings.model.is_some() || provider.is_agent(), "name the model to use, with --model")?;
    require(
        settings.url.is_some() || provider.is_agent(),
        "give the server's address, as in --url http://127.0.0.1:8080/v1",
    )?;
    let variable = provider.key_variable().unwrap_or_default();
    require(key.is_some() || !provider.needs_key(), &format!("{} needs a key; set {variable}", provider.label()))?;
    require(
        key.iter().all(|key| key.0.chars().all(|c| c.is_ascii_graphic())),
        "the key holds a space or a character that no key has",
    )?;
    require((4096..=2_000_000).contains(&settings.context_tokens), "the context must be 4096 to 2000000 tokens")?;
    require((1..=16).contains(&settings.parallel), "1 to 16 calls may run at once")?;
    require((1..=3600).contains(&settings.timeout_seconds), "the timeout must be 1 to 3600 seconds")?;
    require(settings.daily_budget_usd.0 >= 0, "the daily budget cannot be negative")?;
    settings.model.iter().chain(&settings.background_model).try_for_each(|name| check_model_name(name))?;
    let Some(url) = &settings.url else { return Ok(()) };
    // The address is shown in replies, so it may hold no credential.
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url));
    require(url.is_some(), "the address must start with http:// or https://, and hold no password or query")
}

/// Applies a choice. One that changes who answers is tried first, and nothing is stored if that fails.
pub async fn choose(app: &App, choice: Choice) -> Result<Intelligence> {
    let earlier = super::connection(app).ok();
    let reaches_anew = choice.provider.is_some()
        || [&choice.model, &choice.background_model, &choice.url].iter().any(|given| given.is_some())
        || choice.key.is_some()
        || !choice.environment.is_empty();
    let stored = merged(earlier.as_ref().map(|earlier| &earlier.stored), choice)?;
    check(&stored)?;
    let connection = Connection::new(stored);
    if reaches_anew {
        try_once(app, &connection).await?;
    }
    save(app, &connection.stored)?;
    sqlx::query("update descriptions set failures = 0, not_before = null where failures > 0").execute(&app.db).await?;
    app.intelligence.pause(None);
    app.intelligence.connection.send_replace(Some(connection));
    super::status(app).await
}

async fn try_once(app: &App, connection: &Connection) -> Result<(), Failure> {
    let (system, question) = ("You confirm that a connection works.", "Set `status` to \"ready\".");
    let trial =
        Ask::new(Purpose::Trial, system, "", question, schema::object([("status", schema::one_of(&["ready"]))]));
    ask::pay_for(app, connection, &trial).await.map(drop)
}

/// Forgets the provider and its key.
pub async fn turn_off(app: &App) -> Result<Intelligence> {
    forget(app)?;
    app.intelligence.pause(None);
    // Calls that are waiting for their turn are not made.
    app.intelligence.connection.send_replace(None).inspect(|earlier| earlier.slots.close());
    super::status(app).await
}
