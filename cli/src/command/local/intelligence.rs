//! `kcap local intelligence`, and the same choice as a step of setup.

use std::{
    env,
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use dialoguer::{Confirm, Input, Password, Select, theme::ColorfulTheme};
use kcap_api::{
    Spend,
    intelligence::{Choice, Intelligence, ModelSettings, Provider, Secret},
    status::Scope,
    text::{compact, counted},
};
use reqwest::Method;
use serde_json::json;
use strum::{VariantArray, VariantNames};

use crate::{
    client::{Client, Refused},
    installation::{ollama, report::Report},
    output,
    paths::Paths,
    show,
};

const PATH: &[&str] = &["api", "intelligence"];

/// A provider, or `none`.
#[derive(Clone, Copy)]
struct Answer(Option<Provider>);

fn answer() -> impl clap::builder::TypedValueParser<Value = Answer> {
    let names =
        clap::builder::PossibleValuesParser::new(<Provider as VariantNames>::VARIANTS.iter().copied().chain(["none"]));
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
        key = Some(
            Password::with_theme(&theme)
                .with_prompt(question)
                .allow_empty_password(true)
                .interact()
                .map_err(io::Error::from)?,
        );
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

fn mode(status: &Intelligence) -> &'static str {
    match &status.settings {
        Some(settings) if settings.provider.is_agent() => "local_agent",
        Some(_) => "provider",
        None => "none",
    }
}

fn who(settings: &ModelSettings) -> String {
    let model = settings.model.as_ref().map(|model| format!(" ({})", show::cell(model)));
    format!("{}{}", settings.provider.label(), model.unwrap_or_default())
}

fn spent(spend: &Spend) -> String {
    match spend.calls {
        0 => "nothing".into(),
        calls => show::facts([
            spend.cost_label(),
            counted(calls, "call"),
            format!("{} tokens", compact(spend.tokens.total())),
        ]),
    }
}

fn backlog(status: &Intelligence) -> String {
    let days = status.sessions_waiting.unsigned_abs().div_ceil(status.background_calls_per_day.max(1).into());
    let pace = if days > 1 { format!(", {days} days at least within the daily limits") } else { String::new() };
    format!("{} to describe{pace}", counted(status.sessions_waiting, "session"))
}

fn described(status: &Intelligence) -> String {
    let mut lines = Vec::new();
    match &status.settings {
        None => {
            lines.push(("Model", format!("none; choose one of {}", <Provider as VariantNames>::VARIANTS.join(", "))))
        }
        Some(settings) => {
            lines.push(("Model", who(settings)));
            let background = settings.background_model.as_ref().filter(|_| settings.background_model != settings.model);
            lines.extend(background.map(|model| ("Summaries", show::cell(model))));
            lines.extend(settings.url.as_ref().map(|url| ("Address", show::cell(url))));
            lines.push((
                "Budget",
                format!("{} and {} a day", settings.daily_budget_usd, counted(settings.daily_calls, "call")),
            ));
            lines.push(("Waiting", backlog(status)));
        }
    }
    lines.extend(status.paused.as_ref().map(|why| ("Paused", show::cell(why))));
    lines.extend([("Today", spent(&status.today)), ("In all", spent(&status.total))]);
    let parts =
        status.by_purpose.iter().map(|part| show::hint(format!("{:11}{}: {}", "", part.purpose, spent(&part.spend))));
    lines.iter().map(|(label, text)| show::labelled(&format!("{label:11}"), text)).chain(parts).collect()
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
            _ => {
                choose(
                    &client,
                    &completed(choice, !self.json && io::stdin().is_terminal() && io::stderr().is_terminal())?,
                )
                .await
            }
        }
    }
}

/// Setup's flags for the choice.
#[derive(clap::Args)]
#[command(next_help_heading = "Titles, summaries and evals")]
pub struct SetupFlags {
    /// Who runs kcap's own model calls; see `kcap local intelligence --help` [default: none]
    #[arg(long, value_name = "PROVIDER", value_parser = answer())]
    intelligence: Option<Answer>,
    /// The provider's model
    #[arg(long, value_name = "MODEL", requires = "intelligence")]
    intelligence_model: Option<String>,
    /// The provider's address
    #[arg(long, value_name = "URL", requires = "intelligence")]
    intelligence_url: Option<String>,
    /// Summarise imported sessions too (the default)
    #[arg(long)]
    import_outcomes: bool,
    /// Give imported sessions a title at most
    #[arg(long, conflicts_with = "import_outcomes")]
    no_import_outcomes: bool,
}

