//! What `kcap import` asks on a terminal.

use std::collections::BTreeMap;

use anyhow::Result;
use kcap_api::text::{counted, one_line};

use crate::{
    recorder::import::{Discovery, Plan, Selection},
    show::ask,
};

const PROJECTS_SHOWN: usize = 8;

enum Choice<'a> {
    Owner(&'a str),
    Repo(&'a str),
    Folder(&'a str),
}

/// Has the user choose a scope. Returns false if they choose none.
pub fn pick(found: &Discovery, owners_only: bool, selection: &mut Selection) -> Result<bool> {
    if found.total.sessions == 0 {
        eprintln!("No sessions were found.");
        return Ok(false);
    }
    let everything = format!("Everything ({})", counted(found.total.sessions, "session"));
    let ways = [everything, "Some owners".into(), "Some repositories and folders".into()];
    let way = if owners_only { 1 } else { ask::choose("Import what?", &ways, 0)? };
    let choices: Vec<(Choice, usize)> = match way {
        0 => return Ok(true),
        1 => {
            let mut owners: BTreeMap<&str, usize> = BTreeMap::new();
            for repository in found.repositories.iter().filter(|repository| !repository.repo.starts_with("local~")) {
                let (owner, _) = repository.repo.rsplit_once('/').unwrap_or_default();
                *owners.entry(owner).or_default() += repository.counts.sessions;
            }
            owners.into_iter().map(|(owner, sessions)| (Choice::Owner(owner), sessions)).collect()
        }
        _ => {
            let repos = found.repositories.iter().map(|one| (Choice::Repo(&one.repo), one.counts.sessions));
            let folders = found.unmatched_folders.iter();
            repos
                .chain(folders.filter_map(|one| Some((Choice::Folder(one.folder.as_ref()?), one.counts.sessions))))
                .collect()
        }
    };
    if choices.is_empty() {
        eprintln!("There is none to choose from.");
        return Ok(false);
    }
    let labels = choices.iter().map(|(choice, sessions)| {
        let (Choice::Owner(name) | Choice::Repo(name) | Choice::Folder(name)) = choice;
        (format!("{} ({sessions})", one_line(name, 100)), false)
    });
    for at in ask::tick("Import which?", labels)? {
        match choices[at].0 {
            Choice::Owner(owner) => selection.owners.push(owner.into()),
            Choice::Repo(repo) => selection.repos.push(repo.into()),
            Choice::Folder(folder) => selection.folders.push(folder.into()),
        }
    }
    Ok(selection.has_scope())
}

/// Offers the excluded sessions, shows what would be sent, and asks whether to go on.
pub fn confirm(plan: &mut Plan) -> Result<bool> {
    for (exclusion, sessions) in plan.exclusions() {
        let question = format!("Include {} {}?", counted(sessions, "session"), one_line(&exclusion.to_string(), 200));
        if ask::confirm(&question, false)? {
            plan.include(&exclusion);
        }
    }
    let mut projects: Vec<_> = plan.projects().into_iter().collect();
    if projects.is_empty() {
        return Ok(true);
    }
    projects.sort_by_key(|&(_, sessions)| std::cmp::Reverse(sessions));
    for (name, sessions) in projects.iter().take(PROJECTS_SHOWN) {
        eprintln!("{sessions:>6}  {}", one_line(name, 100));
    }
    if projects.len() > PROJECTS_SHOWN {
        eprintln!("        and {} more", projects.len() - PROJECTS_SHOWN);
    }
    let total: usize = projects.iter().map(|(_, sessions)| sessions).sum();
    Ok(ask::confirm(&format!("Import {}?", counted(total, "session")), true)?)
}
