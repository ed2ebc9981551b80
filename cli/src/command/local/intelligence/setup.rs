//! Choosing a model as a step of setup.

use std::{env, io};

use anyhow::{Result, ensure};
use dialoguer::{Input, theme::ColorfulTheme};
use kcap_api::intelligence::{Choice, Intelligence, Provider};
use strum::VariantArray;

use super::{
    Answer, PATH, answer, choose, completed, either, key_in_environment,
    status::{mode, who},
};
use crate::{client::Client, installation::report::Report, show::ask};

// Setup's flags for the choice.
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
            let offered: Vec<_> =
                Provider::VARIANTS.iter().filter(|provider| !provider.is_agent() || is_installed(provider)).collect();
            let labels = ["Not now"].into_iter().chain(offered.iter().map(|provider| provider.label()));
            let question = "Which model writes titles and judges evals? It gets redacted session text";
            let chosen = ask::choose(question, &labels.map(String::from).collect::<Vec<_>>(), 0)?;
            choice.provider = chosen.checked_sub(1).map(|place| *offered[place]);
        }
        let Some(provider) = choice.provider else {
            return Ok((is_on && choice.import_outcomes.is_some()).then_some(choice));
        };
        if can_ask {
            let typed = |question: &str| {
                Input::<String>::with_theme(&ColorfulTheme::default()).with_prompt(question).interact_text()
            };
            if provider == Provider::Compatible && choice.url.is_none() {
                choice.url = Some(typed("Its address, such as http://127.0.0.1:8080/v1")?);
            }
            if provider.is_self_hosted() && choice.model.is_none() {
                choice.model = Some(typed("The model's name")?);
            }
            if choice.import_outcomes.is_none() {
                choice.import_outcomes = Some(ask::confirm("Summarise what imported sessions achieved?", true)?);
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
