//! Tools that give a pull request's history.

use super::Tool;

pub const INSTRUCTIONS: &str = "";

pub fn tools() -> Vec<Tool> {
    Vec::new()
}
