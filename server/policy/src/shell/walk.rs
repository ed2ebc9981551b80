//! Going through a parsed command line for its simple commands.

use brush_parser::{
    ParserOptions,
    ast::{
        self, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList, ExtendedTestExpr, IoFileRedirectKind,
        IoFileRedirectTarget, IoRedirect,
    },
};

use super::{Command, Obstacle, Script, nesting, word::Word};

/// How many command lines may be inside one another, as substitutions or as a shell's argument.
const DEEPEST_LINE: usize = 6;

pub fn read(line: &str) -> Script {
    let walk = || {
        let mut walk = Walk::default();
        walk.line(line);
        // Comments, operators and whatever else the parser passed over all leave the words shorter than the line.
        let without_blanks = |text: &str| text.replace([' ', '\t', '\n'], "");
        if walk.script.obstacle.is_none() && without_blanks(&walk.written) != without_blanks(line) {
            walk.meet(Obstacle::Compound);
        }
        walk.script
    };
    nesting::with_room(line, walk).unwrap_or_else(|| {
        let mut walk = Walk::default();
        walk.give_up(line);
        walk.script
    })
}

fn parse(line: &str) -> Option<ast::Program> {
    let options = ParserOptions::default();
    let tokens = brush_parser::uncached_tokenize_str(line, &options.tokenizer_options()).ok()?;
    nesting::can_parse(&tokens).then(|| brush_parser::parse_tokens(&tokens, &options).ok())?
}

#[derive(Default)]
struct Walk {
    script: Script,
    depth: usize,
    /// The words of the outermost line, as they were written.
    written: String,
}

impl Walk {
    fn meet(&mut self, obstacle: Obstacle) {
        self.script.obstacle.get_or_insert(obstacle);
    }

    fn give_up(&mut self, text: &str) {
        self.meet(Obstacle::Unparsed);
        let bare = text.replace(['\'', '"', '\\'], "");
        let words = bare.split(|c: char| c.is_whitespace() || ";&|()<>`".contains(c)).filter(|word| !word.is_empty());
        self.script.unparsed.push(words.map(Into::into).collect());
    }

    fn line(&mut self, line: &str) {
        let Some(program) = (self.depth < DEEPEST_LINE).then(|| parse(line)).flatten() else {
            return self.give_up(line);
        };
        self.depth += 1;
        program.complete_commands.iter().for_each(|list| self.list(list));
        self.depth -= 1;
    }

    fn list(&mut self, list: &CompoundList) {
        for (_, pipeline) in list.0.iter().flat_map(|item| &item.0) {
            for (place, command) in pipeline.seq.iter().enumerate() {
                self.command(command, place > 0);
            }
        }
    }

    fn command(&mut self, command: &ast::Command, piped: bool) {
        if !matches!(command, ast::Command::Simple(_)) {
            self.meet(Obstacle::Compound);
        }
        let redirects = match command {
            ast::Command::Simple(simple) => return self.simple(simple, piped),
            ast::Command::Compound(compound, redirects) => {
                self.compound(compound);
                redirects
            }
            ast::Command::Function(function) => {
                self.compound(&function.body.0);
                &function.body.1
            }
        };
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            self.redirect(redirect, &mut Command::default());
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::Arithmetic(arithmetic) => drop(self.document(&arithmetic.expr.value)),
            CompoundCommand::ArithmeticForClause(clause) => self.list(&clause.body.list),
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::ForClause(clause) => {
                clause.values.iter().flatten().for_each(|value| drop(self.word(value)));
                self.list(&clause.body.list);
            }
            CompoundCommand::CaseClause(clause) => {
                self.word(&clause.value);
                clause.cases.iter().flat_map(|case| &case.cmd).for_each(|list| self.list(list));
            }
            CompoundCommand::IfClause(clause) => {
                let others =
                    clause.elses.iter().flatten().flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then].into_iter().chain(others).for_each(|list| self.list(list));
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0);
                self.list(&clause.1.list);
            }
            CompoundCommand::Coprocess(coprocess) => self.command(&coprocess.body, false),
            CompoundCommand::ExtendedTest(test) => self.test(&test.expr),
        }
    }

    fn test(&mut self, test: &ExtendedTestExpr) {
        match test {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.test(left);
                self.test(right);
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => self.test(inner),
            ExtendedTestExpr::UnaryTest(_, word) => drop(self.word(word)),
            ExtendedTestExpr::BinaryTest(_, left, right) => drop((self.word(left), self.word(right))),
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand, piped: bool) {
        let mut command = Command { piped, ..Command::default() };
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            self.item(item, &mut command);
        }
        if !command.words.is_empty() {
            self.meet(Obstacle::Assignment);
            command.assignments = std::mem::take(&mut command.words);
        }
        command.words.extend(simple.word_or_name.iter().map(|word| self.word(word)));
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            self.item(item, &mut command);
        }
        if command.reaches_shell() {
            self.meet(Obstacle::Shell);
        }
        let inner = command.inner_line();
        self.script.commands.push(command);
        if let Some(line) = inner {
            self.meet(Obstacle::Shell);
            self.line(&line);
        }
    }

    fn item(&mut self, item: &Item, command: &mut Command) {
        match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => command.words.push(self.word(word)),
            Item::IoRedirect(redirect) => self.redirect(redirect, command),
            Item::ProcessSubstitution(_, subshell) => {
                self.meet(Obstacle::Expansion);
                self.list(&subshell.list);
            }
        }
    }

    fn redirect(&mut self, redirect: &IoRedirect, command: &mut Command) {
        self.meet(Obstacle::Redirection);
        match redirect {
            IoRedirect::File(_, kind, IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word)) => {
                let file = self.word(word);
                if matches!(kind, IoFileRedirectKind::Write | IoFileRedirectKind::Append | IoFileRedirectKind::Clobber)
                {
                    command.writes.push(file);
                }
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => self.list(&subshell.list),
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => {}
            IoRedirect::OutputAndError(word, _) => command.writes.push(self.word(word)),
            IoRedirect::HereString(_, word) => command.input = Some(self.word(word)),
            IoRedirect::HereDocument(_, here) => {
                let text = &here.doc.value;
                command.input = Some(if here.requires_expansion { self.document(text) } else { text.clone() });
            }
        }
    }

    fn word(&mut self, word: &ast::Word) -> String {
        self.written.push_str(&word.value);
        self.take(&word.value, Word::read(&word.value))
    }

    fn document(&mut self, text: &str) -> String {
        if text.contains("$(") || text.contains('`') { self.take(text, Word::read_document(text)) } else { text.into() }
    }

    fn take(&mut self, raw: &str, word: Option<Word>) -> String {
        let Some(word) = word else {
            self.give_up(raw);
            return raw.into();
        };
        if word.expands {
            self.meet(Obstacle::Expansion);
        }
        word.substitutions.iter().for_each(|line| self.line(line));
        word.text
    }
}
