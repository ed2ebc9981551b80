//! The patterns of a rule: for a name, a command's words, and a path.

use std::path::Path;

use globset::{Glob, GlobBuilder};

use crate::shell::base_name;

/// Whether `items` is `pattern` with any run of items in place of each star. Takes at most the product of their lengths.
fn fits<P, T>(pattern: &[P], items: &[T], is_star: impl Fn(&P) -> bool, same: impl Fn(&P, &T) -> bool) -> bool {
    let (mut part, mut item, mut retry) = (0, 0, None);
    while item < items.len() {
        match (pattern.get(part), retry) {
            (Some(star), _) if is_star(star) => {
                part += 1;
                retry = Some((part, item));
            }
            (Some(one), _) if same(one, &items[item]) => (part, item) = (part + 1, item + 1),
            (_, Some((after_star, from))) => {
                (part, item) = (after_star, from + 1);
                retry = Some((part, item));
            }
            _ => return false,
        }
    }
    pattern[part..].iter().all(is_star)
}

/// `*` stands for any text and `?` for one character.
pub fn name_fits(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern == name;
    }
    let [pattern, name] = [pattern, name].map(|text| text.chars().collect::<Vec<_>>());
    fits(&pattern, &name, |c| *c == '*', |wanted, c| wanted == c || *wanted == '?')
}

#[derive(Debug, Clone)]
pub struct CommandPattern(Vec<String>);

impl CommandPattern {
    pub fn new(text: &str) -> Result<Self, String> {
        if let Some(operator) =
            text.split_whitespace().find(|word| matches!(*word, "|" | "||" | "&&" | ";" | "&" | ">" | ">>" | "<"))
        {
            return Err(format!("a pattern matches the words of one command, so it cannot hold `{operator}`"));
        }
        match shlex::split(text) {
            Some(words) if !words.is_empty() => Ok(Self(words)),
            Some(_) => Err("a command pattern is empty".into()),
            None => Err("a command pattern has a quote that is not closed".into()),
        }
    }

    /// Word for word, to the end. Only a last bare `*` stands for any number of words.
    pub fn covers(&self, words: &[String]) -> bool {
        let (fixed, is_open) = match self.0.split_last() {
            Some((last, fixed)) if last == "*" => (fixed, true),
            _ => (&self.0[..], false),
        };
        (words.len() == fixed.len() || is_open && words.len() > fixed.len())
            && fixed.iter().zip(words).all(|(pattern, word)| name_fits(pattern, word))
    }

    /// Anywhere among the words. Each bare `*` stands for any number of them, and the program may have a folder.
    pub fn occurs_in(&self, words: &[String]) -> bool {
        let parts: Vec<_> =
            ["*"].into_iter().chain(self.0.iter().map(|part| &**part)).chain(["*"]).enumerate().collect();
        let same = |(place, part): &(usize, &str), word: &String| {
            name_fits(part, word) || *place == 1 && name_fits(part, base_name(word))
        };
        fits(&parts, words, |(_, part)| *part == "*", same)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Anchor {
    Root,
    Home,
    Project,
    /// A bare file name, in any folder.
    Name,
}

#[derive(Debug, Clone)]
pub struct PathPattern {
    anchor: Anchor,
    glob: Glob,
    /// Compiling costs more than the rest of a hook, so it waits until a path is to be matched.
    matcher: std::sync::OnceLock<globset::GlobMatcher>,
}

impl PathPattern {
    /// A pattern that `restricts` ignores letter case, as a Mac's disk does.
    pub fn new(text: &str, restricts: bool) -> Result<Self, String> {
        let starts = [("/", Anchor::Root), ("~/", Anchor::Home), ("./", Anchor::Project)];
        let (rest, anchor) =
            match starts.into_iter().find_map(|(start, anchor)| Some((text.strip_prefix(start)?, anchor))) {
                Some(found) => found,
                None if text.starts_with("**/") || !text.trim_end_matches('/').contains('/') => (text, Anchor::Name),
                None => (text, Anchor::Project),
            };
        if text.is_empty() || rest.split('/').any(|part| part == "..") {
            return Err("a path pattern cannot be empty or hold `..`".into());
        }
        let above = if anchor == Anchor::Name { "**/" } else { "" };
        let below = if rest.is_empty() || rest.ends_with('/') { "**" } else { "" };
        let glob = format!("{above}{rest}{below}");
        let glob = GlobBuilder::new(&glob).literal_separator(true).case_insensitive(restricts).build();
        Ok(Self { anchor, glob: glob.map_err(|error| error.kind().to_string())?, matcher: Default::default() })
    }

    /// `path` is absolute. `folder/**` matches the folder itself. A pattern that `restricts` finds a bare name outside
    /// the project too.
    pub fn matches(&self, path: &Path, project: &Path, home: &Path, restricts: bool) -> bool {
        let base = match self.anchor {
            Anchor::Root => Path::new("/"),
            Anchor::Name if restricts => Path::new("/"),
            Anchor::Home => home,
            Anchor::Project | Anchor::Name => project,
        };
        let Ok(rest) = path.strip_prefix(base) else { return false };
        let matcher = self.matcher.get_or_init(|| self.glob.compile_matcher());
        matcher.is_match(rest) || self.glob.glob().ends_with("/**") && matcher.is_match(rest.join("*"))
    }
}
