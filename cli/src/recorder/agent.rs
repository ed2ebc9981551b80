//! An agent on this machine, and what kcap remembers of wiring it.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kcap_api::ingest::SourceKind;
use kcap_harness::{
    Catalog, Harness, Source, Wiring,
    wiring::{Edits, Ledger, Program, Wire},
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::paths::{Paths, write_private};

/// The name and `SKILL.md` of each skill that is installed with the hooks.
const SKILLS: &[(&str, &str)] = &[];

#[derive(Clone)]
pub struct Agent {
    pub harness: &'static dyn Harness,
    pub folder: PathBuf,
}

/// Kept for as long as an agent is wired. The server may run without the variable that named its folder.
#[derive(Default, Serialize, Deserialize)]
struct Enrolment {
    agent: String,
    folder: PathBuf,
    ledger: Ledger,
}

/// The transcripts that live recording leaves alone until they grow: those from before wiring, and excluded ones.
#[derive(Default, Serialize, Deserialize)]
pub struct Baseline(BTreeSet<u64>);

impl Baseline {
    /// Stays the same when a transcript is touched, or moved to another folder.
    pub fn mark(transcript: &Source) -> u64 {
        xxh3_64_with_seed(transcript.thread.as_bytes(), transcript.extent)
    }

    pub fn holds(&self, transcript: &Source) -> bool {
        self.0.contains(&Self::mark(transcript))
    }
}

impl Agent {
    /// Every agent that kcap knows, each in the folder that the environment names.
    pub fn all(paths: &Paths) -> Vec<Self> {
        kcap_harness::ALL.iter().map(|&harness| Self { harness, folder: harness.folder(&paths.home) }).collect()
    }

    /// The agents that were wired, each in the folder that it had then.
    pub fn wired(paths: &Paths) -> Result<Vec<Self>> {
        let mut wired = Vec::new();
        for entry in fs::read_dir(Self::records(paths)).into_iter().flatten() {
            let file = entry?.path();
            if file.extension().is_some_and(|extension| extension == "json")
                && let Some(Enrolment { agent, folder, .. }) = load(&file)?
                && let Some(harness) = kcap_harness::by_id(&agent)
            {
                wired.push(Self { harness, folder });
            }
        }
        Ok(wired)
    }

    /// [`Self::all`], and those that were wired in other folders.
    pub fn everywhere(paths: &Paths) -> Result<Vec<Self>> {
        let (mut all, mut wired) = (Self::all(paths), Self::wired(paths)?);
        wired.retain(|agent| !all.contains(agent));
        all.append(&mut wired);
        Ok(all)
    }

    /// The folder of what is remembered.
    pub(super) fn records(paths: &Paths) -> PathBuf {
        paths.root.join("wired")
    }

    pub fn id(&self) -> &'static str {
        self.harness.id()
    }

    pub fn name(&self) -> &'static str {
        self.harness.name()
    }

    /// Whether it has run here, or its program is on the `PATH`.
    pub fn detected(&self) -> bool {
        let path = env::var_os("PATH").unwrap_or_default();
        self.folder.is_dir() || env::split_paths(&path).any(|folder| folder.join(self.id()).is_file())
    }

    pub fn can_wire(&self) -> bool {
        self.harness.wire().is_some()
    }

    pub fn catalog(&self) -> Catalog {
        Catalog::new(self.harness, &self.folder)
    }

    pub fn wiring(&self, paths: &Paths) -> Result<Wiring> {
        let Some(wire) = self.harness.wire() else { return Ok(Wiring::Unwired) };
        Ok(match wire.state(&self.folder, &program(paths)?)? {
            // Settings that came from another machine have the hooks, but nothing here watches the folder.
            Wiring::Wired if !self.record(paths, "json").exists() => Wiring::Partial,
            state => state,
        })
    }

    /// Installs the hooks, the MCP server and the skills, and starts live recording. Returns notes for the user.
    pub fn wire(&self, paths: &Paths) -> Result<Vec<String>> {
        let (wire, record) = (self.wire_rules()?, self.record(paths, "json"));
        let known: Option<Enrolment> = load(&record)?;
        let is_first = known.is_none();
        let mut ledger = known.unwrap_or_default().ledger;
        let mut edits = Edits::new(&mut ledger);
        wire.install(&self.folder, &program(paths)?, &mut edits)?;
        edits.skills(&wire.skills(&self.folder), SKILLS)?;
        if is_first || !self.record(paths, "baseline").exists() {
            let mut catalog = self.catalog();
            catalog.scan();
            let transcripts = catalog.sources().filter(|source| source.kind == SourceKind::Transcript);
            save(&self.record(paths, "baseline"), &Baseline(transcripts.map(Baseline::mark).collect()))?;
        }
        let notes = edits.apply()?;
        save(&record, &Enrolment { agent: self.id().into(), folder: self.folder.clone(), ledger })?;
        Ok(notes)
    }

    /// Takes out everything that [`Self::wire`] put in, and stops live recording.
    pub fn unwire(&self, paths: &Paths) -> Result<()> {
        let wire = self.wire_rules()?;
        let mut ledger = load::<Enrolment>(&self.record(paths, "json"))?.unwrap_or_default().ledger;
        let mut edits = Edits::new(&mut ledger);
        wire.remove(&self.folder, &program(paths)?, &mut edits)?;
        edits.skills(&wire.skills(&self.folder), &[])?;
        edits.apply()?;
        for file in ["json", "baseline"].map(|kind| self.record(paths, kind)).iter().filter(|file| file.exists()) {
            fs::remove_file(file).with_context(|| format!("cannot delete {}", file.display()))?;
        }
        Ok(())
    }

    pub(super) fn baseline(&self, paths: &Paths) -> Result<Option<Baseline>> {
        load(&self.record(paths, "baseline"))
    }

    /// Adds [`Baseline::mark`]s, if the agent is still wired.
    pub(super) fn extend_baseline(&self, paths: &Paths, marks: impl Iterator<Item = u64>) -> Result<()> {
        let Some(mut baseline) = self.baseline(paths)? else { return Ok(()) };
        baseline.0.extend(marks);
        save(&self.record(paths, "baseline"), &baseline)
    }

    fn wire_rules(&self) -> Result<&'static dyn Wire> {
        let advice = || format!("{} cannot be recorded live; use `kcap import --{} --all`", self.name(), self.id());
        self.harness.wire().with_context(advice)
    }

    fn record(&self, paths: &Paths, kind: &str) -> PathBuf {
        let folder = xxh3_64(self.folder.components().as_path().as_os_str().as_encoded_bytes());
        Self::records(paths).join(format!("{}-{folder:016x}.{kind}", self.id()))
    }
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id() && self.folder == other.folder
    }
}

fn program(paths: &Paths) -> Result<Program> {
    let text = |path: &Path| {
        path.to_str().map(str::to_owned).with_context(|| format!("{} is not UTF-8; install elsewhere", path.display()))
    };
    let mut env = BTreeMap::new();
    for (variable, folder, default) in [
        ("KCAP_CONFIG_DIR", &paths.config_dir, ".config/kcap-local"),
        ("KCAP_LOCAL_ROOT", &paths.root, ".local/share/kcap-local"),
    ] {
        if *folder != paths.home.join(default) {
            env.insert(variable.to_owned(), text(folder)?);
        }
    }
    Ok(Program { binary: text(&paths.binary())?, env, home: paths.home.clone() })
}

fn load<T: for<'a> Deserialize<'a>>(file: &Path) -> Result<Option<T>> {
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => (bytes.map_err(anyhow::Error::from).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)))
            .with_context(|| format!("cannot read {}; delete it and run `kcap plugin install`", file.display())),
    }
}

fn save(file: &Path, value: &impl Serialize) -> Result<()> {
    write_private(file, serde_json::to_vec(value)?)
}
