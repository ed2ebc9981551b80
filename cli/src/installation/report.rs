//! What setup, fetch and upgrade tell a person, and with `--json` a program.

use std::{
    fmt::Display,
    io::{self, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use kcap_runtime::Progress;
use serde::Serialize;

use crate::output;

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
        embedder: super::embeddings::Embedder,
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
        reason: super::upgrade::Idle,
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

/// With `json`, events go to standard output and the narration moves to standard error. A reader that has gone away
/// does not stop an installation half way, so failed writes are passed over.
#[derive(Clone, Copy)]
pub struct Report {
    pub json: bool,
}

impl Report {
    pub fn event(self, event: Event) {
        #[derive(Serialize)]
        struct Line {
            v: u8,
            #[serde(flatten)]
            event: Event,
        }
        if self.json {
            let _ = output::json(&Line { v: 1, event });
        }
    }

    pub fn say(self, line: impl Display) {
        let _ = if self.json { writeln!(io::stderr(), "{line}") } else { writeln!(io::stdout(), "{line}") };
    }

    pub fn done(self, what: impl Display) {
        self.marked(style("✓").green(), what);
    }

    pub fn note(self, what: impl Display) {
        self.marked(style("·").dim(), what);
    }

    pub fn warn(self, what: impl Display) {
        self.marked(style("!").yellow().bold(), what);
    }

    fn marked(self, mark: impl Display, what: impl Display) {
        self.say(format_args!("{mark} {}", output::safe(&what.to_string())));
    }
}

/// A progress bar on a terminal, and an event for each whole percent.
pub struct Download {
    bar: ProgressBar,
    progress: Progress,
}

impl Download {
    pub fn new(report: Report, name: &str, event: impl Fn(u64, u64) -> Event + Send + Sync + 'static) -> Self {
        let look =
            |template| ProgressStyle::with_template(template).expect("the template is valid").progress_chars("━╸ ");
        let bar = ProgressBar::new_spinner().with_style(look("{spinner:.cyan} Fetching {msg}"));
        bar.set_message(name.to_owned());
        bar.enable_steady_tick(Duration::from_millis(100));
        let (shown, last_percent) = (bar.clone(), AtomicU64::new(u64::MAX));
        let progress = move |received: u64, bytes: u64| {
            if shown.length() != Some(bytes) {
                shown.set_length(bytes);
                shown.set_style(look(
                    "{spinner:.cyan} Fetching {msg} {bar:28.cyan} {decimal_bytes} of {decimal_total_bytes}",
                ));
            }
            shown.set_position(received);
            let percent = received.saturating_mul(100) / bytes.max(1);
            if last_percent.swap(percent, Ordering::Relaxed) != percent {
                report.event(event(received, bytes));
            }
        };
        Self { bar, progress: Arc::new(progress) }
    }

    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
