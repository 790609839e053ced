//! Admission, the first read-only layer: it lets a single query through to SQLite, and refuses any
//! other SQL with a reason.
//!
//! # Why it comes before SQLite
//!
//! Compiling SQL is not harmless. A `PRAGMA` takes effect when it is compiled, and rusqlite also
//! compiles whatever follows a `;`. So SQL from outside is judged by its tokens first.
//!
//! # Terms
//!
//! - A **query** is a `SELECT`, a `WITH … SELECT` or a `VALUES` statement.
//! - A statement's **verb** is the keyword that says what it does: its first word, or the word
//!   after its `WITH` clause.
//! - A **placeholder** stands for a value that is bound later, such as `:name` or `?`.
//!
//! # What always holds
//!
//! 1. Only this module makes an `AdmittedQuery`, so a function that takes one gets admitted SQL.
//! 2. Admitted SQL has no NUL, and no `;` outside strings, names and comments.
//! 3. Admitted SQL is a query, or else a syntax error that SQLite will report.
//! 4. No other layer relies on admission to stop a write. SQLite's authorizer, the check of the
//!    compiled statement, `PRAGMA query_only`, the file layer and the kernel each refuse one too.
//!
//! # Examples
//!
//! | SQL | Outcome |
//! |---|---|
//! | `SELECT ';' ;` | Admitted, as `SELECT ';' ` |
//! | `SELEKT 1` | Admitted, and SQLite then reports a syntax error |
//! | `WITH t AS (SELECT 1) DELETE FROM orders` | `READ_ONLY_VIOLATION`, for the verb `DELETE` |
//! | `SELECT 1; SELECT 2` | `MULTIPLE_STATEMENTS` |
//! | `SELECT :id`, with no value for `id` | `INVALID_ARGUMENT` |

use std::collections::HashSet;

use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::failure::{CallFailure, FailureCode};

use crate::{
    dialect,
    names::did_you_mean,
    pragma,
    token::{Token, TokenKind, tokens},
};

/// The keywords that start a statement other than a query, in SQLite or in another SQL dialect. A
/// statement that starts with any other word is left for SQLite to call a syntax error.
const NON_QUERY_VERBS: &[&str] = &[
    "ALTER",
    "ANALYZE",
    "ATTACH",
    "BEGIN",
    "CALL",
    "COMMIT",
    "COPY",
    "CREATE",
    "DELETE",
    "DETACH",
    "DROP",
    "END",
    "EXEC",
    "EXECUTE",
    "EXPLAIN",
    "GRANT",
    "INSERT",
    "LOAD",
    "LOCK",
    "MERGE",
    "PRAGMA",
    "REINDEX",
    "RELEASE",
    "RENAME",
    "REPLACE",
    "REVOKE",
    "ROLLBACK",
    "SAVEPOINT",
    "SET",
    "START",
    "TRUNCATE",
    "UPDATE",
    "UPSERT",
    "USE",
    "VACUUM",
];

/// SQL that has passed admission: a single statement, which is a query unless it is a syntax error.
#[derive(Clone, Copy, Debug)]
pub struct AdmittedQuery<'a> {
    /// All the SQL that was sent, with any comments and `;` around the statement.
    whole_sql: &'a str,
    /// The byte offset in `whole_sql` at which the statement starts.
    start: usize,
    /// The byte offset in `whole_sql` at which the statement ends.
    end: usize,
}

impl<'a> AdmittedQuery<'a> {
    /// The statement as written, without any `;` or what follows it.
    pub fn text(&self) -> &'a str {
        &self.whole_sql[self.start..self.end]
    }

    /// Gives `failure` its position in the SQL that was sent. `offset` counts bytes from the start
    /// of the statement's `text()`.
    pub fn locate_failure(&self, failure: CallFailure, offset: usize) -> CallFailure {
        failure.with_sql_position(self.whole_sql, self.start + offset)
    }

    /// The tokens of the query that are placeholders, such as `:name` or `?`.
    pub fn placeholders(&self) -> impl Iterator<Item = Token<'a>> + use<'a> {
        tokens(self.text()).filter(|token| token.kind == TokenKind::Placeholder)
    }
}

/// The hint for SQL that holds a placeholder to which no value is bound.
const WRITE_THE_VALUE_HINT: &str =
    "Write the value into the SQL: 42, 'text' (double a quote inside it), or x'00ff'.";
