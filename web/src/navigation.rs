//! The sidebar's links.

use strum::VariantArray;

use crate::features;

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, VariantArray)]
pub enum Group {
    /// What is going on, and what to do. It has no heading.
    Now,
    History,
    Knowledge,
    Analysis,
}

#[derive(Debug, Clone, Copy)]
pub struct Link {
    pub group: Group,
    pub label: &'static str,
    /// The link is marked as current on every page at or under this path.
    pub path: &'static str,
    /// A symbol of `templates/icons.html`.
    pub icon: &'static str,
}

const OWN: &[Link] = &[
    Link { group: Group::Now, label: "Home", path: "/", icon: "home" },
    Link { group: Group::History, label: "Sessions", path: "/sessions", icon: "sessions" },
    Link { group: Group::History, label: "Repositories", path: "/repositories", icon: "repo" },
    Link { group: Group::Analysis, label: "Usage", path: "/usage", icon: "usage" },
];

impl Link {
    pub(crate) fn covers(&self, path: &str) -> bool {
        path.strip_prefix(self.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

pub(crate) fn groups() -> Vec<(Group, Vec<&'static Link>)> {
    let all = || OWN.iter().chain(features::LINKS.iter().copied().flatten());
    let groups = Group::VARIANTS.iter().map(|&group| (group, all().filter(|link| link.group == group).collect()));
    groups.filter(|(_, links): &(_, Vec<_>)| !links.is_empty()).collect()
}
