//! Reading a shell command line without running it.

mod act;
mod arguments;
mod command;
mod hazard;
mod nesting;
mod walk;
mod word;

pub use act::{Act, is_scratch};
pub use command::{Command, base_name};
pub use hazard::{Harm, Hazard};

/// Why a command line is more than one program with literal arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("it is not a command that kcap can parse")]
    Unparsed,
    #[error("it is more than one plain command")]
    Compound,
    #[error("it redirects input or output")]
    Redirection,
    #[error("it sets a variable")]
    Assignment,
    #[error("the shell would expand part of it")]
    Expansion,
    #[error("it names a shell, or passes on a command line as text")]
    Shell,
}

/// What a command line would run.
#[derive(Debug, Default)]
pub struct Script {
    /// Every simple command in order, those in substitutions, loops and `sh -c` included.
    pub commands: Vec<Command>,
    /// The text that could not be parsed, each piece split at white space and punctuation.
    pub unparsed: Vec<Vec<String>>,
    obstacle: Option<Obstacle>,
}

impl Script {
    pub fn parse(line: &str) -> Self {
        walk::read(line)
    }

    /// The program and its arguments, if that is all there is and they are exactly what would run.
    pub fn plain(&self) -> Result<&[String], Obstacle> {
        match (self.obstacle, &self.commands[..]) {
            (Some(obstacle), _) => Err(obstacle),
            (None, [only]) => Ok(&only.words),
            (None, _) => Err(Obstacle::Compound),
        }
    }
}
