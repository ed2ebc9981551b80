//! Keeping from the parser what would exhaust its stack, or its patience: it recurses and backtracks without a limit.

use std::{
    panic::{UnwindSafe, catch_unwind},
    thread,
};

use brush_parser::Token;

const LONGEST_LINE: usize = 256 << 10;
const MOST_EXPANSIONS: usize = 1000;
const FEW_EXPANSIONS: usize = 8;
const STACK_PER_EXPANSION: usize = 64 << 10;
const DEEPEST_WORD: usize = 6;
const DEEPEST_BLOCK: usize = 8;
const LONGEST_TEST: usize = 100;
const KEYWORDS: &[&str] =
    &["}", "!", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "time", "coproc"];

/// Runs `read` on a stack that holds every expansion of `line` nested in the one before. `None` past the limits, or if
/// the parser panics, as it does on a file descriptor too large for an integer.
pub fn with_room<T: Send>(line: &str, read: impl FnOnce() -> T + Send + UnwindSafe) -> Option<T> {
    let expansions = line.as_bytes().windows(2).filter(|pair| matches!(pair, [b'$', b'(' | b'{' | b'['])).count();
    if line.len() > LONGEST_LINE || expansions > MOST_EXPANSIONS {
        None
    } else if expansions <= FEW_EXPANSIONS {
        catch_unwind(read).ok()
    } else {
        let roomy = thread::Builder::new().stack_size((2 << 20) + expansions * STACK_PER_EXPANSION);
        thread::scope(|scope| roomy.spawn_scoped(scope, read).ok()?.join().ok())
    }
}

pub fn can_parse(tokens: &[Token]) -> bool {
    let (mut awaited, mut test_length, mut starts_command) = (Vec::new(), None::<usize>, true);
    tokens.iter().all(|token| {
        let (text, is_operator) = (token.to_str(), matches!(token, Token::Operator(..)));
        // Anywhere else a keyword is an argument like any other.
        match if is_operator || starts_command { text } else { "" } {
            "(" => awaited.push(")"),
            _ if text == "{" => awaited.push("}"),
            "if" => awaited.push("fi"),
            "case" => awaited.push("esac"),
            "for" | "while" | "until" => awaited.push("done"),
            "coproc" => awaited.push("\n"),
            "[[" => test_length = test_length.or(Some(0)),
            end => drop(awaited.pop_if(|awaited| *awaited == end)),
        }
        test_length = test_length.filter(|_| text != "]]").map(|length| length + 1);
        starts_command =
            is_operator || text == "{" || starts_command && (KEYWORDS.contains(&text) || text.starts_with('-'));
        awaited.len() <= DEEPEST_BLOCK && test_length <= Some(LONGEST_TEST)
    })
}

/// Brackets are cheap to parse unless they are inside an expansion.
pub fn can_split(word: &str) -> bool {
    let (mut depth, mut previous) = (0_usize, b' ');
    word.bytes().all(|byte| {
        match byte {
            // An array's subscript is parsed many times over.
            b'[' if depth > 0 => depth += 2,
            b']' if depth > 2 => depth -= 2,
            b'(' | b'{' | b'[' if depth > 0 || b"$?*+@!".contains(&previous) => depth += 1,
            b')' | b'}' | b']' if !b"'\\".contains(&previous) => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = byte;
        depth <= DEEPEST_WORD
    })
}
