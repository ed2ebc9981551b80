//! The permissions and questions that a hosted agent waits on, and their answers.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{Choice, ToolCall};
use crate::names;

/// Something that the agent waits for its user to answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Ask {
    /// The number of the feed's item that announced it.
    pub id: i32,
    #[serde(flatten)]
    pub about: About,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum About {
    Permission {
        call: Box<ToolCall>,
        options: Vec<PermissionOption>,
        /// Why the approval policy wants it asked, if it does.
        reason: Option<String>,
    },
    Question {
        message: String,
        fields: Vec<Field>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PermissionOption {
    pub id: String,
    pub name: String,
    pub kind: OptionKind,
}

names! {
    pub enum OptionKind {
        AllowOnce,
        AllowAlways,
        RejectOnce,
        RejectAlways,
    }
}

/// One part of a question.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Field {
    pub id: String,
    pub title: String,
    pub description: Option<String>,
    pub kind: FieldKind,
    pub required: bool,
    /// Stands in where no value is given.
    #[schema(value_type = Option<Object>)]
    pub default: Option<Value>,
    /// Empty where any value will do.
    pub choices: Vec<Choice>,
}

names! {
    pub enum FieldKind {
        Text,
        Number,
        Integer,
        Boolean,
        /// Any number of the choices, as an array.
        Several,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Answer {
    /// To a permission: the id of one of its options.
    Option { id: String },
    /// To a question: a value for each field, by id. A number or a boolean may be given as text.
    Values {
        #[schema(value_type = Object)]
        values: Map<String, Value>,
    },
    /// Rejects a permission once, or leaves a question unanswered.
    Decline,
}
