//! Rewrites a recorded folder to where it is now.

use std::path::{Path, PathBuf};

use super::rules::expand;
use crate::config::Remap;

pub const WILDCARD: &str = "*";

/// Applies the rule that matches most of `folder`, once. A literal rule beats a wildcard that reaches as far.
pub fn apply(rules: &[Remap], home: &Path, folder: &Path) -> PathBuf {
    let matching = rules.iter().filter_map(|rule| {
        let from = expand(&rule.from, home);
        let mut parts = folder.iter();
        let matches = from.iter().all(|wanted| parts.next().is_some_and(|part| wanted == WILDCARD || wanted == part));
        let rank = (from.iter().count(), from.iter().all(|part| part != WILDCARD));
        matches.then(|| (rank, expand(&rule.to, home).iter().chain(parts).collect::<PathBuf>()))
    });
    matching.max_by_key(|(rank, _)| *rank).map_or_else(|| folder.to_owned(), |(_, moved)| moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_that_matches_most_wins_and_only_on_a_boundary() {
        let rules =
            [("~/app/trees/keep", "/kept"), ("~/app/trees/*", "~/app"), ("~/app", "/new"), ("/new", "/chained")]
                .map(|(from, to)| Remap { from: from.into(), to: to.into() });
        for (folder, moved) in [
            ("/h/app/trees/one/src", "/h/app/src"),
            ("/h/app/trees/keep/src", "/kept/src"),
            ("/h/app/trees", "/new/trees"),
            ("/h/app", "/new"),
            ("/h/app-cli", "/h/app-cli"),
        ] {
            assert_eq!(apply(&rules, Path::new("/h"), Path::new(folder)).to_str(), Some(moved));
        }
    }
}
