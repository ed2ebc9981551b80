//! Tools for work items and loose ends.

use super::Tool;

pub const INSTRUCTIONS: &str = "";

pub fn tools() -> Vec<Tool> {
    Vec::new()
}
