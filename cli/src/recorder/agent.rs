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
    wiring::{Edits, Inspection, Ledger, Parts, Program, Site},
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    briefing::SKILLS,
    paths::{Paths, write_private},
};

#[derive(Clone)]
pub struct Agent {
    pub harness: &'static dyn Harness,
    pub folder: PathBuf,
}

/// Kept for as long as an agent is wired. The server may run without the variable that named its folder.
#[derive(Serialize, Deserialize)]
struct Enrolment {
    agent: String,
    folder: PathBuf,
    parts: Parts,
    label: Option<String>,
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
        Ok(Self::enrolled(paths)?.into_iter().map(|(agent, _)| agent).collect())
    }

    /// Those of them that are recorded, and do not only have kcap's tools.
    pub fn recorded(paths: &Paths) -> Result<Vec<Self>> {
        Ok(Self::enrolled(paths)?.into_iter().filter(|(_, known)| known.parts.hooks).map(|(agent, _)| agent).collect())
    }

    fn enrolled(paths: &Paths) -> Result<Vec<(Self, Enrolment)>> {
        let mut wired = Vec::new();
        for entry in fs::read_dir(Self::records(paths)).into_iter().flatten() {
            let file = entry?.path();
            if file.extension().is_some_and(|extension| extension == "json")
                && let Some(known) = load::<Enrolment>(&file)?
                && let Some(harness) = kcap_harness::by_id(&known.agent)
            {
                wired.push((Self { harness, folder: known.folder.clone() }, known));
            }
        }
        wired.sort_by(|(one, _), (other, _)| (one.id(), &one.folder).cmp(&(other.id(), &other.folder)));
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
        let is_on_path = |program: &&str| env::split_paths(&path).any(|folder| folder.join(program).is_file());
        self.harness.traces(&self.folder).iter().any(|trace| trace.exists())
            || self.harness.programs().iter().any(is_on_path)
    }

    pub fn catalog(&self) -> Catalog {
        Catalog::new(self.harness, &self.folder)
    }

    /// What was installed, if the agent is wired.
    pub fn parts(&self, paths: &Paths) -> Result<Option<Parts>> {
        Ok(self.enrolment(paths)?.map(|known| known.parts))
    }

    pub fn inspect_hooks(&self, paths: &Paths) -> Result<Inspection> {
        self.site(&program(paths)?).inspect_hooks()
    }

    pub fn has_server(&self, paths: &Paths) -> Result<bool> {
        self.site(&program(paths)?).has_server()
    }

    pub fn wiring(&self, paths: &Paths) -> Result<Wiring> {
        let hooks = self.inspect_hooks(paths)?;
        Ok(match self.parts(paths)? {
            Some(parts) if parts.hooks => hooks.wiring(),
            Some(_) => Wiring::ToolsOnly,
            // Settings that came from another machine have the hooks, but nothing here watches the folder.
            None if hooks.has_hooks => Wiring::Partial,
            None => Wiring::Unwired,
        })
    }

    /// Installs what was installed before, or else the hooks, the MCP server and the skills. Returns notes for the user.
    pub fn wire(&self, paths: &Paths) -> Result<Vec<String>> {
        self.wire_parts(paths, self.parts(paths)?.unwrap_or(Parts::USUAL))
    }

    /// Takes out everything that was put in, and stops live recording.
    pub fn unwire(&self, paths: &Paths) -> Result<()> {
        self.wire_parts(paths, Parts::NONE).map(drop)
    }

    /// Makes these the only parts that are installed. With the hooks, live recording starts.
    pub fn wire_parts(&self, paths: &Paths, parts: Parts) -> Result<Vec<String>> {
        let (program, known) = (program(paths)?, self.enrolment(paths)?);
        let was_recorded = known.as_ref().is_some_and(|known| known.parts.hooks);
        let (label, mut ledger) = known.map(|known| (known.label, known.ledger)).unwrap_or_default();
        let skills_of = |agent: &Self| agent.harness.wire().skills(&agent.site(&program));
        let (skills, mut sharers) = (skills_of(self), Self::enrolled(paths)?);
        sharers.iter().for_each(|(_, known)| ledger.share_folders(&known.ledger));
        sharers.retain(|(other, known)| other != self && known.parts.skills && skills_of(other) == skills);
        sharers.iter().for_each(|(_, known)| ledger.share_skills(&known.ledger, &skills));

        let mut edits = Edits::new(&mut ledger);
        self.site(&program).plan(parts, &mut edits)?;
        edits.skills(&skills, if parts.skills || !sharers.is_empty() { SKILLS } else { &[] })?;
        let (record, baseline) = (self.record(paths, "json"), self.record(paths, "baseline"));
        if parts.hooks && !(was_recorded && baseline.exists()) {
            let mut catalog = self.catalog();
            catalog.scan();
            let transcripts = catalog.sources().filter(|source| source.kind == SourceKind::Transcript);
            save(&baseline, &Baseline(transcripts.map(Baseline::mark).collect()))?;
        }
        let notes = edits.apply()?;
        if parts.hooks {
            delete(&self.refusal(paths))?;
        } else {
            self.decline(paths)?;
        }
        if parts == Parts::NONE {
            delete(&record)?;
        } else {
            save(&record, &Enrolment { agent: self.id().into(), folder: self.folder.clone(), parts, label, ledger })?;
        }
        if !parts.hooks {
            delete(&baseline)?;
        }
        Ok(notes)
    }

    /// Notes that the user does not want it recorded. It may still run our hook: it has it loaded, or runs another's.
    pub fn decline(&self, paths: &Paths) -> Result<()> {
        if paths.root.is_dir() { write_private(&self.refusal(paths), "") } else { Ok(()) }
    }

    pub fn is_declined(&self, paths: &Paths) -> bool {
        self.refusal(paths).exists()
    }

    /// One for all of the agent's folders, since a hook does not say which it is from.
    fn refusal(&self, paths: &Paths) -> PathBuf {
        Self::records(paths).join(format!("{}.declined", self.id()))
    }

    /// What the user calls this folder: a name that they gave it, or else its own.
    pub fn label(&self, paths: &Paths) -> Result<String> {
        let own = || self.folder.file_name().unwrap_or_default().to_string_lossy().trim_start_matches('.').to_owned();
        Ok(self.enrolment(paths)?.and_then(|known| known.label).unwrap_or_else(own))
    }

    pub fn set_label(&self, paths: &Paths, label: &str) -> Result<()> {
        let known = self.enrolment(paths)?.with_context(|| format!("{} is not wired", self.folder.display()))?;
        save(&self.record(paths, "json"), &Enrolment { label: Some(label.to_owned()), ..known })
    }

    /// Names this folder among the agent's others, for good.
    pub fn account_id(&self) -> String {
        format!("{:016x}", xxh3_64(self.folder.components().as_path().as_os_str().as_encoded_bytes()))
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

    fn site<'a>(&'a self, program: &'a Program) -> Site<'a> {
        Site { harness: self.harness, folder: &self.folder, program }
    }

    fn enrolment(&self, paths: &Paths) -> Result<Option<Enrolment>> {
        load(&self.record(paths, "json"))
    }

    fn record(&self, paths: &Paths, kind: &str) -> PathBuf {
        Self::records(paths).join(format!("{}-{}.{kind}", self.id(), self.account_id()))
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

fn delete(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        deleted => deleted.with_context(|| format!("cannot delete {}", file.display())),
    }
}
