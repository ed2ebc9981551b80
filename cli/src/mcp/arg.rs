//! A tool's argument: its schema, its check and its default.

use anyhow::{Result, anyhow, ensure};
use jiff::tz::TimeZone;
use kcap_api::{Time, text::one_line};
use serde_json::{Value, json};

pub struct Arg {
    pub name: &'static str,
    /// Its name in the request to the server.
    pub(super) sent_as: &'static str,
    pub(super) is_required: bool,
    pub(super) is_listed: bool,
    pub(super) fallback: Fallback,
    description: &'static str,
    shape: Shape,
}

enum Shape {
    Text,
    Integer,
    Flag,
    Time,
    OneOf(&'static [&'static str]),
    Json(Value),
}

/// What stands in for an argument that was left out.
pub(super) enum Fallback {
    Nothing,
    Value(Value),
    Session,
    Repo,
}

impl Arg {
    /// A description may be empty where the name says enough.
    fn new(name: &'static str, description: &'static str, shape: Shape) -> Self {
        Self {
            name,
            sent_as: name,
            is_required: false,
            is_listed: true,
            fallback: Fallback::Nothing,
            description,
            shape,
        }
    }

    pub fn text(name: &'static str, description: &'static str) -> Self {
        Self::new(name, description, Shape::Text)
    }

    pub fn integer(name: &'static str, description: &'static str) -> Self {
        Self::new(name, description, Shape::Integer)
    }

    pub fn flag(name: &'static str, description: &'static str) -> Self {
        Self::new(name, description, Shape::Flag)
    }

    /// A date, an instant or an age, which the server gets as an instant.
    pub fn time(name: &'static str) -> Self {
        Self::new(name, "Date, instant or age (14d)", Shape::Time)
    }

    /// For an enum made with `names!`, pass its `strum::VariantNames::VARIANTS`.
    pub fn one_of(name: &'static str, values: &'static [&'static str]) -> Self {
        Self::new(name, "", Shape::OneOf(values))
    }

    /// An array or an object with this schema. The server checks what is inside it.
    pub fn json(name: &'static str, description: &'static str, schema: Value) -> Self {
        Self::new(name, description, Shape::Json(schema))
    }

    /// `session_id`, by default the caller's. If it is `required`, a caller whose session is unknown is asked for it.
    pub fn session() -> Self {
        Self { fallback: Fallback::Session, ..Self::text("session_id", "Default: this one") }
    }

    /// A value for a route's `repo` filter, by default the current repository, or outside one the current folder.
    pub fn repo() -> Self {
        Self { fallback: Fallback::Repo, ..Self::text("repo", "owner/name or all. Default: this one") }
    }

    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn or(self, default: impl Into<Value>) -> Self {
        Self { fallback: Fallback::Value(default.into()), ..self }
    }

    pub fn sent_as(self, sent_as: &'static str) -> Self {
        Self { sent_as, ..self }
    }

    /// Taken, but kept out of the schema that every agent pays for.
    pub fn unlisted(self) -> Self {
        Self { is_listed: false, ..self }
    }

    pub(super) fn schema(&self) -> Value {
        let mut schema = match &self.shape {
            Shape::Text | Shape::Time => json!({"type": "string"}),
            Shape::Integer => json!({"type": "integer"}),
            Shape::Flag => json!({"type": "boolean"}),
            Shape::OneOf(values) => json!({"type": "string", "enum": values}),
            Shape::Json(schema) => schema.clone(),
        };
        if !self.description.is_empty() {
            schema["description"] = self.description.into();
        }
        if let Fallback::Value(default) = &self.fallback {
            schema["default"] = default.clone();
        }
        schema
    }

    /// The value as the server takes it. Models often quote a number, or leave an id unquoted.
    pub(super) fn check(&self, given: Value) -> Result<Value> {
        let text = given.as_str().map_or_else(|| given.to_string(), str::to_owned);
        let wrong = |what: &str| anyhow!("`{}` must be {what}, not {}", self.name, one_line(&given.to_string(), 60));
        Ok(match &self.shape {
            Shape::Text if given.is_string() || given.is_number() => text.into(),
            Shape::Text => return Err(wrong("a string")),
            Shape::Integer => {
                let digits = text.trim_suffix(".0");
                digits.parse::<i64>().map_err(|_| wrong("a whole number"))?.into()
            }
            Shape::Flag => text.parse::<bool>().map_err(|_| wrong("true or false"))?.into(),
            Shape::Time => Time::from_human(&text, &TimeZone::system())?.to_string().into(),
            Shape::OneOf(values) => {
                let value = values.iter().find(|value| value.eq_ignore_ascii_case(&text));
                (*value.ok_or_else(|| wrong(&format!("one of {}", values.join(", "))))?).into()
            }
            Shape::Json(schema) => {
                ensure!(schema["type"] != "array" || given.is_array(), wrong("an array"));
                ensure!(schema["type"] != "object" || given.is_object(), wrong("an object"));
                given
            }
        })
    }
}
