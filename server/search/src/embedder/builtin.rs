//! An ONNX model on a thread of its own, which loads it on demand and ends, freeing it, when left alone.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use fastembed::{InitOptionsUserDefined, Pooling, TextEmbedding, TokenizerFiles, UserDefinedEmbeddingModel};
use kcap_api::embedding::{BuiltinModel, ModelFile};
use ort::environment::Environment;
use tokio::sync::oneshot;

use super::Purpose;
use crate::{Error, Result, lock};

const MOST_TOKENS: usize = 256;

pub struct Files {
    pub model: &'static BuiltinModel,
    pub folder: PathBuf,
    pub runtime: PathBuf,
}

type Job = (Vec<String>, oneshot::Sender<Result<Vec<Vec<f32>>, String>>);

pub struct Worker(Arc<Shared>);

struct Shared {
    files: Files,
    purpose: Purpose,
    /// Present while the thread runs.
    jobs: Mutex<Option<mpsc::Sender<Job>>>,
}

impl Worker {
    pub fn new(files: Files, purpose: Purpose) -> Self {
        Self(Arc::new(Shared { files, purpose, jobs: Mutex::default() }))
    }

    pub async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        let (answer, answered) = oneshot::channel();
        {
            let mut jobs = lock(&self.0.jobs);
            let job = match jobs.as_ref() {
                Some(running) => running.send((texts, answer)).err().map(|unsent| unsent.0),
                None => Some((texts, answer)),
            };
            if let Some(job) = job {
                let (sender, receiver) = mpsc::channel();
                let _ = sender.send(job);
                let shared = self.0.clone();
                std::thread::Builder::new().name("embedder".into()).spawn(move || shared.serve(&receiver))?;
                *jobs = Some(sender);
            }
        }
        answered.await.unwrap_or_else(|_| Err("the embedding model crashed".into())).map_err(Error::Embedding)
    }
}

impl Shared {
    fn serve(&self, jobs: &mpsc::Receiver<Job>) {
        let patience = Duration::from_secs(if self.purpose == Purpose::Query { 300 } else { 30 });
        // Elsewhere a priority belongs to the whole process.
        if cfg!(target_os = "linux") && self.purpose == Purpose::Passage {
            let _ = rustix::process::setpriority_process(None, 19);
        }
        let mut model = None;
        while let Some((texts, answer)) = jobs.recv_timeout(patience).ok().or_else(|| self.last_job(jobs)) {
            let loaded = model.take().map_or_else(|| self.files.load(), Ok);
            // One text at a time is faster than a batch, and a quantized model's vectors then do not depend on their neighbours.
            let _ = answer.send(
                loaded.and_then(|loaded| model.insert(loaded).embed(texts, Some(1)).map_err(|cause| cause.to_string())),
            );
        }
        drop(model);
        kcap_memory::release();
    }

    /// Takes a job that came just as the thread was giving up, or else marks it as ended.
    fn last_job(&self, jobs: &mpsc::Receiver<Job>) -> Option<Job> {
        let mut sender = lock(&self.jobs);
        jobs.try_recv().inspect_err(|_| *sender = None).ok()
    }
}

impl Files {
    /// ONNX Runtime allows one in a process's life, so it outlasts the models.
    fn environment(&self) -> Result<Environment, Box<dyn std::error::Error>> {
        static ENVIRONMENT: Mutex<Option<Environment>> = Mutex::new(None);
        match &mut *lock(&ENVIRONMENT) {
            Some(environment) => Ok(environment.clone()),
            none => Ok(none.insert(ort::init_from(&self.runtime)?.with_telemetry(false).build()?).clone()),
        }
    }

    fn load(&self) -> Result<TextEmbedding, String> {
        let unusable = |cause: &dyn std::fmt::Display| {
            format!("the built-in model cannot be loaded ({cause}); run `kcap local fetch`")
        };
        let read = |file: &ModelFile| {
            std::fs::read(self.folder.join(file.path)).map_err(|cause| unusable(&format!("{}: {cause}", file.path)))
        };
        let environment = self.environment().map_err(|cause| unusable(&cause))?;
        let [tokenizer_file, config_file, special_tokens_map_file, tokenizer_config_file] =
            self.model.tokenizer.each_ref().map(read);
        let tokenizer = TokenizerFiles {
            tokenizer_file: tokenizer_file?,
            config_file: config_file?,
            special_tokens_map_file: special_tokens_map_file?,
            tokenizer_config_file: tokenizer_config_file?,
        };
        let model = UserDefinedEmbeddingModel::new(read(&self.model.weights)?, tokenizer).with_pooling(Pooling::Mean);
        let options = InitOptionsUserDefined::new()
            .with_environment(environment)
            .with_max_length(MOST_TOKENS)
            .with_intra_threads(1);
        TextEmbedding::try_new_from_user_defined(model, options).map_err(|cause| unusable(&cause))
    }
}
