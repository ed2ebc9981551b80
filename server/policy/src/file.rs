//! Reading one `approvals.yaml`: all of it, or none.

use kcap_api::{approvals::Ruling, text::one_line};
use serde::{Deserialize, de::IgnoredAny};

use crate::rule::{Match, Rule};

const LONGEST_REASON: usize = 500;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub rules: Vec<Rule>,
    /// The guidance for the model judge, if the file turns it on.
    pub judge: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    rules: Option<Vec<WrittenRule>>,
    judge: Option<Judge>,
    caps: Option<IgnoredAny>,
    enforcement: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    r#match: Match,
    outcome: Outcome,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Allow,
    Ask,
    Deny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Judge {
    mode: JudgeMode,
    prompt: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum JudgeMode {
    Off,
    Unmatched,
}

impl Policy {
    /// Whether it can approve anything, which a repository's file may do only once it is trusted.
    pub fn needs_trust(&self) -> bool {
        self.judge.is_some() || self.rules.iter().any(|rule| rule.outcome == Ruling::Allow)
    }

    pub fn parse(yaml: &str) -> Result<Self, Invalid> {
        let file: Option<File> = serde_saphyr::from_str(yaml)
            .map_err(|error| Invalid(one_line(&error.without_snippet().to_string(), 300)))?;
        let Some(file) = file else { return Ok(Self::default()) };
        if file.version != 1 {
            return Err(Invalid(format!("version {} is not known; write `version: 1`", file.version)));
        }
        if file.caps.is_some() || file.enforcement.is_some() {
            return Err(Invalid("`caps` and `enforcement` are not for a local file; remove them".into()));
        }
        let rule = |(place, written): (usize, WrittenRule)| {
            let outcome = match written.outcome {
                Outcome::Allow => Ruling::Allow,
                Outcome::Ask => Ruling::Ask,
                Outcome::Deny => Ruling::Deny,
            };
            let reason = written.reason.map(|reason| one_line(&reason, LONGEST_REASON));
            Rule::new(written.r#match, outcome, reason).map_err(|why| Invalid(format!("rule {}: {why}", place + 1)))
        };
        Ok(Self {
            rules: file.rules.into_iter().flatten().enumerate().map(rule).collect::<Result<_, _>>()?,
            judge: file
                .judge
                .filter(|judge| judge.mode == JudgeMode::Unmatched)
                .map(|judge| judge.prompt.unwrap_or_default()),
        })
    }
}
