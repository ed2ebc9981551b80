//! The tool that takes over another session's work.

use super::Tool;

pub const INSTRUCTIONS: &str = "";

pub fn tools() -> Vec<Tool> {
    Vec::new()
}