/// The sentence that ends the hint for an unbound placeholder, if the tool takes `params`.
pub const USE_PARAMS_HINT: &str = " Or write :name, and give its value in params.";

/// Admits an agent's SQL if it is a single query of at most `max_bytes`, without placeholders.
pub fn admit(sql: &str, max_bytes: usize) -> Result<AdmittedQuery<'_>, CallFailure> {
    let query = admit_within_length(sql, max_bytes)?;
    check_placeholders_have_values(&query, &[], WRITE_THE_VALUE_HINT)?;
    Ok(query)
}

/// Admits an agent's SQL if it is a single query of at most `max_bytes`, in which each `:name` has
/// a value in `values` and each of those values is used.
pub fn admit_with_values<'a>(
    sql: &'a str,
    max_bytes: usize,
    values: &[(String, ParameterValue)],
) -> Result<AdmittedQuery<'a>, CallFailure> {
    let query = admit_within_length(sql, max_bytes)?;
    let names: Vec<&str> = values.iter().map(|(name, _)| name.as_str()).collect();
    check_placeholders_have_values(
        &query,
        &names,
        &[WRITE_THE_VALUE_HINT, USE_PARAMS_HINT].concat(),
    )?;
    if names.is_empty() {
        return Ok(query);
    }
    let used: HashSet<&str> =
        query.placeholders().map(|placeholder| &placeholder.text[1..]).collect();
    match names.iter().find(|&name| !used.contains(name)) {
        Some(name) => Err(FailureCode::InvalidArgument
            .with_message(format!("params gives {name}, but the SQL holds no :{name}."))
            .with_hint("Write the placeholder without quotes around it, or leave the value out.")),
        None => Ok(query),
    }
}

/// Admits SQL if it is a single query of at most `max_bytes`. Its placeholders are not checked.
fn admit_within_length(sql: &str, max_bytes: usize) -> Result<AdmittedQuery<'_>, CallFailure> {
    if sql.len() > max_bytes {
        let message = format!("sql is {} bytes long; the limit is {max_bytes}.", sql.len());
        return Err(FailureCode::InvalidArgument.with_message(message));
    }
    admit_with_placeholders(sql)
}

/// Fails with `hint` if the query has a placeholder other than `:name` for one of `names`.
fn check_placeholders_have_values(
    query: &AdmittedQuery,
    names: &[&str],
    hint: &str,
) -> Result<(), CallFailure> {
    let known: HashSet<&str> = names.iter().copied().collect();
    let has_value =
        |token: &Token| token.text.strip_prefix(':').is_some_and(|name| known.contains(name));
    let Some(unbound) = query.placeholders().find(|token| !has_value(token)) else {
        return Ok(());
    };
    // `id::text` holds a placeholder only by accident, and SQLite's syntax error says more.
    if tokens(query.text()).any(|token| token.kind == TokenKind::Illegal) {
        return Ok(());
    }
    let mut message =
        format!("sql holds the placeholder {}, and no value is bound to it.", unbound.text);
    if let Some(name) = unbound.text.strip_prefix(':') {
        message += &did_you_mean(name, names.iter().copied());
    }
    Err(query.locate_failure(
        FailureCode::InvalidArgument.with_message(message).with_hint(hint),
        unbound.start,
    ))
}

/// Admits SQL if it is a single query, of any length and with any placeholders. The SQL of a
/// policy's named query, and SQL that a tool builds, are admitted this way.
pub fn admit_with_placeholders(sql: &str) -> Result<AdmittedQuery<'_>, CallFailure> {
    if let Some(offset) = sql.find('\0') {
        let failure = FailureCode::InvalidArgument.with_message("sql holds a NUL character.");
        return Err(failure
            .with_hint("Write char(0) for a NUL in a string.")
            .with_sql_position(sql, offset));
    }
    let mut rest = tokens(sql).skip_while(|token| token.is(";"));
    let statement = rest.clone().take_while(|token| !token.is(";"));
    let Some(first) = statement.clone().next() else {
        return Err(
            FailureCode::InvalidArgument.with_message("sql is empty: it holds no statement.")
        );
    };
    if let Some(verb) = non_query_verb(statement) {
        return Err(not_a_query_failure(&verb.text.to_ascii_uppercase(), &sql[verb.end()..]));
    }
    let end = rest.find(|token| token.is(";")).map_or(sql.len(), |semicolon| semicolon.start);
    let second_statement = rest.find(|token| !token.is(";"));
    if let Some(second) = second_statement {
        let hint = dialect::hint_for_bad_quoting(sql).unwrap_or(
            "Send each query in a call of its own, or combine them with WITH or UNION ALL.",
        );
        let failure = FailureCode::MultipleStatements
            .with_message("Only one statement may be sent at a time. Nothing was run.");
        return Err(failure.with_hint(hint).with_sql_position(sql, second.start));
    }
    Ok(AdmittedQuery { whole_sql: sql, start: first.start, end })
}

