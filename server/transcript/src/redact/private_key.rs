//! The body of a PEM or PGP private key, also when it is cut short, numbered, or split over the lines of a diff.

use super::{MARKER, Secret};

/// Base64 at least this long is a line of the key.
const SHORTEST_LINE: usize = 32;
/// The key is over after this many bytes without such a line. It leaves room for an encrypted key's headers.
const WIDEST_GAP: usize = 160;
/// How far the key's last, short line may be from the end marker.
const LAST_GAP: usize = 24;

/// Looks for a key whose `-----BEGIN ` ends at `from`. Returns how far it read.
pub fn find(text: &str, from: usize, secrets: &mut Vec<Secret>) -> usize {
    let bytes = text.as_bytes();
    let kind = bytes[from..].iter().take(40).take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b' ').count();
    if !text[from..from + kind].contains("PRIVATE KEY") {
        return from;
    }
    let body = from + kind;
    let (mut at, mut last_line) = (body, body);
    while at < bytes.len() && at - last_line < WIDEST_GAP {
        if ["-----END", "-----BEGIN", MARKER].iter().any(|stop| bytes[at..].starts_with(stop.as_bytes())) {
            break;
        }
        let end = at + base64_length(&bytes[at..]);
        if end == at {
            at += escape_length(&bytes[at..]);
            continue;
        }
        let is_last = || {
            let ahead = &bytes[end..bytes.len().min(end + LAST_GAP + "-----END".len())];
            last_line > body && end - at >= 4 && memchr::memmem::find(ahead, b"-----END").is_some()
        };
        if end - at >= SHORTEST_LINE || is_last() {
            match secrets.last_mut() {
                Some(previous) if last_line > body && is_line_break(&text[last_line..at]) => previous.span.end = end,
                _ => secrets.push(Secret { span: at..end, label: "private_key" }),
            }
            last_line = end;
        }
        at = end;
    }
    last_line
}

fn base64_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    loop {
        match bytes[length..] {
            [byte, ..] if byte.is_ascii_alphanumeric() || b"+/=".contains(&byte) => length += 1,
            [b'\\', b'/', ..] => length += 2,
            _ => return length,
        }
    }
}

/// The length of the escape that `bytes` start with, however often it was escaped again; else 1.
fn escape_length(bytes: &[u8]) -> usize {
    let backslashes = bytes.iter().take_while(|&&byte| byte == b'\\').count();
    match bytes.get(backslashes) {
        _ if backslashes == 0 => 1,
        Some(b'u') => backslashes + 5,
        _ => backslashes + 1,
    }
}

fn is_line_break(gap: &str) -> bool {
    gap.bytes().all(|byte| byte.is_ascii_whitespace() || b"\\nr".contains(&byte))
}
