//! Secrets that only their place gives away: after a name like `password`, in a header, or in a URL.

use std::ops::Range;

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};

use super::{Secret, is_placeholder};
use crate::json::backslashes_before;

const LONGEST_NAME: usize = 64;
const WIDEST_PADDING: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Password,
    Key,
    Authorization,
    Cookie,
    /// `user:password` in base64, as Docker and npm keep it, or a whole file of those, as Kubernetes does.
    Login,
}

/// How the names of secrets end, without case or separators.
#[rustfmt::skip]
const ENDINGS: &[(&str, Kind)] = &[
    ("password", Kind::Password), ("passwd", Kind::Password), ("passphrase", Kind::Password),
    ("secret", Kind::Key), ("token", Kind::Key), ("apikey", Kind::Key), ("secretkey", Kind::Key),
    ("accesskey", Kind::Key), ("privatekey", Kind::Key), ("accountkey", Kind::Key), ("signingkey", Kind::Key),
    ("encryptionkey", Kind::Key), ("masterkey", Kind::Key), ("secretkeybase", Kind::Key), ("clientkeydata", Kind::Key),
    ("authorization", Kind::Authorization), ("cookie", Kind::Cookie), ("auth", Kind::Login),
    ("dockerconfigjson", Kind::Login),
];

/// Endings that count only in an environment variable's name.
const VARIABLE_ENDINGS: &[(&str, Kind)] = &[("_PASS", Kind::Password), ("_PWD", Kind::Password), ("_KEY", Kind::Key)];

/// Words that make such a name harmless.
const HARMLESS: &[&str] =
    &["public", "publishable", "page", "next", "continuation", "cachekey", "primarykey", "sortkey", "partitionkey"];

struct Name {
    kind: Kind,
    /// Written as an environment variable is: `DB_PASSWORD`.
    is_variable: bool,
    is_quoted: bool,
}

pub fn find(text: &str, is_json: &dyn Fn() -> bool, secrets: &mut Vec<Secret>) {
    let mut scan = Scan { text, bytes: text.as_bytes(), is_json, scanned: 0 };
    for at in memchr::memchr2_iter(b':', b'=', text.as_bytes()) {
        if at >= scan.scanned {
            secrets.extend(if scan.bytes[at..].starts_with(b"://") {
                scan.url_password(at + 3)
            } else {
                scan.assigned(at)
            });
        }
    }
}

struct Scan<'a> {
    text: &'a str,
    bytes: &'a [u8],
    is_json: &'a dyn Fn() -> bool,
    /// The end of the last unquoted value. Not reading it again keeps the time linear.
    scanned: usize,
}

