//! The names that trackers give to work, as people type them and as branches and titles hold them.

use std::collections::HashSet;

use kcap_api::{Repo, text::one_line};
use regex::regex;

use crate::{ApiError, Result};

/// Words that take a number, and are no tracker's project.
#[rustfmt::skip]
const NOT_PROJECTS: &[&str] = &[
    "AES", "BUG", "BUGFIX", "CVE", "CWE", "ES", "FEAT", "FEATURE", "FIX", "GH", "GPT", "HOTFIX", "HTTP", "ISO", "ISSUE",
    "PATCH", "PEP", "PHASE", "PR", "RC", "RELEASE", "RFC", "RSA", "SHA", "SPRINT", "STEP", "TLS", "UTF", "WIP",
];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Key {
    /// `ABC-12`, in capitals.
    Tracker(String),
    Issue(Repo, i32),
    Pull(Repo, i32),
}

impl Key {
    /// As it is stored and shown.
    pub fn name(&self) -> String {
        match self {
            Self::Tracker(key) => key.clone(),
            Self::Issue(repo, number) => format!("{}/{}#{number}", repo.owner, repo.name).to_lowercase(),
            Self::Pull(repo, number) => format!("{}/{}!{number}", repo.owner, repo.name).to_lowercase(),
        }
    }

    /// `here` is the repository that a bare number is in.
    pub fn parse(typed: &str, here: Option<&Repo>) -> Result<Self> {
        let typed = typed.trim();
        let tracker =
            regex!(r"^(?:https?://[^ ]+/(?:browse|issue)/)?([A-Za-z][A-Za-z0-9]{1,9}-[0-9]{1,9})(?:[/?#].*)?$");
        if let Some(found) = tracker.captures(typed) {
            return Ok(Self::Tracker(found[1].to_ascii_uppercase()));
        }
        let url = regex!(
            r"^https?://[^/]+/(?<owner>[!-~]{1,200}?)/(?<name>[^/ ]{1,100}?)(?:/-)?/(?<mark>issues|pull|merge_requests)/(?<number>[0-9]{1,9})(?:[/?#].*)?$"
        );
        let short = regex!(
            r"^(?:(?<owner>[!-~]{1,200})/(?<name>[^/ #!]{1,100})(?<mark>[#!])|(?<bare>[#!])?)(?<number>[0-9]{1,9})$"
        );
        let Some(found) = url.captures(typed).or_else(|| short.captures(typed)) else {
            return Err(ApiError::bad_request(format!(
                "{:?} names no issue; write ABC-12, #12, owner/repo#12 or the issue's URL",
                one_line(typed, 60)
            )));
        };
        let named = found.name("owner").map(|owner| Repo::new(owner.as_str(), &found["name"]));
        let repo = named.or_else(|| here.cloned()).ok_or_else(|| {
            ApiError::bad_request(
                "this session is in no repository, so name one: owner/repo#12, or owner/repo!12 for a pull request",
            )
        })?;
        let number = found["number"].parse().map_err(ApiError::internal)?;
        Ok(match found.name("mark").or(found.name("bare")).map(|mark| mark.as_str()) {
            Some("!" | "pull" | "merge_requests") => Self::Pull(repo, number),
            _ => Self::Issue(repo, number),
        })
    }

    /// The issues that a branch is named after.
    pub fn in_branch(branch: &str, repo: Option<&Repo>, projects: &HashSet<String>) -> Vec<Self> {
        let numbered =
            regex!(r"(?:^|/)(?:(?i:issues?|gh)[-_/]?([1-9][0-9]{0,8})(?:$|[-_/])|([1-9][0-9]{0,8})[-_][A-Za-z])");
        let number = numbered.captures(branch).and_then(|found| match found.get(1) {
            Some(number) => number.as_str().parse().ok(),
            None => found[2].parse().ok().filter(|number| !(2000..2100).contains(number)),
        });
        let trackers = Self::trackers(branch, projects);
        if trackers.is_empty() {
            repo.cloned().zip(number).map(|(repo, number)| Self::Issue(repo, number)).into_iter().collect()
        } else {
            trackers
        }
    }

    /// The issues that a pull request's title says it is for.
    pub fn in_title(title: &str, repo: &Repo, projects: &HashSet<String>) -> Vec<Self> {
        let closing = regex!(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? #([1-9][0-9]{0,8})\b");
        let issues =
            closing.captures_iter(title).filter_map(|found| Some(Self::Issue(repo.clone(), found[1].parse().ok()?)));
        Self::trackers(title, projects).into_iter().chain(issues).collect()
    }

    /// In lower case a key looks like `react-18`, so it counts only if its project is one of `projects`.
    fn trackers(text: &str, projects: &HashSet<String>) -> Vec<Self> {
        let candidates = regex!(r"([A-Za-z0-9]+)-([1-9][0-9]*)((?:\.[0-9]|[A-Za-z])?)").captures_iter(text);
        let keys = candidates.filter_map(|found| {
            let (_, [written, number, rest]) = found.extract();
            let project = written.to_ascii_uppercase();
            let is_shaped =
                (2..=10).contains(&project.len()) && project.starts_with(char::is_alphabetic) && number.len() <= 9;
            let is_project = projects.contains(&project) || written == project && !NOT_PROJECTS.contains(&written);
            (is_shaped && is_project && rest.is_empty()).then(|| Self::Tracker(format!("{project}-{number}")))
        });
        keys.collect()
    }
}