impl SetupFlags {
    /// Refuses what cannot work, before anything is installed.
    pub fn check(&self, can_ask: bool) -> Result<()> {
        let Some(Answer(Some(provider))) = self.intelligence.filter(|_| !can_ask) else { return Ok(()) };
        let (has_key, variable) = (key_in_environment(provider).is_some(), provider.key_variable().unwrap_or_default());
        ensure!(has_key || !provider.needs_key(), "--intelligence {provider} needs its key in {variable}");
        ensure!(
            self.intelligence_model.is_some() || !provider.is_self_hosted(),
            "--intelligence {provider} needs --intelligence-model"
        );
        ensure!(
            self.intelligence_url.is_some() || provider != Provider::Compatible,
            "--intelligence {provider} needs --intelligence-url"
        );
        Ok(())
    }

    /// Asks what the flags left open. `None` is "not now".
    fn choice(&self, can_ask: bool, is_on: bool) -> io::Result<Option<Choice>> {
        let theme = ColorfulTheme::default();
        let mut choice = Choice {
            provider: self.intelligence.and_then(|answer| answer.0),
            model: self.intelligence_model.clone(),
            url: self.intelligence_url.clone(),
            import_outcomes: either(self.import_outcomes, self.no_import_outcomes),
            ..Choice::default()
        };
        if can_ask && self.intelligence.is_none() && !is_on {
            let is_installed = |provider: &Provider| {
                env::split_paths(&env::var_os("PATH").unwrap_or_default())
                    .any(|folder| folder.join(provider.to_string()).is_file())
            };
            let offered: Vec<_> = <Provider as VariantArray>::VARIANTS
                .iter()
                .filter(|provider| !provider.is_agent() || is_installed(provider))
                .collect();
            let labels = ["Not now"].into_iter().chain(offered.iter().map(|provider| provider.label()));
            let question =
                "Which model should write titles and summaries, and judge evals? It will be sent redacted session text";
            let chosen = Select::with_theme(&theme).with_prompt(question).items(labels).default(0).interact()?;
            choice.provider = chosen.checked_sub(1).map(|place| *offered[place]);
        }
        let Some(provider) = choice.provider else {
            return Ok((is_on && choice.import_outcomes.is_some()).then_some(choice));
        };
        if can_ask {
            let typed = |question: &str| Input::<String>::with_theme(&theme).with_prompt(question).interact_text();
            if provider == Provider::Compatible && choice.url.is_none() {
                choice.url = Some(typed("Its address, such as http://127.0.0.1:8080/v1")?);
            }
            if provider.is_self_hosted() && choice.model.is_none() {
                choice.model = Some(typed("The model's name")?);
            }
            if choice.import_outcomes.is_none() {
                let question = Confirm::with_theme(&theme).with_prompt("Summarise what imported sessions achieved?");
                choice.import_outcomes = Some(question.default(true).wait_for_newline(true).interact()?);
            }
        }
        Ok(Some(choice))
    }

    /// Setup's step. Returns the mode that was applied, or `skipped`: a refusal never fails setup.
    pub async fn settle(&self, client: &Client, report: Report, can_ask: bool) -> Result<&'static str> {
        let before: Intelligence = client.get(PATH, &()).await?;
        let Some(choice) = self.choice(can_ask, before.settings.is_some())? else {
            match &before.settings {
                Some(settings) => report.done(format_args!("Titles, summaries and evals still use {}", who(settings))),
                None => report.note(
                    "kcap calls no model. For titles, summaries and evals, see `kcap local intelligence --help`.",
                ),
            }
            return Ok("skipped");
        };
        match choose(client, &completed(choice, can_ask)?).await {
            Ok(status) => {
                if let Some(settings) = &status.settings {
                    let budget = settings.daily_budget_usd;
                    report
                        .done(format_args!("Titles, summaries and evals use {}, within {budget} a day", who(settings)));
                }
                Ok(mode(&status))
            }
            Err(error) => {
                report.warn(format_args!("The model was not set up: {error:#}"));
                report.note("Try again with `kcap local intelligence PROVIDER`.");
                Ok("skipped")
            }
        }
    }
}
