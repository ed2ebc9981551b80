//! Deciding whether a statement may run, and printing it so that Postgres reads what was decided on.

use std::{
    collections::BTreeSet,
    ops::ControlFlow::{self, Break, Continue},
};

use kcap_api::text::one_line;
use sqlparser::{
    ast::{
        AccessExpr, Expr, Ident, ObjectName, ObjectNamePart, Query, Select, SetExpr, Statement, TableAlias,
        TableFactor, VisitMut, VisitorMut,
    },
    dialect::PostgreSqlDialect,
    keywords::Keyword,
    parser::Parser,
    tokenizer::{Token, Tokenizer, Whitespace},
};

use super::allowed;

const LONGEST_STATEMENT: usize = 32 << 10;
const MOST_TOKENS: usize = 4000;
const DEEPEST: usize = 40;
/// Dropping or comparing a tree recurses once for each operator of a chain such as `a + b + c`.
const STACK_BYTES: usize = 64 << 20;
/// Stands for a quote inside a string until the statement is printed, because the printer guesses which quotes are
/// escaped already.
const QUOTE: char = '\0';

pub(super) struct Vetted {
    pub sql: String,
    /// The views that it reads.
    pub views: BTreeSet<String>,
}

/// An error is the reason for the refusal.
pub(super) fn vet(sql: &str, views: &[&str]) -> Result<Vetted, String> {
    if sql.len() > LONGEST_STATEMENT || sql.contains(QUOTE) {
        return Err("a statement may have 32 KB, and no U+0000".into());
    }
    std::thread::scope(|scope| {
        let vetting = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || rewrite(sql, views));
        vetting.map_err(|error| error.to_string())?.join().map_err(|_| "the statement was not understood")?
    })
}

fn rewrite(sql: &str, views: &[&str]) -> Result<Vetted, String> {
    let mut query = parse(sql.trim_start_matches('\u{feff}'), MOST_TOKENS)?;
    let mut guard = Guard { views, read: BTreeSet::new(), defined: BTreeSet::new(), named: BTreeSet::new() };
    if let Break(reason) = query.visit(&mut guard) {
        return Err(reason);
    }
    if let Some(unknown) = guard.named.difference(&guard.defined).next() {
        return Err(format!("there is no view {}; the views are {}", one_line(unknown, 60), views.join(", ")));
    }
    let sql = query.to_string().replace(QUOTE, "''");
    // Printing can join tokens: `- -1` would come out as the start of a comment.
    if parse(&sql, 3 * MOST_TOKENS).ok().is_none_or(|again| again != query) {
        return Err("the statement has a form that is not supported; add parentheses, or write it more plainly".into());
    }
    Ok(Vetted { sql, views: guard.read })
}

fn parse(sql: &str, most_tokens: usize) -> Result<Box<Query>, String> {
    let dialect = PostgreSqlDialect {};
    let mut tokens = Tokenizer::new(&dialect, sql).tokenize_with_location().map_err(|error| error.to_string())?;
    tokens.retain(|one| {
        !matches!(one.token, Token::Whitespace(Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_)))
    });
    if tokens.iter().filter(|one| !matches!(one.token, Token::Whitespace(_))).count() > most_tokens {
        return Err("the statement is too long; split it".into());
    }
    tokens.iter_mut().try_for_each(|one| check_token(&mut one.token))?;
    let mut parser = Parser::new(&dialect).with_recursion_limit(DEEPEST).with_tokens_with_locations(tokens);
    match <[_; 1]>::try_from(parser.parse_statements().map_err(|error| error.to_string())?) {
        Ok([Statement::Query(query)]) => Ok(query),
        _ => Err(ONE_SELECT.into()),
    }
}

const ONE_SELECT: &str = "only one SELECT can be run, and it may change nothing";

/// Lets through only what this parser and Postgres split alike.
fn check_token(token: &mut Token) -> Result<(), String> {
    let is_plain = match &mut *token {
        Token::SingleQuotedString(text) => {
            *text = text.replace('\'', &QUOTE.to_string());
            true
        }
        Token::Word(word) if word.quote_style.is_some() => {
            word.quote_style == Some('"') && !word.value.contains(['"', '\\'])
        }
        Token::Word(word) if matches!(word.keyword, Keyword::TABLE | Keyword::INTO) => return Err(ONE_SELECT.into()),
        Token::Word(word) => word.value.chars().all(|c| c.is_alphanumeric() || c == '_'),
        Token::Number(_, is_long) => !*is_long,
        Token::Whitespace(_) => true,
        other => other.to_string().chars().all(|c| "+-*/%^|=<>!~&@(),.:;[]".contains(c)),
    };
    let refusal =
        || format!("{} is not allowed; write strings as 'text', and names plainly", one_line(&token.to_string(), 40));
    if is_plain { Ok(()) } else { Err(refusal()) }
}

