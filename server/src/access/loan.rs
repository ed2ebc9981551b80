//! A reviewer's token, which is never stored and so ends with its round or with the server.

use kcap_api::status::{IssuedToken, Scope};

use super::tokens::{Claims, new_secret};
use crate::{App, Result};

/// Dropping it revokes the token.
pub(crate) struct Loan {
    pub id: String,
    pub token: String,
    app: App,
}

impl Loan {
    pub fn for_review(app: &App) -> Result<Self> {
        let claims = Claims { jti: new_secret(), scope: Scope::Review, browser: None, machine: None };
        let IssuedToken { id, token } = app.keys.bring_to_life(claims)?;
        Ok(Self { id, token, app: app.clone() })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.app.keys.forget(&self.id);
    }
}
