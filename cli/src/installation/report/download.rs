//! A download's progress.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use kcap_runtime::Progress;

use super::{Event, Report};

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
