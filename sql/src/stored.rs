//! Tells the tables that a query reads from its `WITH` clauses, which can take their names.

use std::{collections::HashMap, ops::Range};

use crate::{
    sources::{Source, sources},
    token::{Token, tokens},
};

/// As `sources`, without the names that mean a `WITH` clause where they stand.
pub fn stored_sources(sql: &str) -> Vec<Source<'_>> {
    if !tokens(sql).any(|token| token.is("WITH")) {
        return sources(sql);
    }
    let scopes = clause_scopes(sql);
    let means_a_clause = |source: &Source| {
        let scopes = scopes.get(&source.name.to_ascii_lowercase());
        source.schema.is_none()
            && scopes.is_some_and(|all| all.iter().any(|scope| scope.contains(&source.start)))
    };
    sources(sql).into_iter().filter(|source| !means_a_clause(source)).collect()
}

/// By name in lower case, the bytes from the `WITH` to the end of its query.
fn clause_scopes(sql: &str) -> HashMap<String, Vec<Range<usize>>> {
    let all: Vec<Token> = tokens(sql).collect();
    let is = |at: usize, word: &str| all.get(at).is_some_and(|token| token.is(word));
    // For each token, the `(` around it; and for each `(`, its `)`.
    let (mut around, mut closing, mut open) = (Vec::new(), HashMap::new(), Vec::new());
    for (at, token) in all.iter().enumerate() {
        around.push(open.last().copied());
        if token.is("(") {
            open.push(at);
        } else if token.is(")") {
            closing.extend(open.pop().map(|opening| (opening, at)));
        }
    }
    let past_parentheses = |at: usize| closing.get(&at).map(|end| end + 1);
    let mut scopes: HashMap<String, Vec<Range<usize>>> = HashMap::new();
    // After `AS`, it starts a view's query.
    for with in
        (0..all.len()).filter(|&at| is(at, "WITH") && (at == 0 || is(at - 1, "(") || is(at - 1, "AS")))
    {
        let end =
            around[with].and_then(|opening| closing.get(&opening)).map_or(sql.len(), |&at| all[at].start);
        let mut at = with + 1 + usize::from(is(with + 1, "RECURSIVE"));
        while let Some(name) = all.get(at).and_then(Token::name) {
            at = past_parentheses(at + 1).unwrap_or(at + 1);
            if !is(at, "AS") {
                break;
            }
            at += 1 + usize::from(is(at + 1, "NOT"));
            let Some(after) = past_parentheses(at + usize::from(is(at, "MATERIALIZED"))) else { break };
            scopes.entry(name.to_ascii_lowercase()).or_default().push(all[with].start..end);
            if !is(after, ",") {
                break;
            }
            at = after + 1;
        }
    }
    scopes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clause_hides_a_table_only_within_its_query() {
        for (sql, expected) in [
            ("WITH t AS (SELECT * FROM u) SELECT * FROM T, v", "u v"),
            ("WITH t AS (SELECT * FROM main.t) SELECT * FROM t", "t"),
            ("SELECT * FROM (WITH t AS (SELECT 1) SELECT * FROM t), t", "t"),
            (
                "WITH RECURSIVE a(i) AS NOT MATERIALIZED (SELECT * FROM b), 'b' AS (SELECT 1 FROM a) SELECT * FROM c",
                "c",
            ),
            ("SELECT 1 AS with, t AS u FROM t WINDOW t AS ()", "t"),
        ] {
            let names: Vec<_> = stored_sources(sql).into_iter().map(|source| source.name).collect();
            assert_eq!(names.join(" "), expected, "{sql}");
        }
    }
}
