//! Tools that run flows.

use super::Tool;

pub const INSTRUCTIONS: &str = "";

pub fn tools() -> Vec<Tool> {
    Vec::new()
}
