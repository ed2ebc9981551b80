//! Tools for retained facts and curated skills.

use super::Tool;

pub const INSTRUCTIONS: &str = "";

pub fn tools() -> Vec<Tool> {
    Vec::new()
}
