//! Finds secrets in a record and replaces them with a marker.

use std::borrow::Cow;

/// A record without its secrets. Valid JSON stays valid, and everything else stays byte for byte.
pub fn record(_line: &str) -> Cow<'_, str> {
    unimplemented!()
}

/// Plain text without its secrets.
pub fn text(_text: &str) -> Cow<'_, str> {
    unimplemented!()
}
