//! Expresses a declared foreign key as a join between two sources of the query.

use shop_sql_syntax::{
    names::quote_if_needed,
    tree::{Expr, SourceId},
};

use crate::advice::checks::{context::CheckContext, keys::ColumnReference};

/// Two columns of the query that a join makes equal: the referring column, and then the key's
/// column.
pub type JoinColumnPair = [Expr; 2];

/// Returns each foreign key between two sources of the query, in either direction, as the pairs of
/// columns that a join along that key makes equal.
pub fn declared_joins(
    context: &CheckContext,
    one: SourceId,
    other: SourceId,
) -> Vec<Vec<JoinColumnPair>> {
    let mut joins = joins_from_child_to_parent(context, one, other);
    joins.extend(joins_from_child_to_parent(context, other, one));
    joins
}

/// Returns each foreign key by which the source `child` refers to the source `parent`, as pairs of
/// their columns. A key is left out unless both sources expose all its columns.
fn joins_from_child_to_parent(
    context: &CheckContext,
    child: SourceId,
    parent: SourceId,
) -> Vec<Vec<JoinColumnPair>> {
    let any_column = context.column_exprs(child).find_map(|column| context.table_column(&column));
    let Some(any_column) = any_column else { return Vec::new() };
    let as_pair = |reference: &ColumnReference| {
        let child_column = context.column_passing_on(child, &reference.child)?;
        let parent_column = context.column_passing_on(parent, &reference.parent)?;
        Some([child_column, parent_column])
    };
    let foreign_keys = context.foreign_keys_of_table(&any_column);
    foreign_keys.iter().filter_map(|key| key.iter().map(as_pair).collect()).collect()
}

/// Prints pairs of columns as a join's condition: `a.x = b.x AND a.y = b.y`.
pub fn join_condition_sql(context: &CheckContext, pairs: &[JoinColumnPair]) -> String {
    let mut equalities = Vec::new();
    for [left, right] in pairs {
        equalities.push(format!("{} = {}", context.sql_of(left), context.sql_of(right)));
    }
    equalities.join(" AND ")
}

/// Prints pairs of columns that share their names as a `USING (…)` clause.
pub fn using_clause_sql(context: &CheckContext, pairs: &[JoinColumnPair]) -> String {
    let columns = pairs.iter().filter_map(|[left, _]| left.as_column());
    let names: Vec<String> =
        columns.map(|column| quote_if_needed(context.tree.declared_name(column))).collect();
    format!("USING ({})", names.join(", "))
}
