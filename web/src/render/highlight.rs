//! Colouring code. One pass finds comments, strings, numbers and keywords, which most languages write alike.

use std::fmt::Write;

use super::escaped;

#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "and", "as", "async", "await", "break", "case", "catch", "class", "const", "continue", "def", "default", "defer",
    "do", "elif", "else", "enum", "except", "export", "extends", "finally", "fn", "for", "from",
    "func", "function", "if", "impl", "implements", "import", "in", "interface", "let", "loop", "match", "mod", "mut",
    "new", "not", "or", "package", "private", "pub", "public", "raise", "return", "static", "struct", "switch",
    "throw", "trait", "try", "type", "use", "var", "void", "where", "while", "with", "yield",
];
#[rustfmt::skip]
const SQL_KEYWORDS: &[&str] = &[
    "add", "alter", "and", "as", "by", "case", "create", "delete", "desc", "distinct", "drop", "else", "end", "from",
    "group", "having", "in", "index", "insert", "into", "is", "join", "left", "limit", "not", "on", "or", "order",
    "select", "set", "table", "then", "union", "update", "values", "when", "where", "with",
];
const SHELL_KEYWORDS: &[&str] =
    &["case", "do", "done", "elif", "else", "esac", "export", "fi", "for", "if", "in", "then", "while"];
const LITERALS: &[&str] = &["true", "false", "null", "nil", "None", "True", "False", "undefined", "self", "this"];

struct Syntax {
    line_comment: &'static str,
    quotes: &'static str,
    keywords: &'static [&'static str],
}

fn syntax(language: &str) -> Option<Syntax> {
    let name = language.rsplit(['.', '/']).next()?.to_ascii_lowercase();
    let (line_comment, quotes, keywords) = match name.as_str() {
        // A lone apostrophe is a lifetime.
        "rust" | "rs" => ("//", "\"", KEYWORDS),
        "js" | "javascript" | "mjs" | "jsx" | "ts" | "typescript" | "tsx" | "go" | "c" | "h" | "cc" | "cpp" | "cs"
        | "csharp" | "java" | "kt" | "kotlin" | "swift" | "scala" | "php" | "dart" | "zig" => ("//", "\"'`", KEYWORDS),
        "json" | "jsonc" | "jsonl" | "css" | "scss" => ("//", "\"", &[][..]),
        "py" | "python" | "rb" | "ruby" | "ex" | "exs" => ("#", "\"'", KEYWORDS),
        "sh" | "bash" | "zsh" | "shell" => ("#", "\"'", SHELL_KEYWORDS),
        "toml" | "yaml" | "yml" | "ini" | "tf" | "hcl" | "dockerfile" | "makefile" => ("#", "\"", &[][..]),
        "sql" => ("--", "'", SQL_KEYWORDS),
        _ => return None,
    };
    Some(Syntax { line_comment, quotes, keywords })
}

impl Syntax {
    /// The length and the class of the token that `rest` starts with.
    fn token(&self, rest: &str, first: char, follows_space: bool) -> (usize, Option<char>) {
        let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        if follows_space && rest.starts_with(self.line_comment) {
            (rest.find('\n').unwrap_or(rest.len()), Some('c'))
        } else if self.line_comment == "//" && rest.starts_with("/*") {
            (through(2, "*/"), Some('c'))
        } else if rest.starts_with("\"\"\"") {
            (through(3, "\"\"\""), Some('s'))
        } else if self.quotes.contains(first) {
            let mut is_escaped = false;
            let closes = |c: char| {
                let was_escaped = is_escaped;
                is_escaped = c == '\\' && !was_escaped;
                !was_escaped && (c == first || (c == '\n' && first != '`'))
            };
            (rest[1..].find(closes).map_or(rest.len(), |at| at + 2), Some('s'))
        } else if first.is_alphanumeric() || first == '_' {
            let word = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or(rest);
            let is_sql = self.line_comment == "--";
            let class = match word {
                _ if first.is_ascii_digit() || LITERALS.contains(&word) => Some('n'),
                _ if self.keywords.iter().any(|known| *known == word || is_sql && known.eq_ignore_ascii_case(word)) => {
                    Some('k')
                }
                _ if rest[word.len()..].starts_with('(') => Some('f'),
                _ => None,
            };
            (word.len(), class)
        } else {
            (first.len_utf8(), None)
        }
    }
}

pub fn render(code: &str, language: &str) -> String {
    if matches!(language, "diff" | "patch") {
        return code.split_inclusive('\n').map(patch_line).collect();
    }
    let Some(syntax) = syntax(language) else { return escaped(code).to_string() };
    let (mut html, mut rest, mut follows_space) = (String::new(), code, true);
    while let Some(first) = rest.chars().next() {
        let (length, class) = syntax.token(rest, first, follows_space);
        let token = escaped(&rest[..length]);
        let _ = match class {
            Some(class) => write!(html, r#"<span class="t{class}">{token}</span>"#),
            None => write!(html, "{token}"),
        };
        (rest, follows_space) = (&rest[length..], first.is_whitespace());
    }
    html
}

fn patch_line(line: &str) -> String {
    let class = match line.chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        Some('@') => "tc",
        _ => return escaped(line).to_string(),
    };
    format!(r#"<span class="{class}">{}</span>"#, escaped(line))
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn a_comment_marker_inside_a_string_is_not_a_comment() {
        let expected = r#"<span class="tk">let</span> é = <span class="ts">&#34;\&#34; //&#34;</span> <span class="tc">// &#60;</span>"#;
        assert_eq!(render(r#"let é = "\" //" // <"#, "src/a.rs"), expected);
    }
}
