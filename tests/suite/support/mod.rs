//! What the tests are built from.

pub mod installation;
pub mod transcripts;