/// The keyword that makes a statement something other than a query, if there is one. It is the
/// statement's first word, the word after its `WITH` clause, or a write that is the body of a
/// `WITH` clause.
fn non_query_verb<'a>(mut statement: impl Iterator<Item = Token<'a>>) -> Option<Token<'a>> {
    let is_other = |token: &Token| NON_QUERY_VERBS.iter().any(|verb| token.is(verb));
    let mut previous = statement.next()?;
    if !previous.is("WITH") {
        return Some(previous).filter(is_other);
    }
    let mut depth = 0_isize;
    for token in statement {
        if depth == 0 && previous.is(")") && !token.is(",") && !token.is("AS") {
            return Some(token).filter(is_other);
        }
        // `INSERT`, `UPDATE` and `DELETE` are reserved words, so they cannot name a column.
        if depth == 1
            && previous.is("(")
            && ["INSERT", "UPDATE", "DELETE"].iter().any(|verb| token.is(verb))
        {
            return Some(token);
        }
        depth += depth_change(&token);
        previous = token;
    }
    None
}

/// How a token changes the depth of parentheses: 1 for `(`, -1 for `)`, and otherwise 0.
fn depth_change(token: &Token) -> isize {
    match token.text {
        "(" => 1,
        ")" => -1,
        _ => 0,
    }
}

/// The failure for a statement that is not a query, with a hint that suits its `verb`. The verb is
/// in upper case, and `rest` is the SQL after it.
fn not_a_query_failure(verb: &str, rest: &str) -> CallFailure {
    let hint = match verb {
        "PRAGMA" => &pragma::hint_for_pragma(rest),
        "EXPLAIN" => "Use explain_query with the query itself, without EXPLAIN.",
        "BEGIN" | "START" | "COMMIT" | "END" | "ROLLBACK" => {
            "Send the query alone: each call reads one snapshot."
        }
        "ATTACH" | "DETACH" | "USE" => {
            "SQL cannot choose the files. The server's owner can serve more with --attach, and their tables are then \
             named like crm.people. list_tables shows all that are served."
        }
        "CREATE" => {
            "For a temporary result, use WITH name AS (SELECT …). Nothing can be created here."
        }
        _ => {
            "The database cannot be changed through this server. Tell the user so; no other wording will work."
        }
    };
    let message = format!(
        "{verb} is not allowed: this server only runs queries (SELECT, WITH … SELECT, VALUES)."
    );
    FailureCode::ReadOnlyViolation.with_message(message).with_hint(hint)
}

/// Checks that a policy's SQL expression has no placeholder, and stays inside the parentheses that
/// it will be put in. The error says what is wrong with the expression.
pub fn check_expression(sql: &str) -> Result<(), &'static str> {
    check_rule_sql(sql)?;
    if tokens(sql).any(|token| token.kind == TokenKind::Placeholder) {
        return Err("must be one expression, without a placeholder");
    }
    Ok(())
}

/// Checks that the SQL of a mask, a row filter or a policy's view stays inside the parentheses that
/// it will be put in. Placeholders are allowed, since they name the policy's variables.
pub fn check_rule_sql(sql: &str) -> Result<(), &'static str> {
    if sql.contains('\0') {
        return Err("holds a NUL character");
    }
    let wrapped = format!("({sql}\n)");
    let mut depth = 0_isize;
    for token in tokens(&wrapped) {
        if token.is(";") {
            return Err("must be one expression, without `;`");
        }
        depth += depth_change(&token);

        if depth == 0 && token.end() < wrapped.len() {
            return Err("closes a parenthesis that it did not open");
        }
    }
    if depth != 0 {
        return Err("leaves a parenthesis, a quote or a comment open");
    }
    let has_only_the_added_parentheses = tokens(&wrapped).count() == 2;
    if has_only_the_added_parentheses {
        return Err("is empty");
    }
    Ok(())
}
