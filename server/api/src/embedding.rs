//! The models that search by meaning can use.

use std::path::PathBuf;

/// An ONNX model that the server runs itself, pinned to one revision at huggingface.co.
#[derive(Debug)]
pub struct BuiltinModel {
    /// Also the name of its folder.
    pub name: &'static str,
    pub repository: &'static str,
    pub revision: &'static str,
    pub weights: ModelFile,
    /// `tokenizer.json` and the three settings files that go with it.
    pub tokenizer: [ModelFile; 4],
}

#[derive(Debug)]
pub struct ModelFile {
    /// Within the repository, and within the model's folder.
    pub path: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

const MINILM_REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const MINILM_TOKENIZER: [ModelFile; 4] = [
    ModelFile {
        path: "tokenizer.json",
        bytes: 711661,
        sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    },
    ModelFile {
        path: "config.json",
        bytes: 650,
        sha256: "7135149f7cffa1a573466c6e4d8423ed73b62fd2332c575bf738a0d033f70df7",
    },
    ModelFile {
        path: "special_tokens_map.json",
        bytes: 125,
        sha256: "b6d346be366a7d1d48332dbc9fdf3bf8960b5d879522b7799ddba59e76237ee3",
    },
    ModelFile {
        path: "tokenizer_config.json",
        bytes: 366,
        sha256: "9261e7d79b44c8195c1cada2b453e55b00aeb81e907a6664974b4d7776172ab3",
    },
];

/// The first is the default.
pub const BUILTIN_MODELS: &[BuiltinModel] = &[
    BuiltinModel {
        name: "minilm",
        repository: "Xenova/all-MiniLM-L6-v2",
        revision: MINILM_REVISION,
        weights: ModelFile {
            path: "onnx/model_quantized.onnx",
            bytes: 22972370,
            sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
        },
        tokenizer: MINILM_TOKENIZER,
    },
    BuiltinModel {
        name: "minilm-fp32",
        repository: "Xenova/all-MiniLM-L6-v2",
        revision: MINILM_REVISION,
        weights: ModelFile {
            path: "onnx/model.onnx",
            bytes: 90387606,
            sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
        },
        tokenizer: MINILM_TOKENIZER,
    },
];

impl BuiltinModel {
    pub fn named(name: &str) -> Option<&'static Self> {
        BUILTIN_MODELS.iter().find(|model| model.name.eq_ignore_ascii_case(name))
    }

    pub fn files(&self) -> impl Iterator<Item = &ModelFile> {
        std::iter::once(&self.weights).chain(&self.tokenizer)
    }
}

/// Where vectors come from.
#[derive(Debug, Clone)]
pub enum Provider {
    /// `folder` holds the model's files, and `runtime` is the ONNX Runtime library.
    Builtin {
        model: &'static BuiltinModel,
        folder: PathBuf,
        runtime: PathBuf,
    },
    Ollama {
        url: String,
        model: String,
    },
}

impl Provider {
    /// `builtin:minilm`, `ollama:mxbai-embed-large`. Vectors are comparable only under one name.
    pub fn name(&self) -> String {
        match self {
            Self::Builtin { model, .. } => format!("builtin:{}", model.name),
            Self::Ollama { model, .. } => format!("ollama:{model}"),
        }
    }
}
