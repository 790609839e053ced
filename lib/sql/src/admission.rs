//! The first read-only layer: lets one query through, and says why not for anything else.

use std::collections::HashSet;

use shop_sql_ipc::argument::Argument;
use shop_sql_messages::failure::{Code, Failure};

use crate::{
    dialect,
    names::suggestion,
    pragma,
    token::{Kind, Token, tokens},
};

/// How statements other than queries begin, in SQLite and elsewhere. Any other word is left for
/// SQLite to call a syntax error.
const OTHER_STATEMENTS: &[&str] = &[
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

/// SQL that holds a single statement, which is a query unless it is a syntax error.
#[derive(Clone, Copy, Debug)]
pub struct OneQuery<'a> {
    whole: &'a str,
    start: usize,
    end: usize,
}

impl<'a> OneQuery<'a> {
    /// The statement as written, without any `;` or what follows it.
    pub fn text(&self) -> &'a str {
        &self.whole[self.start..self.end]
    }

    /// Makes `failure` point at byte `offset` of `text()`.
    pub fn locate(&self, failure: Failure, offset: usize) -> Failure {
        failure.at(self.whole, self.start + offset)
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Token<'a>> + use<'a> {
        tokens(self.text()).filter(|token| token.kind == Kind::Placeholder)
    }
}

const WRITE_THE_VALUE: &str =
    "Write the value into the SQL: 42, 'text' (double a quote inside it), or x'00ff'.";
/// Ends the hint for a placeholder, where the tool takes `params`.
pub const OR_USE_PARAMS: &str = " Or write :name, and give its value in params.";

/// Admits SQL that an agent wrote.
pub fn admit(sql: &str, max_bytes: usize) -> Result<OneQuery<'_>, Failure> {
    let query = admit_up_to(sql, max_bytes)?;
    check_bound(&query, &[], WRITE_THE_VALUE)?;
    Ok(query)
}

/// The same, with exactly one value for each `:name`.
pub fn admit_with_values<'a>(
    sql: &'a str,
    max_bytes: usize,
    values: &[(String, Argument)],
) -> Result<OneQuery<'a>, Failure> {
    let query = admit_up_to(sql, max_bytes)?;
    let names: Vec<&str> = values.iter().map(|(name, _)| name.as_str()).collect();
    check_bound(&query, &names, &[WRITE_THE_VALUE, OR_USE_PARAMS].concat())?;
    if names.is_empty() {
        return Ok(query);
    }
    let used: HashSet<&str> =
        query.placeholders().map(|placeholder| &placeholder.text[1..]).collect();
    match names.iter().find(|&name| !used.contains(name)) {
        Some(name) => Err(Code::InvalidArgument
            .because(format!("params gives {name}, but the SQL holds no :{name}."))
            .hint("Write the placeholder without quotes around it, or leave the value out.")),
        None => Ok(query),
    }
}

fn admit_up_to(sql: &str, max_bytes: usize) -> Result<OneQuery<'_>, Failure> {
    if sql.len() > max_bytes {
        let message = format!("sql is {} bytes long; the limit is {max_bytes}.", sql.len());
        return Err(Code::InvalidArgument.because(message));
    }
    admit_with_placeholders(sql)
}

fn check_bound(query: &OneQuery, names: &[&str], hint: &str) -> Result<(), Failure> {
    let known: HashSet<&str> = names.iter().copied().collect();
    let has_value =
        |token: &Token| token.text.strip_prefix(':').is_some_and(|name| known.contains(name));
    // `id::text` holds a placeholder only by accident, and SQLite's syntax error says more.
    if let Some(placeholder) = query.placeholders().find(|token| !has_value(token))
        && tokens(query.text()).all(|token| token.kind != Kind::Illegal)
    {
        let text = placeholder.text;
        let near = text.strip_prefix(':').map(|name| suggestion(name, names.iter().copied()));
        let message = format!(
            "sql holds the placeholder {text}, and no value is bound to it.{}",
            near.unwrap_or_default()
        );
        return Err(
            query.locate(Code::InvalidArgument.because(message).hint(hint), placeholder.start)
        );
    }
    Ok(())
}

