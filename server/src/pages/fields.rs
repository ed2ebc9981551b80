//! What a page may ask, and what counts as an answer. Both are returned as they are stored: redacted.

use std::collections::HashSet;

use kcap_api::{
    pages::{Field, FieldKind, Replies, Reply},
    text::one_line,
};

use crate::{ApiError, App, Result};

const MOST_FIELDS: usize = 50;
const MOST_OPTIONS: usize = 50;
const LONGEST_LABEL: usize = 300;
const LONGEST_TEXT: usize = 10_000;

fn has_repeats<'a>(mut names: impl Iterator<Item = &'a String>) -> bool {
    let mut seen = HashSet::new();
    !names.all(|name| seen.insert(name))
}

fn fault_of(field: &Field) -> Option<String> {
    let is_name = (1..=64).contains(&field.id.len())
        && field.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let is_label = |text: &String| (1..=LONGEST_LABEL).contains(&text.chars().count());
    Some(match field.kind {
        _ if !is_name => "an `id` of 1 to 64 letters, digits, `-` and `_`".into(),
        _ if !field.label.iter().chain(&field.options).all(is_label) => {
            format!("a label and options of 1 to {LONGEST_LABEL} characters")
        }
        FieldKind::Choice | FieldKind::Multi
            if !(1..=MOST_OPTIONS).contains(&field.options.len()) || has_repeats(field.options.iter()) =>
        {
            format!("1 to {MOST_OPTIONS} different `options`")
        }
        FieldKind::Score | FieldKind::Text if !field.options.is_empty() => {
            "the type choice or multi, since it has `options`".into()
        }
        FieldKind::Score if field.scores().is_empty() => "a `min` that is no more than its `max`".into(),
        _ => return None,
    })
}

pub(super) fn checked(app: &App, mut fields: Vec<Field>) -> Result<Vec<Field>> {
    if fields.len() > MOST_FIELDS || has_repeats(fields.iter().map(|field| &field.id)) {
        return Err(ApiError::bad_request(format!(
            "a page may have {MOST_FIELDS} fields, each with an `id` of its own"
        )));
    }
    for field in &mut fields {
        for text in field.label.iter_mut().chain(&mut field.options).chain([&mut field.id]) {
            *text = one_line(&app.redactor().text(text), usize::MAX);
        }
        if let Some(fault) = fault_of(field) {
            return Err(ApiError::bad_request(format!("the field {:?} needs {fault}", one_line(&field.id, 64))));
        }
    }
    Ok(fields)
}

fn fits(field: &Field, reply: &Reply) -> bool {
    match (field.kind, reply) {
        (FieldKind::Choice, Reply::Text(option)) => field.options.contains(option),
        (FieldKind::Multi, Reply::Options(options)) => {
            options.iter().all(|option| field.options.contains(option)) && !has_repeats(options.iter())
        }
        (FieldKind::Score, Reply::Score(score)) => field.scores().contains(score),
        (FieldKind::Text, Reply::Text(text)) => text.chars().nth(LONGEST_TEXT).is_none(),
        _ => false,
    }
}

fn wanted(field: &Field) -> String {
    match field.kind {
        FieldKind::Choice => format!("one of: {}", field.options.join(", ")),
        FieldKind::Multi => format!("a list from: {}", field.options.join(", ")),
        FieldKind::Score => format!("a whole number from {} to {}", field.scores().start(), field.scores().end()),
        FieldKind::Text => format!("text of up to {LONGEST_TEXT} characters"),
    }
}

pub(super) fn checked_replies(app: &App, fields: &[Field], mut given: Replies) -> Result<Replies> {
    let mut replies = Replies::new();
    for field in fields {
        let reply = given.remove(&field.id).filter(|reply| match reply {
            Reply::Text(text) => !text.trim().is_empty(),
            Reply::Options(options) => !options.is_empty(),
            Reply::Score(_) => true,
        });
        let reply = match reply {
            None if !field.required => continue,
            Some(reply) if fits(field, &reply) => reply,
            _ => {
                return Err(ApiError::bad_request(format!(
                    "{:?} needs {}",
                    field.label.as_ref().unwrap_or(&field.id),
                    wanted(field)
                )));
            }
        };
        let stored =
            if let Reply::Text(text) = &reply { Reply::Text(app.redactor().text(text).into_owned()) } else { reply };
        replies.insert(field.id.clone(), stored);
    }
    match given.keys().next() {
        Some(unknown) => Err(ApiError::bad_request(format!("the page has no field {:?}", one_line(unknown, 64)))),
        None if replies.is_empty() => Err(ApiError::bad_request("answer at least one field")),
        None => Ok(replies),
    }
}
