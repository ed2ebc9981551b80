//! The questions: kcap's own, and those in a user's files.

use std::{fs, io::ErrorKind};

use kcap_api::{
    evals::{Category, EvalRequest, Focus, Question},
    text::one_line,
};
use serde::Deserialize;

use crate::{ApiError, App, Result};

/// Goes up when the wording of a built-in question or of the judge's instructions changes.
pub(super) const PROMPT_VERSION: &str = "1";
const MOST_QUESTIONS: usize = 100;
const LONGEST_QUESTION: usize = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    question: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    id: String,
    text: String,
    title: Option<String>,
    category: Option<String>,
    guidance: Option<String>,
    focus: Option<String>,
}

fn named<T: std::str::FromStr + strum::VariantNames>(name: Option<String>, usual: T) -> Result<T, String> {
    let Some(name) = name else { return Ok(usual) };
    name.trim().parse().map_err(|_| format!("{:?} is not one of {}", one_line(&name, 40), T::VARIANTS.join(", ")))
}

fn checked(written: Written) -> Result<Question, String> {
    let id = written.id.trim().to_lowercase();
    let is_name =
        (1..=60).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if !is_name || id.parse::<Category>().is_ok() {
        return Err(format!(
            "{:?} cannot be an id: use up to 60 letters, digits, `_` and `-`, and no category's name",
            one_line(&id, 60)
        ));
    }
    let (text, guidance) =
        (one_line(&written.text, usize::MAX), one_line(&written.guidance.unwrap_or_default(), usize::MAX));
    if text.is_empty() || text.len() + guidance.len() > LONGEST_QUESTION {
        return Err(format!("{id} needs a text, of at most {LONGEST_QUESTION} bytes with its guidance"));
    }
    let title = written.title.filter(|title| !title.trim().is_empty());
    Ok(Question {
        category: named(written.category, Category::Custom)?,
        title: one_line(title.as_ref().unwrap_or(&text), 80),
        focus: named(written.focus, Focus::Conversation)?,
        id,
        text,
        guidance,
    })
}

/// Adds a file's questions. One with the id of a question from an earlier file replaces it.
fn add(all: &mut Vec<Question>, text: &str, origin: &str) -> Result<()> {
    let invalid = |why: String| ApiError::bad_request(format!("{origin} is not valid: {why}"));
    let file: File = toml::from_str(text).map_err(|cause| invalid(cause.to_string()))?;
    if file.question.len() > MOST_QUESTIONS {
        return Err(invalid(format!("it may hold {MOST_QUESTIONS} questions")));
    }
    let mut seen = std::collections::HashSet::new();
    for written in file.question {
        let question = checked(written).map_err(invalid)?;
        if !seen.insert(question.id.clone()) {
            return Err(invalid(format!("two questions have the id {}", question.id)));
        }
        match all.iter_mut().find(|earlier| earlier.id == question.id) {
            Some(earlier) => *earlier = question,
            None => all.push(question),
        }
    }
    Ok(())
}

/// The questions that a request would have asked, by category.
pub fn questions(app: &App, request: &EvalRequest) -> Result<Vec<Question>> {
    let mut all = Vec::new();
    add(&mut all, include_str!("questions.toml"), "the built-in list of questions")?;
    let own = app.settings.config_file.with_file_name("questions.toml");
    match fs::read_to_string(&own) {
        Ok(text) => add(&mut all, &app.redactor().text(&text), &own.display().to_string())?,
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(ApiError::bad_request(format!("{} cannot be read: {error}", own.display()))),
    }
    if let Some(text) = &request.questions_file {
        add(&mut all, &app.redactor().text(text), "the questions file")?;
    }
    let is_named = |question: &Question, name: &String| {
        question.id.eq_ignore_ascii_case(name.trim()) || name.trim().parse() == Ok(question.category)
    };
    let mut names = request.questions.iter().chain(&request.skip);
    if let Some(unknown) = names.find(|name| !all.iter().any(|question| is_named(question, name))) {
        let unknown = one_line(unknown, 60);
        return Err(ApiError::bad_request(format!(
            "{unknown:?} names no question or category; see `kcap eval --list-questions`"
        )));
    }
    all.retain(|question| {
        let among = |names: &[String]| names.iter().any(|name| is_named(question, name));
        (request.questions.is_empty() || among(&request.questions)) && !among(&request.skip)
    });
    all.sort_by_key(|question| question.category);
    Ok(all)
}
