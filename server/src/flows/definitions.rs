//! The kinds of review: those that are built in, and the user's `flows/*.yaml`.
//!
//! A repository defines none. The agent under review can write there, and so could set its own reviewer's orders.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use jiff::SignedDuration;
use kcap_api::{
    Vendor,
    flows::{Catalog, Definition, Workspace},
    text::one_line,
};
use serde::Deserialize;

use super::restraint::REVIEWERS;
use crate::{ApiError, App, Result};

const BUILT_IN: [(&str, &str); 3] = [
    ("code-review", include_str!("builtin/code-review.yaml")),
    ("doc-review", include_str!("builtin/doc-review.yaml")),
    ("spec-review", include_str!("builtin/spec-review.yaml")),
];
const USUAL_ROUNDS: usize = 5;
const MOST_ROUNDS: usize = 20;
const USUAL_SECONDS: u64 = 20 * 60;
const MOST_SECONDS: i64 = 4 * 3600;

/// A file that is named after a built-in definition gives only what it changes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    description: Option<String>,
    guide: Option<String>,
    instructions: Option<String>,
    workspace: Option<String>,
    reviewers: Option<Vec<String>>,
    rounds: Option<usize>,
    timeout: Option<String>,
}

fn blank(id: &str) -> Definition {
    Definition {
        id: id.into(),
        description: String::new(),
        guide: String::new(),
        instructions: String::new(),
        workspace: Workspace::default(),
        reviewers: Vec::new(),
        rounds: USUAL_ROUNDS,
        timeout_seconds: USUAL_SECONDS,
        file: None,
    }
}

fn parse(yaml: &str, mut definition: Definition) -> Result<Definition, String> {
    let file: Option<File> =
        serde_saphyr::from_str(yaml).map_err(|error| one_line(&error.without_snippet().to_string(), 300))?;
    let file = file.filter(|file| file.version == 1).ok_or("it must have `version: 1`")?;
    for (field, text) in [
        (&mut definition.description, file.description),
        (&mut definition.guide, file.guide),
        (&mut definition.instructions, file.instructions),
    ] {
        *field = text.map_or_else(|| field.clone(), |text| text.trim().into());
    }
    if definition.description.is_empty() || definition.instructions.is_empty() {
        return Err("it needs a `description` and `instructions`".into());
    }
    if let Some(workspace) = file.workspace {
        definition.workspace = workspace.parse().map_err(|_| "`workspace` must be changes, files or none")?;
    }
    if let Some(reviewers) = file.reviewers {
        definition.reviewers = reviewers.iter().map(|name| reviewer(name)).collect::<Result<_, _>>()?;
    }
    definition.rounds = file.rounds.unwrap_or(definition.rounds);
    if !(1..=MOST_ROUNDS).contains(&definition.rounds) {
        return Err(format!("`rounds` must be from 1 to {MOST_ROUNDS}"));
    }
    if let Some(timeout) = file.timeout {
        let seconds = timeout.parse::<SignedDuration>().map(|timeout| timeout.as_secs()).ok();
        let seconds = seconds.filter(|seconds| (1..=MOST_SECONDS).contains(seconds));
        definition.timeout_seconds = seconds.ok_or("`timeout` must be a length of time such as 20m, up to 4h")? as u64;
    }
    Ok(definition)
}

fn reviewer(name: &str) -> Result<Vendor, String> {
    let known =
        REVIEWERS.iter().find(|known| known.eq_ignore_ascii_case(name.trim())).and_then(|known| known.parse().ok());
    known.ok_or_else(|| format!("`{}` cannot review; choose from {}", one_line(name, 40), REVIEWERS.join(", ")))
}

fn read(file: &Path, id: &str, under: Definition) -> Result<Definition, String> {
    if id.len() > 60 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Err("its name must be up to 60 letters, digits, dashes and underscores".into());
    }
    let yaml = kcap_policy::read(file).map_err(|invalid| invalid.to_string())?.ok_or("it is a link to nothing")?;
    Ok(Definition { file: Some(file.to_string_lossy().into_owned()), ..parse(&yaml, under)? })
}

/// The user's files, by the id that their names give.
fn files(app: &App) -> BTreeMap<String, Vec<PathBuf>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for entry in fs::read_dir(app.settings.config_file.with_file_name("flows")).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if let Some(id) = name.strip_suffix(".yaml").or(name.strip_suffix(".yml")).filter(|_| !name.starts_with('.')) {
            files.entry(id.to_owned()).or_default().push(entry.path());
        }
    }
    files
}

/// A bad file takes its id out of use. Falling back on the built-in one could send work to a reviewer that it rules out.
fn all(app: &App) -> BTreeMap<String, Result<Definition, String>> {
    let mut all: BTreeMap<_, _> = BUILT_IN.map(|(id, yaml)| (id.to_owned(), parse(yaml, blank(id)))).into();
    for (id, files) in files(app) {
        let under = all.remove(&id).and_then(Result::ok).unwrap_or_else(|| blank(&id));
        let definition = match &files[..] {
            [file] => read(file, &id, under),
            _ => Err(format!("another file defines {id} too; keep one")),
        };
        all.insert(id, definition.map_err(|why| one_line(&format!("{} is not valid: {why}", files[0].display()), 800)));
    }
    all
}

pub fn catalog(app: &App) -> Catalog {
    let mut catalog = Catalog::default();
    for definition in all(app).into_values() {
        match definition {
            Ok(definition) => catalog.definitions.push(definition),
            Err(problem) => catalog.problems.push(problem),
        }
    }
    catalog
}

pub(super) fn find(app: &App, id: &str) -> Result<Definition> {
    let mut all = all(app);
    let found = all.remove(&id.trim().to_lowercase()).ok_or_else(|| {
        let ids: Vec<_> = all.keys().map(String::as_str).collect();
        ApiError::not_found(format!("there is no flow called {}; choose from {}", one_line(id, 60), ids.join(", ")))
    });
    found?.map_err(ApiError::bad_request)
}
