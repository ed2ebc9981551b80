//! One word of a command line, without its quotes.

use brush_parser::{
    ParserOptions,
    word::{self, WordPiece, WordPieceWithSource},
};

use super::nesting;

#[derive(Default)]
pub struct Word {
    /// An expansion stays as it was written.
    pub text: String,
    /// Bash or zsh might pass the program something other than `text`.
    pub expands: bool,
    /// The command lines of its `$(...)` and backticks.
    pub substitutions: Vec<String>,
}

impl Word {
    pub fn read(raw: &str) -> Option<Self> {
        let mut word = Self::default();
        if !raw.contains(['\'', '"', '\\', '$', '`']) {
            word.unquoted(raw);
        } else if let Some(text) = raw.strip_circumfix('\'', '\'')
            && !text.contains('\'')
        {
            word.text = text.into();
        } else {
            let pieces = nesting::can_split(raw).then(|| word::parse(raw, &ParserOptions::default()).ok())??;
            word.add(raw, &pieces, false);
        }
        Some(word)
    }

    /// The body of a here-document whose delimiter is not quoted.
    pub fn read_document(raw: &str) -> Option<Self> {
        let pieces = nesting::can_split(raw).then(|| word::parse_heredoc(raw, &ParserOptions::default()).ok())??;
        let mut word = Self::default();
        word.add(raw, &pieces, true);
        Some(word)
    }

    fn unquoted(&mut self, text: &str) {
        // Zsh expands `=name` to a program's path.
        let starts_path = self.text.is_empty() && text.starts_with(['~', '=']);
        let is_special = |c: char| "*?[{()<>|&;$`".contains(c) || c.is_control();
        self.expands |= starts_path || text.contains(is_special) || text.contains("=~") || text.contains(":~");
        self.text.push_str(text);
    }

    fn add(&mut self, raw: &str, pieces: &[WordPieceWithSource], quoted: bool) {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let written = raw.get(*start_index..*end_index).unwrap_or_default();
            match piece {
                WordPiece::Text(text) if quoted => {
                    // A `$` that this parser takes for text may still start an expansion in another shell.
                    let mut after_dollars = raw.get(*start_index..).unwrap_or_default().split('$').skip(1);
                    let dollars = text.matches('$').count();
                    self.expands |= text.contains('`')
                        || after_dollars.by_ref().take(dollars).any(|rest| !rest.starts_with(['"', ' ']));
                    self.text.push_str(text);
                }
                WordPiece::Text(text) => self.unquoted(text),
                WordPiece::SingleQuotedText(text) => self.text.push_str(text),
                WordPiece::DoubleQuotedSequence(inner) => self.add(raw, inner, true),
                WordPiece::EscapeSequence(escape) => self.text.push_str(escape.get(1..).unwrap_or_default()),
                WordPiece::AnsiCQuotedText(text) => self.expansion(text),
                WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.expands = true;
                    self.add(raw, inner, true);
                }
                WordPiece::CommandSubstitution(line) | WordPiece::BackquotedCommandSubstitution(line) => {
                    self.substitutions.push(line.clone());
                    self.expansion(written);
                }
                WordPiece::ParameterExpansion(_) | WordPiece::ArithmeticExpression(_) => {
                    // As in `${name:-$(command)}`.
                    let inner = written.get(2..).filter(|inner| inner.contains("$(") || inner.contains('`'));
                    self.substitutions
                        .extend(inner.and_then(Self::read_document).into_iter().flat_map(|w| w.substitutions));
                    self.expansion(written);
                }
                WordPiece::TildeExpansion(_) => self.expansion(written),
            }
        }
    }

    fn expansion(&mut self, written: &str) {
        self.expands = true;
        self.text.push_str(written);
    }
}
