//! The checks of the installation: settings, binary, runtime, server, disk and spool.

use std::{path::Path, time::Duration};

use indicatif::HumanBytes;
use kcap_api::{
    status::{ServerStatus, VectorState},
    text::counted,
};
use kcap_runtime::{Program, Runtime};

use super::{Findings, Level};
use crate::{
    config::Config,
    installation::{Installation, Role, binary, condition::Condition, lifecycle::RunFiles},
    paths::Paths,
    recorder::{events, spool},
};

const LOW_DISK: u64 = 2 << 30;
const FULL_DISK: u64 = 200 << 20;
/// A running recorder empties the spool within a second.
const STUCK: Duration = Duration::from_secs(120);

/// Returns the server's status, if it gave one.
pub async fn check(paths: &Paths, findings: &mut Findings) -> Option<ServerStatus> {
    if let Err(error) = Config::load(paths) {
        findings.add(Level::Problem, "Settings", format_args!("{error:#}"), "correct that file");
    }
    let installation = match Installation::find_either(paths) {
        Ok(Some(installation)) => installation,
        found => {
            let finding = found.err().map_or("not installed".into(), |error| format!("{error:#}"));
            findings.add(Level::Problem, "Server", finding, "run `kcap setup --local`");
            return None;
        }
    };
    program(paths, findings);
    let status = match installation.role {
        Role::Server => server(paths, &installation, findings).await,
        Role::Recorder if RunFiles::of(paths).server_is_running() => {
            findings.ok("Recorder", "running");
            None
        }
        Role::Recorder => {
            findings.add(Level::Problem, "Recorder", "not running", "run `kcap watch --start`");
            None
        }
    };
    disk(paths, findings);
    waiting(paths, findings);
    status
}

fn program(paths: &Paths, findings: &mut Findings) {
    let (file, fix) = (paths.binary(), "run `kcap setup` again");
    if !file.is_file() {
        findings.add(Level::Problem, "Program", format_args!("{} is gone, so no hook can run", file.display()), fix);
    } else if binary::is_current(paths) {
        findings.ok("Program", file.display());
    } else {
        findings.add(Level::Warning, "Program", "the hooks and the server run another build than this one", fix);
    }
}

async fn server(paths: &Paths, installation: &Installation, findings: &mut Findings) -> Option<ServerStatus> {
    let postgres = Program::Postgres.title();
    if installation.database_url.is_some() {
        findings.ok("Runtime", "your own Postgres");
    } else if Runtime::at(&paths.runtime).has(Program::Postgres) {
        findings.ok("Runtime", format_args!("{postgres} in {}", paths.runtime.display()));
    } else {
        let finding = format!("{postgres} is not in {}, or was moved there", paths.runtime.display());
        findings.add(Level::Problem, "Runtime", finding, "run `kcap local fetch`");
    }
    let condition = Condition::of(paths, Some(installation)).await;
    match condition.remedy() {
        Some(fix) => findings.add(Level::Problem, "Server", &condition, fix),
        None => findings.ok("Server", format_args!("{condition} at {}", installation.url())),
    }
    let status = condition.status()?;
    if status.unread_records > 0 {
        let finding = format!("{} kept and not understood", counted(status.unread_records, "record"));
        findings.add(
            Level::Warning,
            "Archive",
            finding,
            "`kcap status --unread` lists them; a newer kcap may read them",
        );
    }
    if status.embeddings.state == VectorState::Failing {
        let cause = status.embeddings.last_failure.as_deref().unwrap_or("no reason was given");
        let finding = format!("search by meaning is failing: {cause}");
        findings.add(
            Level::Warning,
            "Search",
            finding,
            "see `kcap local logs`, or run `kcap setup --local --builtin-embeddings`",
        );
    }
    Some(status.clone())
}

fn disk(paths: &Paths, findings: &mut Findings) {
    let fix = "free some space on that disk";
    match rustix::fs::statvfs(&paths.root).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)) {
        Ok(free) => {
            let finding = format!("{} free for {}", HumanBytes(free), paths.root.display());
            match free {
                ..FULL_DISK => findings.add(Level::Problem, "Disk", finding, fix),
                FULL_DISK..LOW_DISK => findings.add(Level::Warning, "Disk", finding, fix),
                _ => findings.ok("Disk", finding),
            }
        }
        Err(error) => {
            findings.add(
                Level::Problem,
                "Disk",
                format_args!("cannot reach {}: {error}", paths.root.display()),
                "mount its disk",
            );
        }
    }
}

/// The ages of a folder's files, without the drafts.
fn ages(folder: &Path) -> impl Iterator<Item = Duration> {
    let entries = folder.read_dir().into_iter().flatten().flatten().filter(|entry| !spool::is_draft(&entry.path()));
    let files = entries.filter_map(|entry| entry.metadata().ok()).filter(|file| file.is_file());
    files.filter_map(|file| Some(file.modified().ok()?.elapsed().unwrap_or_default()))
}

fn waiting(paths: &Paths, findings: &mut Findings) {
    let (folder, taken) = (paths.spool(), spool::taken(paths));
    let hooks: Vec<_> = ages(&folder).chain(ages(&taken)).collect();
    let finding = format!("{} waiting", counted(hooks.len(), "hook event"));
    if folder.exists() && rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK).is_err() {
        findings.add(
            Level::Problem,
            "Spool",
            "hooks cannot write to it",
            format_args!("make {} yours again", folder.display()),
        );
    } else if hooks.iter().any(|age| *age > STUCK) {
        let fix = "they are sent once the server runs; if it does, see `kcap local logs`";
        findings.add(Level::Warning, "Spool", format_args!("{finding}, some for minutes"), fix);
    } else {
        findings.ok("Spool", finding);
    }
    let unsent = events::unsent(paths);
    if let runs @ 1.. = ages(&unsent).count() {
        let finding = format!("{} of `kcap record` not sent yet", counted(runs, "run"));
        findings.add(
            Level::Warning,
            "Spool",
            finding,
            format_args!("run `kcap import --events {}/*`", unsent.display()),
        );
    }
}
