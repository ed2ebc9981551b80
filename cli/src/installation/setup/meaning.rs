//! Setup's choice of an embedding model. Nothing that goes wrong with one fails setup.

use std::fs;

use anyhow::{Context, Result, anyhow};
use indicatif::DecimalBytes;
use kcap_api::embedding::{BUILTIN_MODELS, BuiltinModel};
use kcap_runtime::Runtime;

use super::Setup;
use crate::{
    installation::{
        Installation,
        condition::Condition,
        embeddings::{Embedder, download_size, fetch_builtin},
        ollama::{self, Ollama, SUGGESTED_MODEL},
        report::{Download, Event, Skip},
    },
    show::ask,
};

/// Why a choice did not work.
struct Unusable(Skip, anyhow::Error);

impl Setup<'_> {
    /// Records the choice if it works. Returns whether anything had to be downloaded for it.
    pub(super) async fn settle_meaning(&self, installation: &mut Installation) -> Result<bool> {
        let (report, earlier) = (self.report, installation.embeddings.clone());
        let chosen = self.choose(earlier.as_ref()).await?;
        let fetched = match self.prepare(&chosen).await {
            Ok(fetched) => fetched,
            Err(Unusable(code, error)) => {
                let search = earlier.unwrap_or(Embedder::Off);
                report.warn(format_args!("The embedding model is not ready: {error:#}"));
                report.note(format_args!("Search stays {search}. Run setup again to retry."));
                report.event(Event::EmbeddingsSkipped { code, message: format!("{error:#}") });
                return Ok(false);
            }
        };
        report.done(format_args!("Search is {chosen}"));
        let replaced = earlier.as_ref().filter(|earlier| earlier.model() != chosen.model());
        report.event(match chosen {
            Embedder::Off => Event::EmbeddingsSkipped { code: Skip::Declined, message: format!("search is {chosen}") },
            _ => Event::EmbeddingsConfigured {
                embedder: chosen.clone(),
                replaced_model: replaced.and_then(Embedder::model).map(str::to_owned),
            },
        });
        let answering = self.answering(installation).await;
        installation.previous_embeddings =
            answering.filter(|answering| chosen != Embedder::Off && answering.model() != chosen.model());
        installation.embeddings = Some(chosen);
        Ok(fetched)
    }

    /// The model that searches use now. It is still the previous one while history is being embedded again.
    async fn answering(&self, installation: &Installation) -> Option<Embedder> {
        let current = installation.embeddings.clone().filter(|current| *current != Embedder::Off);
        let Some(previous) = installation.previous_embeddings.clone() else { return current };
        let condition = Condition::of(self.paths, Some(installation)).await;
        let previous_name = previous.provider(self.paths).map(|provider| provider.name());
        let moved_on = condition.status().is_some_and(|status| status.embeddings.searching_with != previous_name);
        if moved_on { current } else { Some(previous) }
    }

    async fn choose(&self, earlier: Option<&Embedder>) -> Result<Embedder> {
        let builtin = |model: &BuiltinModel| Embedder::Builtin { model: model.name.to_owned() };
        let from_ollama = |model: &str| Embedder::Ollama { url: ollama::configured_url(), model: model.to_owned() };
        let flagged = (self.options.no_embeddings.then_some(Embedder::Off))
            .or(self.options.builtin_embeddings.map(builtin))
            .or(self.options.embedding_model.as_deref().map(from_ollama));
        if let Some(settled) = flagged.or(earlier.cloned()) {
            return Ok(settled);
        }
        let default = &BUILTIN_MODELS[0];
        let size = DecimalBytes(download_size(default));
        let mut choices = vec![
            (builtin(default), format!("Yes, with the built-in model ({size} to fetch)")),
            (Embedder::Off, "No, by keyword only".to_owned()),
        ];
        if Ollama::at(&ollama::configured_url()).await.is_ok() {
            let label = format!("Yes, with your Ollama ({SUGGESTED_MODEL}, about 670 MB)");
            choices.insert(0, (from_ollama(SUGGESTED_MODEL), label));
        }
        let (mut embedders, labels): (Vec<_>, Vec<_>) = choices.into_iter().unzip();
        let question = "Search by meaning too?";
        Ok(embedders.remove(if self.options.can_ask() { ask::choose(question, &labels, 0)? } else { 0 }))
    }

    async fn prepare(&self, chosen: &Embedder) -> Result<bool, Unusable> {
        match chosen {
            Embedder::Off => Ok(false),
            Embedder::Builtin { model } => {
                let unknown = || Unusable(Skip::BuiltinUnavailable, anyhow!("this kcap has no model named {model}"));
                let fetched = fetch_builtin(self.paths, BuiltinModel::named(model).ok_or_else(unknown)?, self.report);
                fetched.await.map_err(|error| Unusable(Skip::ModelDownloadFailed, error))
            }
            Embedder::Ollama { url, model } => self.prepare_ollama(url, model).await.map(|()| false),
        }
    }

    async fn prepare_ollama(&self, url: &str, model: &str) -> Result<(), Unusable> {
        let report = self.report;
        let ollama = Ollama::at(url).await.map_err(|error| Unusable(Skip::OllamaNotFound, error))?;
        report.event(Event::EmbeddingsOllamaFound { version: ollama.version.clone(), url: url.to_owned() });
        let pull = async {
            if ollama.has(model).await? {
                return Ok(());
            }
            report.event(Event::EmbeddingsModelPulling { model: model.to_owned() });
            let name = model.to_owned();
            let event = move |received, bytes| Event::EmbeddingsModelProgress { received, bytes, model: name.clone() };
            ollama.pull(model, Download::new(report, model, event).progress()).await
        };
        let pulled = pull.await.with_context(|| format!("Ollama cannot pull {model}"));
        pulled.map_err(|error| Unusable(Skip::PullFailed, error))?;
        let dimensions = ollama.dimensions(model).await.with_context(|| format!("{model} cannot embed text"));
        let dimensions = dimensions.map_err(|error| Unusable(Skip::ModelUnusable, error))?;
        report.event(Event::EmbeddingsModelReady { model: model.to_owned(), dimensions });
        Ok(())
    }

    /// Only from the installation's own runtime folder: a shared one serves others too.
    pub(super) fn remove_unused_models(&self, installation: &Installation) -> Result<()> {
        if installation.embeddings.is_none() || self.paths.runtime != self.paths.root.join("runtime") {
            return Ok(());
        }
        let in_use = [&installation.embeddings, &installation.previous_embeddings];
        for model in BUILTIN_MODELS {
            let path = Runtime::at(&self.paths.runtime).model_folder(model.name);
            if path.exists() && !in_use.contains(&&Some(Embedder::Builtin { model: model.name.to_owned() })) {
                let sizes = model.files().filter_map(|file| fs::metadata(path.join(file.path)).ok());
                let bytes = sizes.map(|found| found.len()).sum();
                fs::remove_dir_all(&path).with_context(|| format!("cannot remove {}", path.display()))?;
                let message = format!("Removed the unused model {}, which frees {}", model.name, DecimalBytes(bytes));
                self.report.done(&message);
                self.report.event(Event::EmbeddingsBuiltinRemoved { path, bytes, message });
            }
        }
        Ok(())
    }
}
