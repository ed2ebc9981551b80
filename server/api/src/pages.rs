//! Published pages, which are artefacts on the wire, and their answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{SessionId, Time, names};

pub const MAX_PAGE_BYTES: usize = 4 << 20;
pub const LONGEST_WAIT_SECONDS: u64 = 1500;

/// One version of a page.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Artefact {
    pub artefact_id: String,
    pub title: String,
    pub description: Option<String>,
    pub version: i32,
    pub latest_version: i32,
    pub updated_at: Time,
    pub url: String,
    pub bytes: i32,
    /// The sessions that it came out of.
    pub sources: Vec<SessionId>,
    /// Null if it asks nothing.
    pub question: Option<Question>,
    /// Always `none`: there is one user.
    pub visibility: String,
    pub owner_user_id: String,
    pub is_owner: bool,
    /// In a search, the text around the match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[sqlx(default)]
    pub excerpt: Option<String>,
}

names! {
    /// How a page's question stands.
    pub enum Question {
        Waiting,
        Answered,
        /// Without an answer.
        Closed,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Publication {
    pub html: String,
    /// By default that of the version before, else the page's `<title>`.
    pub title: Option<String>,
    pub description: Option<String>,
    pub sources: Option<Vec<SessionId>>,
    /// By default a new version has the fields of the one before.
    pub response_schema: Option<ResponseSchema>,
    /// Only `none` is taken.
    pub visibility: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Published {
    pub artefact: Artefact,
    /// What will not look as its author meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Artefacts {
    pub artefacts: Vec<Artefact>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// Words of the title, the description or the text. Without them, the latest pages come first.
    pub q: Option<String>,
    /// Only pages that came out of this session.
    pub session_id: Option<SessionId>,
    pub question: Option<Question>,
    /// 50 by default, at most 1,000.
    pub limit: Option<i64>,
    pub offset: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Content {
    pub artefact: Artefact,
    /// Its readable text, or its HTML.
    pub content: String,
}

names! {
    pub enum ContentFormat {
        Text,
        Html,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ResponseSchema {
    pub fields: Vec<Field>,
    /// No answer is taken after this.
    pub closes_at: Option<Time>,
}

names! {
    pub enum FieldKind {
        /// One of `options`.
        Choice,
        /// Any of `options`.
        Multi,
        /// A whole number from `min` to `max`.
        Score,
        Text,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: FieldKind,
    pub label: Option<String>,
    #[serde(default)]
    pub required: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// 1 by default.
    pub min: Option<i64>,
    /// 5 by default.
    pub max: Option<i64>,
}

impl Field {
    pub fn scores(&self) -> std::ops::RangeInclusive<i64> {
        self.min.unwrap_or(1)..=self.max.unwrap_or(5)
    }
}

/// The answer to one field.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "an answer must be a string, a whole number or a list of strings")]
pub enum Reply {
    Score(i64),
    Text(String),
    Options(Vec<String>),
}

/// By field id.
pub type Replies = BTreeMap<String, Reply>;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    pub version: i32,
    #[schema(value_type = Object)]
    pub answers: Replies,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Closing {
    /// The latest by default.
    pub version: Option<i32>,
    /// True by default. False reopens it, without a deadline.
    pub closed: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
pub struct Results {
    pub artefact_id: String,
    pub version: i32,
    #[sqlx(json)]
    pub fields: Vec<Field>,
    /// Null until it is answered.
    #[sqlx(json(nullable))]
    #[schema(value_type = Option<Object>)]
    pub answers: Option<Replies>,
    pub answered_at: Option<Time>,
    pub closed: bool,
    pub closes_at: Option<Time>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// The latest by default.
    pub version: Option<i32>,
    /// 300 by default, at most 1,500.
    pub timeout_s: Option<u64>,
}

names! {
    pub enum WaitOutcome {
        Answered,
        Closed,
        TimedOut,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Waited {
    pub outcome: WaitOutcome,
    #[serde(flatten)]
    pub results: Results,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Guide {
    pub text: String,
}

/// The id in a page's link, or else the id itself.
pub fn id_in(link: &str) -> &str {
    let path = link.trim().split(['?', '#']).next().unwrap_or_default();
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}