struct Guard<'a> {
    views: &'a [&'a str],
    read: BTreeSet<String>,
    /// The names that `WITH` gives, and the relations named that are not views.
    defined: BTreeSet<String>,
    named: BTreeSet<String>,
}

/// The name as Postgres understands it.
fn folded(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

fn unqualified(name: &ObjectName) -> Option<&Ident> {
    match name.0.as_slice() {
        [ObjectNamePart::Identifier(only)] => Some(only),
        _ => None,
    }
}

/// No table has such a name, so one that is used outside its `WITH` finds nothing, rather than a table of the same name.
fn private(name: &str) -> Ident {
    Ident::with_quote('"', format!("with {name}"))
}

fn require(is_allowed: bool, what: impl std::fmt::Display) -> ControlFlow<String> {
    if is_allowed { Continue(()) } else { Break(format!("{} is not allowed", one_line(&what.to_string(), 100))) }
}

fn only_selects(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => true,
        SetExpr::SetOperation { left, right, .. } => only_selects(left) && only_selects(right),
        _ => false,
    }
}

impl VisitorMut for Guard<'_> {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        if !only_selects(&query.body) || !query.locks.is_empty() {
            return Break(ONE_SELECT.into());
        }
        require(!query.with.as_ref().is_some_and(|with| with.recursive), "WITH RECURSIVE")?;
        for definition in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let name = folded(&definition.alias.name);
            require(
                !self.views.contains(&name.as_str()),
                format_args!("giving a WITH query the name of the view {name}"),
            )?;
            definition.alias.name = private(&name);
            self.defined.insert(name);
        }
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<String> {
        require(select.lateral_views.is_empty() && select.top.is_none(), "SQL of another database than Postgres")
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<String> {
        match factor {
            TableFactor::Derived { sample: None, .. } | TableFactor::NestedJoin { .. } => Continue(()),
            TableFactor::Table { name, alias, args: None, sample: None, with_hints, .. } if with_hints.is_empty() => {
                let Some(written) = unqualified(name).map(folded) else {
                    return require(false, format_args!("naming a schema, as in {name},"));
                };
                if self.views.contains(&written.as_str()) {
                    self.read.insert(written);
                } else {
                    let own_name = Ident::with_quote('"', &written);
                    alias.get_or_insert(TableAlias { explicit: true, name: own_name, columns: Vec::new(), at: None });
                    *name = private(&written).into();
                    self.named.insert(written);
                }
                Continue(())
            }
            // After `from f() x`, Postgres reads `x.g` as the call `g(x)`, whatever `g` is.
            _ => Break(
                "FROM takes views and subqueries; call a function in one, as in (select generate_series(1, 3) as n) g"
                    .into(),
            ),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        use Expr::*;
        match expr {
            // In quotes, a word such as `system_user` can only be a column.
            Identifier(name) => {
                *name = Ident::with_quote('"', folded(name));
                Continue(())
            }
            CompoundIdentifier(parts) => require(parts.len() == 2, "naming a schema"),
            CompoundFieldAccess { access_chain, .. } => require(
                access_chain.iter().all(|step| matches!(step, AccessExpr::Subscript(_))),
                "taking a field of a value",
            ),
            Function(call) => {
                let is_allowed = unqualified(&call.name).is_some_and(|name| allowed::is_function(&folded(name)));
                require(is_allowed, format_args!("the function {}", call.name))
            }
            BinaryOp { op, .. } | AnyOp { compare_op: op, .. } | AllOp { compare_op: op, .. } => {
                require(allowed::is_binary(op), format_args!("the operator {op}"))
            }
            UnaryOp { op, .. } => require(allowed::is_unary(op), format_args!("the operator {op}")),
            Cast { data_type, .. } => require(allowed::is_type(data_type), format_args!("the type {data_type}")),
            TypedString(typed) => {
                require(allowed::is_type(&typed.data_type), format_args!("the type {}", typed.data_type))
            }
            IsFalse(_)
            | IsNotFalse(_)
            | IsTrue(_)
            | IsNotTrue(_)
            | IsNull(_)
            | IsNotNull(_)
            | IsDistinctFrom(..)
            | IsNotDistinctFrom(..)
            | In { .. }
            | Between { .. }
            | Like { .. }
            | ILike { .. }
            | SimilarTo { .. }
            | AtTimeZone { .. }
            | Extract { .. }
            | Ceil { .. }
            | Floor { .. }
            | Position { .. }
            | Substring { .. }
            | Trim { .. }
            | Nested(_)
            | Value(_)
            | Case { .. }
            | Exists { .. }
            | Subquery(_)
            | GroupingSets(_)
            | Cube(_)
            | Rollup(_)
            | Tuple(_)
            | Array(_)
            | Interval(_) => Continue(()),
            other => require(false, format_args!("the expression {other}")),
        }
    }
}
