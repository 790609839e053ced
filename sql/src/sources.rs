//! Finds the tables that a statement reads or writes, as opposed to columns that share their names.

use std::borrow::Cow;

use crate::token::{Token, tokens};

/// After one of these, a comma no longer separates tables.
const CLAUSES: &[&str] = &[
    "SELECT",
    "VALUES",
    "WITH",
    "WHERE",
    "GROUP",
    "HAVING",
    "ORDER",
    "LIMIT",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "SET",
    "RETURNING",
    ";",
];

#[derive(Debug, PartialEq)]
pub struct Source<'a> {
    pub schema: Option<Cow<'a, str>>,
    pub name: Cow<'a, str>,
    /// Bytes into the SQL, of the schema if there is one.
    pub start: usize,
    /// It is the target of an `INSERT`, a `REPLACE` or an `UPDATE`.
    pub is_written: bool,
}

/// Every name that stands where a table's does. That of a `WITH` clause is among them.
pub fn sources(sql: &str) -> Vec<Source<'_>> {
    let all: Vec<Token> = tokens(sql).collect();
    let mut found = Vec::new();
    // Whether the tokens are in a `FROM` clause, and the same for each enclosing parenthesis.
    let (mut in_from, mut outer) = (false, Vec::new());
    let mut expects_table = false;
    for (at, token) in all.iter().enumerate() {
        let back = |steps: usize, word: &str| at >= steps && all[at - steps].is(word);
        let was_expected = std::mem::take(&mut expects_table);
        if token.is("(") {
            outer.push(in_from);
            in_from = was_expected && !back(1, "IN");
            expects_table = in_from;
        } else if token.is(")") {
            in_from = outer.pop().unwrap_or(false);
        } else if token.is("FROM") {
            // Not the one in `a IS DISTINCT FROM b`.
            expects_table = !back(1, "DISTINCT");
            in_from |= expects_table;
        } else if ["JOIN", "IN", "INTO", "UPDATE"].iter().any(|word| token.is(word)) {
            expects_table = true;
        } else if token.is(",") {
            expects_table = in_from;
        } else if token.is("OR") && back(1, "UPDATE") || back(1, "OR") && back(2, "UPDATE") {
            expects_table = true;
        } else if was_expected && token.is("WITH") && !back(1, "(") {
            // A table may be called `with`.
            found.extend(source_at(&all, at, false));
        } else if CLAUSES.iter().any(|word| token.is(word)) && (!token.is("WITH") || back(1, "(")) {
            in_from = false;
        } else if was_expected {
            let is_written = back(1, "INTO") || back(1, "UPDATE") || back(2, "OR") && back(3, "UPDATE");
            found.extend(source_at(&all, at, is_written));
        }
    }
    found
}

fn source_at<'a>(all: &[Token<'a>], at: usize, is_written: bool) -> Option<Source<'a>> {
    let (first, start) = (all[at].name()?, all[at].start);
    match all.get(at + 1..at + 3) {
        Some([dot, name]) if dot.is(".") => {
            Some(Source { schema: Some(first), name: name.name()?, start, is_written })
        }
        _ => Some(Source { schema: None, name: first, start, is_written }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_told_from_columns() {
        for (sql, expected) in [
            ("SELECT a, b FROM t x, 'u' JOIN [v] ON f(a, b), w WHERE c IN (d, e) ORDER BY f, g", "t u v w"),
            ("SELECT 1 FROM (t, (SELECT a, b FROM u), (v JOIN w USING (a, b))), x", "t u v w x"),
            ("a IN t OR a IS NOT DISTINCT FROM b, c", "t"),
            ("SELECT * FROM t JOIN u ON a IS DISTINCT FROM b, main.v GROUP BY a, b", "t u main.v"),
            ("INSERT INTO f (a, b) SELECT c, d FROM t; UPDATE OR IGNORE g SET a = 1, b = 2", "+f t +g"),
            (
                "SELECT * FROM (WITH a AS (VALUES (1), (2)), b AS (SELECT 1) SELECT * FROM b), with, t",
                "b with t",
            ),
        ] {
            let names: Vec<String> = sources(sql)
                .into_iter()
                .map(|Source { schema, name, is_written, .. }| {
                    let schema = schema.map(|schema| format!("{schema}.")).unwrap_or_default();
                    format!("{}{schema}{name}", if is_written { "+" } else { "" })
                })
                .collect();
            assert_eq!(names.join(" "), expected, "{sql}");
        }
    }
}