/// Admits the SQL of a named query.
pub fn admit_with_placeholders(sql: &str) -> Result<OneQuery<'_>, Failure> {
    if let Some(offset) = sql.find('\0') {
        let failure = Code::InvalidArgument.because("sql holds a NUL character.");
        return Err(failure.hint("Write char(0) for a NUL in a string.").at(sql, offset));
    }
    let mut rest = tokens(sql).skip_while(|token| token.is(";"));
    let statement = rest.clone().take_while(|token| !token.is(";"));
    let Some(first) = statement.clone().next() else {
        return Err(Code::InvalidArgument.because("sql is empty: it holds no statement."));
    };
    if let Some(verb) = other_statement(statement) {
        return Err(not_a_query(&verb.text.to_ascii_uppercase(), &sql[verb.end()..]));
    }
    let end = rest.find(|token| token.is(";")).map_or(sql.len(), |semicolon| semicolon.start);
    if let Some(second) = rest.find(|token| !token.is(";")) {
        let hint = dialect::hint_anywhere(sql).unwrap_or(
            "Send each query in a call of its own, or combine them with WITH or UNION ALL.",
        );
        let failure = Code::MultipleStatements
            .because("Only one statement may be sent at a time. Nothing was run.");
        return Err(failure.hint(hint).at(sql, second.start));
    }
    Ok(OneQuery { whole: sql, start: first.start, end })
}

/// The verb that makes a statement something other than a query: its first word, the word after
/// its WITH clause, or a write as the body of a common table expression.
fn other_statement<'a>(mut statement: impl Iterator<Item = Token<'a>>) -> Option<Token<'a>> {
    let is_other = |token: &Token| OTHER_STATEMENTS.iter().any(|verb| token.is(verb));
    let mut previous = statement.next()?;
    if !previous.is("WITH") {
        return Some(previous).filter(is_other);
    }
    let mut depth = 0_isize;
    for token in statement {
        if depth == 0 && previous.is(")") && !token.is(",") && !token.is("AS") {
            return Some(token).filter(is_other);
        }
        // These three are reserved words, so they cannot name a column.
        if depth == 1
            && previous.is("(")
            && ["INSERT", "UPDATE", "DELETE"].iter().any(|verb| token.is(verb))
        {
            return Some(token);
        }
        depth += isize::from(token.is("(")) - isize::from(token.is(")"));
        previous = token;
    }
    None
}

fn not_a_query(verb: &str, rest: &str) -> Failure {
    let hint = match verb {
        "PRAGMA" => &pragma::hint(rest),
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
    Code::ReadOnlyViolation.because(message).hint(hint)
}

/// Checks that an expression from a policy stays inside the parentheses it will be put in.
pub fn check_expression(sql: &str) -> Result<(), &'static str> {
    check_rule(sql)?;
    match tokens(sql).any(|token| token.kind == Kind::Placeholder) {
        true => Err("must be one expression, without a placeholder"),
        false => Ok(()),
    }
}

/// The same for a mask, a row filter or a policy's view, which may name variables.
pub fn check_rule(sql: &str) -> Result<(), &'static str> {
    if sql.contains('\0') {
        return Err("holds a NUL character");
    }
    let wrapped = format!("({sql}\n)");
    let (mut depth, mut count) = (0_isize, 0);
    for token in tokens(&wrapped) {
        if token.is(";") {
            return Err("must be one expression, without `;`");
        }
        depth += isize::from(token.is("(")) - isize::from(token.is(")"));
        count += 1;
        if depth == 0 && token.end() < wrapped.len() {
            return Err("closes a parenthesis that it did not open");
        }
    }
    match (depth, count) {
        (0, 2) => Err("is empty"),
        (0, _) => Ok(()),
        _ => Err("leaves a parenthesis, a quote or a comment open"),
    }
}
