//! Rewrites `PIVOT` as one filtered aggregate for each value that it lists.

use super::syntax::{Mend, QueryTokens, Span};
use crate::names::{quote_if_needed, quote_name, string_literal};

/// What a hint says of a rewritten `PIVOT`.
const REMARK: &str = "In place of PIVOT, filter an aggregate for each value.";

/// Gives the names of a query's columns, or `None` if it does not compile.
pub type ColumnLookup<'a> = &'a dyn Fn(&str) -> Option<Vec<String>>;

/// Rewrites DuckDB's `PIVOT source ON column IN (…) USING aggregate GROUP BY …`, if it starts at
/// `at`.
pub fn mend_pivot_statement(query: &QueryTokens, at: usize) -> Option<Mend> {
    if !query.is(at, "PIVOT") {
        return None;
    }
    let find = |from: usize, keyword: &str| query.level(from).find(|&at| query.is(at, keyword));
    let on = find(at, "ON")?;
    let values = query.inside(find(on, "IN")? + 1)?;
    let aggregate = query.rest_of_clause(values.end + 2);
    if !query.is(values.end + 1, "USING") || !query.is(aggregate.end, "GROUP") {
        return None;
    }
    let columns = pivoted_columns(query, &aggregate, &(on + 1..values.start - 2), &values)?;
    let groups = query.text(&query.rest_of_clause(aggregate.end + 2));
    let sql = format!("SELECT {groups}, {columns} FROM {}", query.text(&(at + 1..on)));
    Some(Mend { edits: vec![query.edit(at..aggregate.end, sql)], remark: REMARK })
}

/// Rewrites `FROM source PIVOT (aggregate FOR column IN (…))`, if its `PIVOT` is at `at`. That
/// groups by every column of the source which it does not mention.
pub fn mend_pivot_clause(query: &QueryTokens, at: usize, columns_of: ColumnLookup) -> Option<Mend> {
    if !query.is(at, "PIVOT") {
        return None;
    }
    let inside = query.inside(at + 1)?;
    let find = |keyword: &str| query.level(inside.start).find(|&at| query.is(at, keyword));
    let (for_at, in_at) = (find("FOR")?, find("IN")?);
    let values = query.inside(in_at + 1).filter(|values| values.end + 1 == inside.end)?;
    let columns = pivoted_columns(query, &(inside.start..for_at), &(for_at + 1..in_at), &values)?;

    let source = query.select_list_for(at)?.end + 1..at;
    let source_sql = query.text(&source);
    // The source may be one of the query's `WITH` clauses.
    let main_select = query.level(0).find(|&at| query.is(at, "SELECT"))?;
    let with_clauses = query.text(&(0..main_select));
    let mut groups = columns_of(&format!("{with_clauses} SELECT * FROM {source_sql}"))?;
    let is_mentioned = |name: &str| {
        (inside.start..in_at)
            .any(|at| query.is_name(at) && query.tokens[at].is_name(name) && !query.is(at + 1, "("))
    };
    groups.retain(|name| !is_mentioned(name));
    let groups = Vec::from_iter(groups.iter().map(|name| quote_if_needed(name))).join(", ");
    let sql = if groups.is_empty() {
        format!("(SELECT {columns} FROM {source_sql})")
    } else {
        format!("(SELECT {groups}, {columns} FROM {source_sql} GROUP BY {groups})")
    };
    Some(Mend { edits: vec![query.edit(source.start..inside.end + 1, sql)], remark: REMARK })
}

/// Writes a result column for each of `values`, which applies `aggregate` to the rows whose
/// `column` has that value. Returns `None` unless there is just one aggregate.
fn pivoted_columns(
    query: &QueryTokens,
    aggregate: &Span,
    column: &Span,
    values: &Span,
) -> Option<String> {
    if query.inside(aggregate.start + 1)?.end + 1 != aggregate.end {
        return None;
    }
    let (aggregate, column) = (query.text(aggregate), query.operand(column));
    let mut columns = Vec::new();
    for value in query.split(values) {
        let has_alias = value.len() == 3 && query.is(value.start + 1, "AS");
        if value.len() != 1 && !has_alias {
            return None;
        }
        let name_of =
            |at: usize| query.tokens[at].as_name().unwrap_or(query.tokens[at].text.into());
        // SQL Server writes each value as a name, as in `[2025]`.
        let literal = if query.is_name(value.start) {
            literal_for_name(&name_of(value.start))
        } else {
            query.tokens[value.start].text.to_owned()
        };
        let name = quote_name(&name_of(value.end - 1));
        columns.push(format!("{aggregate} FILTER (WHERE {column} IN ({literal})) AS {name}"));
    }
    Some(columns.join(", "))
}

/// Lists the values that a name can stand for: its text, and the integer that it spells, if any.
fn literal_for_name(name: &str) -> String {
    let text = string_literal(name);
    match name.parse::<i64>() {
        Ok(integer) if integer.to_string() == name => format!("{integer}, {text}"),
        _ => text,
    }
}
