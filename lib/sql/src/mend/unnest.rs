//! Rewrites `unnest(array)` as a join with `json_each`, whose column `value` has the elements.

use std::ops::Range;

use super::syntax::{Mend, QueryTokens, Span};

/// The columns of `json_each`. A table's column of such a name becomes ambiguous beside it.
const JSON_EACH_COLUMNS: &[&str] =
    &["key", "value", "type", "atom", "id", "parent", "fullkey", "path", "json", "root"];
/// The alias of a `json_each` for which the query has none.
const DEFAULT_ALIAS: &str = "element";
/// What a hint says of a rewritten `unnest`.
const REMARK: &str = "In place of unnest, join json_each, which reads a JSON array. For a list in plain text, give it string_split(x, ',').";

/// Rewrites the `unnest` at `at`, in a select list or in a `FROM` clause.
pub fn mend_unnest(query: &QueryTokens, at: usize) -> Option<Mend> {
    if !query.is(at, "unnest") {
        return None;
    }
    let argument = query.inside(at + 1)?;
    let list = query.select_list_for(at)?;
    let ends_select = |at: usize| query.is_any(at, &["UNION", "INTERSECT", "EXCEPT"]);
    let last = query.level(list.start).take_while(|&at| !ends_select(at)).last()?;
    let select = list.start..last + 1;
    // Two in one select list run side by side, and `*` would show all the columns of `json_each`.
    let unnests = query.outside_subqueries(&list).into_iter().filter(|&at| query.is(at, "unnest"));
    if unnests.count() > 1 || query.split(&list).iter().any(|column| query.text(column) == "*") {
        return None;
    }
    let has_from = query.is(list.end, "FROM");
    let table = if has_from { first_table_qualifier(query, list.end + 1) } else { None };
    let rows = format!("json_each({})", array_sql(query, &argument, table));

    let mut edits = Vec::new();
    let mut replaced = at..argument.end + 1;
    if list.contains(&at) {
        edits.push(query.edit(replaced.clone(), format!("{DEFAULT_ALIAS}.value")));
        let (end, joiner) = if has_from {
            (query.rest_of_clause(list.end + 1).end, ",")
        } else {
            (list.end, " FROM")
        };
        edits.push(query.edit(end..end, format!("{joiner} {rows} AS {DEFAULT_ALIAS}")));
    } else {
        // In `unnest(x) AS tag`, the alias names the column too.
        let alias = query.alias_at(replaced.end)?;
        let column = query.inside(alias + 1).unwrap_or(alias..alias + 1);
        let start = at - usize::from(query.follows(at, &["LATERAL"]));
        replaced = start..column.end + usize::from(column.start != alias);
        let (alias, column) = (query.tokens[alias].text, query.text(&column));
        edits.push(query.edit(replaced.clone(), format!("{rows} AS {alias}")));
        for at in select.clone().filter(|at| !replaced.contains(at)) {
            edits.extend(edit_of_element_reference(query, at, &list, alias, column));
        }
    }
    if let Some(table) = table {
        for at in query.outside_subqueries(&select) {
            let token = &query.tokens[at];
            let is_edited = edits.iter().any(|(bytes, _)| bytes.contains(&token.start));
            let is_result_alias = list
                .clone()
                .any(|alias| query.follows(alias, &["AS"]) && query.is(alias, token.text));
            if becomes_ambiguous(query, at)
                && !is_edited
                && (list.contains(&at) || !is_result_alias)
            {
                edits.push(query.edit(at..at + 1, format!("{table}.{}", token.text)));
            }
        }
    }
    Some(Mend { edits, remark: REMARK })
}

/// The alias or the name of the first source of a `FROM` clause, which starts at `start`.
fn first_table_qualifier<'a>(query: &QueryTokens<'a>, start: usize) -> Option<&'a str> {
    if query.is(start + 1, "(") {
        return None;
    }
    let last = match query.inside(start) {
        Some(subquery) => subquery.end,
        None if query.is(start + 1, ".") => start + 2,
        None => start,
    };
    let name = query.alias_at(last + 1).unwrap_or(last);
    query.is_name(name).then(|| query.tokens[name].text)
}

/// Writes the argument of `unnest` as that of `json_each`, with `table` before any column that
/// would be ambiguous.
fn array_sql(query: &QueryTokens, argument: &Span, table: Option<&str>) -> String {
    let literal = argument.start + usize::from(query.is(argument.start, "ARRAY"))..argument.end;
    // SQLite takes `[1, 2]` for one quoted name.
    let elements = query.text(&literal).strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    if literal.len() == 1
        && let Some(elements) = elements
    {
        return format!("json_array({elements})");
    }
    let mut sql = query.text(argument).to_owned();
    for at in query.outside_subqueries(argument).into_iter().rev() {
        if let Some(table) = table
            && becomes_ambiguous(query, at)
        {
            let offset = query.tokens[at].start - query.tokens[argument.start].start;
            sql.insert_str(offset, &format!("{table}."));
        }
    }
    sql
}

/// Whether the token at `at` is a bare column with the name of one of `json_each`'s.
fn becomes_ambiguous(query: &QueryTokens, at: usize) -> bool {
    query.is_any(at, JSON_EACH_COLUMNS) && !query.follows(at, &["."]) && may_be_column(query, at)
}

/// Whether the name at `at` is neither a function's, a table's nor a new alias.
fn may_be_column(query: &QueryTokens, at: usize) -> bool {
    !query.follows(at, &["AS", "FROM", "JOIN"]) && !query.is_any(at + 1, &["(", "."])
}

/// If the token at `at` is `column` or ends `alias.column`, returns the edit that makes it read
/// `json_each`'s value. A result column in `list` keeps its name.
fn edit_of_element_reference(
    query: &QueryTokens,
    at: usize,
    list: &Span,
    alias: &str,
    column: &str,
) -> Option<(Range<usize>, String)> {
    let is_qualified = query.follows(at, &["."]);
    let start = if is_qualified { at.checked_sub(2)? } else { at };
    if !query.is(at, column)
        || !may_be_column(query, at)
        || (is_qualified && !query.is(start, alias))
    {
        return None;
    }
    let reference = start..at + 1;
    let name = if query.split(list).contains(&reference) {
        format!(" AS {column}")
    } else {
        String::new()
    };
    Some(query.edit(reference, format!("{alias}.value{name}")))
}
