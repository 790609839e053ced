//! Calls the SQL parser safely, and turns its syntax nodes back into text.

use std::{fmt, panic};

use sqlite3_parser::{
    Bump, FallibleIterator,
    ast::{self, fmt::ToTokens},
    lexer::sql::Parser,
};

use crate::token::tokens;

/// The deepest nesting of expressions and subqueries that is resolved. The number is SQLite's own
/// limit on the depth of an expression.
pub(super) const MAX_NESTING_DEPTH: usize = 1000;

/// The reason, in words, why a statement could not be parsed and resolved to a tree.
#[derive(Debug)]
pub struct ResolveError(pub String);

/// The result of a step in resolving a statement.
pub(super) type ResolveResult<T> = Result<T, ResolveError>;

/// Parses the first statement of `sql` into syntax nodes that live in `arena`. A panic in the
/// parser becomes an error.
pub(super) fn parse_statement<'b>(arena: &'b Bump, sql: &str) -> ResolveResult<&'b ast::Stmt<'b>> {
    // The parser bounds no depth, and would overflow the stack when it drops what it has built.
    if is_nested_too_deeply(sql) {
        return Err(ResolveError("it is too deep".into()));
    }
    let sql: &str = arena.alloc_str(&with_offsets_spelt_out(sql));
    let parsed =
        panic::catch_unwind(panic::AssertUnwindSafe(|| Parser::new(arena, sql.as_bytes()).next()));
    match parsed {
        Ok(Ok(Some(ast::Cmd::Stmt(statement)))) => Ok(arena.alloc(statement)),
        Ok(Err(cause)) => Err(ResolveError(cause.to_string())),
        _ => Err(ResolveError("the parser does not take it".into())),
    }
}

/// Rewrites each `LIMIT skipped, count` as `LIMIT count OFFSET skipped`. The parser keeps only the
/// order of the two numbers, and so would take the first for the count.
fn with_offsets_spelt_out(sql: &str) -> String {
    /// What has been seen of a `LIMIT` clause at one depth of parentheses.
    #[derive(Default)]
    struct LimitClause {
        /// Where the text after `LIMIT` starts in the rewritten SQL.
        start: Option<usize>,
        /// The `OFFSET` clause that must follow the count.
        offset_sql: String,
    }
    let mut rewritten = String::with_capacity(sql.len());
    let mut copied_up_to = 0;
    let mut clause = LimitClause::default();
    let mut outer_clauses = Vec::new();
    for token in tokens(sql) {
        if token.is(")") || token.is(";") {
            rewritten += &clause.offset_sql;
            clause = outer_clauses.pop().unwrap_or_default();
        }
        if let Some(start) = clause.start.filter(|_| token.is(",")) {
            clause.start = None;
            clause.offset_sql = format!(" OFFSET {}", rewritten.split_off(start));
            rewritten.push(' ');
        } else {
            rewritten += &sql[copied_up_to..token.end()];
        }
        copied_up_to = token.end();
        if token.is("(") {
            outer_clauses.push(std::mem::take(&mut clause));
        } else if token.is("LIMIT") {
            clause.start = Some(rewritten.len());
        }
    }
    rewritten + &clause.offset_sql
}

/// Whether parentheses and `CASE` expressions in `sql` nest deeper than `MAX_NESTING_DEPTH`.
fn is_nested_too_deeply(sql: &str) -> bool {
    let mut depth = 0_usize;
    for token in tokens(sql) {
        if token.is("(") || token.is("CASE") {
            depth += 1;
        } else if token.is(")") || token.is("END") {
            depth = depth.saturating_sub(1);
        }
        if depth > MAX_NESTING_DEPTH {
            return true;
        }
    }
    false
}

/// Removes the quotes from a name or a string as the parser gives it.
pub(super) fn unquote(written: &str) -> String {
    let first_token = tokens(written).next();
    match first_token.and_then(|token| token.as_name()) {
        Some(name) => name.into(),
        None => written.into(),
    }
}

/// The name that an alias gives, without quotes, whether or not `AS` is written.
pub(super) fn alias_name(alias: &ast::As) -> String {
    let (ast::As::As(name) | ast::As::Elided(name)) = alias;
    unquote(name.0)
}

/// Writes one of the parser's syntax nodes as SQL.
pub(super) fn sql_text(node: &impl ToTokens) -> String {
    /// Gives a syntax node the `Display` trait.
    struct DisplayedNode<'a, T>(&'a T);
    impl<T: ToTokens> fmt::Display for DisplayedNode<'_, T> {
        fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
            self.0.to_fmt(out)
        }
    }
    DisplayedNode(node).to_string()
}
