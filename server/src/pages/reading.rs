//! What a page's HTML says to a reader, and what it would load.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use kcap_api::text::one_line;

#[rustfmt::skip]
const INLINE: &[&[u8]] = &[
    b"a", b"abbr", b"b", b"code", b"del", b"em", b"i", b"ins", b"kbd", b"mark", b"s", b"small", b"span", b"strong", b"sub", b"sup", b"u",
];

#[derive(Default)]
pub(super) struct Reading {
    pub title: Option<String>,
    /// A line for each block.
    pub text: String,
    /// The first address that it loads something from, which the sandbox will refuse.
    pub outside: Option<String>,
}

fn loaded_by(tag: &StartTag<()>) -> Option<String> {
    let attribute: &[u8] = if *tag.name == b"link" { b"href" } else { b"src" };
    let address = one_line(&String::from_utf8_lossy(tag.attributes.get(attribute)?), 120);
    (!address.is_empty() && !address.to_ascii_lowercase().starts_with("data:")).then_some(address)
}

/// What the edge of an element is in plain text.
fn separator(element: &[u8]) -> &'static str {
    match element {
        b"td" | b"th" => " ",
        _ if INLINE.contains(&element) => "",
        _ => "\n",
    }
}

impl Reading {
    pub fn of(html: &str) -> Self {
        let mut emitter = DefaultEmitter::default();
        emitter.naively_switch_states(true);
        let (mut reading, mut text, mut inside) = (Self::default(), String::new(), Vec::new());
        for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
            match token {
                Token::StartTag(tag) => {
                    reading.outside = reading.outside.or_else(|| loaded_by(&tag));
                    text += separator(&tag.name);
                    inside = tag.name.to_vec();
                }
                Token::EndTag(tag) => {
                    text += separator(&tag.name);
                    inside.clear();
                }
                Token::String(words) => match inside.as_slice() {
                    b"script" | b"style" => {}
                    b"title" => drop(reading.title.get_or_insert_with(|| String::from_utf8_lossy(&words).into_owned())),
                    b"pre" | b"code" => text += &String::from_utf8_lossy(&words),
                    _ => text += &String::from_utf8_lossy(&words).replace('\n', " "),
                },
                _ => {}
            }
        }
        let lines = text.lines().map(|line| one_line(line, usize::MAX)).filter(|line| !line.is_empty());
        Self { text: lines.collect::<Vec<_>>().join("\n"), ..reading }
    }
}
