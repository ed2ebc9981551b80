//! One rule, and whether it matches a call.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use kcap_api::approvals::Ruling;
use serde::{Deserialize, Deserializer};

use crate::{
    pattern::{CommandPattern, PathPattern, name_fits},
    shell::Script,
};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Kind {
    Shell,
    FileEdit,
    FileRead,
    Network,
    McpTool,
    Other,
}

/// A rule's `match`. A field that is left out matches everything.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Match {
    kind: Kind,
    #[serde(default, deserialize_with = "one_or_more")]
    command: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    path: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    host: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    server: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    tool: Vec<String>,
}

/// An empty list is refused: it must not come to mean everything.
fn one_or_more<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Patterns {
        One(String),
        More(Vec<String>),
    }
    match Patterns::deserialize(from)? {
        Patterns::One(one) => Ok(vec![one]),
        Patterns::More(more) if !more.is_empty() => Ok(more),
        Patterns::More(_) => Err(serde::de::Error::custom("a list of patterns is empty")),
    }
}

impl Match {
    fn given(&self) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
        let Self { command, path, host, server, tool, .. } = self;
        let fields = [("command", command), ("path", path), ("host", host), ("server", server), ("tool", tool)];
        fields.into_iter().filter(|(_, patterns)| !patterns.is_empty())
    }
}

/// A call, worked out once for all rules.
pub(crate) enum Subject<'a> {
    Shell(Script),
    /// For each file, its path as written and then where that leads.
    Files(Kind, Vec<[PathBuf; 2]>),
    Host(Option<String>),
    Mcp {
        server: &'a str,
        tool: &'a str,
    },
    Other(&'a str),
}

#[derive(Debug, Clone)]
pub struct Rule {
    pub outcome: Ruling,
    pub reason: Option<String>,
    written: Match,
    commands: Vec<CommandPattern>,
    paths: Vec<PathPattern>,
}

impl Rule {
    pub(crate) fn new(written: Match, outcome: Ruling, reason: Option<String>) -> Result<Self, String> {
        let fields: &[&str] = match written.kind {
            Kind::Shell => &["command"],
            Kind::FileEdit | Kind::FileRead => &["path"],
            Kind::Network => &["host"],
            Kind::McpTool => &["server", "tool"],
            Kind::Other => &["tool"],
        };
        if let Some((field, _)) = written.given().find(|(field, _)| !fields.contains(field)) {
            return Err(format!("the kind {} takes `{}`, not `{field}`", written.kind, fields.join("` and `")));
        }
        if written.host.iter().any(|host| host.contains('/')) {
            return Err("a host is a name such as `*.example.com`, with no scheme or path".into());
        }
        let commands = written.command.iter().map(|text| CommandPattern::new(text)).collect::<Result<_, _>>()?;
        let restricts = outcome != Ruling::Allow;
        let paths = written.path.iter().map(|text| PathPattern::new(text, restricts)).collect::<Result<_, _>>()?;
        Ok(Self { outcome, reason, written, commands, paths })
    }

    /// An allow rule must cover the whole call. Any other needs to match only a part.
    pub(crate) fn matches(&self, subject: &Subject, project: &Path, home: &Path) -> bool {
        let restricts = self.outcome != Ruling::Allow;
        let named = |patterns: &[String], name: &str| {
            patterns.is_empty() || patterns.iter().any(|pattern| name_fits(pattern, name))
        };
        match (self.written.kind, subject) {
            (Kind::Shell, Subject::Shell(script)) if restricts => {
                let mut lists = script.commands.iter().map(|command| &command.words).chain(&script.unparsed);
                self.commands.is_empty()
                    || lists.any(|words| self.commands.iter().any(|pattern| pattern.occurs_in(words)))
            }
            (Kind::Shell, Subject::Shell(script)) => script.plain().is_ok_and(|words| {
                self.commands.is_empty() || self.commands.iter().any(|pattern| pattern.covers(words))
            }),
            (wanted, Subject::Files(kind, files)) if wanted == *kind => {
                let fits =
                    |path: &PathBuf| self.paths.iter().any(|pattern| pattern.matches(path, project, home, restricts));
                if restricts {
                    self.paths.is_empty() || files.iter().flatten().any(fits)
                } else {
                    !files.is_empty() && (self.paths.is_empty() || files.iter().all(|[_, real]| fits(real)))
                }
            }
            (Kind::Network, Subject::Host(host)) => {
                let fits =
                    |pattern: &String| host.as_ref().is_some_and(|host| name_fits(&pattern.to_lowercase(), host));
                self.written.host.is_empty() || self.written.host.iter().any(fits)
            }
            (Kind::McpTool, Subject::Mcp { server, tool }) => {
                // Codex writes a server's dashes as underscores.
                let servers: Vec<_> = self.written.server.iter().map(|pattern| pattern.replace('-', "_")).collect();
                named(&servers, &server.replace('-', "_")) && named(&self.written.tool, tool)
            }
            (Kind::Other, Subject::Other(tool)) => named(&self.written.tool, tool),
            _ => false,
        }
    }
}

/// What it matches, as in `shell: git status *, git diff *`.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> = self.written.given().map(|(_, patterns)| patterns.join(", ")).collect();
        write!(f, "{}: {}", self.written.kind, if fields.is_empty() { "any".into() } else { fields.join(" / ") })
    }
}