impl Scan<'_> {
    /// The end of the run from `start` that has no space, double quote, escape or byte of `stops`.
    fn word_end(&self, start: usize, stops: &[u8]) -> usize {
        let goes_on = |byte: &&u8| **byte > b' ' && !b"\"\\".contains(byte) && !stops.contains(byte);
        start + self.bytes[start..].iter().take_while(goes_on).count()
    }

    fn after_spaces(&self, at: usize) -> usize {
        at + self.bytes[at..].iter().take(WIDEST_PADDING).take_while(|&&byte| byte == b' ' || byte == b'\t').count()
    }

    fn url_password(&self, start: usize) -> Option<Secret> {
        let authority = &self.text[start..self.word_end(start, b"/'`<>")];
        let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
        let start = start + user.len() + 1;
        let is_example = matches!(password, "" | "password" | "pass" | "PASSWORD") || is_placeholder(password);
        (!is_example && !user.contains(['[', '?']))
            .then(|| Secret { span: start..start + password.len(), label: "password" })
    }

    fn name_before(&self, separator: usize) -> Option<Name> {
        let padding =
            self.bytes[..separator].iter().rev().take(WIDEST_PADDING).take_while(|&&byte| byte == b' ').count();
        let mut end = separator - padding;
        let quote = match self.bytes[..end] {
            [.., b'"' | b'\'', b']'] => 2,
            [.., b'"' | b'\''] => 1,
            _ => 0,
        };
        end -= quote;
        end -= backslashes_before(self.bytes, end);
        // This runs for every colon of every record, and the last letters turn nearly all of them away.
        let tail = self.bytes[..end].last_chunk::<3>()?.map(|byte| byte | 0x20);
        if !matches!(
            &tail,
            b"ord" | b"swd" | b"ase" | b"ret" | b"ken" | b"key" | b"ion" | b"kie" | b"ass" | b"pwd" | b"ata" | b"uth"
        ) && !self.bytes[..end].ends_with(b"gjson")
        {
            return None;
        }
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let mut start = end - self.bytes[..end].iter().rev().take(LONGEST_NAME).take_while(is_name).count();
        if start < end && self.bytes[..start].ends_with(b"\\") && b"nrt".contains(&self.bytes[start]) {
            start += 1;
        }
        let name = self.text.get(start..end)?;
        let is_variable = !name.contains(|c: char| c.is_ascii_lowercase());
        let kind = kind_of(name)?;
        Some(Name { kind, is_variable, is_quoted: quote > 0 })
    }

    fn assigned(&mut self, separator: usize) -> Option<Secret> {
        let name = self.name_before(separator)?;
        let after = match self.bytes[separator..] {
            [b'=', b'=', ..] | [b':', b':', ..] => return None,
            [b':', b'=', ..] | [b'=', b'>', ..] => separator + 2,
            _ => separator + 1,
        };
        let start = self.after_spaces(after);
        let escapes = self.bytes[start..].iter().take_while(|&&byte| byte == b'\\').count();
        let (span, is_quoted) = match *self.bytes.get(start + escapes)? {
            // In a record, a bare quote after a name that has none is the end of the string that holds the name.
            b'"' if escapes.is_multiple_of(2) && !self.is_field(separator) && (self.is_json)() => return None,
            quote @ (b'"' | b'\'') => (self.quoted(start + escapes + 1, quote, escapes)?, true),
            _ if name.is_quoted => return None,
            _ => (start..start, false),
        };
        let (span, label) = match name.kind {
            Kind::Authorization => (self.credentials(span.start)?, "authorization"),
            Kind::Cookie => (self.cookies(span.start)?, "cookie"),
            Kind::Login => (self.login(span.start)?, "authorization"),
            kind => {
                let span = if is_quoted {
                    Some(span).filter(|span| is_literal_secret(&name, &self.text[span.clone()]))?
                } else {
                    let is_tight = start == separator + 1 && self.bytes[separator] == b'=';
                    self.unquoted(&name, start, is_tight)?
                };
                (span, if kind == Kind::Password { "password" } else { "secret" })
            }
        };
        (!is_placeholder(&self.text[span.clone()])).then_some(Secret { span, label })
    }

    /// Whether the separator follows a quote that is not escaped, as a JSON field's colon does.
    fn is_field(&self, separator: usize) -> bool {
        let name = self.bytes[..separator].trim_ascii_end().strip_suffix(b"\"");
        name.is_some_and(|name| backslashes_before(name, name.len()).is_multiple_of(2))
    }

    /// The content of a string on one line, whose opening quote had `escapes` backslashes.
    fn quoted(&self, start: usize, quote: u8, escapes: usize) -> Option<Range<usize>> {
        // Each level of nesting turns a quote's n backslashes into 2n + 1.
        let depth = escapes.trailing_ones();
        for at in memchr::memchr3_iter(quote, b'"', b'\n', &self.bytes[start..]).map(|at| start + at) {
            let backslashes = backslashes_before(self.bytes, at);
            match self.bytes[at] {
                b'\n' => return None,
                b'\'' => return Some(start..at - backslashes),
                _ if quote == b'\'' && backslashes.is_multiple_of(2) && (self.is_json)() => return None,
                _ if quote == b'\'' || backslashes.trailing_ones() > depth => {}
                _ if backslashes.trailing_ones() == depth => return Some(start..at - ((1 << depth) - 1)),
                _ => return None,
            }
        }
        None
    }

    fn unquoted(&mut self, name: &Name, start: usize, is_tight: bool) -> Option<Range<usize>> {
        let in_environment = name.is_variable && is_tight;
        let end = self.word_end(start, if in_environment { b"'`" } else { b"'`,;&)}" });
        let value = self.text[start..end].trim_end_matches([',', ';', ')', '.']);
        self.scanned = end;
        let is_path =
            |word: &str| word.split('.').all(|part| part.starts_with(|c: char| c.is_alphabetic() || c == '_'));
        let is_code = value.contains(['(', '[', '<'])
            || value.contains("::")
            || value.starts_with(['/', '~', '.', '&', '*', '-'])
            || value.contains('.') && value.len() < 40 && is_path(value) && !in_environment
            || !is_tight && matches!(self.bytes.get(end), Some(b',' | b';' | b')'));
        // Elsewhere than in an environment, a value of letters alone is far more often a variable or a type.
        let is_setting =
            in_environment || name.is_variable && !value.starts_with(char::is_uppercase) && value.len() >= 8;
        let is_secret = match name.kind {
            Kind::Password => value.len() >= 4 && is_setting || value.len() >= 6 && mixes_in_digits(value),
            _ => value.len() >= 12 && mixes_in_digits(value) || value.len() >= 8 && is_setting && !is_identifier(value),
        };
        // A generated password has brackets as often as code does, and signs that code has not.
        let has_signs = value.contains(['!', '@', '#', '^']) && !value.starts_with(['/', '~', '.']);
        let is_generated = is_base64(value) || in_environment && has_signs && mixes_in_digits(value);
        (is_secret && (is_generated || !is_code) && !is_keyword(value)).then(|| start..start + value.len())
    }

    /// The part of an `Authorization` header after its scheme.
    fn credentials(&mut self, mut start: usize) -> Option<Range<usize>> {
        const STOPS: &[u8] = b"'`,;)}";
        let first = self.word_end(start, STOPS);
        self.scanned = first;
        let scheme = &self.text[start..first];
        let has_scheme =
            ["bearer", "basic", "token", "apikey", "bot"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        if has_scheme {
            start = self.after_spaces(first);
            self.scanned = self.word_end(start, STOPS);
        }
        let value = &self.text[start..self.scanned];
        let is_word = value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || byte == b'.') && value.len() < 20;
        let is_secret =
            if has_scheme { value.len() >= 8 && !is_word } else { value.len() >= 20 && mixes_in_digits(value) };
        (is_secret && !value.contains(['(', '[']) && !is_keyword(value)).then_some(start..self.scanned)
    }

    /// Anything may be called `auth`, so only a value that decodes to a user and a password counts.
    fn login(&self, start: usize) -> Option<Range<usize>> {
        let rest = &self.bytes[start..];
        let digits = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte)).count();
        let length = digits + rest[digits..].iter().take(2).take_while(|&&byte| byte == b'=').count();
        let decoded = String::from_utf8(STANDARD_PAD_INDIFFERENT.decode(&rest[..length]).ok()?).ok()?;
        let is_text = !decoded.contains(|c: char| c.is_control() && !c.is_whitespace());
        (is_text && decoded.split_once(':')?.1.len() >= 4).then_some(start..start + length)
    }

    /// The `name=value` pairs of a `Cookie` header.
    fn cookies(&mut self, start: usize) -> Option<Range<usize>> {
        let mut end = self.word_end(start, b"'`");
        while self.bytes[start..end].ends_with(b";") && self.bytes.get(end) == Some(&b' ') {
            end = self.word_end(end + 1, b"'`");
        }
        self.scanned = end;
        let (name, value) = self.text[start..end].split_once('=')?;
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        (is_name && value.len() >= 6 && !is_placeholder(value)).then_some(start..end)
    }
}

