//! `kcap local backup` and `restore`.

use std::{
    fs::{self, File},
    io::{BufReader, Seek},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use kcap_api::{Time, status::Scope, text::counted};
use kcap_server::custody::{
    backup::{self, Manifest, Migrate},
    snapshots,
};
use reqwest::Method;
use serde_json::json;

use crate::{
    installation::{
        Installation, condition,
        database::Database,
        lifecycle::{RunFiles, Turn},
        report::Report,
        upgrade::Build,
    },
    output,
    paths::{Paths, create_private_dir},
    show::{self, ask},
};

#[derive(clap::Args)]
#[command(after_help = "Recording goes on meanwhile. The file holds every session unencrypted, and no token or key.")]
pub struct Backup {
    /// The file to write, or a folder for kcap-DATE.kcap. An earlier backup of that name is replaced once the new one is verified
    file: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Backup {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        let is_folder = self.file.is_dir() || self.file.as_os_str().as_encoded_bytes().ends_with(b"/");
        let file = if is_folder { self.file.join(format!("kcap-{}.kcap", show::date(Time::now()))) } else { self.file };
        if file.exists() {
            let is_backup = File::open(&file).is_ok_and(backup::is_backup);
            ensure!(is_backup, "{} exists and is not a backup; name another file", file.display());
        }
        let (turn, installation) = Turn::with_installation(paths).await?;
        // Only the last folder is made, so that a backup meant for a disk that is not mounted does not land on this one.
        if let Some(folder) = std::path::absolute(&file)?.parent().filter(|folder| !folder.exists()) {
            ensure!(
                folder.parent().is_some_and(Path::exists),
                "there is no folder {}; create it first",
                folder.display()
            );
            create_private_dir(folder)?;
        }
        let mut database = Database::beside_server(&turn, &installation).await?;
        let manifest = show::busy("Backing up", database.back_up(&file)).await;
        database.close().await?;
        describe("Wrote and verified", &file, &manifest?, self.json)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Sessions and secrets that were removed here since the backup stay removed, and this \
                        installation's tokens stay valid. If it fails, nothing changes.")]
pub struct Restore {
    /// A file that `kcap local backup` wrote, here or on any other installation
    file: PathBuf,
    /// Agree that it replaces everything this installation holds
    #[arg(long, short)]
    yes: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Restore {
    pub async fn run(self, paths: &Paths) -> Result<ExitCode> {
        Installation::load(paths)?;
        // Opened now, because it may be the very snapshot that is replaced below.
        let (file, manifest) = checked(&self.file)?;
        if !self.yes {
            let (sessions, taken) = (counted(manifest.sessions, "session"), show::moment(manifest.taken_at));
            ask::consent(&format!("Replace everything that kcap holds with the {sessions} of {taken}?"), "--yes")?;
        }
        let (turn, installation) = Turn::with_installation(paths).await?;
        if paths.binary().exists() {
            let is_alike = Build::of(&paths.binary())?.schema == Build::running().schema;
            ensure!(is_alike, "this is not the installed build; restore with {}", paths.binary().display());
        }
        let was_running = RunFiles::of(paths).server_is_running() && paths.binary().exists();
        let mut database = Database::alone(&turn, &installation).await?;
        let restored = replace(paths, &mut database, file).await.context("nothing was restored");
        let mut resumed = database.close().await;
        if was_running && resumed.is_ok() {
            resumed = turn.start(&installation).await;
        }
        restored.and(resumed)?;
        drop(turn);
        if was_running {
            let client = condition::client(paths, &installation, Scope::Owner)?;
            let indexed = client.send(client.request(Method::POST, &["api", "ingest", "settle"]));
            let indexed = show::busy("Indexing; after Ctrl-C the server carries on", indexed).await;
            indexed.context("the backup is restored, but search is not ready; see `kcap local status`")?;
        }
        show::note("`kcap import --all` brings in what came after the backup");
        describe("Restored", &self.file, &manifest, self.json)
    }
}

async fn replace(paths: &Paths, database: &mut Database, backup: File) -> Result<()> {
    let snapshot = snapshots::folder(&paths.root).join("before-restore.kcap");
    // An earlier snapshot stays until this restore has worked, in case it is what is being restored.
    let draft = snapshot.with_extension("new");
    create_private_dir(&snapshots::folder(&paths.root))?;
    // A damaged database is the best of reasons to restore.
    let saved = show::busy("Taking a snapshot", database.back_up(&draft)).await.inspect_err(|error| {
        show::note(format_args!("No snapshot of the present data could be taken: {error:#}"));
    });
    show::busy("Restoring", database.restore(backup, Migrate::ToThisBuild)).await?;
    if saved.is_ok() {
        fs::rename(&draft, &snapshot)?;
        show::note(format_args!("What was here before is in {}", snapshot.display()));
    }
    Ok(())
}

/// The file, at its start, once every byte of it has been checked.
pub fn checked(path: &Path) -> Result<(File, Manifest)> {
    let check = || {
        let mut file = File::open(path)?;
        let manifest = backup::check(BufReader::new(&file))?;
        file.rewind()?;
        anyhow::Ok((file, manifest))
    };
    check().with_context(|| format!("cannot use {}", path.display()))
}

pub fn describe(deed: &str, file: &Path, manifest: &Manifest, as_json: bool) -> Result<ExitCode> {
    let Manifest { version, taken_at, sessions, .. } = manifest;
    let bytes = file.metadata().map(|file| file.len()).unwrap_or_default();
    if as_json {
        output::json(
            &json!({ "file": file, "bytes": bytes, "sessions": sessions, "taken_at": taken_at, "version": version }),
        )?;
    } else {
        let (sessions, taken, size) =
            (counted(*sessions, "session"), show::moment(*taken_at), indicatif::DecimalBytes(bytes));
        Report { json: false }.done(format_args!("{deed} {}: {sessions} as of {taken}, {size}", file.display()));
    }
    Ok(ExitCode::SUCCESS)
}
