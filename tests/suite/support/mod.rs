//! What the tests are built from.

pub mod http;
pub mod installation;
pub mod ollama;
pub mod transcripts;
