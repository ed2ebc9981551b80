//! Read-only SQL over the `v_an_*` views.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SqlQuery {
    /// One `SELECT`.
    pub sql: String,
    /// Each a hash, `owner/name`, a name or an absolute folder. Null for everything.
    pub repos: Option<Vec<String>>,
    /// 300 by default, at most 10,000.
    pub max_rows: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SqlResult {
    pub columns: Vec<String>,
    /// Whether there were more rows than `max_rows`, or than fit in 8 MB.
    pub truncated: bool,
    pub max_rows: usize,
    /// Each has a value for each column.
    #[schema(value_type = Vec<Vec<Object>>)]
    pub rows: Vec<Vec<Value>>,
}

impl SqlResult {
    /// Each row's values as text. A null is empty.
    pub fn texts(&self) -> impl Iterator<Item = Vec<String>> {
        let text = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        self.rows.iter().map(move |row| row.iter().map(text).collect())
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        self.rows.iter().any(|row| row.get(column).is_some_and(Value::is_number))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Schema {
    /// All of the rest, and the rules, as Markdown.
    pub text: String,
    pub views: Vec<View>,
    pub examples: Vec<Example>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct View {
    pub name: String,
    pub description: Option<String>,
    pub columns: Vec<ViewColumn>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ViewColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    pub description: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Example {
    pub question: String,
    pub sql: String,
}
