//! Rewrites `GROUP BY ALL`, `ORDER BY ALL`, and the names of columns after a subquery's alias.

use super::syntax::{Mend, QueryTokens, Span};
use crate::functions::find_function;

/// Rewrites the `GROUP BY ALL` or `ORDER BY ALL` that starts at `at` with the columns' positions.
pub fn mend_by_all(query: &QueryTokens, at: usize) -> Option<Mend> {
    let is_grouping = query.is(at, "GROUP");
    let is_by_all = query.is(at + 1, "BY") && query.is(at + 2, "ALL");
    if !is_by_all || !(is_grouping || query.is(at, "ORDER")) {
        return None;
    }
    let has_direction = query.is_any(at + 3, &["ASC", "DESC", "NULLS"]);
    let direction = query.rest_of_clause(at + 3);
    let mut terms = Vec::new();
    for (index, column) in query.split(&query.select_list_for(at)?).iter().enumerate() {
        if query.text(column).ends_with('*') {
            return None;
        }
        if has_direction {
            terms.push(format!("{} {}", index + 1, query.text(&direction)));
        } else if !is_grouping || !combines_rows(query, column) {
            terms.push((index + 1).to_string());
        }
    }
    let edit = if terms.is_empty() {
        query.edit(at..at + 3, "")
    } else {
        query.edit(at + 2..direction.end, terms.join(", "))
    };
    Some(Mend {
        edits: vec![edit],
        remark: "In place of ALL, list the columns or their positions.",
    })
}

/// Whether a result column calls an aggregate or a window function, outside any subquery.
fn combines_rows(query: &QueryTokens, column: &Span) -> bool {
    query.outside_subqueries(column).into_iter().any(|at| {
        let Some(arguments) = query.inside(at + 1) else { return false };
        let is_scalar = query.is_any(at, &["min", "max"]) && query.split(&arguments).len() > 1;
        let function = find_function(query.tokens[at].text);
        query.is(arguments.end + 1, "OVER")
            || (function.is_some_and(|function| function.is_aggregate) && !is_scalar)
    })
}

/// Rewrites the `(VALUES …) t(a, b)` or `(SELECT …) t(a, b)` that starts at `at`.
pub fn mend_column_aliases(query: &QueryTokens, at: usize) -> Option<Mend> {
    if !query.is_any(at + 1, &["VALUES", "SELECT", "WITH"])
        || !query.follows(at, &["FROM", "JOIN", ","])
    {
        return None;
    }
    let rows = query.inside(at)?;
    let alias = query.alias_at(rows.end + 1)?;
    let names = query.inside(alias + 1)?;
    if !query.split(&names).iter().all(|name| name.len() == 1) {
        return None;
    }
    // The clause does not take the alias as its name, since the subquery may read a table of that
    // name.
    let sql = format!(
        "(WITH named_rows({}) AS ({}) SELECT * FROM named_rows) AS {}",
        query.text(&names),
        query.text(&rows),
        query.tokens[alias].text
    );
    let remark = "Only WITH can give names to a subquery's columns.";
    Some(Mend { edits: vec![query.edit(at..names.end + 1, sql)], remark })
}
