//! `kcap agent answer`, and what a typed word means as an answer.

use anyhow::{Context, Result, ensure};
use kcap_api::hosting::{About, Answer, Field, Hosted, OptionKind, PermissionOption};
use serde_json::{Map, Value};

use super::{printer, remote::Remote};
use crate::{output, show};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "ID")]
    agent: String,
    /// For a permission: yes, no, always or an option's number. For a question: a value for each field, in order
    words: Vec<String>,
    /// Leave a question unanswered
    #[arg(long, conflicts_with = "words")]
    decline: bool,
    /// Answer only the ask with this number, and not whichever is the oldest by now
    #[arg(long, value_name = "NUMBER")]
    ask: Option<i32>,
}

impl Args {
    pub async fn run(self, remote: &Remote, json: bool) -> Result<()> {
        let hosted = remote.find(&self.agent).await?;
        ensure!(!hosted.asks.is_empty(), "{} is not waiting for anything", hosted.id);
        let ask = hosted.asks.iter().find(|ask| self.ask.is_none_or(|id| id == ask.id));
        let ask = ask.with_context(|| format!("{} is not waiting for that answer", hosted.id))?;
        let answer = match (&ask.about, &self.words[..]) {
            _ if self.decline => Answer::Decline,
            (_, []) if json => return output::json(ask),
            (_, []) => return show::print(&printer::ask(ask, Some(&hosted.id))),
            (About::Permission { options, .. }, words) => {
                permission(options, &words.join(" ")).context("answer yes, no, always, or an option's number")?
            }
            (About::Question { fields, .. }, words) => {
                ensure!(
                    words.len() <= fields.len().max(1),
                    "there are more values than fields; quote those with spaces"
                );
                values(fields, words)
            }
        };
        let after: Hosted = remote.post(hosted.id.as_str(), &["asks", &ask.id.to_string()], &answer).await?;
        if json { output::json(&after) } else { show::print(&format!("Answered: {}\n", printer::subject(ask))) }
    }
}

/// The item that a number from 1 names.
fn numbered<'a, T>(items: &'a [T], typed: &str) -> Option<&'a T> {
    items.get(typed.trim().parse::<usize>().ok()?.checked_sub(1)?)
}

pub fn permission(options: &[PermissionOption], typed: &str) -> Option<Answer> {
    let of_kind = |kind| options.iter().find(|option| option.kind == kind);
    let option = match typed.trim().to_lowercase().as_str() {
        "n" | "no" | "deny" | "reject" => return Some(Answer::Decline),
        "y" | "yes" | "allow" => of_kind(OptionKind::AllowOnce),
        "always" => of_kind(OptionKind::AllowAlways),
        number => numbered(options, number),
    };
    option.map(|option| Answer::Option { id: option.id.clone() })
}

/// A choice may be given by its number, unless that is itself one of the choices.
pub fn values(fields: &[Field], typed: &[String]) -> Answer {
    let value = |(field, typed): (&Field, &String)| {
        let is_choice = |part: &str| field.choices.iter().any(|choice| choice.value == part.trim());
        let chosen = |part| numbered(&field.choices, part).filter(|_| !is_choice(part)).map(|choice| &*choice.value);
        let value = match typed.split(',').map(chosen).collect::<Option<Vec<_>>>() {
            Some(several) if several.len() > 1 => Value::from(several),
            Some(one) => one.concat().into(),
            None => typed.as_str().into(),
        };
        (field.id.clone(), value)
    };
    Answer::Values { values: fields.iter().zip(typed).map(value).collect::<Map<_, _>>() }
}
