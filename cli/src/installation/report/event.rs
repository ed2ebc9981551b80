//! The events that setup, fetch and upgrade print with `--json`.

use std::path::PathBuf;

use serde::Serialize;

use crate::installation::{embeddings::Embedder, upgrade::Idle};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Server,
    Harnesses,
    Intelligence,
    Import,
}

/// Why a run failed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    AnswerRequired,
    InvalidArguments,
    LifecycleBusy,
    PortTaken,
    DatabaseUnusable,
    DownloadFailed,
    StartFailed,
    Cancelled,
    SetupFailed,
    VerificationFailed,
    SnapshotFailed,
    CommitFailed,
}

/// Why search by meaning was not set up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Declined,
    OllamaNotFound,
    PullFailed,
    ModelUnusable,
    BuiltinUnavailable,
    ModelDownloadFailed,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    StepStarted {
        step: Step,
    },
    StepCompleted {
        step: Step,
        #[serde(flatten)]
        result: StepResult,
    },
    PreflightPassed {
        plan: &'static str,
        version: &'static str,
        root: PathBuf,
    },
    PortChosen {
        port: u16,
    },
    Downloading {
        name: &'static str,
    },
    DownloadProgress {
        received: u64,
        bytes: u64,
    },
    Verified {
        name: &'static str,
    },
    Unpacked {
        path: PathBuf,
    },
    EmbeddingsOllamaFound {
        version: String,
        url: String,
    },
    EmbeddingsModelPulling {
        model: String,
    },
    EmbeddingsModelProgress {
        received: u64,
        bytes: u64,
        model: String,
    },
    EmbeddingsModelReady {
        model: String,
        dimensions: usize,
    },
    EmbeddingsBuiltinDownloading {
        model: &'static str,
        bytes: u64,
    },
    EmbeddingsBuiltinProgress {
        received: u64,
        bytes: u64,
    },
    EmbeddingsBuiltinRemoved {
        path: PathBuf,
        bytes: u64,
        message: String,
    },
    EmbeddingsConfigured {
        #[serde(flatten)]
        embedder: Embedder,
        #[serde(skip_serializing_if = "Option::is_none")]
        replaced_model: Option<String>,
    },
    EmbeddingsSkipped {
        code: Skip,
        message: String,
    },
    Reused,
    Starting {
        unit: Option<String>,
    },
    Ready {
        server_url: String,
    },
    Committed {
        server_url: String,
        installation_id: String,
        port: u16,
        version: &'static str,
    },
    Done {
        server_url: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        sign_in_url: Option<String>,
    },
    Fetched {
        version: &'static str,
        path: PathBuf,
    },
    NothingToDo {
        version: &'static str,
        path: PathBuf,
    },
    UpgradePlanned {
        version: String,
        from_version: String,
    },
    #[serde(rename = "verified")]
    BuildVerified {
        sha256: String,
    },
    Stopping,
    Stopped,
    SnapshotTaken,
    Switched {
        version: String,
    },
    RollingBack,
    RolledBack,
    Recovering,
    Recovered,
    Upgraded {
        server_url: String,
        version: String,
        from_version: String,
    },
    #[serde(rename = "nothing_to_do")]
    NothingToUpgrade {
        version: String,
        installed_version: Option<String>,
        reason: Idle,
    },
    #[serde(rename = "failed")]
    UpgradeFailed {
        code: Code,
        message: String,
        switched: bool,
    },
    Failed {
        #[serde(skip_serializing_if = "Option::is_none")]
        step: Option<Step>,
        code: Code,
        message: String,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StepResult {
    ServerUrl(String),
    Harnesses(Vec<String>),
    Outcome(&'static str),
}
