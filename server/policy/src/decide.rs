//! From policies and a tool call to a decision.

use std::path::{Path, PathBuf};

use kcap_api::approvals::{Decider, Decision, Ruling};
use serde::Serialize;

use crate::{
    Policy, Problem, Rule, ToolCall,
    call::{normal_path, spelled_out},
    load::FILE_NAME,
    rule::{Kind, Subject},
    shell::Script,
};

/// A valid policy file.
#[derive(Debug, Clone)]
pub struct InForce {
    pub by: Decider,
    pub file: PathBuf,
    pub policy: Policy,
    /// If not, only its deny and ask rules count.
    pub trusted: bool,
    /// The folder that its relative paths start from.
    pub project: PathBuf,
}

/// Where a call is made.
#[derive(Debug, Clone)]
pub struct Setting {
    pub cwd: PathBuf,
    pub home: PathBuf,
    /// Follows the links in a path.
    pub resolve: fn(&Path) -> PathBuf,
}

impl Setting {
    /// For a call that is not made on this disk, or not now.
    pub fn without_links(cwd: PathBuf, home: PathBuf) -> Self {
        Self { cwd, home, resolve: |path| normal_path("", path, path) }
    }
}

#[derive(Debug, Clone)]
pub struct Policies {
    pub files: Vec<InForce>,
    /// The files that are ignored.
    pub problems: Vec<Problem>,
    pub setting: Setting,
}

/// A rule that matches a call.
#[derive(Debug, Clone, Serialize)]
pub struct Matched {
    pub by: Decider,
    pub file: PathBuf,
    /// Its place in the file, from 1.
    pub rule: usize,
    pub outcome: Ruling,
    pub matches: String,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Explained {
    pub outcome: Ruling,
    /// The rule that decided.
    pub rule: Option<Matched>,
    /// One sentence, with none of the call's text.
    pub why: String,
    /// Why nothing may allow this call, the model judge included.
    pub never_allowed: Option<String>,
    /// The other rules that match.
    pub overruled: Vec<Matched>,
}

impl Explained {
    /// What to record, if a rule decided.
    pub fn decision(&self, tool: &str, call: &ToolCall) -> Option<Decision> {
        self.rule.as_ref().map(|rule| Decision {
            outcome: self.outcome,
            by: rule.by,
            rule: Some(rule.rule),
            reason: rule.reason.clone(),
            tool: kcap_api::text::one_line(tool, 160),
            action: call.action(),
            call_id: None,
            enforced: true,
        })
    }
}

impl Policies {
    /// Deny outranks ask, and ask outranks allow, whatever their files and order.
    pub fn decide(&self, call: &ToolCall) -> Explained {
        let subject = self.subject(call);
        let never_allowed = never_allowed(call, &subject);
        let mut matched: Vec<(bool, Matched)> = Vec::new();
        for file in &self.files {
            let matches = |(_, rule): &(usize, &Rule)| rule.matches(&subject, &file.project, &self.setting.home);
            for (place, rule) in file.policy.rules.iter().enumerate().filter(matches) {
                let counts = rule.outcome != Ruling::Allow || file.trusted && never_allowed.is_none();
                let (outcome, matches, reason) = (rule.outcome, rule.to_string(), rule.reason.clone());
                matched.push((
                    counts,
                    Matched { by: file.by, file: file.file.clone(), rule: place + 1, outcome, matches, reason },
                ));
            }
        }
        matched.sort_by_key(|(counts, rule)| std::cmp::Reverse((*counts, rule.outcome)));
        let rule = matched.first().is_some_and(|(counts, _)| *counts).then(|| matched.remove(0).1);
        let why = match (&rule, &never_allowed, matched.first()) {
            (Some(rule), ..) => format!("rule {} of {} matches ({})", rule.rule, rule.file.display(), rule.matches),
            (_, Some(why), _) => format!("no rule denies it or asks about it, and none may allow it: {why}"),
            (_, _, Some((_, rule))) => {
                format!(
                    "rule {} of {} would allow it, but counts only after `kcap policy trust`",
                    rule.rule,
                    rule.file.display()
                )
            }
            _ => "no rule matches".into(),
        };
        let outcome = rule.as_ref().map_or(Ruling::Pass, |rule| rule.outcome);
        Explained { outcome, rule, why, never_allowed, overruled: matched.into_iter().map(|(_, rule)| rule).collect() }
    }

    /// The guidance for the model judge, if a trusted file turns it on.
    pub fn judge_prompt(&self) -> Option<String> {
        let prompts: Vec<_> =
            self.files.iter().filter(|file| file.trusted).flat_map(|file| file.policy.judge.clone()).collect();
        (!prompts.is_empty()).then(|| prompts.join("\n\n"))
    }

    fn subject<'a>(&self, call: &'a ToolCall) -> Subject<'a> {
        let Setting { cwd, home, resolve } = &self.setting;
        let spellings = |path: &String| [normal_path(path, cwd, home), resolve(&spelled_out(path, cwd, home))];
        match call {
            ToolCall::Shell(line) => Subject::Shell(Script::parse(line)),
            ToolCall::FileEdit(paths) => Subject::Files(Kind::FileEdit, paths.iter().map(spellings).collect()),
            ToolCall::FileRead(paths) => Subject::Files(Kind::FileRead, paths.iter().map(spellings).collect()),
            ToolCall::Network(address) => {
                let url = url::Url::parse(address).ok();
                Subject::Host(url.and_then(|url| Some(url.host_str()?.trim_end_matches('.').to_lowercase())))
            }
            ToolCall::Mcp { server, tool } => Subject::Mcp { server, tool },
            ToolCall::Other(tool) => Subject::Other(tool),
        }
    }
}

/// Whether it is git's own or an agent's settings, either of which can run a program or turn the hooks off.
fn is_control_file(path: &Path) -> bool {
    const ENDINGS: [&str; 6] = [
        "/.claude/settings.json",
        "/.claude/settings.local.json",
        "/.claude.json",
        "/.mcp.json",
        "/.codex/config.toml",
        "/.codex/hooks.json",
    ];
    let name = path.to_string_lossy().to_lowercase();
    name.split('/').any(|part| part == ".git") || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn never_allowed(call: &ToolCall, subject: &Subject) -> Option<String> {
    let is_policy = |path: &PathBuf| {
        path.iter()
            .any(|part| part.eq_ignore_ascii_case(FILE_NAME) || part.eq_ignore_ascii_case(crate::load::TRUST_FOLDER))
    };
    match subject {
        Subject::Shell(script) => script.plain().err().map(|obstacle| obstacle.to_string()),
        Subject::Files(Kind::FileEdit, files) if files.iter().flatten().any(is_policy) => {
            Some("it changes an approval policy".into())
        }
        Subject::Files(Kind::FileEdit, files) if files.iter().flatten().any(|path| is_control_file(path)) => {
            Some("it changes an agent's settings or git's own files".into())
        }
        Subject::Mcp { server: name, .. } | Subject::Other(name)
            if name.to_lowercase().replace('_', "-").contains("kcap-flows") =>
        {
            Some("it starts or steers other agents".into())
        }
        _ => call.is_for_the_user().then(|| "only you can answer it".into()),
    }
}
