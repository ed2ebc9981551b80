//! Taking kcap off a machine: everything of ours, nothing of anybody else's, and the data only if told to.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_harness::Wiring;
use serde::Serialize;

use super::{Installation, binary, hosting, lifecycle::Turn, report::Report};
use crate::{config::Config, output, paths::Paths, recorder::Agent};

/// Folders of this name are ours whole. In any other, which the user chose and may share, only these entries are.
const OWN_FOLDER: &str = "kcap-local";
const PROGRAM: [&str; 4] = ["bin/current", "bin/next", "bin/previous", "recorder.json"];
const RECORDINGS: [&str; 8] = [PURGING, "logs", "spool", "wired", "runs", "declared", "unsent", "briefed"];
const SETTINGS: [&str; 8] = [
    "config.toml",
    "prices.toml",
    "approvals.yaml",
    "intelligence.json",
    "cursor.key",
    "flows",
    "tokens",
    "trusted-policies",
];
/// The data moves here in one step, so that a purge which is cut short never leaves half an installation.
const PURGING: &str = "data.purging";

#[derive(Clone, Copy)]
pub struct Extent {
    pub data: bool,
    pub settings: bool,
}

#[derive(Default, Serialize)]
pub struct Removed {
    unwired: Vec<&'static str>,
    data_deleted: bool,
    #[serde(skip)]
    data_kept: bool,
    /// What is still there, because it is the user's or they did not ask for it to go.
    kept: Vec<PathBuf>,
}

/// Whether a purge would delete recordings.
pub fn has_data(paths: &Paths) -> bool {
    paths.data().exists()
}

pub async fn uninstall(paths: &Paths, extent: Extent, report: Report) -> Result<Removed> {
    let turn = Turn::wait_for(paths).await?;
    if !extent.data {
        turn.recover().await?;
    }
    let mut removed = Removed::default();
    // The binary stays for as long as any hook names it, so that no agent meets a missing command.
    for agent in Agent::everywhere(paths)? {
        let is_enrolled = Agent::wired(paths)?.contains(&agent);
        if is_enrolled || agent.wiring(paths).is_ok_and(|wiring| !matches!(wiring, Wiring::Unwired)) {
            agent.unwire(paths).with_context(|| format!("cannot unwire {}, so kcap stays installed", agent.name()))?;
            report.done(format_args!("Unwired {} in {}", agent.name(), agent.folder.display()));
            removed.unwired.push(agent.id());
        }
    }
    let worktrees = hosting::agents(paths).await.into_iter().filter_map(|hosted| hosted.worktree);
    turn.stop().await?;
    // A damaged record must not stand in the way of a purge.
    let installation =
        Installation::find_either(paths).or_else(|error| if extent.data { Ok(None) } else { Err(error) })?;
    if let Some(mut installation) = installation {
        if let Some(service) = installation.service.take() {
            service.remove()?;
            report.done(format_args!("Removed the service {}", service.name));
        }
        if extent.data && installation.database_url.is_some() {
            report.warn("The sessions are in the database that you gave to --database-url; drop it to delete them");
        }
        if extent.data {
            forget_server(paths)?;
        }
        // The next setup wires them again.
        installation.answers.settled_agents.retain(|agent| !removed.unwired.contains(&agent.as_str()));
        Installation { uninstalled: true, ..installation }.save(paths)?;
    }
    binary::unlink(paths)?;
    remove_entries(&paths.root, &PROGRAM)?;
    let _ = fs::remove_dir(paths.root.join("bin"));

    if extent.data {
        finish_purge(paths)?;
        if has_data(paths) {
            fs::rename(paths.data(), paths.root.join(PURGING)).context("cannot delete the data")?;
            removed.data_deleted = true;
        }
        remove_entries(&paths.root, &RECORDINGS)?;
    }
    // One that KCAP_RUNTIME_DIR names may serve other installations.
    if paths.runtime == paths.root.join("runtime") {
        remove(&paths.runtime)?;
    }
    remove(&paths.run())?;
    if extent.data {
        remove_if_ours(&paths.root)?;
    }
    if extent.settings {
        remove_entries(&paths.config_dir, &SETTINGS)?;
        remove_if_ours(&paths.config_dir)?;
    }
    for folder in [&paths.root, &paths.config_dir] {
        // Fails, and should, if the folder is not empty.
        let _ = fs::remove_dir(folder);
    }
    removed.data_kept = has_data(paths);
    removed.kept =
        [&paths.root, &paths.config_dir, &paths.runtime].into_iter().filter(|left| left.exists()).cloned().collect();
    removed.kept.extend(worktrees.map(|worktree| PathBuf::from(worktree.path)).filter(|left| left.exists()));
    Ok(removed)
}

impl Removed {
    pub fn print(&self, report: Report) -> Result<()> {
        if report.json {
            return output::json(self);
        }
        report.done(if self.data_deleted { "kcap is removed, and its data deleted" } else { "kcap is removed" });
        self.kept.iter().for_each(|folder| report.note(format_args!("Left in place: {}", folder.display())));
        if self.data_kept {
            report.note("Your sessions are kept; `setup --local` of any kcap build brings them back");
        }
        if !self.unwired.is_empty() {
            report.note("Restart any agent that is running, so that it forgets the hooks");
        }
        Ok(())
    }
}

pub fn finish_purge(paths: &Paths) -> Result<()> {
    remove(&paths.root.join(PURGING))
}

/// Nothing is sent to its address again, where another program may come to listen.
fn forget_server(paths: &Paths) -> Result<()> {
    for scope in <kcap_api::status::Scope as strum::VariantArray>::VARIANTS {
        remove(&paths.token_file(*scope))?;
    }
    // With no token left, settings that cannot be read are harmless.
    if Config::load(paths).is_ok_and(|config| config.server_url.is_some()) {
        Config::edit(paths, |config| {
            config.remove("server_url");
            config.remove("allow_http");
            Ok(())
        })?;
    }
    Ok(())
}

fn remove_entries(folder: &Path, entries: &[&str]) -> Result<()> {
    entries.iter().try_for_each(|entry| remove(&folder.join(entry)))
}

fn remove_if_ours(folder: &Path) -> Result<()> {
    if folder.ends_with(OWN_FOLDER) { remove(folder) } else { Ok(()) }
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}
