//! Text that people and agents write, as it is stored: within its limit, and redacted.

use kcap_api::text::one_line;

use crate::{ApiError, App, Result};

/// On one line. `name` is the field's, for the refusal.
pub fn line(app: &App, name: &str, text: &str, longest: usize) -> Result<String> {
    if text.chars().nth(longest).is_some() {
        return Err(ApiError::bad_request(format!("`{name}` may have {longest} characters; shorten it")));
    }
    Ok(one_line(&app.redactor().text(text), usize::MAX))
}
