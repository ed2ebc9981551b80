//! Permissions and questions: reading an agent's request, and checking and wording the answer.

use agent_client_protocol::v1::schema::{
    self as acp, CreateElicitationResponse, ElicitationAction, RequestPermissionOutcome, RequestPermissionResponse,
    SelectedPermissionOutcome,
};
use kcap_api::{
    hosting::{About, Answer, Choice, Field, FieldKind, OptionKind, PermissionOption},
    text::one_line,
};
use serde_json::{Map, Value, json};

use super::calls::wire_name;
use crate::{ApiError, Result};

/// An answer, ready for the agent and for the feed.
pub(super) struct Response {
    pub result: Value,
    pub accepted: bool,
    pub text: String,
}

pub(super) fn options(options: Vec<acp::PermissionOption>) -> Vec<PermissionOption> {
    let option = |option: acp::PermissionOption| {
        let kind = wire_name(option.kind).parse().ok()?;
        Some(PermissionOption { id: option.option_id.0.to_string(), name: option.name, kind })
    };
    options.into_iter().filter_map(option).collect()
}

/// The question in an elicitation, if it is a form. Its schema is JSON Schema, which is read as such.
pub(super) fn question(params: &Value) -> Option<About> {
    let (schema, text) = (
        params.get("requestedSchema").filter(|_| params.get("mode").is_none_or(|mode| mode == "form"))?,
        |value: &Value| value.as_str().map(str::to_owned),
    );
    let field = |(id, property): (&String, &Value)| {
        let kind = match property["type"].as_str() {
            Some("number") => FieldKind::Number,
            Some("integer") => FieldKind::Integer,
            Some("boolean") => FieldKind::Boolean,
            Some("array") => FieldKind::Several,
            Some("string") => FieldKind::Text,
            _ => return None,
        };
        let item = property.get("items").unwrap_or(property);
        let listed = ["oneOf", "anyOf", "enum"].into_iter().filter_map(|name| item[name].as_array()).flatten();
        let choice = |choice: &Value| {
            let value = text(choice.get("const").unwrap_or(choice))?;
            let title = text(&choice["title"]).unwrap_or_else(|| value.clone());
            let about = text(&choice["description"]).filter(|about| !about.is_empty());
            Some(Choice { name: about.map_or_else(|| title.clone(), |about| format!("{title}: {about}")), value })
        };
        Some(Field {
            id: id.clone(),
            default: property.get("default").cloned(),
            title: text(&property["title"]).unwrap_or_else(|| id.clone()),
            description: text(&property["description"]),
            kind,
            required: schema["required"].as_array().is_some_and(|required| required.contains(&json!(id))),
            choices: listed.filter_map(choice).collect(),
        })
    };
    let fields = schema["properties"].as_object().into_iter().flatten().map(field).collect::<Option<_>>()?;
    Some(About::Question { message: text(&params["message"])?, fields })
}

/// For an ask that nobody answered.
pub(super) fn cancelled(about: &About) -> Response {
    let result = match about {
        About::Permission { .. } => json!(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled)),
        About::Question { .. } => json!(CreateElicitationResponse::new(ElicitationAction::Cancel)),
    };
    Response { result, accepted: false, text: "Cancelled".into() }
}

/// The answer that allows a call this once. A policy never answers for later calls.
pub(super) fn allowing(about: &About) -> Option<Answer> {
    let About::Permission { options, .. } = about else { return None };
    options
        .iter()
        .find(|option| option.kind == OptionKind::AllowOnce)
        .map(|option| Answer::Option { id: option.id.clone() })
}

