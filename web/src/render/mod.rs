//! Turning recorded text and numbers into HTML. Everything here escapes what it is given.

pub mod call;
pub mod chart;
mod diff;
mod format;
mod highlight;
mod markdown;

use std::fmt::{self, Display};

use askama::{Template, filters::HtmlSafe};
use axum::response::{Html, IntoResponse, Response};
pub use diff::{diff, patch};
pub use format::{ShowNumber, ShowText, ShowTime, agent, command, empty, event_url, icon};
use kcap_server::{ApiError, Result};

/// HTML that templates insert as it is. Only templates and this module make it, so recorded text cannot.
#[derive(Debug, Clone, Default)]
pub struct Markup(String);

impl Markup {
    pub fn of(template: &impl Template) -> Result<Self> {
        template.render().map(Self).map_err(ApiError::internal)
    }

    pub fn is_empty(&self) -> bool {
        self.0.trim().is_empty()
    }
}

impl HtmlSafe for Markup {}

impl Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromIterator<Markup> for Markup {
    fn from_iter<I: IntoIterator<Item = Markup>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

impl IntoResponse for Markup {
    fn into_response(self) -> Response {
        Html(self.0).into_response()
    }
}

fn escaped(text: impl Display) -> impl Display {
    let Ok(escaped) = askama::filters::escape(text, askama::filters::Html);
    escaped.0
}
