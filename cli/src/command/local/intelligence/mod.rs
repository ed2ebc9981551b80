//! `kcap local intelligence`.

mod setup;
mod status;

use std::{env, io, process::ExitCode};

use anyhow::{Result, ensure};
use dialoguer::{Password, theme::ColorfulTheme};
use kcap_api::{
    intelligence::{Choice, Intelligence, Provider, Secret},
    status::Scope,
};
use reqwest::Method;
use serde_json::json;
pub use setup::SetupFlags;
use strum::VariantNames;

use self::status::{described, mode};
use crate::{
    client::{Client, Refused},
    installation::ollama,
    output,
    paths::Paths,
    show::{self, ask},
};

const PATH: &[&str] = &["api", "intelligence"];

/// A provider, or `none`.
#[derive(Clone, Copy)]
struct Answer(Option<Provider>);

fn answer() -> impl clap::builder::TypedValueParser<Value = Answer> {
    let names = clap::builder::PossibleValuesParser::new(Provider::VARIANTS.iter().copied().chain(["none"]));
    clap::builder::TypedValueParser::map(names, |name| Answer(name.parse().ok()))
}

fn dollars(text: &str) -> Result<f64> {
    let amount: f64 = text.trim_start_matches('$').parse()?;
    ensure!((0.0..=1e6).contains(&amount), "give an amount from 0 to 1000000");
    Ok(amount)
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kcap local intelligence                          what is chosen, and what it has cost
  kcap local intelligence claude                   your own Claude Code, on its own sign-in
  kcap local intelligence anthropic                with ANTHROPIC_API_KEY, or a hidden prompt
  kcap local intelligence ollama --model qwen3:8b  nothing leaves this machine
  kcap local intelligence --daily-budget 2

Keys come from ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY, COHERE_API_KEY or, for `compatible`, KCAP_MODEL_KEY.
Exit codes: 0 done, 1 the server could not be asked, 2 refused.")]
pub struct Args {
    /// Who answers. `compatible` is any OpenAI-compatible server, and `none` turns model calls off
    #[arg(value_parser = answer())]
    provider: Option<Answer>,
    /// The model that judges, and unless --background-model is given writes titles and summaries
    #[arg(long)]
    model: Option<String>,
    /// The model that writes titles and summaries
    #[arg(long, value_name = "MODEL")]
    background_model: Option<String>,
    /// The provider's address, such as http://127.0.0.1:8080/v1
    #[arg(long)]
    url: Option<String>,
    /// Summarise sessions from before a model was chosen (the default)
    #[arg(long)]
    import_outcomes: bool,
    /// Give those sessions a title at most
    #[arg(long, conflicts_with = "import_outcomes")]
    no_import_outcomes: bool,
    /// The most to spend in a day, at API prices [default: 5]
    #[arg(long, value_name = "USD", value_parser = dollars, help_heading = "Limits")]
    daily_budget: Option<f64>,
    /// The most calls in a day [default: 500, or 5000 to a server of your own]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    daily_calls: Option<u32>,
    /// What a prompt and its answer may hold [default: 100000, or 8192 for a server of your own]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    context_tokens: Option<u32>,
    /// How many calls run at once [default: 4, or 1 for a server of your own]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    parallel: Option<u8>,
    /// How long one call may take [default: 600]
    #[arg(long, value_name = "SECONDS", help_heading = "Limits")]
    timeout: Option<u32>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn either(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

fn key_in_environment(provider: Provider) -> Option<String> {
    env::var(provider.key_variable()?).ok().filter(|key| !key.trim().is_empty())
}

/// Adds what only the user's own shell knows: the key, the agent's variables, and where Ollama is.
fn completed(mut choice: Choice, can_ask: bool) -> Result<Choice> {
    let Some(provider) = choice.provider else { return Ok(choice) };
    let mut key = key_in_environment(provider);
    if key.is_none() && provider.needs_key() && can_ask {
        let (theme, question) = (ColorfulTheme::default(), format!("{} API key (hidden)", provider.label()));
        // An empty answer keeps the key that is stored.
        let typed = Password::with_theme(&theme).with_prompt(question).allow_empty_password(true).interact();
        key = Some(typed.inspect_err(|_| ask::restore_cursor()).map_err(io::Error::from)?);
    }
    choice.key = key.map(Secret);
    let variables =
        env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    choice.environment =
        variables.filter(|(name, _)| provider.inherits(name)).map(|(name, value)| (name, Secret(value))).collect();
    if provider == Provider::Ollama && env::var_os("OLLAMA_HOST").is_some() {
        choice.url.get_or_insert_with(ollama::configured_url);
    }
    Ok(choice)
}

async fn choose(client: &Client, choice: &Choice) -> Result<Intelligence> {
    let spinner = indicatif::ProgressBar::new_spinner().with_message("Trying it with one call");
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    let chosen = client.fetch(client.request(Method::PUT, PATH).json(choice)).await;
    spinner.finish_and_clear();
    chosen
}

impl Args {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        let status = match self.apply(paths).await {
            Ok(status) => status,
            Err(error) => {
                if self.json {
                    output::json(&json!({ "ok": false, "error": format!("{error:#}") }))?;
                }
                output::error(&error);
                let is_refused =
                    error.downcast_ref::<Refused>().is_some_and(|refused| refused.status.is_client_error());
                return Ok(ExitCode::from(if is_refused { 2 } else { 1 }));
            }
        };
        if self.json {
            let mut answer = serde_json::to_value(&status)?;
            (answer["ok"], answer["mode"]) = (true.into(), mode(&status).into());
            answer["import_outcomes"] = status.settings.as_ref().map(|settings| settings.import_outcomes).into();
            answer["backlog_session_touches_per_day"] = status.background_calls_per_day.into();
            output::json(&answer)?;
        } else {
            show::print(&described(&status))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn apply(&self, paths: &Paths) -> Result<Intelligence> {
        let choice = Choice {
            provider: self.provider.and_then(|answer| answer.0),
            model: self.model.clone(),
            background_model: self.background_model.clone(),
            url: self.url.clone(),
            context_tokens: self.context_tokens,
            parallel: self.parallel,
            timeout_seconds: self.timeout,
            daily_budget_usd: self.daily_budget.map(Into::into),
            daily_calls: self.daily_calls,
            import_outcomes: either(self.import_outcomes, self.no_import_outcomes),
            ..Choice::default()
        };
        let client = Client::new(paths, Scope::Owner)?;
        match self.provider {
            Some(Answer(None)) => client.fetch(client.request(Method::DELETE, PATH)).await,
            None if json!(choice) == json!(Choice::default()) => client.get(PATH, &()).await,
            _ => choose(&client, &completed(choice, !self.json && ask::is_possible())?).await,
        }
    }
}
