//! The tool that takes over another session's work.

use reqwest::Method;

use super::{Arg, Tool};

pub const INSTRUCTIONS: &str = "";

pub fn tools() -> Vec<Tool> {
    let mut current = Arg::session().required().sent_as("current_session_id");
    current.name = "current_session_id";
    vec![
        Tool::sets("continue_session", "Take over an earlier session's plans, work items and claims.")
            .args([
                Arg::text("session_id", "The earlier one").required(),
                Arg::flag("force", "Only if the user confirms that it has stopped"),
                current,
            ])
            .route(Method::POST, "/api/sessions/{session_id}/continue")
            .quoting(),
    ]
}