pub(super) fn respond(about: &About, answer: &Answer) -> Result<Response> {
    let select = |option: &PermissionOption| {
        let outcome = RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.id.clone()));
        let accepted = matches!(option.kind, OptionKind::AllowOnce | OptionKind::AllowAlways);
        Response { result: json!(RequestPermissionResponse::new(outcome)), accepted, text: option.name.clone() }
    };
    match (about, answer) {
        (About::Permission { options, .. }, Answer::Option { id }) => {
            let option = options.iter().find(|option| option.id == *id);
            option.map(select).ok_or_else(|| ApiError::bad_request(format!("{} is not an option", one_line(id, 60))))
        }
        (About::Permission { options, .. }, Answer::Decline) => Ok(options
            .iter()
            .find(|option| option.kind == OptionKind::RejectOnce)
            .map_or_else(|| cancelled(about), select)),
        (About::Question { .. }, Answer::Decline) => {
            let result = json!(CreateElicitationResponse::new(ElicitationAction::Decline));
            Ok(Response { result, accepted: false, text: "Declined".into() })
        }
        (About::Question { fields, .. }, Answer::Values { values }) => filled(fields, values),
        (About::Permission { .. }, _) => Err(ApiError::bad_request("a permission is answered with one of its options")),
        (About::Question { .. }, _) => Err(ApiError::bad_request("a question is answered with values")),
    }
}

fn filled(fields: &[Field], values: &Map<String, Value>) -> Result<Response> {
    if let Some(stray) = values.keys().find(|id| !fields.iter().any(|field| field.id == **id)) {
        return Err(ApiError::bad_request(format!("the question has no field {}", one_line(stray, 60))));
    }
    let (mut content, mut said) = (Map::new(), Vec::new());
    for field in fields {
        let refuse = |why: String| ApiError::bad_request(format!("{} {why}", one_line(&field.title, 100)));
        match values.get(&field.id).into_iter().chain(&field.default).find(|value| !value.is_null() && *value != "") {
            Some(given) => {
                let value = typed(field, given).ok_or_else(|| refuse(format!("takes {}", expected(field))))?;
                said.push(format!("{}: {}", field.title, plain(&value)));
                content.insert(field.id.clone(), value);
            }
            None if field.required => return Err(refuse("needs an answer".into())),
            None => {}
        }
    }
    Ok(Response { result: json!({ "action": "accept", "content": content }), accepted: true, text: said.join("\n") })
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// A value as the field takes it. Forms and terminals give text, and people give a choice's name.
fn typed(field: &Field, given: &Value) -> Option<Value> {
    let text = plain(given);
    let chosen = |text: &str| {
        let is_named = |choice: &&Choice| {
            choice.name.split(": ").next().is_some_and(|title| title.eq_ignore_ascii_case(text.trim()))
        };
        let named = || field.choices.iter().find(is_named);
        let choice = field.choices.iter().find(|choice| choice.value == text).or_else(named);
        if field.choices.is_empty() { Some(json!(text)) } else { choice.map(|choice| json!(choice.value)) }
    };
    match (field.kind, given) {
        (FieldKind::Text, _) => chosen(&text),
        (FieldKind::Number, _) => text.trim().parse().ok().map(Value::Number),
        (FieldKind::Integer, _) => text.trim().parse::<i64>().ok().map(Value::from),
        (FieldKind::Boolean, _) => match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "y" => Some(true.into()),
            "false" | "no" | "n" => Some(false.into()),
            _ => None,
        },
        (FieldKind::Several, Value::Array(items)) => items.iter().map(|item| chosen(item.as_str()?)).collect(),
        (FieldKind::Several, _) => text.split(',').map(|item| chosen(item.trim())).collect(),
    }
}

fn expected(field: &Field) -> String {
    let choices = one_line(&field.choices.iter().map(|choice| &*choice.name).collect::<Vec<_>>().join(", "), 400);
    match field.kind {
        FieldKind::Text => format!("one of {choices}"),
        FieldKind::Several => format!("any of {choices}"),
        FieldKind::Number => "a number".into(),
        FieldKind::Integer => "a whole number".into(),
        FieldKind::Boolean => "yes or no".into(),
    }
}
