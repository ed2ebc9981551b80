//! The choice of how search by meaning gets its vectors, and the downloads that it needs.

use std::fmt;

use anyhow::Result;
use kcap_api::embedding::{BUILTIN_MODELS, BuiltinModel, Provider};
use kcap_runtime::{PinnedFile, Program, Runtime};
use serde::{Deserialize, Serialize};

use super::report::{Download, Event, Report};
use crate::paths::Paths;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "provider", rename_all = "snake_case")]
pub enum Embedder {
    /// The user wants keywords only.
    Off,
    Builtin {
        model: String,
    },
    Ollama {
        url: String,
        model: String,
    },
}

impl Embedder {
    pub fn provider(&self, paths: &Paths) -> Option<Provider> {
        let runtime = Runtime::at(&paths.runtime);
        match self {
            Self::Off => None,
            Self::Builtin { model } => Some(Provider::Builtin {
                model: BuiltinModel::named(model)?,
                folder: runtime.model_folder(model),
                runtime: runtime.onnx_library(),
            }),
            Self::Ollama { url, model } => Some(Provider::Ollama { url: url.clone(), model: model.clone() }),
        }
    }

    pub fn model(&self) -> Option<&str> {
        match self {
            Self::Off => None,
            Self::Builtin { model } | Self::Ollama { model, .. } => Some(model),
        }
    }
}

impl fmt::Display for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("by keyword only"),
            Self::Builtin { model } => write!(f, "by keyword and meaning, with the built-in {model}"),
            Self::Ollama { url, model } => write!(f, "by keyword and meaning, with {model} from Ollama at {url}"),
        }
    }
}

/// Reads a built-in model's name from the command line.
pub fn builtin_named(name: &str) -> Result<&'static BuiltinModel, String> {
    let names = || BUILTIN_MODELS.iter().map(|model| model.name).collect::<Vec<_>>().join(", ");
    BuiltinModel::named(name).ok_or_else(|| format!("the built-in models are {}", names()))
}

pub fn download_size(model: &BuiltinModel) -> u64 {
    model.files().map(|file| file.bytes).sum()
}

/// Fetches a program unless it is here. Returns whether it had to.
pub async fn fetch_program(paths: &Paths, program: Program, report: Report) -> Result<bool> {
    let runtime = Runtime::at(&paths.runtime);
    if runtime.has(program) {
        return Ok(false);
    }
    report.event(Event::Downloading { name: program.title() });
    let download =
        Download::new(report, program.title(), |received, bytes| Event::DownloadProgress { received, bytes });
    runtime.fetch(program, download.progress()).await?;
    drop(download);
    report.event(Event::Verified { name: program.title() });
    report.event(Event::Unpacked { path: runtime.prefix(program) });
    report.done(format_args!("Fetched {}", program.title()));
    Ok(true)
}

/// Fetches what is missing or damaged of a model and ONNX Runtime. Returns whether anything was.
pub async fn fetch_builtin(paths: &Paths, model: &'static BuiltinModel, report: Report) -> Result<bool> {
    let fetched_program = fetch_program(paths, Program::OnnxRuntime, report).await?;
    let pinned = |file: &kcap_api::embedding::ModelFile| PinnedFile {
        url: format!("https://huggingface.co/{}/resolve/{}/{}", model.repository, model.revision, file.path),
        path: file.path,
        bytes: file.bytes,
        sha256: file.sha256,
    };
    let (runtime, files) = (Runtime::at(&paths.runtime), model.files().map(pinned).collect::<Vec<_>>());
    if runtime.has_model(model.name, &files) {
        return Ok(fetched_program);
    }
    report.event(Event::EmbeddingsBuiltinDownloading { model: model.name, bytes: download_size(model) });
    let download =
        Download::new(report, model.name, |received, bytes| Event::EmbeddingsBuiltinProgress { received, bytes });
    runtime.fetch_model(model.name, &files, download.progress()).await?;
    drop(download);
    report.done(format_args!("Fetched the embedding model {}", model.name));
    Ok(true)
}
