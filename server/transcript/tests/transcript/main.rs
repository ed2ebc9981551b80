//! The decoders and redaction, on invented records.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod others;
mod properties;
mod redaction;
mod thread;