fn kind_of(name: &str) -> Option<Kind> {
    let mut letters = [0; LONGEST_NAME];
    let lowered = name.bytes().rev().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase());
    let length = letters.iter_mut().rev().zip(lowered).map(|(slot, letter)| *slot = letter).count();
    let letters = str::from_utf8(&letters[LONGEST_NAME - length..]).ok()?;
    let (_, kind) = (ENDINGS.iter().find(|(ending, _)| letters.ends_with(ending)))
        .or_else(|| VARIABLE_ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)))?;
    let is_harmless =
        *kind == Kind::Key && !letters.contains("secret") && HARMLESS.iter().any(|word| letters.contains(word));
    (!is_harmless).then_some(*kind)
}

fn is_literal_secret(name: &Name, value: &str) -> bool {
    // Such a start is the code between two strings, or a path.
    let is_other = value.starts_with([' ', ',', ')', ']', '}', '/', '~', '\\']) || value.starts_with("./");
    if is_other && !is_base64(value) || is_keyword(value) {
        return false;
    }
    let is_phrase = value.contains(' ');
    match name.kind {
        Kind::Password if is_phrase => name.is_variable && !value.contains(r"\n"),
        Kind::Password => {
            value.len() >= 4 && (name.is_variable || value.len() >= 6) && value.contains(|c: char| c.is_ascii())
        }
        _ if is_phrase || value.contains("://") => false,
        _ => value.len() >= 12 && mixes_in_digits(value) || value.len() >= 16 && !is_identifier(value),
    }
}

fn mixes_in_digits(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit()) && value.contains(|c: char| c.is_ascii_alphabetic())
}

/// Random base64 may start as a path or a flag does, but has far more capitals.
fn is_base64(value: &str) -> bool {
    let is_common = |is_of_kind: fn(&u8) -> bool| value.bytes().filter(is_of_kind).count() * 5 >= value.len();
    value.len() >= 20
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte))
        && mixes_in_digits(value)
        && is_common(u8::is_ascii_uppercase)
        && is_common(u8::is_ascii_lowercase)
}

/// Whether a value reads as words joined by `_`, `.` or `:`, as the names of settings and storage keys do.
fn is_identifier(value: &str) -> bool {
    value.contains(['_', '.', ':']) && value.chars().all(|c| c.is_ascii_alphabetic() || "_.:-".contains(c))
}

/// Whether a value is a word of a language, or the name of another secret, as in `password=db_password`.
fn is_keyword(value: &str) -> bool {
    const WORDS: &[&str] =
        &["true", "false", "null", "none", "undefined", "string", "required", "optional", "redacted"];
    let is_one_word = !value.contains(['_', '.']) && !value.contains(char::is_uppercase);
    let is_name = value.chars().all(|c| c.is_ascii_alphabetic() || "_.".contains(c)) && kind_of(value).is_some();
    WORDS.iter().any(|word| value.eq_ignore_ascii_case(word))
        || is_name && (!is_one_word || ENDINGS.iter().any(|(ending, _)| value == *ending))
}
